"""An agent has come to rest with mail in hand: in no turn for a moment, and with nothing on its way that would wake it.

`request_rules` says what AX then does, and this does it.
"""

import math

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.addresses import USER, Kind
from agent_exchange._protocol.messages import LASTING_FAILURES, Event, Message
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.request_rules import Action, Excuse, Rest
from agent_exchange._protocol.states import OPEN, ReplyOutcome, State, Status

from .. import agents, errands, mail
from ..core import Broker, Remembered, clock_set_back
from ..errands import Errand, Pile
from .standing import set_back

# Longer than a harness takes from one turn to the next in its queue.
REST_SECONDS = 2
_REMINDERS = {
    Action.REMIND: News.REMINDER,
    Action.NUDGE: News.REMINDER,
    Action.REMIND_UNREAD: News.REMINDER_UNREAD,
    Action.REMIND_CUT_SHORT: News.REMINDER_CUT_SHORT,
}
_REVIEW_AT = Remembered[int, float]()


def put_off(broker: Broker, agent_id: int) -> None:
    """Something has changed for this agent, so its rest begins again."""
    if (agent := broker.agents[agent_id]).sees_turns:
        _REVIEW_AT.of(broker)[agent_id] = max(broker.now() + REST_SECONDS, agent.retry_at or 0)


@clock_set_back.listen
def _move_reviews_back(broker: Broker, seconds: float) -> None:
    for agent_id, at in list(_REVIEW_AT.of(broker).items()):
        _REVIEW_AT.of(broker)[agent_id] = at - seconds


def due_for_review(broker: Broker) -> list[int]:
    return [agent_id for agent_id, at in _REVIEW_AT.of(broker).items() if at <= broker.now()]


def next_review(broker: Broker) -> float:
    return min(_REVIEW_AT.of(broker).values(), default=math.inf)


def review(broker: Broker, agent_id: int) -> None:
    _REVIEW_AT.of(broker).discard(agent_id)
    if not _is_at_rest(broker, agent := broker.agents[agent_id]):
        return
    if broker.mailbox.errands.wait_for(agent_id):
        put_off(broker, agent_id)
        return
    broker.agents.plan_retry(agent_id, None, agent.retry_pause)
    # After a lasting failure each try ends a request, but other mail would be tried for ever.
    piles = (Pile.IN_HAND, Pile.OWED) if agent.failure in LASTING_FAILURES else (Pile.IN_HAND,)
    if not errands.begin(broker, Errand.TRY_AGAIN, agent_id, Pile.CUT_SHORT, *piles):
        errands.begin(broker, Errand.REMIND, agent_id, *piles)


@errands.does(Errand.TRY_AGAIN)
def _try_again(broker: Broker, agent_id: int, cut_short: list[Message]) -> None:
    # Notices first, so that a new reminder joins the one that failed.
    for message in sorted(cut_short, key=lambda one: one.sender != AX_ID):
        # Not the message's own time to live, which is only for getting it read.
        is_old = broker.now() > message.sent_at + broker.config.limits.ttl_seconds
        action = request_rules.after_failed_turn(message, is_notice=message.sender == AX_ID, is_too_old=is_old)
        _act(broker, message, action)


@errands.does(Errand.REMIND)
def _remind(broker: Broker, agent_id: int, in_hand: list[Message]) -> None:
    now, limits = broker.now(), broker.config.limits
    awaited, since = awaited_for(broker, agent_id, in_hand), agents.presence_of(broker, agent_id).state_since
    for message in in_hand:
        rest = Rest(since, excuses(broker, message, awaited), limits.overdue_seconds)
        _act(broker, message, request_rules.at_rest(message, rest, now, is_notice=message.sender == AX_ID))
        if message.request and now < (until := request_rules.patience_ends(message.request, rest)) < math.inf:
            _REVIEW_AT.of(broker)[agent_id] = min(until, _REVIEW_AT.of(broker).get(agent_id, until))


def _is_at_rest(broker: Broker, agent: Agent) -> bool:
    _, ready, obstacle = agents.availability(broker, agent)
    if broker.work.jobs_of(agent.id):
        return False
    is_between_turns = ready and not obstacle and agents.presence_of(broker, agent.id).state is State.IDLE
    return is_between_turns and not broker.messages.oldest(agent.id, OPEN | {Status.QUEUED})


def awaited_for(broker: Broker, agent_id: int, in_hand: list[Message]) -> list[Message]:
    """Its own open requests, which may be very many, matter only if it owes something."""
    return broker.messages.awaited_by(agent_id) if any(message.is_open for message in in_hand) else []


def excuses(broker: Broker, owed: Message, awaited: list[Message]) -> set[Excuse]:
    """`awaited` are its recipient's own open requests."""
    found = {Excuse.BACKGROUND} if agents.presence_of(broker, owed.recipient).view.get("background") else set()
    read_at = owed.read_at if awaited else math.inf
    return found | {_excuse_by(broker, one) for one in awaited if one.seq > owed.seq and one.sent_at >= read_at}


def _excuse_by(broker: Broker, awaited: Message) -> Excuse:
    agent = broker.agents[awaited.recipient]
    if awaited.outcome is ReplyOutcome.QUESTION:
        return Excuse.ANSWER
    if agent.name == USER or agent.kind is Kind.SCRIPT:
        return Excuse.PERSON
    # Of a far agent that has exited, its machine says so about the request.
    has_exited = awaited.request is not None and awaited.request.setback is Event.EXITED
    is_offline = agent.kind is not Kind.FAR and agents.availability(broker, agent).state is State.OFFLINE
    return Excuse.ABSENTEE if has_exited or is_offline or awaited.delivery.stalled else Excuse.ANSWER


def _act(broker: Broker, message: Message, action: Action | None) -> None:
    if action in _REMINDERS:
        mail.record(broker, message, Event.REMINDED, delivery_rules.remind(message, action, broker.now()))
        mail.notify_recipient(broker, message, _REMINDERS[action])
    elif action is Action.BELIEVE and message.request:
        mail.save(broker, message, delivery_rules.with_request(message, request_rules.believed(message.request)))
    elif action is Action.OFFER_AGAIN:
        mail.advance(broker, message, Event.REQUEUED)
    elif action is Action.GIVE_UP and message.is_open and not message.is_read:
        set_back(broker, message, Event.IGNORED)
    elif action:
        setback = Event.UNANSWERED if action is Action.GIVE_UP else Event.ONLY_PROMISED
        mail.advance(broker, set_back(broker, message, setback), Event.FINISHED)
