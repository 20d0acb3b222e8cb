"""Who is there just now, and whether they can be woken. None of it is stored: wakers say it again to a new broker."""

from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._protocol.requests import View
from agent_exchange._protocol.states import Policy, State
from agent_exchange._system.process import Condition

from .context import Connection, Context
from .memory import Remembered

# Longer than any terminal is given to open a pane.
OPENING_SECONDS = 60


class Presence(Struct, frozen=True):
    holder: Connection | None = None  # of the newest lease
    commands: frozenset[str] | None = None  # that it obeys. None for a waker of AX 0.1
    view: View = View()
    takes_offers: bool = False  # from a report until the next declined wake
    connections: frozenset[Connection] = frozenset()
    state_since: float = 0
    missed_ticks: int = 0  # since it last had a waker
    revival: Reason | None = None  # what came of the last attempt to restart that waker
    being_interrupted: bool = False
    suspended: bool = False  # when mail was last ready for it
    chain: int = 0  # how many wakes in a row have led to its present turn
    briefing_attempt: str = ""  # the wake that carries its briefing

    # No rollback reopens a connection, so these two ask the connections themselves.

    @property
    def lease(self) -> Connection | None:
        return self.holder if self.holder and self.holder.is_open else None

    @property
    def is_connected(self) -> bool:
        return any(connection.is_open for connection in self.connections)


_ABSENT = Presence()


class Availability(NamedTuple):
    state: State
    ready: bool
    obstacle: Reason | None = None  # why new mail would not move


class Presences:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_agent = Remembered[int, Presence](context.memory)

    def __getitem__(self, agent_id: int) -> Presence:
        return self._by_agent.get(agent_id, _ABSENT)

    def update(self, agent_id: int, **changes: Any) -> None:
        self._by_agent[agent_id] = replace(self[agent_id], **changes)

    def forget(self, agent_id: int) -> None:
        self._by_agent.discard(agent_id)

    def has_ended(self, launch: Launch) -> bool:
        return self._context.world.condition_of(launch.process) is Condition.ENDED

    def is_live(self, launch: Launch) -> bool:
        return self[launch.agent].lease is not None or not self.has_ended(launch)

    def is_running(self, agent_id: int) -> bool:
        launch = self._context.mailbox.agents.launch(agent_id)
        return launch is not None and self.is_live(launch)

    def is_suspended(self, agent: Agent) -> bool:
        launch = self._context.mailbox.agents.launch(agent.id) if agent.kind is Kind.HARNESS else None
        return launch is not None and self._context.world.condition_of(launch.process) is Condition.SUSPENDED

    def suspended_with_mail(self) -> list[int]:
        return [agent_id for agent_id, presence in self._by_agent.items() if presence.suspended]

    def takes_offers(self, agent: Agent) -> bool:
        presence = self[agent.id]
        return presence.takes_offers and not presence.being_interrupted and self._is_ready(agent)

    def _is_ready(self, agent: Agent) -> bool:
        presence = self[agent.id]
        view = presence.view
        bound = view.conversation is not None and view.conversation == agent.conversation
        return presence.lease is not None and bound and view.tools and not view.problem

    def availability(self, agent: Agent) -> Availability:
        found = self._apart_from_policy(agent)
        if agent.policy is Policy.ACCEPT:
            return found
        why = Why.ON_HOLD if agent.policy is Policy.HOLD else Why.REFUSING
        return found._replace(obstacle=Reason(why, str(agent.address)))

    def _apart_from_policy(self, agent: Agent) -> Availability:
        if agent.kind is Kind.FAR:
            return Availability(self._context.links.explaining.state(agent), ready=False)
        if agent.kind in (Kind.PERSON, Kind.AX):
            return Availability(State.IDLE, ready=True)
        name, presence = str(agent.address), self[agent.id]
        view = presence.view
        if self.is_suspended(agent):
            return Availability(State.WAITING, False, Reason(Why.SUSPENDED, name))
        if self._is_ready(agent):
            return Availability(view.state, True, Reason(Why.AT_DIALOG, name) if view.state is State.WAITING else None)
        launch = self._context.mailbox.agents.launch(agent.id)
        if not launch and self._is_opening(agent):
            return Availability(State.STARTING, False, Reason(Why.STARTING, name))
        if not launch or not self.is_live(launch):
            return Availability(State.OFFLINE, False, Reason(_why_offline(agent.kind), name, detail=agent.harness))
        if not agent.kind.is_woken:
            return Availability(State.IDLE, ready=True)
        if is_detached(agent, launch):
            return Availability(State.DETACHED, False, Reason(Why.DETACHED, name))
        state = State.STARTING if launch.showing is None else view.state
        if presence.lease and view.problem:
            return Availability(state, False, Reason(Why.CANNOT_WAKE, name, detail=view.problem))
        if not presence.lease and launch.showing is not None:
            away = Reason(Why.WAKER_AWAY, name) if launch.waker else Reason(Why.BRIDGE_GONE, name, detail=launch.remedy)
            return Availability(state, False, presence.revival or away)
        return Availability(State.STARTING, False, Reason(Why.STARTING, name))

    def _is_opening(self, agent: Agent) -> bool:
        reservation = self._context.mailbox.reservations.of(agent.id)
        if not reservation or reservation.phase not in (Phase.RESERVED, Phase.PANE_CREATED):
            return False
        return self._context.now() - reservation.reserved_at <= OPENING_SECONDS


def is_detached(agent: Agent, launch: Launch) -> bool:
    return None not in (agent.conversation, launch.showing) and launch.showing != agent.conversation


def _why_offline(kind: Kind) -> Why:
    if kind is Kind.SCRIPT:
        return Why.NOT_COLLECTED
    return Why.NOT_ATTACHED if kind.is_attached else Why.OFFLINE
