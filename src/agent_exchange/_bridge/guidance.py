"""The tools, as a model sees them. Every byte here is paid for in each of its requests."""

from typing import Any

from agent_exchange._protocol.states import ReplyOutcome

Json = dict[str, Any]
# Without these, a client takes a tool to be destructive, and to reach out into the world.
_HARMLESS = {"destructiveHint": False, "openWorldHint": False}
_READS = {"readOnlyHint": True, **_HARMLESS}
# A launched model never needs these. They still work if it gives them, as an error can ask for a retry key.
_ONLY_FOR_ATTACHED = {
    "send_message": ("client_message_id", "ttl_seconds"),
    "reply": ("client_message_id", "expect_reply"),
    "get_message": ("thread",),
}


def _field(kind: str, about: str = "", **more: object) -> Json:
    return {"type": kind, **({"description": about} if about else {}), **more}


def _tool(name: str, about: str, needs: Json, takes: Json, **more: Any) -> Json:
    schema = {"type": "object", "properties": needs | takes} | ({"required": [*needs]} if needs else {})
    return {"name": name, "description": about, "inputSchema": schema, "annotations": _HARMLESS, **more}


_TEXT = _field("string")
_FLAG = _field("boolean")
_KEY = _field("string", "Retry key: a repeat stores no second copy")

TOOLS = [
    _tool("list_agents", "List your team, or all agents.", {}, {"all": _FLAG}, annotations=_READS),
    _tool(
        "send_message",
        "Ask or tell an agent. It sees none of your context.",
        {"target": _field("string", "name, a,b,c or all"), "text": _TEXT},
        {
            "client_message_id": _KEY,
            "ttl_seconds": _field("number", "Expire if undelivered by then"),
            "expect_reply": _field("boolean", "false for news"),
            "urgent": _field("boolean", "Reach it mid-turn"),
            "gather": _field("boolean", "One wake for all such answers"),
        },
    ),
    _tool(
        "reply",
        "done: the work is finished. failed: you can't or won't. working: progress. question: you need an answer "
        "first. info: anything else.",
        {"message_id": _TEXT, "text": _TEXT},
        {
            "outcome": _field("string", enum=[outcome.value for outcome in ReplyOutcome]),
            "client_message_id": _KEY,
            "expect_reply": _FLAG,
            "urgent": _FLAG,
        },
    ),
    # It records the fetch, so it is not read-only.
    _tool(
        "get_message",
        "Read mail.",
        {},
        {
            "message_id": _TEXT,
            "thread": _field("boolean", "Add the earlier messages"),
            "offset": _field("integer"),
            "all": _FLAG,
        },
    ),
    _tool("ack_message", "Mark as seen. No reply.", {"message_id": _TEXT}, {}),
    _tool("delivery_status", "What you await and owe, and why.", {}, {"message_id": _TEXT}, annotations=_READS),
    _tool("cancel_message", "Withdraw your message.", {"message_id": _TEXT}, {}),
    _tool(
        "spawn_agent",
        "Open a new agent, only if the person asked for one in so many words, never to split up work or for a peer.",
        {"harness": _field("string", "One that `ax help` lists"), "name": _TEXT},
        {
            "cwd": _field("string", "Absolute"),
            "args": _field("array", "Flags, never the task", items=_TEXT),
            "headless": _field("boolean", "No pane; ends with you"),
        },
        annotations={},
        # A client that would leave the approval to a classifier then asks the person.
        _meta={"anthropic/requiresUserInteraction": True},
    ),
]
SCHEMAS = {tool["name"]: tool["inputSchema"] for tool in TOOLS}


def describe_tools(harnesses: list[str] | None) -> list[Json]:
    """`harnesses` are those that were installed at a launch. An attached client has none, and gets the full schemas."""
    return [_for_launched(tool, harnesses) for tool in TOOLS] if harnesses else TOOLS


def _for_launched(tool: Json, harnesses: list[str]) -> Json:
    schema, hidden = dict(tool["inputSchema"]), _ONLY_FOR_ATTACHED.get(tool["name"], ())
    schema["properties"] = properties = {name: one for name, one in schema["properties"].items() if name not in hidden}
    if "harness" in properties:
        properties["harness"] = _field("string", " ".join(harnesses))
    if "outcome" in properties:
        schema["required"] = [*schema["required"], "outcome"]
    return tool | {"inputSchema": schema}
