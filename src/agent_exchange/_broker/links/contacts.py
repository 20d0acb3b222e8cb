"""Which machines can be reached just now, and who is there. Only what is being heard counts as known."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine, MachineTable
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.envelopes import Member, Roster
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HUB, SILENCE_SECONDS, Route
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._system.log import log

from ..context import Connection, Context
from ..memory import Remembered


class Gateway(Struct, frozen=True):
    """What the broker knows of the process that serves one link."""

    carrier: Connection | None = None  # on which it collects packets
    pauser: Connection | None = None  # on which it waits to try again
    heard_at: float = 0
    seemed_up: bool = False  # when the link's watchers were last told
    trouble: str = ""
    missed_ticks: int = 0  # since it was last there


class Contact(Struct, frozen=True):
    away_since: float
    roster: Roster | None = None  # as it was told since the link came up
    back_since: float = 0
    refused: str = ""  # what was last wrong with its input


class Contacts:
    def __init__(self, context: Context) -> None:
        self.machines = MachineTable(context.mailbox.database)
        self._context = context
        self._unheard = Contact(away_since=context.now())
        self._gateways = Remembered[str, Gateway](context.memory)
        self._contacts = Remembered[str, Contact](context.memory)

    # Links. Each machine on the hub shares the hub's link, and any other has its own, under its own name.

    def link_of(self, machine: Machine) -> str:
        return HUB if machine.route is Route.MEMBER else machine.name.lower()

    def machines_of(self, link: str) -> list[Machine]:
        if link == HUB:
            return [machine for machine in self.machines.all() if machine.route is Route.MEMBER]
        return [machine] if (machine := self.machines.get(link)) else []

    def gateway(self, link: str) -> Gateway:
        return self._gateways.get(link.lower()) or Gateway()

    def update_gateway(self, link: str, **changes: Any) -> None:
        self._gateways[link.lower()] = replace(self.gateway(link), **changes)

    def served_links(self) -> list[str]:
        return [link for link, gateway in self._gateways.items() if gateway.carrier]

    def is_up(self, link: str) -> bool:
        """By the clock, so that a gateway which is stopped, or has slept, vouches for nobody."""
        gateway = self.gateway(link)
        is_heard = self._context.now() - gateway.heard_at < SILENCE_SECONDS + 2
        return gateway.carrier is not None and gateway.carrier.is_open and is_heard

    def drop(self, link: str) -> None:
        self.update_gateway(link, carrier=None, seemed_up=False)
        for machine in self.machines_of(link):
            self.lose(machine)
        self.link_changed(link)

    def link_changed(self, link: str) -> None:
        """Its gateway may be waiting for that."""
        self._context.dirty_topics.add(topic_of(link))

    # Machines.

    def __getitem__(self, machine: str) -> Contact:
        return self._contacts.get(machine.lower(), self._unheard)

    def update(self, machine: str, **changes: Any) -> None:
        self._contacts[machine.lower()] = replace(self[machine], **changes)

    def forget(self, machine: str) -> None:
        self._contacts.discard(machine.lower())

    def refuse(self, machine: Machine, error: AxError) -> None:
        text = f"AX refused a packet from {machine.name}: {error.message}"
        if text != self[machine.name].refused:
            self.update(machine.name, refused=text)
            self._context.out.agents_changed = True
            log(text)

    def lose(self, machine: Machine) -> None:
        if self[machine.name].roster:
            self.update(machine.name, roster=None, away_since=self._context.now())
        self.announce(machine)

    def announce(self, machine: Machine) -> None:
        """Whoever waits for one of its agents may have a new reason to hear."""
        self._context.out.agents_changed = True
        self._context.dirty_topics.update(agent.id for agent in self.machines.agents_on(machine.name))

    def live_roster(self, machine: Machine) -> Roster | None:
        return self[machine.name].roster if self.is_up(self.link_of(machine)) else None

    def last_roster(self, machine: Machine) -> tuple[Member, ...]:
        if roster := self.live_roster(machine):
            return roster.members
        return msgspec.json.decode(self.machines.roster(machine.name) or "[]", type=tuple[Member, ...])

    def machine_of(self, agent: Agent) -> Machine | None:
        """None once it has been unlinked."""
        return None if agent.forgotten else self.machines.get(agent.machine)

    def member(self, agent: Agent) -> Member | None:
        """How a far agent is just now, if its machine is connected and shares it."""
        roster = (machine := self.machine_of(agent)) and self.live_roster(machine)
        address = str(agent.address.on("")).lower()
        return next((one for one in roster.members if one.address.lower() == address), None) if roster else None

    def absence(self, machine: Machine) -> Reason | None:
        return None if self.live_roster(machine) else Reason(Why.AWAY, machine.name, detail=self.trouble(machine))

    def trouble(self, machine: Machine) -> str:
        link = self.link_of(machine)
        if self.is_up(link):
            if refused := self[machine.name].refused:
                return refused
            return (
                "It is not on the hub just now." if machine.route is Route.MEMBER else "It has yet to say who is there."
            )
        if trouble := self.gateway(link).trouble:
            return trouble
        if machine.route is Route.ACCEPTED:
            return f"It is the side that dials, so `ax links` on {machine.name} shows why."
        return f"AX is trying to connect. If that lasts, see {self._context.home.gateway_log}."


def topic_of(link: str) -> str:
    return f"the link {link.lower()}"
