"""`ax demo`: the real broker and tools with scripted agents, in a folder that is removed afterwards."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.padding import Padding
from rich.text import Text

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home
from agent_exchange._system.process import clean_environment, poll
from agent_exchange._system.release import ax_command
from agent_exchange.adapter._registry import fill_in_names

from .broker import ask_broker
from .catalog import DONE
from .display import console, timeline_view
from .parsing import Parser

_OPENING = """\
The two agents here are scripted: no model and no account is used.
The broker, the mailbox and the MCP tools are the real ones, in a temporary folder.
"""
_CLOSING = """\
Now with your own agents, each in its own terminal:
  ax {first} -name api
  ax {second} -name web
Then tell the first: "ask web to review this"."""
_REQUEST = "POST /users now returns 201 and a Location header. Does the sign-up form cope?"
_ANSWER = "It tested for 200 exactly. It now takes any 2xx, and follows Location."


class _ScriptedAgent:
    """An MCP client of `ax attach`, where a harness would be."""

    def __init__(self, bridge: "subprocess.Popen[str]") -> None:
        assert bridge.stdin and bridge.stdout
        self._requests, self._lines = bridge.stdin, bridge.stdout
        self._wakes: list[dict[str, Any]] = []
        self._request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "demo"})
        self._request("tools/list")

    def _request(self, method: str, **params: object) -> Any:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=self._requests)
        self._requests.flush()
        while "result" not in (message := self._read()):
            pass
        return message["result"]

    def _read(self) -> dict[str, Any]:
        if not (line := self._lines.readline()):
            raise AxError("demo_failed", "a demo agent's MCP server has ended. `ax doctor` may say why.")
        if "method" in (message := dict(json.loads(line))):
            self._wakes.append(json.loads(message["params"]["content"]))
        return message

    def call(self, tool: str, **arguments: object) -> Any:
        result = json.loads(self._request("tools/call", name=tool, arguments=arguments)["content"][0]["text"])
        if "error" in result:
            raise AxError(result["error"], result["message"])
        return result

    def read_next_wake(self) -> Any:
        while not self._wakes:
            self._read()
        return self.call("get_message", message_id=self._wakes.pop(0)["message_id"])


@contextmanager
def _stage(*names: str) -> Iterator[tuple[Client, list[_ScriptedAgent]]]:
    with ExitStack() as stack:
        home = Home.at(stack.enter_context(tempfile.TemporaryDirectory(prefix="ax-demo-")))
        stack.callback(ask_broker, home, stop=True)
        client = stack.enter_context(Client(home))
        env = clean_environment() | {"AX_HOME": os.fspath(home.root)}
        agents = []
        for name in names:
            command = ax_command("attach", "-name", name, "--wake", "channel")
            bridge = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            agents.append(_ScriptedAgent(stack.enter_context(bridge)))
        poll(lambda: all(agent["ready"] for agent in client.agents()["agents"]), 10)
        yield client, agents


def run(words: list[str]) -> int:
    Parser("demo", "", "ax demo", about="It leaves nothing behind.", reports=False).read(words)
    out = console()

    def narrate(name: str, deed: str, text: str = "") -> None:
        out.print(Text.assemble((name, "bold"), f" {deed}"))
        if text:
            out.print(Padding(Text(text, "italic"), (0, 0, 0, 4), expand=False))

    out.print(_OPENING)
    with _stage("api", "web") as (client, (api, web)):
        api.call("send_message", target="web", text=_REQUEST)
        narrate("api", "calls send_message, and ends its turn.")
        request = web.read_next_wake()
        narrate("web", "is woken, and reads:", request["text"])
        web.call("reply", message_id=request["message_id"], text=_ANSWER)
        narrate("web", "calls reply.")
        reply = api.read_next_wake()
        narrate("api", "is woken, and reads:", reply["text"])
        api.call("ack_message", message_id=reply["message_id"])
        narrate("api", "calls ack_message, which wakes nobody.")
        for title, letter in (("request", request), ("reply", reply)):
            out.print(f"\nThe {title}, as `ax status` shows it:")
            out.print(timeline_view(client.track(letter["message_id"])))
    out.print(f"\n{fill_in_names(_CLOSING)}")
    return DONE
