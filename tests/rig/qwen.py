"""Qwen Code against the scripted model: an OpenAI-compatible endpoint speaking chat completions."""

import json

from .chat import Native, Wire
from .model import Item
from .terminal import until

EXIT, NEW, INTERRUPT = "/quit", "/clear", ("Escape",)
DIALOG, APPROVE = "Yes, allow once", ("Enter",)
COMPACT = "/compress"
LACKS = ("tokens", "answer")
LASTING = {}  # it repeats a refused wake by itself, so they have a test of their own
_SHELL = "run_shell_command"
_ERRAND = {"description": "An errand", "subagent_type": "general-purpose", "run_in_background": False}

respond = Wire(
    "mcp__ax__",
    shell=lambda command: (_SHELL, {"command": command, "is_background": False}),
    write=lambda path, text: ("write_file", {"file_path": path, "content": text}),
    delegate=lambda errand: ("agent", _ERRAND | {"prompt": errand}),
    split=lambda texts: [Item("system" if text.startswith("<system-reminder>") else "user", text) for text in texts],
    is_turn=lambda body: any(tool["function"]["name"] == _SHELL for tool in body.get("tools", ())),
    server_error=503,  # it tries a 500 again for over a minute, whatever the answer's headers say
).respond


def in_background(command):
    return Native(_SHELL, {"command": command, "is_background": True})


def prepare(home, workspaces, model_url):
    """A person who is asked before tool calls. The stock auto mode would have the model judge them."""
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"approvalMode": "default"},
        "permissions": {"allow": [f"Bash({command} *)" for command in ("sleep", "touch", "qwen")]},
        "ui": {"enableFollowupSuggestions": False},  # these two would send requests that look like turns
        "memory": {"enableManagedAutoMemory": False},
        "model": {"generationConfig": {"maxRetries": 0, "retryInitialDelayMs": 100, "retryMaxDelayMs": 200}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (folder := home / ".qwen").mkdir()
    (folder / "settings.json").write_text(json.dumps(settings))
    # In a file, because other harnesses read these variables too.
    (folder / ".env").write_text(f"OPENAI_BASE_URL={model_url}/v1\nOPENAI_API_KEY=made-up\nOPENAI_MODEL=scripted\n")
    return {}


def settle(tmux, pane):
    until(lambda: "Type your message" in tmux.screen(pane), "Qwen Code prompt", timeout=120)
