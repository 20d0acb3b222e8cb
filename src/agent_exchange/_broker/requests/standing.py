"""Storing what becomes of a request apart from its answer, and telling its sender."""

from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.reasons import Explanation, News, Notice, Reason, Why
from agent_exchange._protocol.sessions import Ending
from agent_exchange._protocol.states import FAILED, UNFINISHED, UNSEEN, ReplyOutcome, Status

from .. import agents, mail
from ..core import Broker, Signal

_MOST_QUESTIONS = 50

waiting_changed = Signal[Broker, Message]()  # its sender has begun to wait for the reply, or will take none


def set_back(broker: Broker, message: Message, setback: Event) -> Message:
    """The sender of an open request is told, once."""
    if not (changed := mail.record(broker, message, setback, delivery_rules.set_back(message, setback, broker.now()))):
        return message
    tell_sender(broker, changed, News.DELAYED if changed.is_open else News.NO_REPLY)
    return changed


def tell_sender(broker: Broker, message: Message, news: News, explanation: Explanation = ()) -> None:
    """A command or a program hears of a setback by waiting. Whether a far sender is one, only its machine knows."""
    is_waiting = message.is_awaited and broker.agents[message.sender].kind not in (Kind.HARNESS, Kind.FAR)
    if not (is_waiting and news in (News.DELAYED, News.NO_REPLY)):
        mail.notify_sender(broker, message, news, explanation=explanation)


def begin_waiting(broker: Broker, message: Message) -> Message:
    """It fails at once if its recipient has said that it is done with it."""
    is_in_hand = message.status in UNFINISHED or message.delivery.last_turn is Ending.COMPLETED
    may_be_answered = message.request or is_in_hand or broker.messages.replies_to(message)
    awaited = mail.save(broker, message, delivery_rules.with_request(message, request_rules.awaited(message.request)))
    waiting_changed(broker, awaited)
    is_judged_here = not broker.is_far(message.recipient)
    return set_back(broker, awaited, Event.UNANSWERED) if is_judged_here and not may_be_answered else awaited


def stop_waiting(broker: Broker, message: Message) -> None:
    if message.request and message.is_open:
        given_up = delivery_rules.with_request(message, request_rules.given_up_on(message.request))
        waiting_changed(broker, mail.save(broker, message, given_up))


@agents.forgotten.listen
def _stop_all_waiting(broker: Broker, agent_id: int) -> None:
    for message in broker.messages.awaited_by(agent_id):
        stop_waiting(broker, message)


@agents.moved.listen
def _keep_back(broker: Broker, agent_id: int) -> None:
    _stop_all_waiting(broker, agent_id)
    for message in broker.messages.in_hand(agent_id):
        if message.is_read:  # or the new conversation would be reminded of it
            mail.advance(broker, set_back(broker, message, Event.MOVED), Event.FINISHED)
    for message in broker.messages.waiting(agent_id, UNSEEN):
        if (held := mail.advance(broker, message, Event.MOVED)) and held.is_open and not held.is_awaited:
            mail.notify_sender(broker, held, News.DELAYED)


@mail.changed.listen
def _follow_change(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    if before.is_open and (not after.is_open or after.recipient != before.recipient):
        broker.out.dirty.add(after.sender)  # it may have been that agent's excuse
        _drop_questions(broker, before)
    if event in (Event.EXPIRED, Event.ABANDONED, Event.CANCELLED) and before.status in UNSEEN:
        tell_of_withheld_answer(broker, after)


def _drop_questions(broker: Broker, request: Message) -> None:
    """Its recipient no longer needs the answers to what it asked about it."""
    if f"\n{Event.QUESTION} " in request.delivery.timeline and request.outcome is not ReplyOutcome.QUESTION:
        for question in broker.messages.remarks_on(request, {ReplyOutcome.QUESTION}, _MOST_QUESTIONS):
            stop_waiting(broker, question)
            if question.status is Status.FETCHED and broker.agents[question.recipient].kind.acts_for_person:
                mail.advance(broker, broker.messages[question.id], Event.ACKNOWLEDGED)  # no turn's end does that


def tell_of_withheld_answer(broker: Broker, answer: Message) -> None:
    """If this is what ended a request, its asker would wait for ever."""
    if not answer.in_reply_to:
        return
    if answer.status is Status.EXPIRED and delivery_rules.is_spare_reply(answer, mail.parties(broker, answer)):
        return
    for asked in broker.messages.requests_in(answer.thread, asker=answer.recipient):
        if not asked.is_awaited and (ending := broker.messages.answer_to(asked)) and ending.id == answer.id:
            news = News.DELAYED if answer.status is Status.QUEUED else News.NO_REPLY
            notice = Notice(news, asked.id, broker.name_of(asked.recipient), explanation=why_withheld(broker, answer))
            mail.post_notice(broker, asked.sender, notice)


def why_withheld(broker: Broker, answer: Message) -> Explanation:
    if answer.status in FAILED:
        return (Reason(Why.REPLY_FAILED, message_id=answer.id, detail=answer.status),)
    return Reason(Why.REPLY_WITHHELD, message_id=answer.id, detail="held"), *mail.explain(broker, answer)
