"""Replying and acknowledging. No limit turns away the reply that ends a request.

The `done` of an agent that has a branch is kept for its checker, and is posted once that has found its facts.
"""

import json
from typing import NamedTuple

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Job
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message, Request, Standing
from agent_exchange._protocol.operations import Ack, Reply
from agent_exchange._protocol.results import Acknowledged, Sent
from agent_exchange._protocol.states import ReplyOutcome, Status
from agent_exchange._protocol.work import Work

from .. import agents, mail
from ..core import Broker, Caller, answers
from .standing import set_back, tell_of_withheld_answer

_STILL_OWED = "You still owe {ids}. When that work ends, reply with the outcome done or failed."
_BEING_CHECKED = "AX sends this once it has checked your work. End your turn now: you are woken only if that fails."
_LATE = "That request had ended already, so this goes to its sender as a late answer."


class Answering(NamedTuple):
    """A reply that is about to be stored."""

    draft: Message
    parent: Message
    owed: list[Message]  # the open requests of its thread that its sender has read, and owes to its recipient
    ended: list[Message]  # those of them that it ends


@answers(Reply)
def reply(broker: Broker, caller: Caller, call: Reply) -> Sent:
    if earlier := mail.repeated(broker, caller, call, call.message_id):
        return mail.result_of(broker, earlier[0])
    answering = _draft_reply(broker, caller, call)
    if task := _task_on_branch(broker, answering):
        return _keep_for_checker(broker, answering.draft, task, call)
    return _post(broker, caller, call, answering)


def post_reply(broker: Broker, caller: Caller, call: Reply, message_id: str, work: Work) -> None:
    """One that was kept for its member's checker."""
    answering = _draft_reply(broker, caller, call)
    _post(broker, caller, call, answering._replace(draft=replace(answering.draft, id=message_id)), work)


def _draft_reply(broker: Broker, caller: Caller, call: Reply) -> Answering:
    parent = mail.own_message(broker, caller, call.message_id)
    is_answering = parent.recipient == caller.agent
    recipient = broker.agents[parent.sender if is_answering else parent.recipient]
    _check_can_reply(broker, parent, recipient, is_answering=is_answering)
    draft = replace(mail.compose(broker, caller, recipient, call, is_request=call.expect_reply), outcome=call.outcome)
    if call.outcome is ReplyOutcome.QUESTION:  # even a script is to answer that
        draft = delivery_rules.with_request(draft, Request())
    return prepare(broker, draft, parent)


def _task_on_branch(broker: Broker, answering: Answering) -> Message | None:
    """What an agent that has a branch calls done. A word in passing, or the answer to a question, ends no task."""
    draft, parent, _, ended = answering
    if not broker.agents[draft.sender].branch or draft.outcome not in (None, ReplyOutcome.DONE):
        return None
    if tasks := [one for one in ended if one.outcome is not ReplyOutcome.QUESTION]:
        return tasks[-1]
    is_plain_task = parent.recipient == draft.sender and not parent.request and not parent.in_reply_to
    is_plain_task = is_plain_task and not any(one.is_read for one in broker.messages.each_owed_by(draft.sender))
    return parent if is_plain_task or draft.is_late else None


def _keep_for_checker(broker: Broker, draft: Message, task: Message, call: Reply) -> Sent:
    """The call returns at once, as a check may take longer than a harness waits for a tool."""
    mail.check_text(broker, call.text, is_piped=call.is_piped)
    mail.check_not_refusing(broker.agents[draft.recipient])
    is_checked = agents.work_settings(broker, broker.agents[draft.sender]) is not None
    earlier = next((job for job in broker.work.jobs_of(draft.sender) if job.request == task.id), None)
    job = replace(earlier or Job(draft.id, draft.sender, task.id), reply=json.dumps(vars(call)))
    broker.work.save(job)
    broker.agent_changed(draft.sender)
    if is_checked and not earlier:
        mail.save(broker, task, delivery_rules.noted(task, Event.CHECKING, broker.now()))
    sent = Sent(message_id=job.id, status=Status.QUEUED)
    return {**sent, "note": _BEING_CHECKED} if is_checked else sent


def _post(broker: Broker, caller: Caller, call: Reply, answering: Answering, work: Work | None = None) -> Sent:
    parent = answering.parent
    # Its asker's own limit has paid for a first answer, so a server can keep up with any number of clients.
    is_free = bool(answering.ended) or (parent.recipient == caller.agent and not broker.messages.replies_to(parent))
    answer = mail.post(broker, caller, answering.draft, call, counts=not is_free, must_fit=not answering.ended)
    if work:
        broker.work.add_facts(answer, work)
    mail.posted(broker, answer)
    sent = mail.result_of(broker, settle(broker, answering, broker.messages[answer.id]), may_hurry=not answer.is_final)
    left = ", ".join(one.id for one in answering.owed if one not in answering.ended)
    remark = (
        _LATE if answer.is_late else _STILL_OWED.format(ids=left) if left and call.outcome is ReplyOutcome.INFO else ""
    )
    return {**sent, "note": f"{sent.get('note', '')} {remark}".lstrip()} if remark else sent


