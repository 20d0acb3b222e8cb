"""What runs at each of Qwen Code's hooks. It passes the event to the waker, and never holds the session up for long."""

import json
import os
import re
import sys
from typing import Any

from agent_exchange.adapter import DENY_SUBAGENT, SPAWN_TOOL, Launch, hooks

from . import PREFIX

# The main agent's latest event, from which a new waker learns how the session stands.
LATEST_FILE = "latest-event.json"

_FIELDS = """hook_event_name session_id timestamp permission_mode agent_id source notification_type error
    error_details tool_name last_assistant_message background_tasks""".split()
_STATUS_FILE = re.compile(r"^status file: (.+)", re.MULTILINE)
_ANSWER_SECONDS = 2


def run(launch: Launch, at_spawn: dict[str, str]) -> int:
    whole = json.load(sys.stdin.buffer)
    # A copy of Qwen Code in the agent's shell inherits these hooks.
    if not launch.claim(int(os.environ.get("QWEN_CODE_LAUNCHER_PID") or os.getppid())):
        return 0
    inputs = whole.get("tool_input") or {}
    event = {field: whole[field] for field in _FIELDS if whole.get(field)}
    event |= {"is_typed": bool(whole.get("prompt")), "path": inputs.get("file_path") or inputs.get("notebook_path")}
    if event["hook_event_name"] == "PermissionRequest":
        event["detail"] = hooks.describe_call(inputs)
    if inputs.get("is_background") and (named := _STATUS_FILE.search(_result_text(whole))):
        event["status_file"] = named[1]
    if "agent_id" not in event:
        launch.write(LATEST_FILE, event)
    answer = json.loads(hooks.ask(launch, event, _ANSWER_SECONDS) or "{}")
    if output := _permission(whole, at_spawn) or answer:
        print(json.dumps({"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **output}}))
    return 0


def _result_text(event: dict[str, Any]) -> str:
    return str((event.get("tool_response") or {}).get("llmContent", ""))


def _permission(event: dict[str, Any], at_spawn: dict[str, str]) -> dict[str, str]:
    if event["hook_event_name"] != "PreToolUse" or not event["tool_name"].startswith(PREFIX):
        return {}
    if event.get("agent_id"):
        return DENY_SUBAGENT
    # That mode passes over the rule that asks.
    if event["tool_name"] == PREFIX + SPAWN_TOOL and event["permission_mode"] == "yolo":
        return at_spawn
    return {}
