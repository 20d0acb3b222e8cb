"""The hooks of AX's plugin. They are commands, because an extension that adds hooks opens a dialog at each launch."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from agent_exchange.adapter import DENY_SUBAGENT, SPAWN_TOOL, Launch

from . import PREFIX


def warnings_stem(launch: Launch) -> Path:
    """The extension leaves each warning in a file whose name is this, its conversation, a dot and the time."""
    return launch.folder / "warning-"


def definitions(launch: Launch) -> dict[str, Any]:
    command = shlex.join(launch.hook_command)
    hooks = {"preToolUse": [{"type": "command", "matcher": f"{PREFIX}.*", "bash": command}]}
    if launch.watches_files:
        # The shell looks first, so that an ordinary tool call does not wait for Python to start.
        if_any = f'set -- {shlex.quote(str(warnings_stem(launch)))}*; [ ! -e "$1" ] || {command}'
        hooks["postToolUse"] = [{"type": "command", "bash": if_any}]
    return {"version": 1, "hooks": hooks}


def run(launch: Launch, at_spawn: dict[str, str]) -> int:
    event = json.load(sys.stdin.buffer)
    answer = _take_warnings(launch, event["sessionId"]) if "toolResult" in event else _permission(event, at_spawn)
    if answer:
        print(json.dumps(answer))
    return 0


def _permission(event: dict[str, Any], at_spawn: dict[str, str]) -> dict[str, str]:
    if "agentId" in event:
        return DENY_SUBAGENT
    return at_spawn if event["toolName"] == PREFIX + SPAWN_TOOL else {}


def _take_warnings(launch: Launch, conversation: str) -> dict[str, str]:
    texts = []
    for path in sorted(launch.folder.glob(f"{warnings_stem(launch).name}{conversation}.*")):
        texts.append(path.read_text("utf-8"))
        path.unlink()
    return {"additionalContext": "\n".join(texts)} if texts else {}
