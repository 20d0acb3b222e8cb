"""Which machines can be reached just now, through which gateways, and who is there. Only what is being heard is known.

Each machine on the hub shares the hub's link, and any other has its own, under its own name.
"""

import os
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.crossing_rules import as_reasons
from agent_exchange._protocol.envelopes import Member, Roster
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HUB, SILENCE_SECONDS, Route
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._system.home import try_lock
from agent_exchange._system.log import log
from agent_exchange._system.release import ax_command

from ..core import Broker, Caller, Connection, Remembered, clock_set_back, hung_up, tick
from ..far import Sighting
from . import following

# When a missing gateway is started: at once, then less and less often.
_REVIVAL_TICKS = (1, 2, 4, 8, 16)
_LAST_REVIVAL_TICKS = 32


class Gateway(Struct, frozen=True):
    """What the broker knows of the process that serves one link."""

    carrier: Connection | None = None  # on which it collects packets
    pauser: Connection | None = None  # on which it waits to try again
    heard_at: float = 0
    seemed_up: bool = False  # when the link's watchers were last told
    trouble: str = ""
    missed_ticks: int = 0  # since it was last there


class Contact(Struct, frozen=True):
    since: float  # when it came back, or went away
    roster: Roster | None = None  # as it was told since the link came up
    refused: str = ""  # what was last wrong with its input


_GATEWAYS = Remembered[str, Gateway]()
_CONTACTS = Remembered[str, Contact]()


# Links.


def link_of(machine: Machine) -> str:
    return HUB if machine.route is Route.MEMBER else machine.name.lower()


def topic_of(link: str) -> str:
    return f"the link {link.lower()}"


def machines_of(broker: Broker, link: str) -> list[Machine]:
    if link == HUB:
        return broker.machines.reached_by(Route.MEMBER)
    return [machine] if (machine := broker.machines.get(link)) else []


def gateway(broker: Broker, link: str) -> Gateway:
    return _GATEWAYS.of(broker).get(link.lower()) or Gateway()


def served_links(broker: Broker) -> list[str]:
    return [link for link, found in _GATEWAYS.of(broker).items() if found.carrier]


def is_up(broker: Broker, link: str) -> bool:
    """By the clock, so that a gateway which is stopped, or has slept, vouches for nobody."""
    found = gateway(broker, link)
    return found.carrier is not None and found.carrier.is_open and broker.now() - found.heard_at < SILENCE_SECONDS + 2


def _change(broker: Broker, link: str, **changes: Any) -> None:
    _GATEWAYS.of(broker)[link.lower()] = replace(gateway(broker, link), **changes)


def drop(broker: Broker, link: str, trouble: str | None = None) -> None:
    """None leaves the trouble as it is."""
    _change(broker, link, carrier=None, seemed_up=False)
    if trouble is not None:
        _change(broker, link, trouble=trouble, missed_ticks=0)
    for machine in machines_of(broker, link):
        lose(broker, machine)
    broker.out.dirty.add(topic_of(link))


def connect(broker: Broker, link: str, carrier: Connection) -> None:
    drop(broker, link, trouble="")
    _change(broker, link, carrier=carrier, heard_at=broker.now(), seemed_up=True)


def pause(broker: Broker, link: str, pauser: Connection, trouble: str) -> None:
    if trouble != gateway(broker, link).trouble:
        drop(broker, link, trouble)
    _change(broker, link, pauser=pauser, missed_ticks=0)


def hear(broker: Broker, link: str) -> None:
    _change(broker, link, heard_at=broker.now())


@hung_up.listen
def _drop_carrier(broker: Broker, caller: Caller) -> None:
    for link in served_links(broker):
        if gateway(broker, link).carrier is caller.connection:
            drop(broker, link)


@tick.listen
def _keep_gateways_running(broker: Broker) -> None:
    for link in served_links(broker):
        if is_up(broker, link) != gateway(broker, link).seemed_up:
            _change(broker, link, seemed_up=is_up(broker, link))
            for machine in machines_of(broker, link):
                announce(broker, machine)
    for link in without_gateway(broker):
        _change(broker, link, missed_ticks=(ticks := gateway(broker, link).missed_ticks + 1))
        if ticks in _REVIVAL_TICKS or ticks % _LAST_REVIVAL_TICKS == 0:
            start_gateway(broker, link)


def without_gateway(broker: Broker) -> list[str]:
    gateways = {one.name: gateway(broker, one.name) for one in broker.machines.reached_by(Route.DIALLED, Route.HUB)}
    return [link for link, one in gateways.items() if not any(end and end.is_open for end in (one.carrier, one.pauser))]


