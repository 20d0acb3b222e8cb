"""The rows of the console's three lists, of one line each. All are `Text`, so that none is read as markup."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from rich.text import Text

from agent_exchange._cli.display import age, coloured, local_time, one_line, plain
from agent_exchange._cli.look.needs import Need
from agent_exchange._cli.look.overview import ended_row, is_urgent, open_row
from agent_exchange._cli.look.snapshot import Scope, Snapshot, Thread
from agent_exchange._cli.text import word_for
from agent_exchange._protocol.addresses import EVERYONE, Address
from agent_exchange._protocol.results import AgentInfo, OpenRequest
from agent_exchange._protocol.states import Policy, State

R = TypeVar("R")

_LAST_SENTENCE = re.compile(r"(?<=[.!?]) ")
_STATE_CELLS = 13
_WIDE_CELLS = 95  # from here on, the harness and the role have columns of their own


class Choice(NamedTuple):
    """A row of the agents' list: all of them, a group or one agent."""

    target: str  # what a message to it is addressed to
    scope: Scope
    row: Text
    agent: AgentInfo | None = None


def _cell(text: Text, cells: int) -> Text:
    text.truncate(cells, overflow="ellipsis", pad=True)
    return text + " "


# Agents.


def choices(seen: Snapshot, needs: list[Need], width: int) -> list[Choice]:
    """By machine and team. A group with an agent that needs the person comes first, and so does that agent.

    Those with a request come next. No other state decides the order, or the rows would jump at every turn.
    """
    needy = {need.agent for need in needs if is_urgent(need)}
    engaged = {name for request in seen.requests for name in (request["sender"], request["target"])}
    needy_groups = {_group_of(agent) for agent in seen.agents if agent["name"] in needy}

    def place(agent: AgentInfo) -> tuple[object, ...]:
        group = _group_of(agent)
        return (
            group not in needy_groups,
            group,
            agent["name"] not in needy,
            agent["state"] == State.OFFLINE,
            agent["name"] not in engaged,
        )

    name_cells = min(max((len(Address.parse(one["name"]).name) for one in seen.agents), default=0), width // 4)
    found = [Choice("", Scope(), Text("All agents", "bold"))]
    has_groups = any(any(_group_of(agent)) for agent in seen.agents)
    for (machine, team), members in groupby(sorted(seen.agents, key=place), key=_group_of):
        if has_groups:
            title = Text.assemble((team or "no team", "bold"), (f" on {machine}" if machine else "", "dim"))
            found.append(Choice(str(Address(EVERYONE, team, machine)), Scope(team=team or None), title))
        for agent in members:
            found.append(
                Choice(agent["name"], Scope(agent["name"]), _agent_row(agent, seen.requests, name_cells, width), agent)
            )
    return found


def _group_of(agent: AgentInfo) -> tuple[str, str]:
    return agent.get("machine", ""), agent.get("team", "")


def _agent_row(agent: AgentInfo, requests: list[OpenRequest], name_cells: int, width: int) -> Text:
    state = coloured(agent["state"])
    if agent["policy"] != Policy.ACCEPT:
        state.append(f", {agent['policy']}", "yellow")
    elif "state_since" in agent:
        state.append(f" {age(agent['state_since'])}", "dim")
    name, role, work = (
        Text(Address.parse(agent["name"]).name),
        one_line(agent.get("role", ""), "dim"),
        _work(agent, requests),
    )
    row = Text("  ") + _cell(name, name_cells) + " " + _cell(state, _STATE_CELLS)
    if width >= _WIDE_CELLS:
        return row + _cell(plain(agent["harness"], "dim"), 8) + _cell(role, width // 4) + work
    return row + Text(" · ").join(filter(None, (work, role)))


def _work(agent: AgentInfo, requests: list[OpenRequest]) -> Text:
    """Whom it waits for, and then the request that it has in hand."""
    team, parts = agent.get("team", ""), []
    if "running" in agent:
        parts.append(one_line(agent["running"], "yellow"))
    if awaited := [Address.parse(one["target"]).seen_from(team) for one in requests if one["sender"] == agent["name"]]:
        parts.append(Text(f"waits for {', '.join(dict.fromkeys(awaited))}", "cyan"))
    if owed := [one for one in requests if one["target"] == agent["name"]]:
        asker = Address.parse(owed[0]["sender"]).seen_from(team) + (f" (+{len(owed) - 1})" if owed[1:] else "")
        parts.append(Text.assemble((f"for {asker}: ", "cyan"), one_line(owed[0].get("progress") or owed[0]["preview"])))
    elif agent["backlog"]:
        parts.append(Text(f"{agent['backlog']} unread", "cyan"))
    elif not parts and "last_words" in agent:
        parts.append(one_line(f"said: {_LAST_SENTENCE.split(agent['last_words'])[-1]}"))
    return Text(" · ").join(parts)


# Threads.


def thread_rows(seen: Snapshot, threads: Sequence[Thread], width: int) -> dict[str, Text]:
    """Open requests come first and AX's notices to agents last. A request's row is the one that `ax status` has."""
    open_now = {request["message_id"]: request for request in seen.requests}
    ended = {request["message_id"]: request for request in seen.ended}

    def latest(thread: Thread, requests: Mapping[str, R]) -> R | None:
        return next(
            (requests[one["message_id"]] for one in thread.entries[::-1] if one["message_id"] in requests), None
        )

    def row(thread: Thread) -> Text:
        flag = Text("! ", "bold yellow") if thread.stuck else Text("● " if thread.unread else "  ", "bold cyan")
        if request := latest(thread, open_now):
            return Text.assemble(flag, open_row(request, width - 2))
        past = latest(thread, ended)
        return Text.assemble(flag, ended_row(past, width - 2) if past else _mail_row(thread, width))

    ordered = sorted(threads, key=lambda thread: (not latest(thread, open_now), thread.is_notice and not thread.stuck))
    return {thread.id: row(thread) for thread in ordered}


def _mail_row(thread: Thread, width: int) -> Text:
    first, last = thread.entries[0], thread.entries[-1]
    return Text.assemble(
        (f"{local_time(last['sent_at']):%H:%M} ", "dim"),
        (_ends(first["sender"], first["recipient"], width - 9), "bold"),
        (f" ({len(thread.entries)})" if thread.entries[1:] else "", "dim"),
        "  ",
        (coloured(word_for(first)) + " ") if first.get("request") == "failed" else "",
        one_line(first["text"]),
    )


def _ends(sender: str, recipient: str, cells: int) -> str:
    """The sender gives way first."""
    recipient = _shortened(recipient, cells - 3 - min(len(sender), 12))
    return f"{_shortened(sender, max(min(cells - 3 - len(recipient), 30), 12))} → {recipient}"


def _shortened(address: str, cells: int) -> str:
    """Its team goes before any of its name does."""
    if len(address) > cells and "/" in address:
        address = "…/" + address.partition("/")[2]
    return address if len(address) <= cells else f"{address[: cells // 2]}…{address[cells // 2 - cells + 1 :]}"
