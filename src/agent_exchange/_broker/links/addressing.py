"""Whom an address stands for, on each side of a link. Another machine can neither see nor name what is not shared."""

import difflib
import json
import re
from functools import lru_cache
from typing import Any

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import PERSON_ID, Agent
from agent_exchange._protocol.addresses import EVERYONE, SCRIPT_LABEL, USER, Address, Kind, choose
from agent_exchange._protocol.envelopes import Member
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import EVERY_MACHINE, HUB, Route
from agent_exchange._protocol.operations import Agents, Links, Operation
from agent_exchange._protocol.states import State

from ..core import Broker
from . import contacts, following

# A name's row is never deleted, so another machine may not make them without end.
_MOST_NAMES = 2000


# There.


def must_ask(broker: Broker, call: Operation[Any]) -> frozenset[str]:
    if not (names := _members_named(broker, call)) or not broker.machines.get(HUB):
        return frozenset()
    for name in names:
        following.follow(broker, name)
    must_wait = contacts.is_up(broker, HUB) and any(following.is_awaited(broker, name) for name in names)
    return frozenset({following.TOPIC, contacts.topic_of(HUB)} if must_wait else ())


def _members_named(broker: Broker, call: Operation[Any]) -> set[str]:
    """A name that is not known here may be that of a machine which has joined the hub since."""
    if isinstance(call, Agents | Links):
        return {EVERY_MACHINE}
    named = map(broker.machines.get, re.findall(r"[\w-]@([A-Za-z0-9_-]+)", getattr(call, "target", None) or ""))
    return {one.name if one else EVERY_MACHINE for one in named if not one or one.route is Route.MEMBER}


def find(broker: Broker, address: Address, team: str) -> list[Agent]:
    """While its machine is away, a name that is not known here goes as it is, for that machine to judge."""
    if not (machine := broker.machines.get(address.machine)):
        known = [one.name for one in broker.machines.all()]
        hint = "".join(f' Did you mean "{near}"?' for near in difflib.get_close_matches(address.machine, known, 1))
        raise AxError("unknown_agent", f'no machine named "{address.machine}" is linked.{hint} See `ax links`.')
    members = {far_address(one.address, machine.name): one for one in contacts.last_roster(broker, machine)}
    if address.name.lower() == EVERYONE:
        return [far_agent(broker, one) for one in _everyone(machine, members, address.team or team)]
    chosen, live = choose(address, team, members), contacts.live_roster(broker, machine)
    if not chosen and live and live.is_whole:
        nearest = difflib.get_close_matches(str(address), [one.seen_from(team) for one in members], 5, 0)
        hint = f"The nearest names: {', '.join(nearest)}." if nearest else "It shares none."
        text = f'{machine.name} shares no agent named "{address.on("")}". {hint} See `ax agents`.'
        raise AxError("unknown_agent", text)
    return [far_agent(broker, chosen or address.on(machine.name))]


def _everyone(machine: Machine, members: dict[Address, Member], team: str) -> list[Address]:
    chosen = [
        address
        for address, member in members.items()
        if address.team.lower() == team.lower() and member.harness not in (SCRIPT_LABEL, USER)
        if team or member.state is not State.OFFLINE
    ]
    if not chosen:
        whom = f"member of the team {team}" if team else "running agent outside a team"
        raise AxError("unknown_agent", f"no {whom} is known on {machine.name}. See `ax agents` and `ax links`.")
    return chosen


def far_agent(broker: Broker, address: Address) -> Agent:
    if agent := broker.agents.at(address):
        return agent
    if len(broker.agents.enrolled(machine := address.machine)) >= _MOST_NAMES:
        text = f"{machine} has used {_MOST_NAMES:,} names. Run `ax unlink {machine}`, and link it again."
        raise AxError("too_many_names", text)
    return broker.agents.add(address, Kind.FAR, Kind.FAR)


@lru_cache(maxsize=4096)
def far_address(local: str, machine: str) -> Address:
    """Each send looks through a roster, and each envelope names an agent."""
    return Address.parse(local).on(machine)


# Here.


def shared_with(broker: Broker, machine: Machine) -> list[str] | None:
    """The addresses as the person gave them, or None for all."""
    shared = broker.machines[contacts.link_of(machine)].shared
    return None if shared is None else json.loads(shared)


def is_shared(broker: Broker, agent: Agent, machine: Machine) -> bool:
    if agent.kind in (Kind.AX, Kind.FAR) or agent.forgotten:
        return False
    shared, forms = shared_with(broker, machine), {str(agent.address).lower(), f"{agent.team.lower()}/{EVERYONE}"}
    return shared is None or any(one.lower() in forms for one in shared)


def shared_agents(broker: Broker, machine: Machine) -> list[Agent]:
    return [one for one in (broker.agents[PERSON_ID], *broker.agents.enrolled()) if is_shared(broker, one, machine)]


def find_shared(broker: Broker, machine: Machine, target: Address, team: str) -> Agent | None:
    shared = {agent.address: agent for agent in broker.agents.named(target.name) if is_shared(broker, agent, machine)}
    return shared[chosen] if (chosen := choose(target, team, shared)) else None
