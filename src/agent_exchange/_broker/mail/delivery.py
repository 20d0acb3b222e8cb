"""Storing each step of a message, with all that follows from it: its deadline, its waker's news and its notice.

Every change to a message is saved here, so none of those can be forgotten.
"""

import os

from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.messages import LASTING_HOLDS, Event, Message
from agent_exchange._protocol.pushes import Released
from agent_exchange._protocol.reasons import Explanation, News, Notice, word_merged, word_notice
from agent_exchange._protocol.states import FAILED, IN_FLIGHT, UNSEEN, Policy, ReplyOutcome, Status

from .. import agents, errands
from ..core import Broker, Need, Signal
from ..errands import Errand
from .diagnosis import explain, parties, reason

changed = Signal[Broker, Message, Message, Event | None]()  # how it was, how it is, and by which step
sender_told = Signal[Broker, Message, Notice]()
ran_out = Signal[Broker, Message]()  # its time to live has, but it is for another machine, and may have left


def draft(broker: Broker, sender: int, recipient: int, *, urgent: bool = False, chain: int = 0) -> Message:
    # The time comes first so that new ids land together in the index.
    message_id = f"msg_{int((now := broker.now()) * 1000):011x}{os.urandom(5).hex()}"
    return rules.drafted(message_id, sender, recipient, now, urgent=urgent, chain=chain)


def store(broker: Broker, draft: Message, text: str) -> Message:
    message = broker.messages.add(_timed(broker, draft), text)
    touch(broker, message)
    return message


def save(broker: Broker, before: Message, after: Message, event: Event | None = None) -> Message:
    """Returns the message as it is once every listener has had its say."""
    broker.messages.save(before, after := _timed(broker, after))
    touch(broker, after)
    changed(broker, before, after, event)
    return broker.messages[after.id]


def touch(broker: Broker, message: Message) -> None:
    broker.out.changed_messages.add(message.id)
    broker.out.dirty |= {message.id, message.recipient}


def deadline(broker: Broker, message: Message) -> tuple[float, rules.Due] | None:
    return rules.next_deadline(message, parties(broker, message), broker.config.limits.overdue_seconds)


def _timed(broker: Broker, message: Message) -> Message:
    due = deadline(broker, message)
    return rules.timed(message, due[0] if due else None, broker.now())


def advance(broker: Broker, message: Message, event: Event) -> Message | None:
    """None if the rules do not allow it."""
    return record(broker, message, event, rules.advance(message, event, broker.now()))


def record(
    broker: Broker, before: Message, event: Event, step: Message | None, *, by_id: bool = False
) -> Message | None:
    """Store a step that the rules have made. `by_id`: the model named the message itself."""
    if not step:
        return None
    after, status = save(broker, before, step, event), step.delivery.status
    was_out = before.delivery.status in IN_FLIGHT
    if was_out and status not in IN_FLIGHT and (lease := agents.presence_of(broker, before.recipient).lease):
        broker.push(lease, Released(push="released", attempt=before.attempt_id, by_id=by_id))
    # Whoever cancels a message knows of it, and says so to the others.
    if status in FAILED and event is not Event.CANCELLED and not rules.is_spare_reply(after, parties(broker, after)):
        notify_sender(broker, after, News.FAILED)
    elif event is Event.WAKE_CANCELLED:
        report_stall(broker, after)
    # A policy covers mail whose wake was out when it was set, too.
    is_back = was_out and status is Status.QUEUED and event is not Event.RETRIED
    if is_back and broker.agents[after.recipient].policy is Policy.REFUSE:
        return advance(broker, after, Event.REFUSED)
    return after


def expire_if_due(broker: Broker, message: Message) -> Message | None:
    if not rules.has_run_out(message, broker.now()):
        return None
    if not (message.crossing and broker.is_far(message.recipient)):
        return advance(broker, message, Event.EXPIRED)
    ran_out(broker, message)
    return broker.messages[message.id]


