"""Which headless harnesses run. At most `running` have a place, and those whose mail is oldest get one first.

The broker alone decides, so no mail can be on its way to a harness that is being ended.
"""

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Launch
from agent_exchange._protocol.results import Letter
from agent_exchange._protocol.states import Sleep, Status
from agent_exchange._system.launch_folder import ring
from agent_exchange._system.release import VERSION

from .. import agents, errands, mail
from ..core import Broker
from ..errands import Pile
from .work import is_at_rest, needs_waker, next_wake

# For an agent that owes something: long enough for a reminder, or for a waker to find out what became of a wake.
_SETTLING_SECONDS = 4


def assign(broker: Broker) -> None:
    launches = [one for one in broker.agents.headless_launches() if one.version == VERSION]
    for launch in launches:
        if launch.sleep is Sleep.AWAKE and _has_rested(broker, launch, broker.config.limits.sleep_seconds):
            put_to_sleep(broker, launch)
    wanting = _wanting_a_place(broker, launches)
    running = [one for one in broker.agents.headless_launches() if one.sleep is not Sleep.ASLEEP] if wanting else []
    running = [one for one in running if not _waits_in_a_command(broker, one)]
    room = max(broker.config.limits.running - len(running), 0)
    for launch in wanting[:room]:
        _rouse(broker, launch)
    lacking = len(wanting[room:]) - sum(one.sleep is Sleep.FALLING for one in running)
    resting = [one for one in running if lacking > 0 and one.sleep is Sleep.AWAKE and _has_rested(broker, one, 0)]
    for launch in sorted(resting, key=lambda one: agents.presence_of(broker, one.agent).state_since)[:lacking]:
        put_to_sleep(broker, launch)


def _wanting_a_place(broker: Broker, launches: list[Launch]) -> list[Launch]:
    """One that is yet to be tried comes first, as its launch waits for that."""
    ranks = {}
    for launch in (one for one in launches if one.sleep is Sleep.ASLEEP):
        message = next_wake(broker, broker.agents[launch.agent])
        if (message or not launch.is_tried or needs_waker(broker, launch.agent)) and not agents.has_ended(
            broker, launch
        ):
            ranks[launch] = message.seq if message and launch.is_tried else 0
    return sorted(ranks, key=ranks.__getitem__)


def _waits_in_a_command(broker: Broker, launch: Launch) -> bool:
    """It cannot be put to sleep, and the agent that it has asked may need its place."""
    return any(request.is_awaited for request in broker.messages.awaited_by(launch.agent))


def _has_rested(broker: Broker, launch: Launch, seconds: float) -> bool:
    agent, presence = broker.agents[launch.agent], agents.presence_of(broker, launch.agent)
    rest = broker.now() - presence.state_since
    if not presence.has_reported or not agents.is_ready(agent, presence) or (launch.is_tried and rest < seconds):
        return False
    is_unsettled = errands.sample(broker, agent.id, Pile.IN_HAND) or broker.messages.oldest(
        agent.id, {Status.UNCERTAIN}
    )
    return is_at_rest(broker, agent) and not (is_unsettled and rest < _SETTLING_SECONDS)


def _rouse(broker: Broker, launch: Launch) -> None:
    is_blank = broker.agents[launch.agent].conversation is None
    broker.agents.save_launch(replace(launch, sleep=Sleep.AWAKE, is_blank=is_blank))
    broker.agent_changed(launch.agent)
    ring_bell(broker, launch)


def ring_bell(broker: Broker, launch: Launch) -> None:
    broker.out.actions.append(lambda: ring(broker.home.launch_folder(launch.id)))


def put_to_sleep(broker: Broker, launch: Launch) -> None:
    broker.agents.save_launch(replace(launch, sleep=Sleep.FALLING))
    broker.agent_changed(launch.agent)


def note_asleep(broker: Broker, launch: Launch) -> None:
    _drop_blank_conversation(broker, launch)
    broker.agents.save_launch(replace(launch, sleep=Sleep.ASLEEP, is_tried=True, is_blank=False, showing=None))
    agents.fall_asleep(broker, launch.agent)
    broker.agent_changed(launch.agent)


@agents.ending.listen
def _drop_blank_conversation(broker: Broker, launch: Launch) -> None:
    """Most harnesses do not save a conversation that has had no turn."""
    if launch.is_blank:
        broker.agents.bind(launch.agent, None)


@mail.offering.listen
def _note_use(broker: Broker, agent_id: int, attempt: str, letter: Letter) -> None:
    if (launch := broker.agents.launch(agent_id)) and launch.sleep and (launch.is_blank or not launch.is_tried):
        broker.agents.save_launch(replace(launch, is_tried=True, is_blank=False))
        broker.agent_changed(agent_id)
