"""A Unix socket on macOS holds 8 KB. No write to a harness may then hang the waker, or be cut short."""

import json
import queue
import select
import socket
import struct
import tempfile
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest

from agent_exchange._harnesses.claude.inbox import Inbox
from agent_exchange._harnesses.grok.events import Events
from agent_exchange._harnesses.grok.leader import Leader

LONG = "é" * 30_000
pytestmark = pytest.mark.timeout(20)


class SmallSocket(socket.socket):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            self.setsockopt(socket.SOL_SOCKET, option, 4096)  # which Linux doubles


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(socket, "socket", SmallSocket)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("CLAUDE_CODE_MESSAGING_SOCKET", path := f"{folder}/s")
        monkeypatch.setenv("CLAUDE_CODE_MESSAGING_TOKEN", "made-up")
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            yield listener


@pytest.fixture
def inbox(server):
    return Inbox(Mock(now=lambda: 0.0, soon=lambda callback: callback()))


def read_post(connection):
    with connection.makefile("rb") as stream:
        return json.loads(stream.readlines()[1])["message"]["content"]


def test_posts_wait_whole_and_in_order_for_a_claude_that_is_not_reading(server, inbox):
    assert (inbox.post(LONG), inbox.post("second")) == (True, True)
    with server.accept()[0] as first, server.accept()[0] as second:
        assert select.select([second], [], [], 0.2)[0] == []
        assert (read_post(first), read_post(second)) == (LONG, "second")


def test_a_post_stays_connected_until_claude_has_done_with_it(server, inbox):
    inbox.post("who is this from?")
    with server.accept()[0] as connection:
        read_post(connection)
        threading.Event().wait(0.2)
        assert connection.send(b"!") == 1  # a closed peer would make this fail


def test_a_post_that_is_cut_short_is_reported_and_holds_up_no_other(server, inbox):
    inbox.post(LONG, on_failure=(failed := threading.Event()).set)
    server.accept()[0].close()
    assert failed.wait(10)
    inbox.post("next")
    with server.accept()[0] as connection:
        assert read_post(connection) == "next"


def test_grok_is_still_read_while_a_long_wake_waits_for_room(server):
    """This leader does not read while it writes."""
    wake_begun, received = threading.Event(), queue.SimpleQueue()
    call = {"toolCallId": "c", "rawInput": {"variant": "UseTool", "tool_name": "ax__reply"}}
    request = {"sessionId": "s", "toolCall": call}

    def lead():
        with server.accept()[0] as client, client.makefile("rb") as stream:

            def write(**frame):
                client.sendall(struct.pack(">I", len(data := json.dumps(frame).encode())) + data)

            def read():
                return json.loads(stream.read(struct.unpack(">I", stream.read(4))[0]))

            read(), write(type="registered", ready=True)
            read(), write(type="control_result", result={"Ok": {"pid": 1}})
            select.select([client], [], [])
            wake_begun.set()
            write(type="acp", payload=json.dumps({"id": 7, "method": "session/request_permission", "params": request}))
            write(type="acp", payload=json.dumps({"method": "news", "params": {"text": LONG}}))
            received.put([json.loads(read()["payload"])["id"] for _ in range(2)])

    threading.Thread(target=lead, daemon=True).start()
    leader = Leader(Path(server.getsockname()))
    threading.Thread(target=leader.send, args=[{"id": "wake", "text": LONG}], daemon=True).start()
    assert wake_begun.wait(10)
    assert Events(leader, lambda tool: True, Mock()).next()["method"] == "news"
    assert received.get(timeout=10) == ["wake", 7]
    leader.close()
