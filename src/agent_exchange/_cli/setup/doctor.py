"""`ax doctor`: exits 1 only for a real problem."""

import os
import time
from contextlib import suppress

from rich.table import Table

from agent_exchange._cli.alerting import show
from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.display import plain, print_unpadded
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.talk.wait import spinner
from agent_exchange._cli.text import print_json
from agent_exchange._client import copies_in
from agent_exchange._client.arguments import LogFilter
from agent_exchange._client.asking import await_reply
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.addresses import EVERYONE, NOTICES
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.states import State
from agent_exchange._system.home import Home
from agent_exchange._system.settings import config_in_force, read_config
from agent_exchange._terminals import locate_pane
from agent_exchange.adapter import _registry

from .checkup import Finding, findings

_STYLES = {"ok": "green", "note": "yellow", "problem": "red"}
_FETCHED_AFTER_ALL = (
    "It fetched the text, although text_with_wake is on. Check again while it is idle, and relaunch it if it is "
    "older than the setting. If nothing changes, its model does not get the text that way: turn the setting off."
)


def run(words: list[str]) -> int:
    parser = Parser(
        "doctor",
        "[NAME] [options]",
        "ax doctor",
        "ax doctor web",
        "ax doctor --alert",
        about="Exits 1 on a real problem.\nWith a name, it asks that agent to send a token back, which costs one turn.",
    )
    parser.add_argument("name", metavar="NAME", nargs="?")
    parser.add_argument("--timeout", type=seconds, default=120, metavar="TIME", help="for the token (default 2m)")
    parser.add_argument("--alert", action="store_true", help="send a test alert, and say where it went")
    options = parser.read(words)
    found = [_test_alert()] if options.alert else []
    found += [_round_trip(options.name, options.timeout)] if options.name is not None else []
    found = found or list(findings())
    healthy = all(finding.level != "problem" for finding in found)
    if options.json:
        print_json({"ok": healthy, "findings": [finding._asdict() for finding in found]})
    else:
        table = Table.grid(padding=(0, 2))
        for wraps in (False, False, True):
            table.add_column(no_wrap=not wraps, overflow="fold")
        for level, subject, text in found:
            table.add_row(plain(level, _STYLES[level]), plain(subject, "bold"), plain(text))
        print_unpadded(table)
    return DONE if healthy else FAILED


def _test_alert() -> Finding:
    home, alert = Home.locate(), {"event": "test", "agent": NOTICES, "text": "This is a test alert from `ax doctor`."}
    try:
        if not read_config(home).notify.enabled:
            return Finding("note", "alerts", f"they are off. Set `enabled = true` under [notify] in {home.config}.")
        if where := show(home, alert, locate_pane(os.environ)):
            return Finding("ok", "alerts", where)
    except AxError as error:
        return Finding("problem", "alerts", error.message)
    remedy = f"Work in tmux, install notify-send, or set `command` under [notify] in {home.config}."
    return Finding("problem", "alerts", f"there is no way to show one from here. {remedy}")


def _round_trip(name: str, timeout: float) -> Finding:
    token, began, subject = os.urandom(4).hex(), time.monotonic(), f"agent {name}"
    question = f"Token {token}. This is `ax doctor`, checking delivery. Reply with that token, and do nothing else."
    with speaker() as client:
        agents = {agent["name"].lower(): agent for agent in client.agents(detail=True)["agents"]}
        if (agent := agents.get(name.removeprefix("@").lower())) and agent["state"] == State.OFFLINE:
            return Finding("problem", subject, agent.get("note", "it is offline."))
        if not agent and ("," in name or name.rpartition("/")[2].lower() == EVERYONE):
            raise UsageError("the doctor checks one agent at a time. Give one name.")
        message_id = copies_in(client.send(name, question, awaited=True), name)[0]["message_id"]
        try:
            with spinner() as watch:
                reply = await_reply(client, message_id, timeout, watch)
        except AxError as error:
            return Finding("problem", subject, error.message)
        finally:
            with suppress(AxError):  # a check that is over must not wake anyone later
                client.resolve(message_id, "abandon")
        (entry,) = client.log(LogFilter(message_id=message_id), 1)
    if token not in reply["text"]:
        return Finding("problem", subject, f"its reply lacks the token. See `ax log --thread {message_id}`.")
    outcome = f"it was woken, and sent the token back in {time.monotonic() - began:.1f} s."
    if entry.get("came_with_wake"):
        return Finding("ok", subject, f"{outcome} The text came with the wake.")
    if agent and _should_get_text_with_wake(agent["harness"]):
        return Finding("note", subject, f"{outcome} {_FETCHED_AFTER_ALL}")
    return Finding("ok", subject, outcome)


def _should_get_text_with_wake(harness: str) -> bool:
    if not config_in_force(Home.locate()).agents.text_with_wake:
        return False
    adapter = _registry.installed().get(harness)
    return adapter is not None and _registry.load(adapter).offers_text_with_wake
