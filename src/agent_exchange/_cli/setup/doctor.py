"""`ax doctor`. Only what stops mail, or could lose it, counts as a problem, and only a problem makes it exit 1."""

import os
import platform
import shutil
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, NamedTuple

from rich.table import Table

from agent_exchange._cli.alerting import show
from agent_exchange._cli.catalog import COMMANDS, DONE, FAILED
from agent_exchange._cli.display import plain, print_unpadded
from agent_exchange._cli.machines.links import troubles
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.talk.ask import spinner
from agent_exchange._cli.text import print_json
from agent_exchange._client import Client, copies_in
from agent_exchange._client.asking import await_reply
from agent_exchange._client.history import read_log
from agent_exchange._client.speaker import speaker
from agent_exchange._launch.versions import as_numbers, check_age, find_executable, read_version
from agent_exchange._mailbox.maintenance import find_damage
from agent_exchange._protocol.addresses import EVERYONE, NOTICES
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.operations import About, Agents, Links, Log, Resolve, Send
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import UNSEEN, Policy, State, Status
from agent_exchange._system.home import Home
from agent_exchange._system.process import system_program
from agent_exchange._system.settings import config_in_force, read_config
from agent_exchange._terminals import KNOWN_TERMINALS, advice_for, find_command, locate_pane, terminal_from
from agent_exchange.adapter import Arguments, _registry

_LOW_DISK_BYTES = 50 << 20
_MAIL_TO_LIST = 10
_STYLES = {"ok": "green", "note": "yellow", "problem": "red"}
_FETCHED_AFTER_ALL = (
    "It fetched the text, although text_with_wake is on. Check again while it is idle, and relaunch it if it is "
    "older than the setting. If nothing changes, its model does not get the text that way: turn the setting off."
)


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str


def _findings() -> Iterator[Finding]:
    # Each harness takes up to a second to say its version.
    with ThreadPoolExecutor() as pool:
        harnesses = pool.map(lambda named: list(_harness(*named)), _registry.installed().items())
        yield from _exchange()
        for found in harnesses:
            yield from found
    yield _terminal()


def _terminal() -> Finding:
    try:
        if location := locate_pane(os.environ):
            terminal_from(location).check()
            return Finding("ok", "terminal", f"{location['kind']}: an agent launched here can open peers.")
        if command := config_in_force(Home.locate()).spawn.command:
            fact = f"peers open through {find_command(command)}, your `command` under [spawn]."
            return Finding("ok", "terminal", f"{fact} This check does not run it.")
        reason = f"this is not {KNOWN_TERMINALS}. {advice_for(os.environ)}"
    except AxError as error:
        reason = error.message
    return Finding("note", "terminal", f"messaging works, but no pane can be opened: {reason}")


def _exchange() -> Iterator[Finding]:
    subject = "state folder"
    try:
        home = Home.locate()
        if (free := shutil.disk_usage(home.root).free) < _LOW_DISK_BYTES:
            yield Finding("problem", subject, f"{home.root} has {free >> 20} MB free. Free some disk space.")
        else:
            yield Finding("ok", subject, f"{home.root}, private to you.")
        subject = "system"
        yield Finding(
            "ok",
            subject,
            f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {system_program('ps')}.",
        )
        subject = "config"
        read_config(home)
        yield Finding("ok", subject, f"{home.config}." if home.config.exists() else "none, so the defaults hold.")
        subject = "broker"
        with speaker(home=home, in_team=False) as client:
            about = client.call(About())
            yield Finding("ok", subject, f"AX {about['version']}, pid {about['pid']}. Its log is {home.log}.")
            yield from (Finding("problem", subject, f"it fails while {one}") for one in about.get("troubles", ()))
            subject = "mailbox"
            if damage := find_damage(home.mailbox):
                raise damage
            yield Finding("ok", subject, "every page of it reads.")
            yield from map(_link, client.call(Links()))
            yield from (_agent(agent) for agent in client.call(Agents(detail=True))["agents"] if not agent.get("stale"))
            yield from _mail(client)
    except AxError as error:
        yield Finding("problem", subject, error.message)


