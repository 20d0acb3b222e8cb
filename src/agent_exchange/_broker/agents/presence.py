"""Who is there just now, and whether they can be woken. None of it is stored: wakers say it again to a new broker."""

from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.reasons import Explanation, Reason, Why, word_delay, word_failure, word_time
from agent_exchange._protocol.sessions import Cause, Command, View
from agent_exchange._protocol.states import Policy, Sleep, State
from agent_exchange._system.process import Condition
from agent_exchange._system.release import VERSION

from ..core import Broker, Caller, Connection, Remembered, Signal, clock_set_back, hung_up
from .terms import approved_members, members_of, spent_budget

# Longer than any terminal is given to open a pane.
OPENING_SECONDS = 60
_FAILURE_CHARACTERS = 200

lease_lost = Signal[Broker, int]()


class Presence(Struct, frozen=True):
    holder: Connection | None = None  # of the newest lease
    commands: tuple[Command, ...] = ()  # that it obeys
    view: View = {}
    has_reported: bool = False  # under this lease
    state_since: float = 0
    connections: frozenset[Connection] = frozenset()
    missed_ticks: int = 0  # since it last had a waker
    revival: Reason | None = None  # what came of the last attempt to restart that waker

    @property
    def lease(self) -> Connection | None:
        """No rollback reopens a connection, so this asks the connection itself."""
        return self.holder if self.holder and self.holder.is_open else None

    @property
    def state(self) -> State:
        return self.view.get("state", State.IDLE)

    @property
    def is_in_background(self) -> bool:
        """It is in no turn, but something that it started is still running."""
        return self.view.get("background", False) and self.state is State.IDLE


class Availability(NamedTuple):
    state: State
    ready: bool
    obstacle: Reason | None = None  # why new mail would not move


_PRESENCES = Remembered[int, Presence]()
_ABSENT = Presence()


def presence_of(broker: Broker, agent_id: int) -> Presence:
    return _PRESENCES.of(broker).get(agent_id, _ABSENT)


# Each way in which it can change.


def _change(broker: Broker, agent_id: int, **changes: Any) -> None:
    _PRESENCES.of(broker)[agent_id] = replace(presence_of(broker, agent_id), **changes)


def connect(broker: Broker, agent_id: int, connection: Connection) -> None:
    _change(broker, agent_id, connections=presence_of(broker, agent_id).connections | {connection})


def grant_lease(broker: Broker, agent_id: int, connection: Connection, commands: tuple[Command, ...]) -> None:
    _change(broker, agent_id, holder=connection, commands=commands, has_reported=False, revival=None)


def take_view(broker: Broker, agent_id: int, view: View) -> None:
    before = presence_of(broker, agent_id)
    is_same = (view.get("state", State.IDLE), view.get("conversation")) == (
        before.state,
        before.view.get("conversation"),
    )
    since = before.state_since if is_same else broker.now()
    _change(broker, agent_id, view=view, has_reported=True, missed_ticks=0, state_since=since)


def miss_tick(broker: Broker, agent_id: int) -> int:
    _change(broker, agent_id, missed_ticks=(ticks := presence_of(broker, agent_id).missed_ticks + 1))
    return ticks


def note_revival(broker: Broker, agent_id: int, revival: Reason) -> None:
    _change(broker, agent_id, revival=revival)


def lose_lease(broker: Broker, agent_id: int) -> None:
    _change(broker, agent_id, holder=None, has_reported=False)
    lease_lost(broker, agent_id)


def vacate(broker: Broker, agent_id: int) -> None:
    lose_lease(broker, agent_id)
    _PRESENCES.of(broker).discard(agent_id)


def fall_asleep(broker: Broker, agent_id: int) -> None:
    """Its keeper's connections stay, and so does what the person may still want to read."""
    lose_lease(broker, agent_id)
    view = presence_of(broker, agent_id).view
    kept = {key: value for key, value in view.items() if key in ("last_words", "permission_mode")}
    _change(broker, agent_id, view=kept, state_since=broker.now())


