"""Pi against the scripted model: a custom provider speaking chat completions."""

import json

from .chat import LASTING as LASTING
from .chat import Wire
from .terminal import until

EXIT, NEW, INTERRUPT = "/quit", "/new", ("Escape",)
DIALOG, APPROVE = "Allow ", ("Enter",)
COMPACT = "/compact"
LACKS = ("answer",)
# Pi has no approvals of its own. People who want them install an extension such as this.
_ASKING = """export default (pi) => pi.on("tool_call", async ({ input }, { ui, signal }) => {
  if (input.command?.startsWith("python3") && !(await ui.confirm("Allow this?", input.command, { signal }))) {
    return { block: true };
  }
});
"""

respond = Wire(
    "mcp__ax__",
    shell=lambda command: ("bash", {"command": command}),
    write=lambda path, text: ("write", {"path": path, "content": text}),
).respond


def prepare(home, workspaces, model_url):
    (folder := home / ".pi/agent").joinpath("extensions").mkdir(parents=True)
    (folder / "extensions/asking.js").write_text(_ASKING)
    provider = {
        "baseUrl": f"{model_url}/v1",
        "api": "openai-completions",
        "apiKey": "made-up",
        "models": [{"id": "one"}, {"id": "two"}],
    }
    (folder / "models.json").write_text(json.dumps({"providers": {"rig": provider}}))
    settings = {
        "defaultProvider": "rig",
        "defaultModel": "one",
        "compaction": {"keepRecentTokens": 1},  # or a short conversation has nothing to compact
        "retry": {"baseDelayMs": 200},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    return {"PI_OFFLINE": "1"}


def settle(tmux, pane):
    until(lambda: "/128k" in tmux.screen(pane), "Pi prompt")  # the footer's share of the context
