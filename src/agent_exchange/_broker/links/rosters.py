"""Who is there: telling each link of the agents that it shares, and hearing the same from it. No state is stored."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.addresses import USER, Address
from agent_exchange._protocol.crossing_rules import as_reasons, as_remarks
from agent_exchange._protocol.envelopes import MOST_MEMBERS, Member, Roster
from agent_exchange._protocol.reasons import word_reasons
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import Policy, State
from agent_exchange._protocol.wire import MAX_PACKET_BYTES

from .. import agents, mail
from ..core import Broker, Remembered, followed_up, tick
from . import contacts
from .addressing import far_address, shared_agents

_PAUSE_SECONDS = 1
_LINE = 300


class _Told(Struct, frozen=True):
    """The latest roster for one link."""

    packet: str = ""
    is_sent: bool = False
    made_at: float = 0
    is_outdated: bool = True
    ids: frozenset[int] = frozenset()  # of the agents that were there to be shared


_TOLD = Remembered[str, _Told]()


# This machine's.


def start_over(broker: Broker, link: str) -> None:
    _TOLD.of(broker).discard(link)
    _make(broker, link)


@followed_up.listen
def _follow_agents(broker: Broker, agent_ids: set[int]) -> None:
    """A state may wait for the next tick. A new name may not, as mail to it would be refused meanwhile."""
    if not broker.out.agents_changed or not (local := {one for one in agent_ids if not broker.is_far(one)}):
        return
    for link in contacts.served_links(broker):
        told = _TOLD.of(broker).get(link, _Told())
        if local - told.ids or broker.now() - told.made_at > _PAUSE_SECONDS:
            _make(broker, link, frozenset(local))
        elif not told.is_outdated:
            _TOLD.of(broker)[link] = replace(told, is_outdated=True)


@tick.listen
def refresh(broker: Broker) -> None:
    for link in contacts.served_links(broker):
        _make(broker, link)


def is_outdated(broker: Broker) -> bool:
    return any(_TOLD.of(broker).get(link, _Told()).is_outdated for link in contacts.served_links(broker))


def next_packet(broker: Broker, link: str) -> str | None:
    if (told := _TOLD.of(broker)[link]).is_sent:
        return None
    _TOLD.of(broker)[link] = replace(told, is_sent=True)
    return told.packet


def _make(broker: Broker, link: str, seen: frozenset[int] = frozenset()) -> None:
    told, shared = _TOLD.of(broker).get(link, _Told()), shared_agents(broker, broker.machines[link])
    members = [_member(broker, agent) for agent in shared if not agents.is_leftover(broker, agent)]
    kept = sorted(members, key=lambda member: member.state is State.OFFLINE)[:MOST_MEMBERS]
    while True:
        roster = Roster(envelopes.VERSION, broker.machines.identity(), tuple(kept), is_whole=len(kept) == len(members))
        if len((packet := envelopes.encode(roster)).encode()) <= MAX_PACKET_BYTES:
            break
        kept = kept[: len(kept) // 2]
    ids = told.ids | {agent.id for agent in shared} | seen
    _TOLD.of(broker)[link] = _Told(packet, told.is_sent and packet == told.packet, broker.now(), False, ids)
    if packet != told.packet:
        broker.out.dirty.add(contacts.topic_of(link))


def _member(broker: Broker, agent: Agent) -> Member:
    state, ready, _ = agents.availability(broker, agent)
    checkout, troubles = agents.checkout_at(broker, agent.folder), agents.troubles(broker, agent)
    return Member(
        address=str(agent.address),
        harness=agent.harness if envelopes.is_name(agent.harness) else "other",
        workspace=agent.folder[:_LINE],
        role=agent.role,
        branch=checkout.branch.encode(errors="replace").decode()[:_LINE] if checkout else "",
        state=state,
        ready=ready,
        troubles=as_remarks(troubles),
        delays=() if troubles else as_remarks(mail.delays(broker, agent)),
    )


# Another's.


def take(broker: Broker, machine: Machine, roster: Roster) -> None:
    contacts.meet(broker, machine, roster)
    lasting = [Member(one.address, one.harness, one.workspace, one.role) for one in roster.members]
    lasting.sort(key=lambda member: member.address)
    broker.machines.save_roster(machine.name, msgspec.json.encode(lasting).decode())


def far_agents(broker: Broker, reader_team: str, *, detail: bool) -> list[tuple[Address, AgentInfo]]:
    found = []
    for machine in broker.machines.all():
        away = "" if contacts.live_roster(broker, machine) else word_reasons(contacts.absence(broker, machine))
        members = {member.address.lower(): member for member in contacts.last_roster(broker, machine)}
        for key, member in sorted(members.items()):
            if member.address != USER:
                address = far_address(member.address, machine.name)
                info = _describe(broker, address, member, reader_team, detail=detail)
                if f"{reader_team.lower()}/{key}" in members:
                    info["name"] = f"/{address}"
                found.append((address, info | {"stale": True, "note": away} if away else info))
    return found


def _describe(broker: Broker, address: Address, member: Member, reader_team: str, *, detail: bool) -> AgentInfo:
    name = address.seen_from(reader_team)
    info = AgentInfo(
        name=name, harness=member.harness, state=member.state, ready=member.ready, workspace=member.workspace
    )
    if member.troubles and (detail or member.state is not State.OFFLINE):
        info["note"] = word_reasons(*as_reasons(member.troubles, address.machine))
    if member.role:
        info["role"] = member.role
    if member.branch:
        info["branch"] = member.branch
    if detail:
        backlog = broker.messages.backlog(agent.id) if (agent := broker.agents.at(address)) else 0
        info |= {"machine": address.machine, "backlog": backlog, "policy": Policy.ACCEPT}
        if address.team:
            info["team"] = address.team
    return info
