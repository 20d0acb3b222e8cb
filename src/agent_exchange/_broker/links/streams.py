"""Getting each envelope committed by the other broker once, and in order, whatever the carrier loses or repeats.

An envelope is stored in the transaction of the change that it tells of, and kept until that broker has confirmed its
number. A parcel names the envelope before its own, so a reader that has missed one takes nothing after it, and the
sender then goes back to the first that is unconfirmed.
"""

import math
from collections.abc import Iterator

from msgspec import Raw, Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.envelopes import MOST_ENVELOPES, PART_CHARACTERS, Body, Envelope, Mail, Parcel, Part
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import Route

from ..core import Broker, Remembered, clock_set_back, tick
from . import contacts, following

_PARCEL_CHARACTERS = 100_000  # with one more envelope, and at four bytes each, that is still a packet
_FIRST_PATIENCE_SECONDS = 3
_LONGEST_PATIENCE_SECONDS = 60
# A hub keeps parcels for a machine that is away, so a repeat would mostly add to the pile.
_AWAY_PATIENCE_SECONDS = 6 * 3600
# Another machine can make this one answer, and could then decline to confirm the answers.
_MOST_WAITING_ANSWERS = 20_000


class _Flight(Struct, frozen=True):
    """Envelopes that have been sent, and are not yet confirmed."""

    last: int
    since: float  # when they were first sent, or the last was confirmed
    patience: float = _FIRST_PATIENCE_SECONDS


_FLIGHTS = Remembered[str, _Flight]()
# The machines that are to get a parcel: at once, or at the next tick if no other has gone by then.
_DUE = Remembered[str, None]()
_OWED = Remembered[str, None]()


# Outward.


def export(broker: Broker, machine: Machine, body: Body) -> None:
    text, mail = envelopes.encode(body), body.id if isinstance(body, Mail) else None
    pieces = [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]
    if len(pieces) > 1:
        pieces = [envelopes.encode(Part(index, piece, index == len(pieces) - 1)) for index, piece in enumerate(pieces)]
    for piece in pieces:
        broker.machines.add_envelope(machine.name, type(body).__name__.lower(), piece, mail, broker.now())
    if machine.route is Route.MEMBER:
        following.follow(broker, machine.name)
    send_soon(broker, machine)


def check_room_for_answers(broker: Broker, machine: Machine) -> None:
    if broker.machines.count_envelopes(machine.name, besides="mail") > _MOST_WAITING_ANSWERS:
        raise AxError("bad_packet", f"it goes on sending, and has left {_MOST_WAITING_ANSWERS:,} answers unconfirmed.")


def send_soon(broker: Broker, machine: Machine) -> None:
    _DUE.of(broker)[machine.name] = None
    broker.out.dirty.add(contacts.topic_of(contacts.link_of(machine)))


def start_over(broker: Broker, machine: Machine) -> None:
    _FLIGHTS.of(broker).discard(machine.name)
    send_soon(broker, machine)


def due_on(broker: Broker, link: str) -> list[Machine]:
    return [one for one in map(broker.machines.get, _DUE.of(broker)) if one and contacts.link_of(one) == link]


def next_parcel(broker: Broker, machine: Machine) -> str:
    now, flight = broker.now(), _FLIGHTS.of(broker).get(machine.name)
    previous = max(machine.confirmed, flight.last if flight else 0)
    batch, room = list[Envelope](), _PARCEL_CHARACTERS
    for number, created_at, is_restored, body in broker.machines.envelopes_after(
        machine.name, previous, MOST_ENVELOPES
    ):
        age = round(min(max(now - created_at, 0), 1e10), 3)
        batch.append(Envelope(number, age, Raw(body), number <= machine.sent, bool(is_restored)))
        if (room := room - len(body)) < 0:
            break
    if batch:
        last = batch[-1].number
        _FLIGHTS.of(broker)[machine.name] = replace(flight, last=last) if flight else _Flight(last, now)
        if last > machine.sent:
            broker.machines.mark_sent(machine.name, last)
    if room >= 0 and len(batch) < MOST_ENVELOPES:
        _DUE.of(broker).discard(machine.name)
    _OWED.of(broker).discard(machine.name)
    numbers = machine.imported, machine.confirmed, previous
    return envelopes.encode(Parcel(envelopes.VERSION, broker.machines.identity(), machine.mailbox, *numbers, batch))


@tick.listen
def _repeat(broker: Broker) -> None:
    for name in list(_OWED.of(broker)):
        _OWED.of(broker).discard(name)
        if machine := broker.machines.get(name):
            send_soon(broker, machine)
    for name, flight in list(_FLIGHTS.of(broker).items()):
        if not (machine := broker.machines.get(name)):
            _FLIGHTS.of(broker).discard(name)
        elif _repeat_at(broker, machine, flight) <= broker.now():
            _FLIGHTS.of(broker)[name] = _Flight(0, broker.now(), min(2 * flight.patience, _LONGEST_PATIENCE_SECONDS))
            send_soon(broker, machine)


@clock_set_back.listen
def _move_flights_back(broker: Broker, seconds: float) -> None:
    for name, flight in list(_FLIGHTS.of(broker).items()):
        _FLIGHTS.of(broker)[name] = replace(flight, since=flight.since - seconds)


def _repeat_at(broker: Broker, machine: Machine, flight: _Flight) -> float:
    if not contacts.is_up(broker, contacts.link_of(machine)):
        return math.inf
    if contacts.live_roster(broker, machine):
        return max(flight.since, contacts.contact(broker, machine).since) + flight.patience
    return flight.since + _AWAY_PATIENCE_SECONDS


def is_restless(broker: Broker) -> bool:
    machines = filter(None, map(broker.machines.get, _FLIGHTS.of(broker)))
    return bool(_OWED.of(broker)) or any(contacts.live_roster(broker, machine) for machine in machines)


# Inward.


def unpack(broker: Broker, machine: Machine, parcel: Parcel) -> Iterator[Envelope | None]:
    """The envelopes that are new, in order. None comes first if this mailbox has lost some that it once confirmed."""
    if parcel.to not in (None, broker.machines.identity()):  # it is for an earlier mailbox of this machine
        send_soon(broker, machine)
        return
    _take_confirmation(broker, machine, parcel.imported)
    if (imported := machine.imported) < parcel.confirmed:
        imported = parcel.confirmed
        yield None
    for envelope in parcel.envelopes if parcel.previous <= imported else ():
        if envelope.number > imported:
            yield envelope
            imported = envelope.number
    if imported != machine.imported:
        broker.machines.mark_imported(machine.name, imported)
    if parcel.envelopes or parcel.imported < machine.confirmed:
        _OWED.of(broker)[machine.name] = None


def _take_confirmation(broker: Broker, machine: Machine, number: int) -> None:
    machines, flights = broker.machines, _FLIGHTS.of(broker)
    if number > machine.sent:  # this mailbox has gone back in time. A message's id still keeps it from a second run
        machines.renumber_above(machine.name, number)
        start_over(broker, machine)
    elif number > machine.confirmed:
        machines.confirm(machine.name, number)
        broker.out.agents_changed |= not machines.has_envelopes(machine.name)
        if (flight := flights.get(machine.name)) and machines.has_envelopes(machine.name, flight.last):
            flights[machine.name] = _Flight(flight.last, broker.now())
        else:
            flights.discard(machine.name)