# Mail that a name will never take is refused, and not left waiting.


@agents.refusing.listen
def _refuse_queued(broker: Broker, agent_id: int) -> None:
    for message in broker.messages.waiting(agent_id, {Status.QUEUED}):
        advance(broker, message, Event.REFUSED)


agents.forgotten.listen(lambda broker, agent_id: errands.begin(broker, Errand.FORGOTTEN, agent_id))


@errands.does(Errand.FORGOTTEN)
def _end_unfinished(broker: Broker, agent_id: int, messages: list[Message]) -> None:
    for message in messages:
        advance(broker, message, Event.REFUSED if message.status in UNSEEN else Event.ABANDONED)


@errands.does(Errand.TEXT_LOST)
def _withdraw_textless(broker: Broker, agent_id: int, messages: list[Message]) -> None:
    """A restore may have brought the text back since the repair."""
    for message in filter(broker.messages.has_lost_text, messages):
        advance(broker, message, Event.ABANDONED)


# Telling its two ends, and the person.


def report_stall(broker: Broker, message: Message) -> None:
    if not rules.can_stall(message, parties(broker, message)):
        return
    message = save(broker, message, rules.stalled(message))
    has_failed = message.delivery.wake_cancelled and message.request is not None
    news = News.NO_REPLY if has_failed else News.UNCERTAIN if message.status is Status.UNCERTAIN else News.OVERDUE
    notify_sender(broker, message, news, alerts=False)
    broker.alert(
        Need.STUCK, message.recipient, f"{message.id} is stuck: {reason(broker, message, Kind.PERSON)}", message.id
    )


def notify_sender(
    broker: Broker, message: Message, news: News, *, alerts: bool = True, explanation: Explanation = ()
) -> None:
    if news in (News.FAILED, News.NO_REPLY) and message.request and message.request.awaits_carrier:
        return  # the sender hears of it with the answers
    recipient = broker.name_of(message.recipient)
    notice = Notice(news, message.id, recipient, message.status, explanation or explain(broker, message))
    sender_told(broker, message, notice)
    post_notice(broker, message.sender, notice)
    if alerts and broker.agents[message.sender].kind is Kind.PERSON:
        broker.alert(Need.MAIL, message.recipient, word_notice(notice), message.id)


def notify_recipient(broker: Broker, message: Message, news: News) -> None:
    post_notice(broker, message.recipient, Notice(news, message.id, broker.name_of(message.sender)))


def post_notice(broker: Broker, agent_id: int, notice: Notice) -> None:
    """No limit blocks a notice, and none causes another. Those that wait together become one message."""
    agent, urgent = broker.agents[agent_id], notice.news is News.STOP
    if agent.kind in (Kind.AX, Kind.FAR) or agent.forgotten:  # a far agent hears from its own machine
        return
    waiting = broker.messages.waiting_notice(agent_id, urgent=urgent)
    text = broker.messages.text(waiting) if waiting else ""
    if not waiting or not (merged := word_merged(text, notice)):
        store(broker, draft(broker, AX_ID, agent_id, urgent=urgent), word_notice(notice))
    elif merged != text:
        broker.messages.set_text(waiting, merged)
        touch(broker, waiting)


def announce_arrival(broker: Broker, message: Message) -> None:
    """Alert the person to new mail that only they can move."""
    recipient, hold = broker.agents[message.recipient], message.delivery.hold
    if (
        recipient.kind is Kind.PERSON
        and not hold
        and message.sender != recipient.id
        and message.outcome is not ReplyOutcome.WORKING
    ):
        text = f"{broker.name_of(message.sender)} wrote to you. See `ax inbox`."
        broker.alert(Need.MAIL, message.sender, text, message.id)
    elif hold in LASTING_HOLDS or (recipient.policy is Policy.HOLD and broker.messages.backlog(recipient.id) == 1):
        broker.alert(Need.HELD, recipient.id, f"{message.id} is held: {reason(broker, message)}", message.id)
