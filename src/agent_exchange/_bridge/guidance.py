"""The tools, as a model sees them. Every byte here is paid for in each of its requests."""

from typing import Any

from agent_exchange._protocol.instructions import LAUNCH_RULE

_TEXT = {"type": "string"}
_KEY = {"type": "string", "description": "Retry key: a repeat stores no second copy"}
_URGENT = {"type": "boolean", "description": "Ahead of other mail, and into a running turn"}
_HARNESS = {"type": "string", "description": "One that `ax help` lists"}

# Without these, a client takes a tool to be destructive, and to reach out into the world.
_HARMLESS = {"destructiveHint": False, "openWorldHint": False}
_READS = {"readOnlyHint": True, **_HARMLESS}


def _tool(name: str, about: str, needs: dict[str, Any], takes: dict[str, Any], **more: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "properties": needs | takes}
    return {
        "name": name,
        "description": about,
        "inputSchema": schema | ({"required": [*needs]} if needs else {}),
        "annotations": _HARMLESS,
        **more,
    }


TOOLS = [
    _tool(
        "list_agents",
        "List your team's agents, with roles, states and workspaces.",
        {},
        {"all": {"type": "boolean", "description": "Other teams too"}},
        annotations=_READS,
    ),
    _tool(
        "send_message",
        "Send text to an AX agent by name, and wake it. It sees none of your context. Mail to an offline agent waits.",
        {"target": {"type": "string", "description": "[team/]name[@machine], a,b,c or all"}, "text": _TEXT},
        {
            "client_message_id": _KEY,
            "ttl_seconds": {"type": "number", "description": "Expire if undelivered by then"},
            "expect_reply": {"type": "boolean", "description": "False for news. Else you get a reply, or why not"},
            "urgent": _URGENT,
            "gather": {"type": "boolean", "description": "Be woken once, with all the answers"},
        },
    ),
    _tool(
        "reply",
        "Answer a message, which also acknowledges it. On your own message: send a follow-up.",
        {"message_id": _TEXT, "text": _TEXT},
        {"client_message_id": _KEY, "expect_reply": {"type": "boolean"}, "urgent": _URGENT},
    ),
    # It records the fetch, so it is not read-only.
    _tool(
        "get_message",
        "Read a message. With no id: your oldest unread or unacknowledged one.",
        {},
        {
            "message_id": _TEXT,
            "thread": {"type": "boolean", "description": "Add the earlier messages"},
            "offset": {"type": "integer", "description": "The next_offset of a long text"},
            "all": {"type": "boolean"},
        },
    ),
    _tool("ack_message", "Mark a message as seen. This is no reply.", {"message_id": _TEXT}, {}),
    _tool(
        "delivery_status",
        "Why a message is not moving. With no id: the replies you await and owe. Not for polling.",
        {},
        {"message_id": _TEXT},
        annotations=_READS,
    ),
    _tool("cancel_message", "Withdraw your message. A reader is told to stop.", {"message_id": _TEXT}, {}),
    _tool(
        "spawn_agent",
        f"Open a new agent in a pane beside you, {LAUNCH_RULE} Then send it its task; mail waits while it starts.",
        {"harness": _HARNESS, "name": _TEXT},
        {
            "cwd": {"type": "string", "description": "Absolute path. Default: your workspace"},
            "args": {"type": "array", "items": _TEXT, "description": "The harness's own flags. Never the task"},
        },
        annotations={},
        # A client that would leave the approval to a classifier then asks the person.
        _meta={"anthropic/requiresUserInteraction": True},
    ),
]


def describe_tools(harnesses: list[str] | None) -> list[dict[str, Any]]:
    """`harnesses` are those that were installed at the launch. Looking them up would slow an attached client."""
    if not harnesses:
        return TOOLS
    *others, spawn = TOOLS
    properties = spawn["inputSchema"]["properties"] | {"harness": _HARNESS | {"description": ", ".join(harnesses)}}
    return [*others, spawn | {"inputSchema": spawn["inputSchema"] | {"properties": properties}}]
