"""Gemini CLI against the scripted model: the generateContent API. It runs only headless."""

import json
import re

from .chat import Native
from .model import Bill, Call, Fail, Item, Response, Say, Shell, Turn, Write, sse

PREFIX = "mcp_ax_"
_CONTEXT = "<session_context>"  # Gemini CLI's own words in the user role
_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")  # around each tool result
_ERRORS = {
    400: ("INVALID_ARGUMENT", "The request is not valid."),
    401: ("UNAUTHENTICATED", "API key not valid."),
    402: ("FAILED_PRECONDITION", "Your balance is too low."),
    404: ("NOT_FOUND", "The model is not found."),
    429: ("RESOURCE_EXHAUSTED", "Rate limit reached for requests."),
    500: ("INTERNAL", "The server had an error."),
}


def respond(method, path, body, script):
    match path.partition("?")[0].rpartition(":")[2]:
        case "countTokens":
            return Response(b'{"totalTokens": 10}')
        case "generateContent":  # summaries and classifiers. Only the conversation streams
            return Response(json.dumps({"candidates": [_candidate(Say("{}"))]}).encode())
        case "streamGenerateContent":
            return _answer(script(Turn(list(_items(body)), body)))
    return Response(b"{}", status=404)


def _answer(action):
    if isinstance(action, Fail):
        status, message = _ERRORS[action.status]
        error = {"code": action.status, "status": status, "message": message}
        return Response(json.dumps({"error": error}).encode(), status=action.status)
    bill = Bill.next()
    usage = {
        "promptTokenCount": bill.input,
        "cachedContentTokenCount": bill.cached,
        "candidatesTokenCount": bill.output - bill.reasoning,
        "thoughtsTokenCount": bill.reasoning,
        "totalTokenCount": bill.input + bill.output,
    }
    return sse((None, {"candidates": [_candidate(action)], "usageMetadata": usage}), bill=bill)


def _candidate(action):
    match action:
        case Say(text):
            part = {"text": text}
        case Call(tool, arguments):
            part = {"functionCall": {"name": PREFIX + tool, "args": arguments}}
        case Native(tool, arguments):
            part = {"functionCall": {"name": tool, "args": arguments}}
        case Shell(command):
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        case Write(path, text):
            part = {"functionCall": {"name": "write_file", "args": {"file_path": path, "content": text}}}
    return {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}


def _items(body):
    yield Item("system", "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ())))
    for content in body["contents"]:
        for part in content["parts"]:
            if call := part.get("functionCall"):
                yield Item("call", json.dumps(call["args"]), call["name"].removeprefix(PREFIX))
            elif result := part.get("functionResponse"):
                text = result["response"].get("output") or result["response"].get("error", "")
                yield Item("result", _WRAPPER.sub("", text), result["name"].removeprefix(PREFIX))
            elif content["role"] == "model":
                yield Item("assistant", part.get("text", ""))
            else:
                yield Item("system" if part["text"].startswith(_CONTEXT) else "user", part["text"])


def prepare(home, workspaces, model_url):
    (folder := home / ".gemini").joinpath("policies").mkdir(parents=True)
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-pro"},  # the stock `auto` first asks a router which one to use
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 2},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "trustedFolders.json").write_text(json.dumps(dict.fromkeys(map(str, workspaces), "TRUST_FOLDER")))
    (folder / "policies/rig.toml").write_text(
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = ["sleep", "touch"]\n'
        'decision = "allow"\npriority = 100\n'
    )
    # In a file, because other harnesses read these variables too.
    (folder / ".env").write_text(f"GOOGLE_GEMINI_BASE_URL={model_url}\nGEMINI_API_KEY=made-up\n")
    return {}
