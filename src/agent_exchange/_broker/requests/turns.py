"""What the end of a turn, or of a launch, means for the mail that an agent had in hand.

The sender of a request hears of a setback at once. What to do about the agent is decided once it is at rest.
"""

from collections.abc import Sequence

from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.messages import LASTING_FAILURES, Event, Message
from agent_exchange._protocol.reasons import word_failure
from agent_exchange._protocol.request_rules import Excuse
from agent_exchange._protocol.sessions import Cause, Ending, Milestone
from agent_exchange._protocol.states import Status

from .. import agents, errands, mail
from ..core import Broker, Need
from ..errands import Errand, Pile
from .fallback import fall_back
from .reminders import awaited_for, excuses
from .standing import set_back

_LONGEST_RETRY_SECONDS = 900
# No plan's limit lasts longer, and the provider's clock may be a little behind.
_LONGEST_LIMIT_SECONDS = 32 * agents.DAY
_AFTER_RESET_SECONDS = 5


@agents.reported.listen
def _take_milestones(broker: Broker, agent_id: int, milestones: Sequence[Milestone]) -> None:
    for milestone in milestones:
        match milestone.get("ending"):
            case Ending.COMPLETED:
                broker.agents.recover(agent_id)
                errands.begin(broker, Errand.COMPLETED, agent_id, Pile.IN_HAND)
            case Ending.FAILED:
                _failed(broker, agent_id, milestone)
            case Ending.INTERRUPTED:
                errands.begin(broker, Errand.INTERRUPTED, agent_id, Pile.IN_HAND)


@errands.does(Errand.COMPLETED)
def _completed(broker: Broker, agent_id: int, in_hand: list[Message]) -> None:
    agent = broker.agents[agent_id]
    for message in in_hand:
        last_turn, was_here = message.delivery.last_turn, message.delivery.conversation in (None, agent.conversation)
        if last_turn is Ending.FAILED or (last_turn is Ending.INTERRUPTED and not was_here):
            continue  # this turn may have been about something else
        if message.status is Status.FETCHED and not message.is_open:
            mail.advance(broker, message, Event.FINISHED)
        else:
            _mark(broker, message, Ending.COMPLETED)


def _failed(broker: Broker, agent_id: int, milestone: Milestone) -> None:
    """While the harness itself is retrying, senders are told, but the turn is not over."""
    agent, is_over, now = broker.agents[agent_id], not milestone.get("retrying"), broker.now()
    cause, detail = milestone.get("cause", Cause.PROVIDER), milestone.get("detail", "")
    resets_at = at if now < (at := milestone.get("resets_at", 0)) < now + _LONGEST_LIMIT_SECONDS else None
    broker.agents.fail(agent_id, cause, detail, resets_at)
    if agent.failure is not cause:
        what = "is delayed" if cause is Cause.SILENCE else "failed"
        broker.alert(Need.FAILED, agent_id, f"{agent.address}'s turn {what}: {word_failure(cause, detail)}.")
    pause = max(broker.config.limits.retry_seconds, min(2 * agent.retry_pause, _LONGEST_RETRY_SECONDS))
    if is_lasting := is_over and cause in LASTING_FAILURES:
        broker.agents.plan_retry(agent_id, None, 0)
    elif is_over and (resets_at or agent.retry_at is None):
        broker.agents.plan_retry(agent_id, resets_at + _AFTER_RESET_SECONDS if resets_at else now + pause, pause)
    fall_back(broker, {agent_id})  # first, so that no sender is woken for a delay that is none
    if is_lasting:
        _end_what_it_had(broker, agent_id)
    errands.begin(broker, Errand.FAILED if is_over else Errand.RETRYING, agent_id, Pile.IN_HAND)


def _end_what_it_had(broker: Broker, agent_id: int) -> None:
    """Unread mail but the first may have waited in the harness's queue, and so has a turn of its own to come."""
    if _in_failed_turn(broker, agent_id, errands.sample(broker, agent_id, Pile.READ)):
        errands.begin(broker, Errand.GIVE_UP, agent_id, Pile.READ)
    else:
        first = _in_failed_turn(broker, agent_id, errands.sample(broker, agent_id, Pile.IN_HAND))[:1]
        _give_up(broker, agent_id, [one for one in first if one.is_open])


@errands.does(Errand.GIVE_UP)
def _give_up(broker: Broker, agent_id: int, had: list[Message]) -> None:
    if (cause := broker.agents[agent_id].failure) and cause in LASTING_FAILURES:
        for message in _in_failed_turn(broker, agent_id, had):
            mail.advance(broker, set_back(broker, message, LASTING_FAILURES[cause]), Event.FINISHED)


@errands.does(Errand.FAILED)
def _note_failure(broker: Broker, agent_id: int, in_hand: list[Message]) -> None:
    for message in _in_failed_turn(broker, agent_id, in_hand):
        set_back(broker, _mark(broker, message, Ending.FAILED), Event.TURN_FAILED)


@errands.does(Errand.RETRYING)
def _note_retrying(broker: Broker, agent_id: int, in_hand: list[Message]) -> None:
    for message in _in_failed_turn(broker, agent_id, in_hand):
        set_back(broker, message, Event.TURN_FAILED)


def _in_failed_turn(broker: Broker, agent_id: int, in_hand: list[Message]) -> list[Message]:
    return [message for message in _at_work_on(broker, agent_id, in_hand) if not message.delivery.wake_cancelled]


@errands.does(Errand.INTERRUPTED)
def _interrupted(broker: Broker, agent_id: int, in_hand: list[Message]) -> None:
    # An unread wake may still wait in the harness's queue. Its adapter says so if it was the one stopped.
    for message in _at_work_on(broker, agent_id, in_hand):
        if message.is_read or (message.request and message.request.reminded):
            set_back(broker, _mark(broker, message, Ending.INTERRUPTED), Event.INTERRUPTED)


@agents.vacated.listen
@agents.rebound.listen
def _lose_turn(broker: Broker, agent_id: int) -> None:
    errands.begin(broker, Errand.CUT_SHORT, agent_id, Pile.READ)


@errands.does(Errand.CUT_SHORT)
def _cut_short(broker: Broker, agent_id: int, read: list[Message]) -> None:
    """No end of that turn will be heard of, and a later turn must not pass for it. So the agent is reminded."""
    for message in _at_work_on(broker, agent_id, read):
        _mark(broker, message, Ending.FAILED)


agents.launch_ended.listen(lambda broker, agent_id: errands.begin(broker, Errand.EXITED, agent_id, Pile.OWED))


@errands.does(Errand.EXITED)
def _exited(broker: Broker, agent_id: int, owed: list[Message]) -> None:
    for message in owed:
        set_back(broker, message, Event.EXITED)


def _at_work_on(broker: Broker, agent_id: int, in_hand: list[Message]) -> list[Message]:
    """What came in this turn. An older request counts too, unless the agent has passed it on and waits."""
    awaited = awaited_for(broker, agent_id, in_hand)
    return [
        message
        for message in in_hand
        if not broker.work.has_answer_to(message)
        if message.delivery.last_turn is None
        or (message.is_open and not excuses(broker, message, awaited) - {Excuse.BACKGROUND})
    ]


def _mark(broker: Broker, message: Message, ending: Ending) -> Message:
    marked = delivery_rules.after_turn(message, ending)
    return message if marked == message else mail.save(broker, message, marked)