def _link(link: LinkInfo) -> Finding:
    """A machine may well be away. That is a problem only if this one cannot dial, or refuses what it is sent."""
    subject = f"link {link['machine']}"
    if not (found := troubles(link)):
        return Finding("ok", subject, "connected.")
    is_faulty = "refused" in link or link["cannot_dial"]
    waiting = f" Messages waiting: {link['waiting']:,}." if link["waiting"] else ""
    return Finding("problem" if is_faulty else "note", subject, " ".join(found) + waiting)


def _agent(agent: AgentInfo) -> Finding:
    subject = f"agent {agent['name']}"
    if "note" not in agent or (agent["state"] == State.OFFLINE and not agent["backlog"]):
        return Finding("ok", subject, f"{agent['harness']}, {agent['state']}.")
    meant = agent["state"] in (State.OFFLINE, State.STARTING) or agent["policy"] != Policy.ACCEPT
    return Finding(
        "note" if meant or (agent["ready"] and "failure" not in agent) else "problem", subject, agent["note"]
    )


def _mail(client: Client) -> Iterator[Finding]:
    """Queued mail is left out where its recipient's line gives the reason."""
    told = [agent["note"] for agent in client.call(Agents(detail=True))["agents"] if "note" in agent]
    told += [link["reason"] for link in client.call(Links()) if "reason" in link]
    entries = read_log(client, Log(statuses=(*UNSEEN, Status.FETCHED), characters=0), 2000)
    stuck = [entry for entry in entries if entry.get("stuck") and entry["reason"] not in told]
    for entry in stuck[:_MAIL_TO_LIST]:
        yield Finding("problem", "mail", f"{entry['message_id']} is {entry['status']}: {entry['reason']}")
    if len(stuck) > _MAIL_TO_LIST:
        yield Finding("problem", "mail", f"{len(stuck) - _MAIL_TO_LIST} more are stuck. See `ax inbox`.")


def _harness(name: str, adapter: str) -> Iterator[Finding]:
    try:
        harness = _registry.load(adapter)
        executable = find_executable(harness)
        version = read_version(executable) if harness.tested else None
        check_age(harness, version)
        harness.check(Arguments([]))
    except AxError as error:
        yield Finding("note" if error.code == "no_harness" else "problem", name, error.message)
        return
    found = f"{harness.title} {version or 'of an unknown version'}, woken through {harness.route}."
    if name in COMMANDS:
        yield Finding("problem", name, f"`ax {name}` is a command, so it launches nothing. Rename the harness.")
    elif not harness.tested:
        yield Finding("ok", name, f"{executable}, headless through {harness.route}. This check does not run it.")
    elif version and as_numbers(version) <= as_numbers(harness.tested):
        yield Finding("ok", name, found)
    else:
        yield Finding("note", name, f"{found} AX was tested with {harness.tested}, and will try this one.")
    for obstacle in harness.diagnose():
        yield Finding("problem", name, obstacle)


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
    found = found or list(_findings())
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
        agents = {agent["name"].lower(): agent for agent in client.call(Agents(detail=True))["agents"]}
        if (agent := agents.get(name.removeprefix("@").lower())) and agent["state"] == State.OFFLINE:
            return Finding("problem", subject, agent.get("note", "it is offline."))
        if not agent and ("," in name or name.rpartition("/")[2].lower() == EVERYONE):
            raise UsageError("the doctor checks one agent at a time. Give one name.")
        message_id = copies_in(client.call(Send(name, question, awaited=True)), name)[0]["message_id"]
        try:
            with spinner() as watch:
                reply = await_reply(client, message_id, timeout, watch)
        except AxError as error:
            return Finding("problem", subject, error.message)
        finally:
            with suppress(AxError):  # a check that is over must not wake anyone later
                client.call(Resolve(message_id, "abandon"))
        (entry,) = client.call(Log(message_id))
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
