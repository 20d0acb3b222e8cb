"""Pi against the scripted model. It speaks the same wire as OpenCode, with other names for its tools."""

import json
from functools import partial

from . import opencode
from .terminal import until

EXIT, NEW, INTERRUPT = "/quit", "/new", ("Escape",)
COMPACT = "/compact"

respond = partial(opencode.respond, prefix="mcp__ax__")


def prepare(home, workspaces, model_url):
    (folder := home / ".pi/agent").mkdir(parents=True)
    provider = {
        "baseUrl": f"{model_url}/v1",
        "api": "openai-completions",
        "apiKey": "made-up",
        "models": [{"id": "one"}],
    }
    (folder / "models.json").write_text(json.dumps({"providers": {"rig": provider}}))
    (folder / "settings.json").write_text(json.dumps({"defaultProvider": "rig", "defaultModel": "one"}))
    return {"PI_OFFLINE": "1"}


def settle(tmux, pane):
    until(lambda: "one" in tmux.screen(pane), "Pi prompt")
