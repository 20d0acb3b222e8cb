"""Getting each envelope committed by the other broker once, and in order, whatever the carrier loses or repeats.

An envelope is kept until that broker has confirmed its number. A parcel names the envelope before its own, so a reader
that has missed one takes nothing after it, and the sender then goes back to the first that is unconfirmed.
"""

import math

from msgspec import Raw, Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.envelopes import MOST_ENVELOPES, Envelope, Parcel

from ..context import Context
from ..memory import Remembered
from .contacts import Contacts
from .importing import Importing

_PARCEL_CHARACTERS = 100_000  # with one more envelope, and at four bytes each, that is still a packet
_FIRST_PATIENCE_SECONDS = 3
_LONGEST_PATIENCE_SECONDS = 60
# A hub keeps parcels for a machine that is away, so a repeat would mostly add to the pile.
_AWAY_PATIENCE_SECONDS = 6 * 3600


class _Flight(Struct, frozen=True):
    """Envelopes that have been sent, and are not yet confirmed."""

    last: int
    since: float  # when they were first sent, or the last was confirmed
    patience: float = _FIRST_PATIENCE_SECONDS


class Streams:
    def __init__(self, context: Context, contacts: Contacts, importing: Importing) -> None:
        self._context = context
        self._contacts = contacts
        self._machines = contacts.machines
        self._importing = importing
        self._flights = Remembered[str, _Flight](context.memory)
        # The machines that are to get a parcel: at once, or at the next tick if no other has gone by then.
        self._due = Remembered[str, None](context.memory)
        self._owed = Remembered[str, None](context.memory)

    # Outward.

    def send_soon(self, machine: Machine) -> None:
        self._due[machine.name] = None
        self._contacts.link_changed(self._contacts.link_of(machine))

    def start_over(self, machine: Machine) -> None:
        self._flights.discard(machine.name)
        self.send_soon(machine)

    def due_on(self, link: str) -> list[Machine]:
        machines = filter(None, map(self._machines.get, self._due))
        return [machine for machine in machines if self._contacts.link_of(machine) == link]

    def next_parcel(self, machine: Machine) -> str:
        now, flight = self._context.now(), self._flights.get(machine.name)
        previous = max(machine.confirmed, flight.last if flight else 0)
        batch, room = list[Envelope](), _PARCEL_CHARACTERS
        for number, created_at, is_restored, body in self._machines.envelopes_after(
            machine.name, previous, MOST_ENVELOPES
        ):
            age = round(min(max(now - created_at, 0), 1e10), 3)
            batch.append(Envelope(number, age, Raw(body), number <= machine.sent, bool(is_restored)))
            if (room := room - len(body)) < 0:
                break
        if batch:
            last = batch[-1].number
            self._flights[machine.name] = replace(flight, last=last) if flight else _Flight(last, now)
            if last > machine.sent:
                self._machines.update(machine.name, sent=last)
        if room >= 0 and len(batch) < MOST_ENVELOPES:
            self._due.discard(machine.name)
        self._owed.discard(machine.name)
        numbers = machine.imported, machine.confirmed, previous
        return envelopes.encode(Parcel(envelopes.VERSION, self._machines.identity(), machine.mailbox, *numbers, batch))

    def tick(self) -> None:
        for name in self._owed:
            self._owed.discard(name)
            if machine := self._machines.get(name):
                self.send_soon(machine)
        for name, flight in list(self._flights.items()):
            if not (machine := self._machines.get(name)):
                self._flights.discard(name)
            elif self._repeat_at(machine, flight) <= self._context.now():
                patience = min(2 * flight.patience, _LONGEST_PATIENCE_SECONDS)
                self._flights[name] = _Flight(0, self._context.now(), patience)
                self.send_soon(machine)

    def _repeat_at(self, machine: Machine, flight: _Flight) -> float:
        if not self._contacts.is_up(self._contacts.link_of(machine)):
            return math.inf
        if self._contacts.live_roster(machine):
            return max(flight.since, self._contacts[machine.name].back_since) + flight.patience
        return flight.since + _AWAY_PATIENCE_SECONDS

    def is_restless(self) -> bool:
        machines = filter(None, map(self._machines.get, self._flights))
        return bool(self._owed) or any(map(self._contacts.live_roster, machines))

    # Inward.

    def take(self, machine: Machine, parcel: Parcel, waited: float) -> None:
        """It has `waited` for so long in its carrier."""
        if parcel.to not in (None, self._machines.identity()):  # it is for an earlier mailbox of this machine
            self.send_soon(machine)
            return
        self._take_confirmation(machine, parcel.imported)
        if (imported := machine.imported) < parcel.confirmed:
            imported = parcel.confirmed
            self._importing.admit_gap(machine)
        if parcel.previous <= imported:
            for envelope in parcel.envelopes:
                if envelope.number > imported:
                    self._importing.take(machine, replace(envelope, age=envelope.age + waited))
                    imported = envelope.number
        if imported != machine.imported:
            self._machines.update(machine.name, imported=imported)
        if parcel.envelopes or parcel.imported < machine.confirmed:
            self._owed[machine.name] = None

    def _take_confirmation(self, machine: Machine, number: int) -> None:
        if number > machine.sent:  # this mailbox has gone back in time. A message's id still keeps it from a second run
            self._machines.renumber_above(machine.name, number)
            self.start_over(machine)
        elif number > machine.confirmed:
            self._machines.confirm(machine.name, number)
            self._context.out.agents_changed |= not self._machines.has_envelopes(machine.name)
            if (flight := self._flights.get(machine.name)) and self._machines.has_envelopes(machine.name, flight.last):
                self._flights[machine.name] = _Flight(flight.last, self._context.now())
            else:
                self._flights.discard(machine.name)