@clock_set_back.listen
def _move_times_back(broker: Broker, seconds: float) -> None:
    broker.agents.set_clock_back(seconds)
    for agent_id, presence in list(_PRESENCES.of(broker).items()):
        _change(broker, agent_id, state_since=presence.state_since and presence.state_since - seconds)


@hung_up.listen
def _disconnect(broker: Broker, caller: Caller) -> None:
    if caller.connection in (presence := presence_of(broker, caller.agent)).connections:
        _change(broker, caller.agent, connections=presence.connections - {caller.connection})
        broker.agent_changed(caller.agent)
    if presence.holder is caller.connection:
        lose_lease(broker, caller.agent)


# What follows from it.


def has_ended(broker: Broker, launch: Launch) -> bool:
    return broker.world.condition_of(launch.process) is Condition.ENDED


def is_running(broker: Broker, agent_id: int) -> bool:
    launch = broker.agents.launch(agent_id)
    return launch is not None and (presence_of(broker, agent_id).lease is not None or not has_ended(broker, launch))


def is_suspended(broker: Broker, agent: Agent) -> bool:
    launch = broker.agents.launch(agent.id) if agent.kind is Kind.HARNESS else None
    return launch is not None and broker.world.condition_of(launch.process) is Condition.SUSPENDED


def is_detached(agent: Agent, launch: Launch) -> bool:
    return None not in (agent.conversation, launch.showing) and launch.showing != agent.conversation


def is_ready(agent: Agent, presence: Presence) -> bool:
    view = presence.view
    is_bound = agent.conversation is not None and view.get("conversation") == agent.conversation
    return presence.lease is not None and is_bound and view.get("tools", False) and not view.get("problem")


def other_version(agent: Agent) -> Reason:
    return Reason(Why.OTHER_VERSION if agent.kind is Kind.HARNESS else Why.OTHER_VERSION_ATTACHED, str(agent.address))


def availability(broker: Broker, agent: Agent) -> Availability:
    found = _apart_from_policy(broker, agent)
    if agent.policy is Policy.ACCEPT:
        return found
    why = Why.ON_HOLD if agent.policy is Policy.HOLD else Why.REFUSING
    return found._replace(obstacle=Reason(why, str(agent.address)))


def _apart_from_policy(broker: Broker, agent: Agent) -> Availability:
    if agent.kind is Kind.FAR:
        return Availability(broker.far.sighting(agent).state, ready=False)
    if agent.kind in (Kind.PERSON, Kind.AX):
        return Availability(State.IDLE, ready=True)
    if agent.kind is Kind.POOL:
        return _of_pool(broker, agent)
    presence, launch = presence_of(broker, agent.id), broker.agents.launch(agent.id)

    def because(why: Why, detail: str = "") -> Reason:
        return Reason(why, str(agent.address), detail=detail)

    if is_suspended(broker, agent):
        return Availability(State.WAITING, False, because(Why.SUSPENDED))
    is_asleep = launch and launch.sleep is Sleep.ASLEEP and launch.version == VERSION and is_running(broker, agent.id)
    is_untried = launch and launch.sleep and not launch.is_tried
    if (is_ready(agent, presence) or is_asleep) and not is_untried:
        if presence.state is State.WAITING:
            return Availability(State.WAITING, True, because(Why.AT_DIALOG))
        if (job := broker.work.next_job(agent.id)) and job.failure:
            failure = Reason(Why.SETUP_FAILED, str(agent.address), provider_says=job.failure[-_FAILURE_CHARACTERS:])
            return Availability(State.FAILED, True, failure)
        is_at_work = presence.state is State.BUSY or presence.is_in_background or job is not None
        if budget := spent_budget(broker, agent):
            obstacle = because(Why.OVER_BUDGET, str(budget))
            return Availability(State.BUSY if is_at_work else State.WAITING, is_at_work, obstacle)
        at_rest = State.FAILED if agent.failure else State.ASLEEP if is_asleep else State.IDLE
        return Availability(State.BUSY if is_at_work else at_rest, ready=True)
    if not launch and _is_opening(broker, agent):
        return Availability(State.STARTING, False, because(Why.STARTING))
    if not launch or not is_running(broker, agent.id):
        return Availability(State.OFFLINE, False, because(_why_offline(broker, agent), agent.harness))
    if launch.version != VERSION:
        return Availability(State.WAITING, False, other_version(agent))
    if not agent.kind.is_woken:
        return Availability(State.IDLE, ready=True)
    # What a headless harness lacks until it has a conversation is told only if its start fails.
    if launch.sleep and not (presence.view.get("problem") and presence.view.get("conversation")):
        return Availability(State.STARTING, ready=False)
    if is_detached(agent, launch):
        return Availability(State.DETACHED, False, because(Why.DETACHED))
    state = State.STARTING if launch.showing is None else presence.state
    if presence.lease and (problem := presence.view.get("problem")):
        has_failed = agent.failure and state is State.IDLE
        return Availability(State.FAILED if has_failed else state, False, because(Why.CANNOT_WAKE, problem))
    if not presence.lease and launch.showing is not None:
        away = because(Why.WAKER_AWAY) if launch.waker else because(Why.BRIDGE_GONE, launch.remedy)
        return Availability(state, False, presence.revival or away)
    return Availability(State.STARTING, False, because(Why.STARTING))


