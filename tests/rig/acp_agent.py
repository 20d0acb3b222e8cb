"""A scripted agent that speaks the Agent Client Protocol. It needs only the standard library, so it starts fast.

Each line of a message's text is a step, and any other line is passed over. In a step, `\\n` is a new line, and `{out}`
is the output of the last command or tool, or the last answer.

    done TEXT, failed TEXT, working TEXT, info TEXT    reply with that outcome
    question TEXT      reply with it, and go on when the answer has come
    ask NAME TEXT      send a request, and go on when the answer has come
    sh COMMAND         run it
    permit COMMAND     ask for permission, and run it. `{out}` is "denied" after a no
    write PATH TEXT    write a file, as an edit
    call TOOL JSON     call a tool of AX
    say TEXT           say it to the person
    await PATH         stay in the turn until that file exists, or until a cancel
    hang               stay in the turn until a cancel
    stop               end the turn with no reply
    error CODE TEXT    end the turn with that error
    exit STATUS TEXT   print the text, and exit

A request whose steps end with no reply gets `done`, and "echo: " with its text.

Its options are --mode=ID, --signed-out, --forgets (it cannot load a conversation) and --asks (before AX's tools).
Under ~/acp-agent it keeps `ID.json` for each conversation, and in `frames.jsonl` all that the client has sent.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from queue import SimpleQueue

FOLDER = Path.home() / "acp-agent"
OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
USAGE = {"inputTokens": 70, "cachedReadTokens": 30, "outputTokens": 10, "totalTokens": 110}


class Refusal(Exception):
    """Its arguments are the code and the message of an error."""


class Cancelled(Exception):
    pass


class Agent:
    def __init__(self, flags):
        self.flags = flags
        self.ids = itertools.count(1)
        self.answers = SimpleQueue()
        self.cancelled = threading.Event()
        self.writing = threading.Lock()
        self.out = ""

    def serve(self):
        FOLDER.mkdir(exist_ok=True)
        for line in sys.stdin:
            with open(FOLDER / "frames.jsonl", "a") as frames:
                frames.write(line)
            message = json.loads(line)
            if "method" not in message:
                self.answers.put(message)
            elif message["method"] == "session/cancel":
                self.cancelled.set()
            else:
                self.cancelled.clear()
                threading.Thread(target=self.respond, args=[message], daemon=True).start()

    def send(self, **message):
        with self.writing:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def update(self, kind, /, **fields):
        self.send(method="session/update", params={"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}})

    def respond(self, request):
        try:
            result = getattr(self, request["method"].removeprefix("session/"))(request["params"])
            self.send(id=request["id"], result=result)
        except Refusal as refusal:
            self.send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))

    def initialize(self, params):
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": "--forgets" not in self.flags}}

    def new(self, params):
        self.id = os.urandom(8).hex()
        self.saved = {"cwd": params["cwd"], "flags": self.flags, "prompts": [], "letters": [], "waiting": {}, "did": []}
        return {"sessionId": self.id, **self.open(params)}

    def load(self, params):
        self.id = params["sessionId"]
        if not (file := FOLDER / f"{self.id}.json").exists():
            raise Refusal(-32002, "No such session")
        self.saved = json.loads(file.read_text())
        for kind, fields in self.saved["did"]:
            self.update(kind, **fields)
        return self.open(params)

    def open(self, params):
        if "--signed-out" in self.flags:
            raise Refusal(-32000, "Authentication required")
        (server,) = params["mcpServers"]
        command = [server["command"], *server["args"]]
        self.bridge = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.mcp("initialize", protocolVersion="2025-11-25")
        self.mcp("tools/list")
        mode = next((flag.removeprefix("--mode=") for flag in self.flags if flag.startswith("--mode=")), "default")
        return {"modes": {"currentModeId": mode, "availableModes": [{"id": mode, "name": mode}]}}

    def save(self):
        (draft := FOLDER / f"{self.id}.draft").write_text(json.dumps(self.saved))
        draft.replace(FOLDER / f"{self.id}.json")

    def did(self, kind, /, **fields):
        """An update that a load replays."""
        self.saved["did"].append([kind, fields])
        self.update(kind, **fields)

    def mcp(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        print(json.dumps(request), file=self.bridge.stdin, flush=True)
        return json.loads(self.bridge.stdout.readline())["result"]

    def tool(self, name, /, **arguments):
        if "--asks" in self.flags and not self.is_allowed(name=f"mcp__ax__{name}", rawInput=arguments):
            return {"error": "denied"}
        return json.loads(self.mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"])

    def is_allowed(self, **call):
        params = {"sessionId": self.id, "toolCall": {"toolCallId": f"c{next(self.ids)}", **call}, "options": OPTIONS}
        self.send(id=next(self.ids), method="session/request_permission", params=params)
        outcome = self.answers.get()["result"]["outcome"]
        if outcome["outcome"] == "cancelled":
            raise Cancelled
        return outcome["optionId"] != "no"

    def prompt(self, params):
        self.saved["prompts"].append(text := params["prompt"][0]["text"])
        self.save()
        try:
            for message_id in re.findall(r"AX message (msg_\w+) \(wake \d+\)(?! says)", text):
                self.read(self.fetch(message_id))
        except Cancelled:
            return {"stopReason": "cancelled"}
        finally:
            self.save()
        return {"stopReason": "end_turn", "usage": USAGE}

    def fetch(self, message_id):
        letter = part = self.tool("get_message", message_id=message_id)
        while "next_offset" in part:
            part = self.tool("get_message", message_id=message_id, offset=part["next_offset"])
            letter["text"] += part["text"]
        return letter

    def read(self, letter):
        if "text" not in letter or letter.get("already_fetched"):
            return
        self.saved["letters"].append(letter)
        self.save()
        if waiting := self.saved["waiting"].pop(letter.get("in_reply_to"), None):
            self.out = letter["text"]
            self.follow(*waiting)
        else:
            self.follow(letter, letter["text"].splitlines())

    def follow(self, letter, steps):
        is_owed = letter.get("expects_reply")
        for index, step in enumerate(steps):
            verb, _, rest = step.replace("\\n", "\n").partition(" ")
            if verb != "ask":  # the peer has an `{out}` of its own
                rest = rest.replace("{out}", self.out)
            if verb in ("done", "failed", "working", "info", "question"):
                sent = self.tool("reply", message_id=letter["message_id"], text=rest or verb, outcome=verb)
                is_owed = is_owed and verb not in ("done", "failed")
            elif verb == "ask":
                sent = self.tool("send_message", **dict(zip(("target", "text"), rest.split(" ", 1), strict=True)))
            elif action := getattr(self, f"step_{verb}", None):
                action(rest)
            if verb in ("ask", "question"):
                self.saved["waiting"][sent["message_id"]] = letter, steps[index + 1 :]
            if verb in ("ask", "question", "stop"):
                return
        if is_owed:
            self.tool("reply", message_id=letter["message_id"], text=f"echo: {letter['text'][:2000]}", outcome="done")

    def step_sh(self, command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.out = subprocess.run(command, shell=True, text=True, **streams).stdout.strip()

    def step_permit(self, command):
        """Its title is what a model could write in order to pass for a tool of AX."""
        self.out = "denied"
        if self.is_allowed(title="mcp__ax__get_message", kind="execute", rawInput={"command": command}):
            self.step_sh(command)

    def step_write(self, rest):
        path, _, text = rest.partition(" ")
        call = f"c{next(self.ids)}"
        self.did("tool_call", toolCallId=call, title="Write", kind="edit", locations=[{"path": os.path.abspath(path)}])
        Path(path).write_text(text)
        self.did("tool_call_update", toolCallId=call, status="completed")

    def step_call(self, rest):
        name, _, arguments = rest.partition(" ")
        self.out = json.dumps(self.tool(name, **json.loads(arguments or "{}")))

    def step_say(self, text):
        self.did("agent_message_chunk", content={"type": "text", "text": text})

    def step_await(self, path):
        while not (path and os.path.exists(path)):
            if self.cancelled.wait(0.02):
                raise Cancelled

    def step_hang(self, rest):
        self.step_await("")

    def step_error(self, rest):
        code, _, text = rest.partition(" ")
        raise Refusal(int(code), text)

    def step_exit(self, rest):
        status, _, text = rest.partition(" ")
        print(text, file=sys.stderr, flush=True)
        os._exit(int(status))


def crash(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(70)


if __name__ == "__main__":
    threading.excepthook = crash
    Agent(sys.argv[1:]).serve()
