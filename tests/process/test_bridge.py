"""`ax attach`, as MCP clients see it."""

import asyncio
import json

import pytest
from mcp import Client, ClientSession, StdioServerParameters, stdio_client
from mcp_types.version import LATEST_PROTOCOL_VERSION

from agent_exchange._bridge.guidance import TOOLS
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.instructions import instructions
from agent_exchange.adapter import MESSAGING_TOOLS, Wake
from tests.rig.mcp_client import McpClient


def test_the_official_sdk_uses_every_messaging_tool(box, web):
    async def converse(session):
        async def call(tool, **arguments):
            result = await session.call_tool(tool, arguments)
            return json.loads(result.content[0].text), result.is_error

        assert '"editor"' in (await session.initialize()).instructions
        assert [tool.name for tool in (await session.list_tools()).tools] == [*MESSAGING_TOOLS, "spawn_agent"]
        listing, _ = await call("list_agents")
        assert listing["you"] == "editor"
        assert listing["agents"][1] == {
            "name": "web",
            "harness": "attach",
            "state": "idle",
            "ready": True,
            "workspace": str(box.root),
        }
        sent, _ = await call("send_message", target="web", text="naïve 🦊")
        assert web.wake()["text"] == "naïve 🦊"
        web.call("reply", message_id=sent["message_id"], text="seen")
        assert (await call("delivery_status", message_id=sent["message_id"]))[0]["status"] == "acknowledged"
        letter, _ = await call("get_message")
        assert (letter["text"], letter["in_reply_to"], letter["remaining"]) == ("seen", sent["message_id"], 0)
        assert await call("ack_message", message_id=letter["message_id"]) == ({"status": "acknowledged"}, False)
        await call("reply", message_id=sent["message_id"], text="one more thing")
        assert web.wake()["text"] == "one more thing"
        refusal, is_error = await call("send_message", target="wbe", text="hello")
        assert (refusal["error"], is_error) == ("unknown_agent", True)

    async def connect():
        server = StdioServerParameters(command=box.executable, args=["attach", "-name", "editor"], env=box.env)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await converse(session)

    asyncio.run(connect())
    assert box.info("editor")["state"] == "offline"


def test_a_channel_write_counts_only_once_the_route_is_proved(box, web):
    assert "claude/channel" in web.request("initialize")["result"]["capabilities"]["experimental"]
    first, second = box.send("web", "first"), box.send("web", "second")
    assert web.wake()["message_id"] == first
    assert "Channel" in box.track(first)["reason"]
    assert (box.events(first), box.events(second)) == (["queued", "offered"], ["queued"])
    web.call("ack_message", message_id=first)
    assert web.wake()["message_id"] == second
    box.reach(second, "accepted")


