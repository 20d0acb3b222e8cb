"""`ax demo`: the real broker and tools with scripted agents, in a folder that is removed afterwards."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from rich.padding import Padding
from rich.text import Text

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.console.opening import check_terminal, open_console
from agent_exchange._cli.display import console, timeline_view
from agent_exchange._cli.parsing import Parser
from agent_exchange._client import Client
from agent_exchange._protocol.addresses import USER
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Agents, SetRole, Track
from agent_exchange._system.home import Home
from agent_exchange._system.process import clean_environment, poll
from agent_exchange._system.release import ax_command
from agent_exchange.adapter._registry import fill_in_names

from .broker import ask_broker

_OPENING = """\
The four agents here are scripted: no model and no account is used.
The broker, the mailbox and the MCP tools are the real ones, in a temporary folder.
"""
_CLOSING = """\
Now with your own agents, each in its own terminal:
  ax {first} -name api
  ax {second} -name web
Then tell the first: "ask web to review this". To see this team in the console: ax demo --console"""
_ROLES = {
    "lead": "Plans the work, and hands it out",
    "api": "Owns the HTTP API",
    "web": "Owns the sign-up form",
    "qa": "Runs the tests",
}
_REQUEST = "POST /users is to return 201 and a Location header. What does that take on your side?"
_ANSWERS = {
    "api": "One line in `create_user`, and it is done.",
    "web": "The form tested for 200 exactly. It now takes any 2xx, and follows Location.",
    "qa": "Two tests expected 200. They are mended, and all 214 pass.",
}
_QUESTION = """\
All three are ready. **May I merge?**

```python
return Response(status=201, headers={"Location": url_for(user)})
```"""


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

    def answer_the_person(self) -> None:
        """Until its bridge has ended."""
        with suppress(AxError, OSError, ValueError):
            while letter := self.read_next_wake():
                if letter.get("sender") == USER:
                    self.call("reply", message_id=letter["message_id"], text="I am scripted, but your message woke me.")


@contextmanager
def _stage() -> Iterator[tuple[Client, dict[str, _ScriptedAgent]]]:
    with ExitStack() as stack:
        home = Home.at(stack.enter_context(tempfile.TemporaryDirectory(prefix="ax-demo-")))
        stack.callback(ask_broker, home, stop=True)
        client = stack.enter_context(Client(home))
        env = clean_environment() | {"AX_HOME": os.fspath(home.root)}
        agents = {}
        for name in _ROLES:
            command = ax_command("attach", "-name", f"shop/{name}", "--wake", "channel")
            bridge = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.callback(bridge.wait)
            stack.callback(bridge.terminate)  # a thread may be reading from it, so its pipes cannot be closed
            agents[name] = _ScriptedAgent(bridge)
            client.call(SetRole(f"shop/{name}", _ROLES[name]))
        poll(lambda: all(agent["ready"] for agent in client.call(Agents())["agents"]), 10)
        yield client, agents


def run(words: list[str]) -> int:
    parser = Parser(
        "demo", "[--console]", "ax demo", "ax demo --console", about="It leaves nothing behind.", reports=False
    )
    parser.add_argument("--console", action="store_true", help="then open the console on its team")
    options = parser.read(words)
    if options.console:
        check_terminal()
    out = console()
    out.print(_OPENING)
    with _stage() as (client, agents):
        first_request = _gather_answers(agents)
        out.print("\nThe request to api, as `ax status` shows it:")
        out.print(timeline_view(client.call(Track(first_request))))
        if options.console:
            agents["lead"].call("send_message", target=USER, text=_QUESTION, expect_reply=True)
            for agent in agents.values():
                threading.Thread(target=agent.answer_the_person, daemon=True).start()
            open_console(client)
    out.print(f"\n{fill_in_names(_CLOSING)}")
    return DONE


def _gather_answers(agents: dict[str, _ScriptedAgent]) -> str:
    """Returns the id of the first request."""
    lead = agents["lead"]
    sent = lead.call("send_message", target=",".join(_ANSWERS), text=_REQUEST, gather=True)
    _narrate("lead", "asks api, web and qa with one send_message, and ends its turn:", _REQUEST)
    for name, answer in _ANSWERS.items():
        agents[name].call("reply", message_id=agents[name].read_next_wake()["message_id"], text=answer)
        _narrate(name, "is woken, reads the request, and replies.")
    gathered = lead.read_next_wake()
    lead.call("ack_message", message_id=gathered["message_id"])
    _narrate(
        "lead",
        "is woken once, with all the answers:",
        *(f"{one['target']}: {one['text']}" for one in gathered["answers"]),
    )
    return str(sent["messages"][0]["message_id"])


def _narrate(name: str, deed: str, *texts: str) -> None:
    console().print(Text.assemble((name, "bold"), f" {deed}"))
    for text in texts:
        console().print(Padding(Text(text, "italic"), (0, 0, 0, 4), expand=False))
