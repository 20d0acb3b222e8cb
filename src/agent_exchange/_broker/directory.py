"""Whom a typed address stands for. A bare name never reaches from one team into another."""

import difflib
import json
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import EVERYONE, USER, Address, Kind, check_name, choose
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.states import State

from .context import Caller, Context
from .presence import Presences

if TYPE_CHECKING:
    from .links import Links


class Directory:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._presences = presences

    def recipients(self, caller: Caller, target: str) -> tuple[list[Agent], bool]:
        """Each of them once, and whether the target is written as a group."""
        parts = [part.strip() for part in target.split(",")]
        if len(parts) > 1 and not all(parts):
            raise AxError("bad_name", f"the list {json.dumps(target[:200])} has a gap. Write it as a,b,c.")
        groups = [self._everyone(caller, part) for part in parts]
        found = [one for part, group in zip(parts, groups, strict=True) for one in group or [self.find(caller, part)]]
        return list({agent.id: agent for agent in found}.values()), len(parts) > 1 or bool(groups[0])

    def _everyone(self, caller: Caller, typed: str) -> list[Agent] | None:
        """None if this is not `all`."""
        address = _parsed(typed)
        if not address or address.name.lower() != EVERYONE:
            return None
        if address.machine:
            return self._links(address).addressing.everyone(address, caller.team)
        team = address.team or caller.team
        if not team and self._agents.at(address):
            return None
        others = [
            agent
            for agent in self._agents.enrolled()
            if agent.team.lower() == team.lower() and agent.id != caller.agent and agent.kind is not Kind.SCRIPT
        ]
        # A member that has never had a conversation is a launch that failed.
        members = [agent for agent in others if self._is_running(agent) or (team and agent.conversation is not None)]
        if not members:
            whom = f"the team {team} has no other member" if team else "no other agent outside a team is running"
            raise AxError("unknown_agent", f"{whom}. See `ax agents`.")
        return members

    def _is_running(self, agent: Agent) -> bool:
        return self._presences.availability(agent).state is not State.OFFLINE

    def find(self, caller: Caller, target: str) -> Agent:
        """Anyone who can be written to."""
        address = _parsed(target)
        if not address or not (agent := self._look_up(caller, address)):
            raise self._unknown(caller, target.removeprefix("@"))
        if agent.kind is Kind.AX:
            raise AxError("reserved_name", '"ax" only sends delivery notices, and takes no mail.')
        return agent

    def _look_up(self, caller: Caller, address: Address) -> Agent | None:
        if address.machine:
            return self._links(address).addressing.find(address, caller.team)
        if address.team:
            return self._agents.at(address)
        if not caller.team and (agent := self._agents.at(address)):
            return agent
        namesakes = filter(None, (self._agents.at(address), *self._agents.members_named(address.name)))
        chosen = choose(address, caller.team, (agent.address for agent in namesakes))
        return chosen and self._agents.at(chosen)

    def _links(self, address: Address) -> "Links":
        if not self._context.loaded_links:
            text = f'no machine named "{address.machine}" is linked. The person can run `ax link {address.machine}`.'
            raise AxError("unknown_agent", text)
        return self._context.loaded_links

    def find_enrolled(self, caller: Caller, target: str) -> Agent:
        """Anyone on this machine but the person."""
        check_name((address := Address.parse(target)).name)
        if address.machine:
            raise AxError("far_agent", f"no control reaches across a link. Run that on {address.machine} itself.")
        return self.find(caller, target)

    def ever_named(self, caller: Caller, target: str) -> list[Agent]:
        """History outlives a forgotten name."""
        if address := _parsed(target):
            for candidate in (address._replace(team=address.team or caller.team), address):
                if agents := self._agents.ever_at(candidate):
                    return agents
        return [self.find(caller, target)]

    def _unknown(self, caller: Caller, typed: str) -> AxError:
        addresses = [agent.address for agent in self._agents.enrolled()]
        if links := self._context.loaded_links:
            addresses += [address for address, _ in links.rosters.far_agents(caller.team, detail=False)]
        names = {form.lower(): form for form in (USER, *(address.seen_from(caller.team) for address in addresses))}
        namesakes = [str(address).lower() for address in addresses if address.name.lower() == typed.lower()]
        nearest = [name for name in namesakes if name in names] or difflib.get_close_matches(typed.lower()[:200], names)
        if nearest:
            hint = "Did you mean " + " or ".join(f'"{names[near]}"' for near in nearest) + "?"
        else:
            nearest = difflib.get_close_matches(typed[:200], names, 5, 0)
            hint = f"The nearest names: {', '.join(names[near] for near in nearest)}."
        return AxError("unknown_agent", f"no agent is named {json.dumps(typed[:200])}. {hint} See `ax agents`.")


def _parsed(typed: str) -> Address | None:
    """What is no address is nobody's, and the nearest names help more than the rule would."""
    with suppress(AxError):
        return Address.parse(typed)
    return None
