"""The broker's side of a gateway: starting it, giving it packets, and taking those that it brings.

A bad packet is refused before it has changed anything, and costs neither the link nor any other machine's packets.
"""

import json
import os

from msgspec.structs import astuple

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import envelopes, requests
from agent_exchange._protocol.envelopes import Parcel, Roster
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HUB, Departure, Dialling, LinkFacts, Route
from agent_exchange._system.home import try_lock
from agent_exchange._system.release import ax_command

from ..context import Caller, Connection, Context, Parked
from .contacts import Contacts, topic_of
from .linking import Linking
from .rosters import Rosters
from .streams import Streams

_MOST_PARCELS = 4
_MOST_MACHINES = 5000
# When a missing gateway is started: at once, then less and less often.
_REVIVAL_TICKS = (1, 2, 4, 8, 16)
_LAST_REVIVAL_TICKS = 32


class Carrying:
    def __init__(
        self, context: Context, contacts: Contacts, streams: Streams, rosters: Rosters, linking: Linking
    ) -> None:
        self._context = context
        self._contacts = contacts
        self._machines = contacts.machines
        self._streams = streams
        self._rosters = rosters
        self._linking = linking

    def route(self, caller: Caller, request: requests.Route) -> LinkFacts | Parked:
        link = self._machines.get(request.name)
        dialling: Dialling = json.loads(link.dialling) if link else {}
        if request.trouble and link and dialling.get("stamp") == request.stamp:
            if request.trouble != self._contacts.gateway(link.name).trouble:
                self._contacts.update_gateway(link.name, trouble=request.trouble)
                self._contacts.drop(link.name)
            self._contacts.update_gateway(link.name, pauser=caller.connection, missed_ticks=0)
            return Parked(frozenset({topic_of(link.name)}))
        route, is_up = link.route if link else None, self._contacts.is_up(request.name)
        return LinkFacts(mailbox=self._machines.identity(), route=route, dialling=dialling, is_up=is_up)

    def carry(self, caller: Caller, request: requests.Carry) -> None:
        if not self._machines.get(link := request.name.lower()):
            raise AxError("unknown_machine", f"{request.name} is not linked.")
        self._contacts.drop(link)
        alive = {"heard_at": self._context.now(), "seemed_up": True, "missed_ticks": 0}
        self._contacts.update_gateway(link, carrier=caller.connection, trouble="", **alive)
        for name in request.members:
            self._speaker(link, name)
        self._rosters.start_over(link)
        for machine in self._contacts.machines_of(link):
            if link != HUB or machine.exported or machine.imported:
                self._streams.start_over(machine)

    def collect(self, caller: Caller, request: requests.Collect) -> list[Departure] | Parked:
        if self._contacts.gateway(link := request.name.lower()).carrier is not caller.connection:
            raise AxError("replaced", "the link has been ended or made anew.")
        roster = self._rosters.next_packet(link)
        machines = self._streams.due_on(link)[:_MOST_PARCELS]
        packets = [(machine.name, self._streams.next_parcel(machine)) for machine in machines]
        return [*([("", roster)] if roster else []), *packets] or Parked(frozenset({topic_of(link)}))

    def relay(self, caller: Caller, request: requests.Relay) -> None:
        if not self._contacts.gateway(link := request.name.lower()).carrier:
            raise AxError("replaced", "the link has been ended or made anew.")
        self._contacts.update_gateway(link, heard_at=self._context.now())
        for name, packet, waited in map(astuple, request.packets):
            is_junk = link == HUB and not self._machines.get(name) and not _is_packet(packet)
            if not is_junk and (machine := self._speaker(link, name)):
                self._take(machine, packet, waited)

    def _speaker(self, link: str, name: str) -> Machine | None:
        """The hub cannot speak for a machine that has a link of its own."""
        if link != HUB:
            return self._machines[link]
        if machine := self._machines.get(name):
            return machine if machine.route is Route.MEMBER else None
        has_room = envelopes.is_name(name) and self._machines.count() < _MOST_MACHINES
        return self._machines.add(Machine(name, Route.MEMBER)) if has_room else None

    def _take(self, machine: Machine, line: str, waited: float) -> None:
        if not line:
            self._contacts.lose(machine)
            return
        try:
            with self._context.all_or_nothing():
                packet = envelopes.decode_packet(line)
                if packet.mailbox != machine.mailbox or isinstance(packet, Roster):
                    self._linking.check_member(machine, packet.mailbox)
                if self._contacts[machine.name].refused:
                    self._contacts.update(machine.name, refused="")
                if isinstance(packet, Roster):
                    self._take_roster(machine, packet)
                else:
                    self._streams.take(self._identified(machine, packet), packet, waited)
        except AxError as error:
            self._contacts.refuse(machine, error)

    def _take_roster(self, machine: Machine, roster: Roster) -> None:
        self._rosters.take(machine, roster)
        if machine.mailbox not in (None, roster.mailbox):  # its answer to this says so in order
            self._streams.send_soon(machine)

    def _identified(self, machine: Machine, parcel: Parcel) -> Machine:
        """On a hub the credentials prove the name, so a machine that starts with a fresh mailbox is simply met anew."""
        if parcel.mailbox == machine.mailbox:
            return machine
        if machine.route is not Route.MEMBER or parcel.mailbox == self._machines.identity():
            raise AxError("bad_packet", "it speaks for a mailbox that is not its own.")
        if machine.mailbox:
            contact = self._contacts[machine.name]
            self._linking.forget(machine)
            self._streams.start_over(self._machines.add(Machine(machine.name, Route.MEMBER, policy=machine.policy)))
            if contact.roster:
                self._rosters.take(self._machines[machine.name], contact.roster)
        return self._machines.update(machine.name, mailbox=parcel.mailbox)

    def hang_up(self, connection: Connection) -> None:
        for link in self._contacts.served_links():
            if self._contacts.gateway(link).carrier is connection:
                self._contacts.drop(link)

    # Keeping gateways running.

    def tick(self) -> None:
        for link in self._contacts.served_links():
            if (is_up := self._contacts.is_up(link)) != self._contacts.gateway(link).seemed_up:
                self._contacts.update_gateway(link, seemed_up=is_up)
                for machine in self._contacts.machines_of(link):
                    self._contacts.announce(machine)
        for link in self._without_gateway():
            ticks = self._contacts.gateway(link).missed_ticks + 1
            self._contacts.update_gateway(link, missed_ticks=ticks)
            if ticks in _REVIVAL_TICKS or ticks % _LAST_REVIVAL_TICKS == 0:
                self.start_gateway(link)

    def lacks_gateway(self) -> bool:
        return bool(self._without_gateway())

    def _without_gateway(self) -> list[str]:
        gateways = {link: self._contacts.gateway(link) for link in self._machines.dialled_from_here()}
        connections = {link: filter(None, (one.carrier, one.pauser)) for link, one in gateways.items()}
        return [link for link, found in connections.items() if not any(connection.is_open for connection in found)]

    def start_gateway(self, link: str) -> None:
        """One that is busy dialling holds its lock, and needs no successor."""
        if (lock := try_lock(self._context.home.gateway_lock(link))) is not None:
            os.close(lock)
            command = ax_command("_gateway", str(self._context.home.root), link)
            self._context.out.actions.append(lambda: self._context.world.start_process(command))


def _is_packet(line: str) -> bool:
    """Of any version. Nothing less makes a machine known."""
    try:
        envelopes.decode_packet(line)
    except AxError as error:
        return error.code == "link_version"
    return True
