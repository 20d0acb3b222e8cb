"""Replying and acknowledging. No limit turns away a reply that someone is waiting for."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message
from agent_exchange._protocol.operations import Ack, Reply
from agent_exchange._protocol.results import Acknowledged, Sent
from agent_exchange._protocol.states import Status

from .. import mail
from ..core import Broker, Caller, answers
from .standing import set_back, tell_of_withheld_answer


@answers(Reply)
def reply(broker: Broker, caller: Caller, call: Reply) -> Sent:
    if earlier := mail.repeated(broker, caller, call, call.message_id):
        return mail.result_of(broker, earlier[0])
    parent = mail.own_message(broker, caller, call.message_id)
    is_answering = parent.recipient == caller.agent
    recipient = broker.agents[parent.sender if is_answering else parent.recipient]
    _check_can_reply(broker, parent, recipient, is_answering=is_answering)
    draft = as_reply(broker, mail.compose(broker, caller, recipient, call, is_request=call.expect_reply), parent)
    # Its asker's own limit has paid for a first answer, so a server can keep up with any number of clients.
    is_first = is_answering and not broker.messages.answers_to(parent)
    is_awaited = is_first and parent.request is not None
    answer = mail.post(broker, caller, draft, call, counts=not is_first, must_fit=not is_awaited)
    mail.posted(broker, answer)
    sent = mail.result_of(broker, answer)
    settle(broker, answer, parent)
    return sent


def _check_can_reply(broker: Broker, parent: Message, recipient: Agent, *, is_answering: bool) -> None:
    if recipient.kind is Kind.AX:
        raise AxError("reserved_name", "that is a delivery notice, and takes no reply.")
    if recipient.forgotten:
        raise AxError("unknown_agent", f'the name "{recipient.address}" has been forgotten, so nobody would read this.')
    if is_answering and parent.status is Status.QUEUED and not mail.may_release(broker, parent):
        raise AxError("held", f"{parent.id} has not been released to you: {mail.reason(broker, parent)}")


def as_reply(broker: Broker, draft: Message, parent: Message) -> Message:
    """It needs no consent if its recipient has asked for it, or began the thread."""
    depth = broker.messages.last_in_thread(parent.thread)[0].delivery.depth + 1
    first = broker.messages.get(parent.thread) or parent
    if first.sender == draft.recipient or is_awaited_answer(broker, draft, parent):
        draft = delivery_rules.sent_at_level(draft, None)
    return delivery_rules.in_thread_of(draft, parent, depth, _hold_for(broker, draft, parent, depth))


def _hold_for(broker: Broker, draft: Message, parent: Message, depth: int) -> Hold | None:
    sender, recipient = broker.agents[draft.sender], broker.agents[draft.recipient]
    if recipient.kind is Kind.FAR:  # its own machine decides that
        return None
    if parent.sent_at < recipient.moved_at:
        return Hold.MOVED
    if depth > broker.config.limits.thread_depth and not sender.kind.acts_for_person:
        return Hold.DEPTH
    if not is_awaited_answer(broker, draft, parent):
        return None
    if parent.is_awaited:
        return Hold.CLAIM
    return Hold.GATHER if not draft.request and broker.messages.is_being_gathered(parent) else None


def is_awaited_answer(broker: Broker, draft: Message, parent: Message) -> bool:
    return parent.request is not None and parent.recipient == draft.sender and not broker.messages.answers_to(parent)


def settle(broker: Broker, answer: Message, parent: Message) -> None:
    """What a stored reply means for the message that it is to. A far message's status comes from its machine."""
    if parent.recipient == answer.sender:
        answered = delivery_rules.with_request(parent, parent.request and request_rules.answered(parent.request))
        step = (
            None if broker.is_far(answer.sender) else delivery_rules.advance(answered, Event.ACKNOWLEDGED, broker.now())
        )
        if not mail.record(broker, parent, Event.ACKNOWLEDGED, step, by_id=True):
            mail.save(broker, parent, answered)
    if answer.delivery.hold is Hold.DEPTH:
        tell_of_withheld_answer(broker, answer)


@answers(Ack)
def ack(broker: Broker, caller: Caller, call: Ack) -> Acknowledged:
    message = mail.own_message(broker, caller, call.message_id)
    if message.recipient != caller.agent:
        raise AxError("not_recipient", "you sent that message. Only its recipient can acknowledge it.")
    if mail.may_release(broker, message):
        message = acknowledge(broker, message)
    if message.is_open and message.is_read:
        return Acknowledged(status=message.status, note="Its sender still waits for your reply.")
    return Acknowledged(status=message.status)


def acknowledge(broker: Broker, message: Message) -> Message:
    """A model often acknowledges first and answers later. Where AX sees no turns, it could not tell when."""
    step = delivery_rules.advance(message, Event.ACKNOWLEDGED, broker.now())
    message = mail.record(broker, message, Event.ACKNOWLEDGED, step, by_id=True) or message
    return message if broker.agents[message.recipient].sees_turns else set_back(broker, message, Event.UNANSWERED)
