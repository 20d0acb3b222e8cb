"""Carrying out a tool call."""

import json
from collections.abc import Callable
from typing import Any

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.release import ax_command
from agent_exchange.adapter import SPAWN_TOOL, Harness, Launch

from .guidance import TOOLS
from .paging import compact, part_of

Json = dict[str, Any]

_REQUESTS = {
    "list_agents": "agents",
    "send_message": "send",
    "reply": "reply",
    "get_message": "get",
    "ack_message": "ack",
    "delivery_status": "track",
}
_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "string": ("a string", lambda value: type(value) is str),
    "number": ("a number", lambda value: type(value) in (int, float)),
    "integer": ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    "boolean": ("true or false", lambda value: type(value) is bool),
    "array": ("an array of strings", lambda value: type(value) is list and all(type(item) is str for item in value)),
}
SCHEMAS = {tool["name"]: tool["inputSchema"] for tool in TOOLS}


def call_tool(client: Client, launch: Launch, harness: Harness, name: str, arguments: Json, meta: Json) -> Json:
    """The MCP result, for a success or a refusal."""
    try:
        request: Json = _checked(name, arguments) | {"conversation": harness.caller(meta)}
        offset = request.pop("offset", 0)
        result = _spawn(launch, request) if name == SPAWN_TOOL else client.call(_REQUESTS[name], **request)
        return text_result(compact(part_of(result, offset, harness.result_bytes)))
    except AxError as error:
        return text_result(compact(error.as_json())) | {"isError": True}


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def _checked(tool: str, arguments: Json) -> Json:
    """Models often fill an optional argument with null or with an empty string."""
    properties, required = SCHEMAS[tool]["properties"], SCHEMAS[tool].get("required", ())
    for name in arguments:
        if name not in properties:
            takes = ", ".join(properties) or "none"
            raise AxError("bad_request", f"{tool} has no argument {name[:60]!r}. It takes: {takes}.")
    given = {
        name: value for name, value in arguments.items() if value is not None and (value != "" or name in required)
    }
    for name in required:
        if name not in given:
            raise AxError("bad_request", f"{tool} needs the argument {name}.")
    for name, value in given.items():
        kind, fits = _TYPES[properties[name]["type"]]
        if not fits(value):
            raise AxError("bad_request", f"{name} must be {kind}.")
    return given


def _spawn(launch: Launch, request: Json) -> Json:
    """In a process of its own, which can afford to load every adapter and terminal."""
    import subprocess

    command = ax_command("_spawn", str(launch.folder))
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, errors="replace")
    if not done.stdout:
        raise AxError("internal", f"the launch failed: {done.stderr.strip()[-500:]} See `ax spawn-status`.")
    result: Json = json.loads(done.stdout)
    if "error" in result:
        raise AxError(result["error"], result["message"])
    return result