def start_gateway(broker: Broker, link: str) -> None:
    """One that is busy dialling holds its lock, and needs no successor."""
    if (lock := try_lock(broker.home.gateway_lock(link))) is not None:
        os.close(lock)
        broker.start_process(ax_command("_gateway", str(broker.home.root), link))


# Machines.


def contact(broker: Broker, machine: Machine) -> Contact:
    return _CONTACTS.of(broker).get(machine.name.lower()) or Contact(broker.started_at)


def meet(broker: Broker, machine: Machine, roster: Roster) -> None:
    before = contact(broker, machine)
    _CONTACTS.of(broker)[machine.name.lower()] = Contact(before.since if before.roster else broker.now(), roster)
    announce(broker, machine)


def lose(broker: Broker, machine: Machine) -> None:
    if (before := contact(broker, machine)).roster:
        _CONTACTS.of(broker)[machine.name.lower()] = Contact(broker.now(), None, before.refused)
    announce(broker, machine)


@clock_set_back.listen
def _move_contacts_back(broker: Broker, seconds: float) -> None:
    broker.started_at -= seconds
    for name, before in list(_CONTACTS.of(broker).items()):
        _CONTACTS.of(broker)[name] = replace(before, since=before.since - seconds)


def forget(broker: Broker, machine: Machine) -> None:
    announce(broker, machine)
    _CONTACTS.of(broker).discard(machine.name.lower())


def judge_input(broker: Broker, machine: Machine, fault: AxError | None) -> None:
    refused = f"AX refused a packet from {machine.name}: {fault.message}" if fault else ""
    if refused != (before := contact(broker, machine)).refused:
        _CONTACTS.of(broker)[machine.name.lower()] = replace(before, refused=refused)
        broker.out.agents_changed = True
        if refused:
            log(refused)


def announce(broker: Broker, machine: Machine) -> None:
    """Whoever waits for one of its agents may have a new reason to hear."""
    broker.out.agents_changed = True
    broker.out.dirty.update(agent.id for agent in broker.agents.enrolled(machine.name))


def live_roster(broker: Broker, machine: Machine) -> Roster | None:
    is_heard = is_up(broker, link_of(machine)) and not _is_unasked(broker, machine)
    return contact(broker, machine).roster if is_heard else None


def _is_unasked(broker: Broker, machine: Machine) -> bool:
    return machine.route is Route.MEMBER and not following.is_known(broker, machine.name) and is_up(broker, HUB)


def last_roster(broker: Broker, machine: Machine) -> tuple[Member, ...]:
    if roster := live_roster(broker, machine):
        return roster.members
    return msgspec.json.decode(broker.machines.roster(machine.name) or "[]", type=tuple[Member, ...])


def machine_of(broker: Broker, agent_id: int) -> Machine | None:
    """None for an agent of this machine, and once the other has been unlinked."""
    agent = broker.agents[agent_id]
    return broker.machines.get(agent.machine) if agent.machine and not agent.forgotten else None


def sighting(broker: Broker, agent: Agent) -> Sighting:
    if not (machine := machine_of(broker, agent.id)) or _is_unasked(broker, machine):
        return Sighting()
    if not (roster := live_roster(broker, machine)):
        return Sighting(troubles=(absence(broker, machine),), away_since=contact(broker, machine).since)
    address = str(agent.address.on("")).lower()
    if not (member := next((one for one in roster.members if one.address.lower() == address), None)):
        return Sighting()
    troubles, delays = as_reasons(member.troubles, agent.machine), as_reasons(member.delays, agent.machine)
    return Sighting(member.state, troubles, delays)


def absence(broker: Broker, machine: Machine) -> Reason:
    return Reason(Why.AWAY, machine.name, detail=trouble(broker, machine))


def trouble(broker: Broker, machine: Machine) -> str:
    if is_up(broker, link := link_of(machine)):
        has_left = machine.route is Route.MEMBER and not _is_unasked(broker, machine)
        silence = "It is not on the hub just now." if has_left else "It has yet to say who is there."
        return contact(broker, machine).refused or silence
    if machine.route is Route.ACCEPTED:
        guess = f"It is the side that dials, so `ax links` on {machine.name} shows why."
    else:
        guess = f"AX is trying to connect. If that lasts, see {broker.home.gateway_log}."
    return gateway(broker, link).trouble or guess
