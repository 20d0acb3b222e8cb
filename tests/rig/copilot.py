"""GitHub Copilot CLI against the scripted model: an offline custom provider speaking chat completions."""

import json
import re

from .chat import LASTING as LASTING
from .chat import Native, Wire
from .model import Item
from .terminal import until

EXIT, NEW, INTERRUPT = "/exit", "/clear", ("Escape", "Escape")
DIALOG, APPROVE = "Do you want to", ("Enter",)
COMPACT = "/compact"
LACKS = ("answer",)
_CLOCK = re.compile(r"\A<current_datetime>.*?</current_datetime>\s*")  # put before each prompt
_ERRAND = {"description": "An errand", "name": "errand", "agent_type": "general-purpose", "mode": "sync"}

respond = Wire(
    "ax-",
    shell=lambda command: ("bash", {"command": command, "description": "Run a command"}),
    write=lambda path, text: ("create", {"path": path, "file_text": text}),
    delegate=lambda errand: ("task", _ERRAND | {"prompt": errand}),
    split=lambda texts: [Item("user", _CLOCK.sub("", "\n".join(texts)))],
).respond


def in_background(command):
    return Native("bash", {"command": command, "description": "Run a command", "mode": "async"})


def question(text):
    return Native("ask_user", {"message": text, "requestedSchema": {"properties": {"answer": {"type": "string"}}}})


def prepare(home, workspaces, model_url):
    (folder := home / ".copilot").mkdir()
    (folder / "config.json").write_text(json.dumps({"trustedFolders": list(map(str, workspaces))}))
    allowed = {"tool_approvals": [{"kind": "commands", "commandIdentifiers": ["sleep", "touch"]}]}
    locations = dict.fromkeys(map(str, workspaces), allowed)
    (folder / "permissions-config.json").write_text(json.dumps({"locations": locations}))
    return {"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": f"{model_url}/v1", "COPILOT_MODEL": "scripted"}


def settle(tmux, pane):
    until(lambda: "scripted" in tmux.screen(pane), "Copilot prompt")
