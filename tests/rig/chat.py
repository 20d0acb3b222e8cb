"""The chat-completions wire, which five harnesses speak to the scripted model. Each has its own names for tools."""

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .model import Action, Bill, Call, Delegate, Fail, Item, Response, Say, Script, Shell, Turn, Write, sse

ERRAND = "Make this call: "
ERRORS = {
    400: ("invalid_request_error", "The request is not valid."),
    401: ("invalid_api_key", "Incorrect API key provided."),
    402: ("payment_required", "Your balance is too low."),
    404: ("model_not_found", "The model `scripted` does not exist or you do not have access to it."),
    429: ("rate_limit_exceeded", "Rate limit reached for requests."),
    500: ("server_error", "The server had an error."),
    "context": ("context_length_exceeded", "This model's maximum context length is 128000 tokens."),
    "policy": ("cyber_policy", "This request was flagged as a possible violation of the usage policy."),
}
LASTING = {404: "choose another", "policy": "by its policy", "context": "too long"}

Json = dict[str, Any]
NativeCall = tuple[str, Json]


@dataclass(frozen=True)
class Native:
    """Call one of the harness's own tools."""

    tool: str
    arguments: Json


@dataclass(frozen=True)
class Wire:
    prefix: str  # of an AX tool's name
    shell: Callable[[str], NativeCall]
    write: Callable[[str, str], NativeCall]
    delegate: Callable[[str], NativeCall] | None = None
    # The items in one message of the person's, to which the harness may have added words of its own.
    split: Callable[[list[str]], list[Item]] = lambda texts: [Item("user", "\n".join(texts))]
    # Titles and summaries are mostly asked for without tools.
    is_turn: Callable[[Json], bool] = lambda body: bool(body.get("tools"))
    server_error: int = 500  # the status that stands for it

    def respond(self, method: str, path: str, body: Json, script: Script) -> Response:
        if method != "POST" or not path.endswith("/chat/completions"):
            return Response(b"{}", status=404)
        turn = Turn(list(self._items(body["messages"])), body)
        match (_run_errand(turn) or script(turn)) if self.is_turn(body) else Say("Untitled"):
            case Say(text):
                return _answer(body, {"content": text}, "stop")
            case Call(tool, arguments):
                return _call(body, self.prefix + tool, arguments)
            case Native(tool, arguments):
                return _call(body, tool, arguments)
            case Shell(command):
                return _call(body, *self.shell(command))
            case Write(path, text):
                return _call(body, *self.write(path, text))
            case Delegate(call):
                return _call(body, *self.delegate(ERRAND + json.dumps([call.tool, call.arguments])))
            case Fail(status):
                code, message = ERRORS[status]
                error = {"error": {"message": message, "type": code, "code": code}}
                status = {500: self.server_error, "context": 400, "policy": 400}.get(status, status)
                return Response(json.dumps(error).encode(), status=status, headers={"retry-after-ms": "100"})

    def _items(self, messages: list[Json]) -> Iterator[Item]:
        tools: dict[str, str] = {}
        for message in messages:
            content = message.get("content") or ""
            texts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
            if message["role"] == "tool":
                yield Item("result", "\n".join(texts), tools[message["tool_call_id"]])
            elif any(texts):
                yield from self.split(texts) if message["role"] == "user" else [Item(message["role"], "\n".join(texts))]
            for call in message.get("tool_calls") or ():
                tools[call["id"]] = call["function"]["name"].removeprefix(self.prefix)
                yield Item("call", call["function"]["arguments"], tools[call["id"]])


def _run_errand(turn: Turn) -> Action | None:
    """What a subagent does, if this is one."""
    errand = next((item.text for item in turn.items if item.kind == "user" and item.text.startswith(ERRAND)), None)
    if not errand:
        return None
    if turn.last.kind == "result":
        return Say(turn.last.text)
    return Call(*json.JSONDecoder().raw_decode(errand.removeprefix(ERRAND))[0])


def _call(body: Json, name: str, arguments: Json) -> Response:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return _answer(body, {"tool_calls": [call]}, "tool_calls")


def usage(bill: Bill) -> Json:
    return {
        "prompt_tokens": bill.input,
        "prompt_tokens_details": {"cached_tokens": bill.cached},
        "completion_tokens": bill.output,
        "completion_tokens_details": {"reasoning_tokens": bill.reasoning},
        "total_tokens": bill.input + bill.output,
    }


def _answer(body: Json, content: Json, finish: str) -> Response:
    message = {"role": "assistant", **content}
    head = {"id": uuid.uuid4().hex, "created": 0, "model": body["model"]}
    bill = Bill.next()
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage(bill)}
        return Response(json.dumps(whole).encode(), bill=bill)
    chunk = {**head, "object": "chat.completion.chunk"}
    return sse(
        (None, {**chunk, "choices": [{"index": 0, "delta": message}]}),
        (None, {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage(bill)}),
        (None, "[DONE]"),
        bill=bill,
    )
