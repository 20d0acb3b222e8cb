"""What `ax doctor` looks at. Only what stops mail, or could lose it, counts as a problem."""

import os
import platform
import shutil
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from agent_exchange._cli.machines.links import troubles
from agent_exchange._client import Client
from agent_exchange._client.arguments import LogFilter
from agent_exchange._client.history import read_log
from agent_exchange._client.speaker import speaker
from agent_exchange._launch.versions import as_numbers, check_age, find_executable, read_version
from agent_exchange._mailbox.maintenance import find_damage
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import UNSEEN, Policy, State, Status
from agent_exchange._system.home import Home
from agent_exchange._system.process import system_program
from agent_exchange._system.settings import config_in_force, read_config
from agent_exchange._terminals import KNOWN_TERMINALS, advice_for, find_command, locate_pane, terminal_from
from agent_exchange.adapter import Arguments, _registry

_LOW_DISK_BYTES = 50 << 20
_MAIL_TO_LIST = 10


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    subject: str
    text: str


def findings() -> Iterator[Finding]:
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
            about = client.about()
            yield Finding("ok", subject, f"AX {about['version']}, pid {about['pid']}. Its log is {home.log}.")
            yield from (Finding("problem", subject, f"it fails while {one}") for one in about.get("troubles", ()))
            subject = "mailbox"
            if damage := find_damage(home.mailbox):
                raise damage
            yield Finding("ok", subject, "every page of it reads.")
            yield from map(_link, client.links())
            yield from (_agent(agent) for agent in client.agents(detail=True)["agents"] if not agent.get("stale"))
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
    told = [agent["note"] for agent in client.agents(detail=True)["agents"] if "note" in agent]
    told += [link["reason"] for link in client.links() if "reason" in link]
    entries = read_log(client, LogFilter(statuses=[*UNSEEN, Status.FETCHED], characters=0), 2000)
    stuck = [entry for entry in entries if entry.get("stuck") and entry["reason"] not in told]
    for entry in stuck[:_MAIL_TO_LIST]:
        yield Finding("problem", "mail", f"{entry['message_id']} is {entry['status']}: {entry['reason']}")
    if len(stuck) > _MAIL_TO_LIST:
        yield Finding("problem", "mail", f"{len(stuck) - _MAIL_TO_LIST} more are stuck. See `ax inbox`.")


def _harness(name: str, adapter: str) -> Iterator[Finding]:
    try:
        harness = _registry.load(adapter)
        version = read_version(find_executable(harness))
        check_age(harness, version)
        harness.check(Arguments([]))
    except AxError as error:
        yield Finding("note" if error.code == "no_harness" else "problem", name, error.message)
        return
    found = f"{harness.title} {version or 'of an unknown version'}, woken through {harness.route}."
    if version and as_numbers(version) <= as_numbers(harness.tested):
        yield Finding("ok", name, found)
    else:
        yield Finding("note", name, f"{found} AX was tested with {harness.tested}, and will try this one.")
    for obstacle in harness.diagnose():
        yield Finding("problem", name, obstacle)
