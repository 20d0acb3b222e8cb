"""Who is there: telling each link of the agents that it shares, and hearing the same from it. No state is stored."""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import crossing, envelopes
from agent_exchange._protocol.addresses import USER, Address
from agent_exchange._protocol.envelopes import MOST_MEMBERS, Member, Roster
from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import Policy, State
from agent_exchange._protocol.wire import MAX_PACKET_BYTES
from agent_exchange._system.checkout import checkout_of

from ..context import Context
from ..memory import Remembered
from ..wording import word_reasons
from .addressing import Addressing, far_address
from .contacts import Contacts

if TYPE_CHECKING:
    from ..services import Services

_PAUSE_SECONDS = 1
_LINE = 300


class _Told(Struct, frozen=True):
    """The latest roster for one link."""

    packet: str = ""
    is_sent: bool = False
    made_at: float = 0
    is_outdated: bool = True
    ids: frozenset[int] = frozenset()  # of the agents that were there to be shared


class Rosters:
    def __init__(self, context: Context, contacts: Contacts, addressing: Addressing, services: "Services") -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._contacts = contacts
        self._addressing = addressing
        self._services = services
        self._told = Remembered[str, _Told](context.memory)

    # This machine's.

    def start_over(self, link: str) -> None:
        self._told.discard(link)
        self._make(link)

    def agents_changed(self, agent_ids: set[int]) -> None:
        """A state may wait for the next tick. A new name may not, as mail to it would be refused meanwhile."""
        if not (local := {one for one in agent_ids if not self._agents.get(one).machine}):
            return
        for link in self._contacts.served_links():
            told = self._told.get(link, _Told())
            if local - told.ids or self._context.now() - told.made_at > _PAUSE_SECONDS:
                self._make(link, local)
            elif not told.is_outdated:
                self._told[link] = replace(told, is_outdated=True)

    def refresh(self) -> None:
        for link in self._contacts.served_links():
            self._make(link)

    def is_outdated(self) -> bool:
        return any(self._told.get(link, _Told()).is_outdated for link in self._contacts.served_links())

    def next_packet(self, link: str) -> str | None:
        if (told := self._told[link]).is_sent:
            return None
        self._told[link] = replace(told, is_sent=True)
        return told.packet

    def _make(self, link: str, seen: set[int] | None = None) -> None:
        told, machines = self._told.get(link, _Told()), self._contacts.machines
        agents = self._addressing.shared_agents(machines[link])
        members = [self._member(agent) for agent in agents if not self._services.listing.is_leftover(agent)]
        kept = sorted(members, key=lambda member: member.state is State.OFFLINE)[:MOST_MEMBERS]
        while True:
            roster = Roster(envelopes.VERSION, machines.identity(), tuple(kept), is_whole=len(kept) == len(members))
            if len((packet := envelopes.encode(roster)).encode()) <= MAX_PACKET_BYTES:
                break
            kept = kept[: len(kept) // 2]
        ids = told.ids | {agent.id for agent in agents} | (seen or set())
        self._told[link] = _Told(packet, told.is_sent and packet == told.packet, self._context.now(), False, ids)
        if packet != told.packet:
            self._contacts.link_changed(link)

    def _member(self, agent: Agent) -> Member:
        state, ready, _ = self._services.presences.availability(agent)
        checkout = checkout_of(agent.folder) if agent.folder else None
        troubles = self._services.diagnosis.troubles(agent)
        return Member(
            address=str(agent.address),
            harness=agent.harness if envelopes.is_name(agent.harness) else "other",
            workspace=agent.folder[:_LINE],
            role=agent.role,
            branch=checkout.branch.encode(errors="replace").decode()[:_LINE] if checkout and checkout.branch else "",
            state=state,
            ready=ready,
            troubles=crossing.as_remarks(troubles),
            delays=() if troubles else crossing.as_remarks(self._services.diagnosis.delays(agent)),
            waits_for=tuple(one.id for one in self._services.reminding.far_requests_ahead_of(agent)[:16]),
        )

    # Another's.

    def take(self, machine: Machine, roster: Roster) -> None:
        contact = self._contacts[machine.name]
        back_since = contact.back_since if contact.roster else self._context.now()
        self._contacts.update(machine.name, roster=roster, back_since=back_since)
        lasting = [Member(one.address, one.harness, one.workspace, one.role) for one in roster.members]
        lasting.sort(key=lambda member: member.address)
        self._contacts.machines.save_roster(machine.name, msgspec.json.encode(lasting).decode())
        self._contacts.announce(machine)
        waited_for = {one for member in roster.members for one in member.waits_for}
        for message in self._contacts.machines.unfinished_from(machine.name) if waited_for else ():
            if message.id in waited_for:
                self._services.reminding.review_soon(message.recipient)

    def awaited_at_rest(self, agent: Agent) -> list[Message]:
        """If a far agent will not move before this machine's agents do: the requests that it waits for."""
        member = self._contacts.member(agent)
        found = [self._messages.get(message_id) for message_id in member.waits_for] if member else []
        requests = [
            one for one in found if one and one.is_open and self._agents.get(one.sender).machine == agent.machine
        ]
        return requests if len(requests) == len(found) else []

    def far_agents(self, reader_team: str, *, detail: bool) -> list[tuple[Address, AgentInfo]]:
        found = []
        for machine in self._contacts.machines.all():
            absence = self._contacts.absence(machine)
            for member in sorted(self._contacts.last_roster(machine), key=lambda member: member.address.lower()):
                if member.address != USER:
                    address = far_address(member.address, machine.name)
                    info = self._describe(address, member, reader_team, detail=detail)
                    found.append((address, info | {"stale": True, "note": word_reasons(absence)} if absence else info))
        return found

    def _describe(self, address: Address, member: Member, reader_team: str, *, detail: bool) -> AgentInfo:
        info = AgentInfo(
            name=address.seen_from(reader_team),
            harness=member.harness,
            state=member.state,
            ready=member.ready,
            workspace=member.workspace,
        )
        if member.troubles and (detail or member.state is not State.OFFLINE):
            info["note"] = word_reasons(*crossing.as_reasons(member.troubles, address.machine))
        if member.role:
            info["role"] = member.role
        if member.branch:
            info["branch"] = member.branch
        if detail:
            agent = self._agents.at(address)
            backlog = self._messages.backlog(agent.id) if agent else 0
            info |= {"machine": address.machine, "backlog": backlog, "policy": Policy.ACCEPT}
            if address.team:
                info["team"] = address.team
        return info
