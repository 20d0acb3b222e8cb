"""Whom an address stands for, on each side of a link. Another machine can neither see nor name what is not shared."""

import difflib
import json
from functools import lru_cache

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import PERSON_ID, Agent
from agent_exchange._protocol.addresses import EVERYONE, SCRIPT_LABEL, USER, Address, Kind, choose
from agent_exchange._protocol.envelopes import Member
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.states import State

from ..context import Context
from .contacts import Contacts

# A name's row is never deleted, so another machine may not make them without end.
_MOST_NAMES = 2000


class Addressing:
    def __init__(self, context: Context, contacts: Contacts) -> None:
        self._agents = context.mailbox.agents
        self._contacts = contacts
        self._machines = contacts.machines

    # There.

    def machine(self, name: str) -> Machine:
        if machine := self._machines.get(name):
            return machine
        known = [one.name for one in self._machines.all()]
        hint = "".join(f' Did you mean "{near}"?' for near in difflib.get_close_matches(name, known, 1))
        raise AxError("unknown_agent", f'no machine named "{name}" is linked.{hint} See `ax links`.')

    def find(self, address: Address, team: str) -> Agent:
        """While its machine is away, a name that is not known here goes as it is, for that machine to judge."""
        machine = self.machine(address.machine)
        shared = _addresses(machine.name, self._contacts.last_roster(machine))
        chosen, live = choose(address, team, shared), self._contacts.live_roster(machine)
        if not chosen and live and live.is_whole:
            names = [one.seen_from(team) for one in shared]
            nearest = difflib.get_close_matches(str(address), names, 5, 0)
            hint = f"The nearest names: {', '.join(nearest)}." if nearest else "It shares none."
            text = f'{machine.name} shares no agent named "{address.on("")}". {hint} See `ax agents`.'
            raise AxError("unknown_agent", text)
        return self.far_agent(chosen or address.on(machine.name))

    def everyone(self, address: Address, team: str) -> list[Agent] | None:
        """As `all` on this machine. None if an agent there has that name."""
        machine, team = self.machine(address.machine), address.team or team
        roster = self._contacts.last_roster(machine)
        members = dict(zip(_addresses(machine.name, roster), roster, strict=True))
        if not team and any(one.address.lower() == EVERYONE for one in members.values()):
            return None
        chosen = [
            self.far_agent(at)
            for at, member in members.items()
            if at.team.lower() == team.lower() and member.harness not in (SCRIPT_LABEL, USER)
            if team or member.state is not State.OFFLINE
        ]
        if not chosen:
            whom = f"member of the team {team}" if team else "running agent outside a team"
            raise AxError("unknown_agent", f"no {whom} is known on {machine.name}. See `ax agents` and `ax links`.")
        return chosen

    def far_agent(self, address: Address) -> Agent:
        if agent := self._agents.at(address):
            return agent
        if len(self._machines.agents_on(address.machine)) >= _MOST_NAMES:
            machine = address.machine
            text = f"{machine} has used {_MOST_NAMES:,} names. Run `ax unlink {machine}`, and link it again."
            raise AxError("too_many_names", text)
        return self._agents.add(address, Kind.FAR, Kind.FAR)

    # Here.

    def is_shared(self, agent: Agent, machine: Machine) -> bool:
        if agent.kind in (Kind.AX, Kind.FAR) or agent.forgotten:
            return False
        if (shared := self._machines[self._contacts.link_of(machine)].shared) is None:
            return True
        forms = {str(agent.address).lower(), f"{agent.team.lower()}/{EVERYONE}"}
        return any(one.lower() in forms for one in json.loads(shared))

    def shared_agents(self, machine: Machine) -> list[Agent]:
        return [one for one in (self._agents.get(PERSON_ID), *self._agents.enrolled()) if self.is_shared(one, machine)]

    def find_shared(self, machine: Machine, target: Address, team: str) -> Agent | None:
        namesakes = [self._agents.at(Address(target.name)), *self._agents.members_named(target.name)]
        shared = {agent.address: agent for agent in namesakes if agent and self.is_shared(agent, machine)}
        return shared[chosen] if (chosen := choose(target, team, shared)) else None


def _addresses(machine: str, roster: tuple[Member, ...]) -> list[Address]:
    return [far_address(member.address, machine) for member in roster]


@lru_cache(maxsize=4096)
def far_address(local: str, machine: str) -> Address:
    """Each send looks through a roster, and each envelope names an agent."""
    return Address.parse(local).on(machine)
