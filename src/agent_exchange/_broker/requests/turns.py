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

from .. import agents, mail
from ..core import Broker, Need
from .fallback import fall_back
from .reminders import excuses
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
                _completed(broker, agent_id)
            case Ending.FAILED:
                _failed(broker, agent_id, milestone)
            case Ending.INTERRUPTED:
                _interrupted(broker, agent_id)


def _completed(broker: Broker, agent_id: int) -> None:
    agent = broker.agents.recover(agent_id)
    for message in broker.messages.in_hand(agent_id):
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
        broker.alert(Need.FAILED, agent_id, f"{agent.address}'s turn failed: {word_failure(cause, detail)}.")
    pause = max(broker.config.limits.retry_seconds, min(2 * agent.retry_pause, _LONGEST_RETRY_SECONDS))
    if is_lasting := is_over and cause in LASTING_FAILURES:
        broker.agents.plan_retry(agent_id, None, 0)
    elif is_over and (resets_at or agent.retry_at is None):
        broker.agents.plan_retry(agent_id, resets_at + _AFTER_RESET_SECONDS if resets_at else now + pause, pause)
    fall_back(broker, {agent_id})  # first, so that no sender is woken for a delay that is none
    at_work_on = [message for message in _at_work_on(broker, agent_id) if not message.delivery.wake_cancelled]
    if is_lasting:
        at_work_on = _give_up(broker, at_work_on, LASTING_FAILURES[cause])
    for message in at_work_on:
        set_back(broker, _mark(broker, message, Ending.FAILED) if is_over else message, Event.TURN_FAILED)


def _give_up(broker: Broker, at_work_on: list[Message], setback: Event) -> list[Message]:
    """Returns the unread mail that may have waited in the harness's queue, and so has a turn of its own to come."""
    had = [one for one in at_work_on if one.is_read] or [one for one in at_work_on[:1] if one.is_open]
    for message in had:
        mail.advance(broker, set_back(broker, message, setback), Event.FINISHED)
    return [one for one in at_work_on if one not in had]


def _interrupted(broker: Broker, agent_id: int) -> None:
    # An unread wake may still wait in the harness's queue. Its adapter says so if it was the one stopped.
    for message in _at_work_on(broker, agent_id):
        if message.is_read or (message.request and message.request.reminded):
            set_back(broker, _mark(broker, message, Ending.INTERRUPTED), Event.INTERRUPTED)


@agents.vacated.listen
@agents.rebound.listen
def _cut_short(broker: Broker, agent_id: int) -> None:
    """No end of that turn will be heard of, and a later turn must not pass for it. So the agent is reminded."""
    for message in _at_work_on(broker, agent_id):
        if message.is_read:
            _mark(broker, message, Ending.FAILED)


@agents.launch_ended.listen
def _exited(broker: Broker, agent_id: int) -> None:
    for message in broker.messages.owed_by(agent_id):
        set_back(broker, message, Event.EXITED)


def _at_work_on(broker: Broker, agent_id: int) -> list[Message]:
    """What came in this turn. An older request counts too, unless the agent has passed it on and waits."""
    awaited = broker.messages.awaited_by(agent_id)
    return [
        message
        for message in broker.messages.in_hand(agent_id)
        if not broker.work.has_answer_to(message)
        if message.delivery.last_turn is None
        or (message.is_open and not excuses(broker, message, awaited) - {Excuse.BACKGROUND})
    ]


def _mark(broker: Broker, message: Message, ending: Ending) -> Message:
    marked = delivery_rules.after_turn(message, ending)
    return message if marked == message else mail.save(broker, message, marked)
