"""The broker's side of a gateway: giving it packets, and taking those that it brings.

A bad packet is refused before it has changed anything, and costs neither the link nor any other machine's packets.
"""

import json

from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.envelopes import Parcel, Roster
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import EVERY_MACHINE, HUB, Departure, Dialling, LinkFacts, Route, Word
from agent_exchange._protocol.operations import Carry, Collect, FindRoute, Relay

from ..core import Broker, Caller, Parked, answers
from . import contacts, following, incoming, linking, rosters, streams

_MOST_PARCELS = 4
_MOST_MACHINES = 5000
_REPLACED = "the link has been ended or made anew."


@answers(FindRoute)
def find_route(broker: Broker, caller: Caller, call: FindRoute) -> LinkFacts | Parked:
    link = broker.machines.get(call.name)
    dialling: Dialling = json.loads(link.dialling) if link else {}
    if call.trouble and link and dialling.get("stamp", "") == call.stamp:
        contacts.pause(broker, link.name, caller.connection, call.trouble)
        return Parked(frozenset({contacts.topic_of(link.name)}))
    route, is_up = link.route if link else None, contacts.is_up(broker, call.name)
    return LinkFacts(mailbox=broker.machines.identity(), route=route, dialling=dialling, is_up=is_up)


@answers(Carry)
def carry(broker: Broker, caller: Caller, call: Carry) -> None:
    if not broker.machines.get(link := call.name.lower()):
        raise AxError("unknown_machine", f"{call.name} is not linked.")
    contacts.connect(broker, link, caller.connection)
    for name in call.members or ():
        _speaker(broker, link, name)
    rosters.start_over(broker, link)
    if link == HUB:
        following.start_over(broker)
    for machine in contacts.machines_of(broker, link):
        if link != HUB or machine.exported or machine.imported:
            streams.start_over(broker, machine)


@answers(Collect)
def collect(broker: Broker, caller: Caller, call: Collect) -> list[Departure] | Parked:
    if contacts.gateway(broker, link := call.name.lower()).carrier is not caller.connection:
        raise AxError("replaced", _REPLACED)
    packets = [(EVERY_MACHINE, roster)] if (roster := rosters.next_packet(broker, link)) else []
    packets += following.next_words(broker) if link == HUB else []
    packets += [(one.name, streams.next_parcel(broker, one)) for one in streams.due_on(broker, link)[:_MOST_PARCELS]]
    return packets or Parked(frozenset({contacts.topic_of(link), following.TOPIC}))


@answers(Relay)
def relay(broker: Broker, caller: Caller, call: Relay) -> None:
    if not contacts.gateway(broker, link := call.name.lower()).carrier:
        raise AxError("replaced", _REPLACED)
    contacts.hear(broker, link)
    for name, packet, waited in call.packets:
        if link == HUB and packet == Word.ASKED:
            following.take_answer(broker, name)
            for asked in contacts.machines_of(broker, name or HUB):
                contacts.announce(broker, asked)
        elif link == HUB and packet == Word.JOINED:
            _speaker(broker, link, name)
        elif link != HUB or broker.machines.get(name) or _is_packet(packet):
            _hear(broker, _speaker(broker, link, name), packet, max(waited, 0))


def _hear(broker: Broker, machine: Machine | None, packet: str, waited: float) -> None:
    if machine and packet == Word.GONE:
        contacts.lose(broker, machine)
    elif machine:
        try:
            with broker.all_or_nothing():
                _take(broker, machine, envelopes.decode_packet(packet), waited)
        except AxError as error:
            contacts.judge_input(broker, machine, error)


def _speaker(broker: Broker, link: str, name: str) -> Machine | None:
    """The hub cannot speak for a machine that has a link of its own."""
    if link != HUB:
        return broker.machines[link]
    if machine := broker.machines.get(name):
        return machine if machine.route is Route.MEMBER else None
    has_room = envelopes.is_name(name) and broker.machines.count() < _MOST_MACHINES
    return broker.machines.add(Machine(name, Route.MEMBER)) if has_room else None


def _is_packet(line: str) -> bool:
    """Of any version. Nothing less makes a machine known."""
    try:
        envelopes.decode_packet(line)
    except AxError as error:
        return error.code == "link_version"
    return True


def _take(broker: Broker, machine: Machine, packet: Parcel | Roster, waited: float) -> None:
    """It has `waited` for so long in its carrier."""
    if machine.route is Route.MEMBER and (packet.mailbox != machine.mailbox or isinstance(packet, Roster)):
        _check_has_no_direct_link(broker, packet.mailbox)
    contacts.judge_input(broker, machine, None)
    if isinstance(packet, Roster):
        rosters.take(broker, machine, packet)
        if machine.mailbox not in (None, packet.mailbox):  # its answer to this says so in order
            streams.send_soon(broker, machine)
        return
    machine = _identified(broker, machine, packet)
    for envelope in streams.unpack(broker, machine, packet):
        if envelope:
            incoming.take(broker, machine, replace(envelope, age=envelope.age + waited))
        else:
            incoming.admit_gap(broker, machine)


def _check_has_no_direct_link(broker: Broker, mailbox: str) -> None:
    """Its own side takes nothing from the hub under the name of a direct link."""
    for twin in broker.machines.reached_by(Route.DIALLED, Route.ACCEPTED):
        if twin.mailbox == mailbox:
            text = f"it is the machine that is linked as {twin.name}. Use that name, or end that link on both sides."
            raise AxError("linked_already", text)


def _identified(broker: Broker, machine: Machine, parcel: Parcel) -> Machine:
    """On a hub the credentials prove the name, so a machine that starts with a fresh mailbox is simply met anew."""
    if parcel.mailbox == machine.mailbox:
        return machine
    if machine.route is not Route.MEMBER or parcel.mailbox == broker.machines.identity():
        raise AxError("bad_packet", "it speaks for a mailbox that is not its own.")
    if machine.mailbox:
        roster = contacts.contact(broker, machine).roster
        linking.forget(broker, machine)
        machine = broker.machines.add(Machine(machine.name, Route.MEMBER, policy=machine.policy))
        streams.start_over(broker, machine)
        if roster:
            rosters.take(broker, machine, roster)
    return broker.machines.identify(machine.name, parcel.mailbox)