def _why_offline(broker: Broker, agent: Agent) -> Why:
    if agent.kind is not Kind.HARNESS:
        return Why.NOT_COLLECTED if agent.kind is Kind.SCRIPT else Why.NOT_ATTACHED
    if str(agent.address).lower() in approved_members(broker, agent.team):
        return Why.OFFLINE_MEMBER
    return Why.OFFLINE_HEADLESS if agent.is_headless else Why.OFFLINE


def _of_pool(broker: Broker, pool: Agent) -> Availability:
    """That of the member which is nearest to taking a request."""
    order = [State.IDLE, State.ASLEEP, State.BUSY, State.STARTING]
    found = [availability(broker, member) for member in members_of(broker, pool)]
    nobody = Availability(State.OFFLINE, False, Reason(Why.OFFLINE_MEMBER, str(pool.address)))
    return min(found, key=lambda one: [*order, one.state].index(one.state) + bool(one.obstacle), default=nobody)


def _is_opening(broker: Broker, agent: Agent) -> bool:
    reservation = broker.agents.reservation(agent.id)
    if not reservation or reservation.phase not in (Phase.RESERVED, Phase.PANE_CREATED):
        return False
    return broker.now() - reservation.reserved_at <= OPENING_SECONDS


def troubles(broker: Broker, agent: Agent) -> Explanation:
    """What is in the way of all of an agent's mail."""
    if agent.kind is Kind.FAR:
        return broker.far.sighting(agent).troubles
    _, ready, obstacle = availability(broker, agent)
    reservation = broker.agents.reservation(agent.id) if obstacle and agent.is_headless else None
    if obstacle and reservation and reservation.phase is Phase.FAILED:
        return obstacle, Reason(Why.HARNESS_FAILED, str(agent.address), provider_says=reservation.remark)
    if obstacle or not (ready and agent.failure):
        return (obstacle,) if obstacle else ()
    name = str(agent.address)
    why = Why.SILENT if agent.failure is Cause.SILENCE else Why.TURN_FAILED
    failure = Reason(why, name, detail=word_failure(agent.failure), provider_says=agent.failure_detail)
    if agent.resets_at and agent.resets_at > broker.now():
        return failure, Reason(Why.LIMIT_RESETS, name, detail=word_time(agent.resets_at))
    if agent.retry_pause:  # with none, the harness itself is still trying, or it is no use
        return failure, Reason(Why.WILL_RETRY, name, detail=word_delay(agent.retry_pause))
    return (failure,)
