"""What runs at each of Qwen Code's hooks. It passes the event to the waker, and never holds the session up for long."""

import json
import os
import socket
import sys
from contextlib import suppress
from typing import Any

from agent_exchange.adapter import ASK_TO_SPAWN, DENY_SUBAGENT, SPAWN_TOOL, Launch

from . import PREFIX

SOCKET = "hooks.sock"
# The main agent's latest event, from which a new waker learns how the session stands.
LATEST_FILE = "latest-event.json"

_FIELDS = """hook_event_name session_id timestamp permission_mode agent_id source notification_type error
    error_details""".split()
_ANSWER_SECONDS = 2


def run(launch: Launch) -> int:
    whole = json.load(sys.stdin.buffer)
    # A copy of Qwen Code in the agent's shell inherits these hooks.
    if not launch.claim(int(os.environ.get("QWEN_CODE_LAUNCHER_PID") or os.getppid())):
        return 0
    inputs = whole.get("tool_input") or {}
    event = {field: whole[field] for field in _FIELDS if whole.get(field)}
    event |= {"is_typed": bool(whole.get("prompt")), "path": inputs.get("file_path") or inputs.get("notebook_path")}
    if "agent_id" not in event:
        launch.write(LATEST_FILE, event)
    context = _tell_waker(launch, event)
    if output := _permission(whole) or (context and {"additionalContext": context}):
        print(json.dumps({"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **output}}))
    return 0


def _tell_waker(launch: Launch, event: dict[str, Any]) -> str:
    """Returns what the waker has for the model."""
    with socket.socket(socket.AF_UNIX) as waker, suppress(OSError):
        waker.settimeout(_ANSWER_SECONDS)
        waker.connect(str(launch.socket(SOCKET)))
        waker.sendall(json.dumps(event).encode() + b"\n")
        return waker.makefile(encoding="utf-8").read()
    return ""


def _permission(event: dict[str, Any]) -> dict[str, str]:
    if event["hook_event_name"] != "PreToolUse" or not event["tool_name"].startswith(PREFIX):
        return {}
    if event.get("agent_id"):
        return DENY_SUBAGENT
    # That mode passes over the rule that asks.
    if event["tool_name"] == PREFIX + SPAWN_TOOL and event["permission_mode"] == "yolo":
        return ASK_TO_SPAWN
    return {}