def test_a_wake_that_may_have_been_taken_is_not_repeated_by_the_next_bridge(box, web):
    first = box.send("web", "first")
    web.wake()
    web.close(kill=True)
    web, second = McpClient.ready(box, "web"), box.send("web", "second")
    assert (box.track(first)["status"], box.track(second)["status"]) == ("uncertain", "queued")
    box.ax("resolve", first, "abandon")
    assert web.wake()["message_id"] == second


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("send_message", {"target": "user", "text": "hi", "sender": "user"}, "no argument 'sender'"),
        ("send_message", {"target": "user"}, "needs the argument text"),
        ("send_message", {"target": "user", "text": ["hi"]}, "text must be a string"),
        ("send_message", {"target": "user", "text": "\ud800"}, "lone surrogate"),
        ("send_message", {"target": "user", "text": "x" * 9_000_000}, "message_bytes"),
        ("send_message", {"target": "user", "text": "hi", "ttl_seconds": True}, "must be a number"),
        ("send_message", {"target": "user", "text": "hi", "ttl_seconds": "soon"}, "must be a number"),
        ("send_message", {"target": "user", "text": "hi", "ttl_seconds": "1e999"}, "must be a number"),
        ("send_message", {"target": "user", "text": "hi", "urgent": "perhaps"}, "true or false"),
        ("send_message", {"target": "x" * 5_000_000, "text": "hi"}, "the target has over 4096 characters"),
        ("ack_message", {"message_id": "x" * 10_000_000}, "the message_id has over 200 characters"),
        ("get_message", {"offset": -1}, "0 or more"),
        ("spawn_agent", {"harness": "claude", "name": "a", "args": "--yolo"}, "an array of strings"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_call_names_its_cause_and_stores_nothing(box, web, tool, arguments, cause):
    with pytest.raises(AxError, match=cause):
        web.call(tool, **arguments)
    assert box.call("log") == []


def test_a_bridge_outlives_bad_lines(box):
    lines = [
        b"{",
        b"\xff\0",
        b"[" * 100_000,
        b"[]",
        b'{"id":1,"method":"nope"}',
        b'{"id":2,"method":"ping","params":7}',
    ]
    lines += [b'{"id":3,"method":"tools/call","params":{"name":"hook"}}', b'{"id":4,"method":"ping"}\r']
    answers = map(json.loads, box.ax("attach", "-name", "web", stdin=b"\n".join(lines)).splitlines())
    codes = [answer.get("error", {}).get("code") for answer in answers]
    assert codes == [-32700, -32700, -32700, -32600, -32601, -32602, -32602, None]


def test_all_unread_mail_comes_in_one_result_and_only_once(box):
    reader = McpClient.attach(box, "reader", woken=False)
    assert reader.call("get_message", all=True) == {"messages": []}
    first, *_ = [box.send("reader", text) for text in ("one", "two", "three")]
    box.send("reader", "now", urgent=True)
    letters = reader.call("get_message", all="true")["messages"]
    assert [letter["text"] for letter in letters] == ["now", "one", "two", "three"]
    assert reader.call("get_message", all=True) == {"messages": []}
    box.send("reader", "four")
    again, fresh = reader.call("get_message", message_id=first, all=True)["messages"]
    assert (again["text"], again["already_fetched"], fresh["text"]) == ("one", True, "four")


def test_what_a_model_pays_for_stays_small(web):
    def size(value):
        return len(json.dumps(value, separators=(",", ":")).encode())

    kinds = [(True, True), (True, False), (False, True)]
    assert size(TOOLS) + max(size(instructions("n" * 48, woken=a, attached=b)) for a, b in kinds) <= 4500
    result = web.request("tools/call", name="send_message", arguments={"target": "user", "text": "hi"})["result"]
    assert size(result) <= 150
    message_id = json.loads(result["content"][0]["text"])["message_id"]
    assert (
        size(Wake(f"{message_id}.999", "", letter={"sender": "n" * 48, "expects_reply": True}).text("mcp__ax__")) <= 250
    )


def test_the_launch_rule_is_in_the_tool(web):
    tools = {tool["name"]: tool for tool in web.request("tools/list")["result"]["tools"]}
    assert "only if the person asked for one in so many words" in tools["spawn_agent"]["description"]


def test_the_annotations_say_what_each_tool_does(web):
    hints = {tool["name"]: tool["annotations"] for tool in web.request("tools/list")["result"]["tools"]}
    assert {name for name, one in hints.items() if one.get("readOnlyHint")} == {"list_agents", "delivery_status"}
    assert hints.pop("spawn_agent") == {}
    assert {(one["destructiveHint"], one["openWorldHint"]) for one in hints.values()} == {(False, False)}


def test_values_in_quotes_are_taken_as_they_were_meant(box, web):
    quoted = {
        "ttl_seconds": "3600",
        "urgent": "True",
        "expect_reply": "true",
        "gather": "null",
        "client_message_id": None,
    }
    message = web.send("user", 42, **quoted)
    (entry,) = box.call("log")
    assert (entry["text"], entry["urgent"], entry["request"]) == ("42", True, "open")
    assert box.sql("SELECT round(expires_at - sent_at) FROM messages JOIN deliveries USING (seq)") == [(3600,)]
    assert web.call("get_message", message_id=message, offset="1.0", thread="false")["text"] == "2"
    assert web.call("get_message", message_id="null") == {"remaining": 0}
    assert box.call("get", message_id=web.send("user", "null"))["text"] == "null"


def test_an_offset_with_no_id_fetches_nothing(box):
    editor, message = McpClient.ready(box, "editor", woken=False), box.send("editor", "short")
    with pytest.raises(AxError, match="offset needs the message_id"):
        editor.call("get_message", offset=2000)
    assert box.track(message)["status"] == "queued"


def test_a_batch_is_answered_as_one_and_no_id_is_ever_null(box):
    ping = {"jsonrpc": "2.0", "method": "ping"}
    lines = [[ping | {"id": 1}, ping, 7, {"id": "b", "method": "tools/list"}], [ping], ping | {"id": None}]
    said = box.ax("attach", "-name", "web", stdin=("\n".join(map(json.dumps, lines)) + "\n{").encode())
    batch, *errors = map(json.loads, said.splitlines())
    assert [answer.get("id", "none") for answer in batch + errors] == [1, "none", "b", "none", "none"]
    assert [answer["error"]["code"] for answer in (batch[1], *errors)] == [-32600, -32600, -32700]


@pytest.mark.parametrize(("wake", "revision"), [([], LATEST_PROTOCOL_VERSION), (["--wake", "channel"], "2025-11-25")])
def test_the_official_client_gets_its_newest_revision_unless_a_channel_needs_the_handshake(box, wake, revision):
    async def converse():
        server = StdioServerParameters(command=box.executable, args=["attach", "-name", "editor", *wake], env=box.env)
        async with Client(server) as client:
            assert (client.protocol_version, '"editor"' in client.instructions) == (revision, True)
            assert len((await client.list_tools()).tools) == len(TOOLS)
            assert not (await client.call_tool("send_message", {"target": "user", "text": "hi"})).is_error

    asyncio.run(converse())


def test_an_unknown_revision_is_told_which_there_are(web):
    error = web.request("tools/list", _meta={"io.modelcontextprotocol/protocolVersion": "2099-01-01"})["error"]
    assert (error["code"], LATEST_PROTOCOL_VERSION in error["data"]["supported"]) == (-32022, True)
