"""Carrying out a tool call."""

import json
from typing import Any

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.release import ax_command
from agent_exchange.adapter import SPAWN_TOOL, Launch

from .guidance import TOOLS

Json = dict[str, Any]

_REQUESTS = {
    "list_agents": "agents",
    "send_message": "send",
    "reply": "reply",
    "get_message": "get",
    "ack_message": "ack",
    "delivery_status": "track",
}
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "number": (int, float), "boolean": (bool,), "array": (list,)}
SCHEMAS = {tool["name"]: tool["inputSchema"] for tool in TOOLS}


def call_tool(client: Client, launch: Launch, name: str, arguments: Json, conversation: str | None) -> Json:
    """The MCP result, for a success or a refusal."""
    try:
        arguments = _checked(name, arguments)
        if name == SPAWN_TOOL:
            return text_result(_compact(_spawn(launch, arguments | {"conversation": conversation})))
        return text_result(_compact(client.call(_REQUESTS[name], **arguments, conversation=conversation)))
    except AxError as error:
        return text_result(_compact(error.as_json())) | {"isError": True}


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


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
        kind = properties[name]["type"]
        if type(value) not in _TYPES[kind] or (kind == "array" and not all(isinstance(item, str) for item in value)):
            raise AxError("bad_request", f"{name} must be {'an array of strings' if kind == 'array' else 'a ' + kind}.")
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