def _check_can_reply(broker: Broker, parent: Message, recipient: Agent, *, is_answering: bool) -> None:
    if recipient.kind is Kind.AX:
        raise AxError("reserved_name", "that is a notice from AX. Give reply the id of the message that it speaks of.")
    if recipient.forgotten:
        raise AxError("unknown_agent", f'the name "{recipient.address}" has been forgotten, so nobody would read this.')
    if is_answering and parent.status is Status.QUEUED and not mail.may_release(broker, parent):
        raise AxError("held", f"{parent.id} has not been released to you: {mail.reason(broker, parent)}")


def prepare(broker: Broker, draft: Message, parent: Message) -> Answering:
    """For a reply from any machine. It needs no consent if its recipient has asked for it, or began the thread."""
    between = broker.messages.requests_in(parent.thread, asker=draft.recipient)
    owed = [
        one for one in between if one.is_open and one.recipient == draft.sender and (one.is_read or one.id == parent.id)
    ]
    ended = [one for one in owed if request_rules.outcome_for(one, draft).is_final]
    had_been_asked = any(not one.is_open or one.delivery.forwarded_from == draft.sender for one in between)
    draft = replace(draft, is_late=draft.is_final and not ended and parent in between and had_been_asked)
    if owed or draft.is_late or (broker.messages.get(parent.thread) or parent).sender == draft.recipient:
        draft = delivery_rules.sent_at_level(draft, None)
    # Word of progress wakes nobody, so it cannot be part of a loop.
    depth = broker.messages.last_in_thread(parent.thread)[0].delivery.depth + (
        draft.outcome is not ReplyOutcome.WORKING
    )
    answering = Answering(draft, parent, owed, ended)
    return answering._replace(
        draft=delivery_rules.in_thread_of(draft, parent, depth, _hold_for(broker, answering, depth))
    )


def _hold_for(broker: Broker, answering: Answering, depth: int) -> Hold | None:
    draft, parent, owed, ended = answering
    sender, recipient = broker.agents[draft.sender], broker.agents[draft.recipient]
    if recipient.kind is Kind.FAR:  # its own machine decides that
        return None
    if parent.sent_at < recipient.moved_at:
        return Hold.MOVED
    if depth > broker.config.limits.thread_depth and not sender.kind.acts_for_person:
        return Hold.DEPTH
    if any(one.is_awaited for one in owed):
        return Hold.CLAIM
    return (
        Hold.GATHER
        if ended and not draft.request and all(one.request and one.request.gathered for one in ended)
        else None
    )


def settle(broker: Broker, answering: Answering, answer: Message) -> Message:
    """What a stored reply means for its thread. A far message's status and events come from its machine."""
    is_near, parent = not broker.is_far(answer.sender), answering.parent
    for owed in (broker.messages[one.id] for one in answering.owed):
        outcome = request_rules.outcome_for(owed, answer)
        step = delivery_rules.replied_to(owed, outcome, answer.id, broker.now(), is_near=is_near)
        event = Event.ACKNOWLEDGED if outcome.is_final else Event.FETCHED
        moved = delivery_rules.advance(step, event, broker.now()) if is_near else None
        if not mail.record(broker, owed, event, moved, by_id=True):
            mail.save(broker, owed, step)
    if is_near and parent.recipient == answer.sender and parent not in answering.owed:
        acknowledge(broker, parent)
    if answer.delivery.hold is Hold.DEPTH:
        tell_of_withheld_answer(broker, answer)
    is_progress = answer.outcome is ReplyOutcome.WORKING and not answer.request and not broker.is_far(answer.recipient)
    return acknowledge(broker, answer) if is_progress and mail.may_release(broker, answer) else answer


@answers(Ack)
def ack(broker: Broker, caller: Caller, call: Ack) -> Acknowledged:
    message = mail.own_message(broker, caller, call.message_id)
    if message.recipient != caller.agent:
        raise AxError("not_recipient", "you sent that message. Only its recipient can acknowledge it.")
    if mail.may_release(broker, message):
        message = acknowledge(broker, message)
    if message.standing is Standing.OPEN and message.is_read:
        return Acknowledged(status=message.status, note="Its sender still waits for your reply.")
    return Acknowledged(status=message.status)


def acknowledge(broker: Broker, message: Message) -> Message:
    """A model often acknowledges first and answers later. Where AX sees no turns, it could not tell when."""
    step = delivery_rules.advance(message, Event.ACKNOWLEDGED, broker.now())
    message = mail.record(broker, message, Event.ACKNOWLEDGED, step, by_id=True) or message
    return message if broker.agents[message.recipient].sees_turns else set_back(broker, message, Event.UNANSWERED)
