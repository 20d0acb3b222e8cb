"""Whom a typed address stands for. A bare name never reaches from one team into another."""

import difflib
import json
from contextlib import suppress

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import EVERYONE, USER, Address, Kind, check_name, choose, is_outside_teams
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.states import State

from ..core import Broker, Caller
from .presence import availability

_MOST_LISTED = 12
_NOT_IN_ALL = (Kind.SCRIPT, Kind.POOL)


def recipients(broker: Broker, caller: Caller, target: str) -> tuple[list[Agent], bool]:
    """Each of them once, and whether the target is written as a group."""
    parts = [part.strip() for part in target.split(",")]
    if len(parts) > 1 and not all(parts):
        raise AxError("bad_name", f"the list {json.dumps(target[:200])} has a gap. Write it as a,b,c.")
    groups = [_everyone(broker, caller, part) for part in parts]
    found = [one for part, group in zip(parts, groups, strict=True) for one in group or [find(broker, caller, part)]]
    return list({agent.id: agent for agent in found}.values()), len(parts) > 1 or bool(groups[0])


def _everyone(broker: Broker, caller: Caller, typed: str) -> list[Agent] | None:
    """None if this is not `all`."""
    if EVERYONE not in typed.lower() or not (address := _parsed(typed)) or address.name.lower() != EVERYONE:
        return None
    team = address.team or ("" if is_outside_teams(typed) else caller.team)
    if address.machine:
        return broker.far.find(address, team)
    others = [
        agent
        for agent in broker.agents.enrolled()
        if agent.team.lower() == team.lower() and agent.id != caller.agent and agent.kind not in _NOT_IN_ALL
    ]
    # A member that has never had a conversation is a launch that failed.
    members = [
        agent
        for agent in others
        if (team and agent.conversation is not None) or availability(broker, agent).state is not State.OFFLINE
    ]
    if not members:
        whom = f"the team {team} has no other member" if team else "no other agent outside a team is running"
        raise AxError("unknown_agent", f"{whom}. See `ax agents`.")
    return members


def find(broker: Broker, caller: Caller, target: str) -> Agent:
    """Anyone who can be written to."""
    address = _parsed(target)
    agent = address and (
        _outside_teams(broker, address) if is_outside_teams(target) else _look_up(broker, caller, address)
    )
    if not agent:
        raise _unknown(broker, caller, target.removeprefix("@"))
    if agent.kind is Kind.AX:
        raise AxError("reserved_name", '"ax" only sends delivery notices, and takes no mail.')
    return agent


def _outside_teams(broker: Broker, address: Address) -> Agent | None:
    """Another machine has to have listed it, or that one might take the name for a member's."""
    if not address.machine:
        return broker.agents.at(address)
    listed = (str(one).lower() for one, _ in broker.far.listed("", detail=False))
    return broker.far.find(address, "")[0] if str(address).lower() in listed else None


def _look_up(broker: Broker, caller: Caller, address: Address) -> Agent | None:
    if address.machine:
        return None if address.name.lower() == EVERYONE else broker.far.find(address, caller.team)[0]
    if agent := broker.agents.at(address._replace(team=address.team or caller.team)):
        return agent
    chosen = choose(address, caller.team, (agent.address for agent in broker.agents.named(address.name)))
    return chosen and broker.agents.at(chosen)


def find_enrolled(broker: Broker, caller: Caller, target: str) -> Agent:
    """Anyone on this machine but the person."""
    check_name((address := Address.parse(target)).name)
    if address.machine:
        raise AxError("far_agent", f"no control reaches across a link. Run that on {address.machine} itself.")
    return find(broker, caller, target)


def ever_named(broker: Broker, caller: Caller, target: str) -> list[Agent]:
    """History outlives a forgotten name."""
    if address := _parsed(target):
        team = address.team or ("" if is_outside_teams(target) else caller.team)
        for candidate in (address._replace(team=team), address):
            if agents := broker.agents.ever_at(candidate):
                return agents
    return [find(broker, caller, target)]


def _unknown(broker: Broker, caller: Caller, typed: str) -> AxError:
    """It lists who is there, running agents first, as a model has no other way to put a wrong name right."""
    near = [one for one in broker.agents.enrolled() if one.id != caller.agent]
    found = [(one.address, availability(broker, one).state) for one in near if one.kind is not Kind.SCRIPT]
    found += [(address, info["state"]) for address, info in broker.far.listed(caller.team, detail=False)]
    addresses = [address for address, _ in sorted(found, key=lambda one: one[1] is State.OFFLINE)]
    names = {form.lower(): form for form in (address.seen_from(caller.team) for address in addresses)}
    namesakes = [str(address).lower() for address in addresses if address.name.lower() == typed.lower()]
    nearest = [name for name in namesakes if name in names] or difflib.get_close_matches(typed.lower()[:200], names)
    hint = " Did you mean " + " or ".join(f'"{names[near]}"' for near in nearest) + "?" if nearest else ""
    more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    there = (
        f"The agents are: {', '.join([*names.values()][:_MOST_LISTED])}{more}." if names else "There is no other agent."
    )
    text = f'no agent is named {json.dumps(typed[:200])}.{hint} {there} The person is "{USER}". See `ax agents`.'
    return AxError("unknown_agent", text)


def _parsed(typed: str) -> Address | None:
    """What is no address is nobody's, and the nearest names help more than the rule would."""
    with suppress(AxError):
        return Address.parse(typed)
    return None
