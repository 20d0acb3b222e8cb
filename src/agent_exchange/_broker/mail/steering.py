"""Changing course: waking for a message again, withdrawing it, handing it to another agent, or ending a turn for it.

Whoever is affected and did not ask for it is told: a recipient that has read it, and a sender that waits for it.
"""

from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message, Standing
from agent_exchange._protocol.operations import Cancel, Forward, Interrupt, Resolve, Send
from agent_exchange._protocol.reasons import News, Why, word_reasons
from agent_exchange._protocol.results import Acknowledged, Interrupted, Sent
from agent_exchange._protocol.sessions import Command, Result
from agent_exchange._protocol.states import FAILED, Sleep, Status

from .. import agents
from ..core import Broker, Caller, Deferred, answers
from .delivery import advance, announce_arrival, notify_recipient, notify_sender, record, save
from .diagnosis import parties
from .letters import visible_message
from .sending import check_not_refusing, result_of, send_anew
from .wakes import BEING_INTERRUPTED


@answers(Resolve)
def resolve(broker: Broker, caller: Caller, call: Resolve) -> Sent:
    message = visible_message(broker, caller, call.message_id)
    recipient = broker.agents[message.recipient]
    if call.action == "abandon":
        resolved = advance(broker, message, Event.ABANDONED)
    elif recipient.forgotten:
        raise AxError("unknown_agent", f"{message.id} was for a name that has been forgotten.")
    elif (machine := recipient.machine) and message.crossing and message.status not in FAILED:
        text = f"{message.id} is for an agent on {machine}, so only that machine can wake it again. Run this there."
        raise AxError("far_agent", text)
    elif message.delivery.hold is Hold.DEPTH:
        resolved = _let_thread_go_on(broker, message)
    else:
        resolved = _retry(broker, message)
    if not resolved:
        raise AxError("finished", f"{message.id} is {message.status}, so there is nothing to resolve.")
    return Sent(message_id=message.id, status=resolved.status)


def _retry(broker: Broker, message: Message) -> Message | None:
    return record(broker, message, Event.RETRIED, rules.retry(message, broker.config.limits.ttl_seconds, broker.now()))


def _let_thread_go_on(broker: Broker, message: Message) -> Message:
    for waiting in (held := broker.messages.held_in(message.thread)):
        _retry(broker, waiting)
    (newest,) = broker.messages.last_in_thread(message.thread)
    save(broker, newest, rules.at_depth(newest, len(held)))
    return message


@answers(Cancel)
def cancel(broker: Broker, caller: Caller, call: Cancel) -> Acknowledged:
    message = visible_message(broker, caller, call.message_id)
    if message.sender != caller.agent and not caller.kind.acts_for_person:
        raise AxError("not_sender", "that message was sent to you. To decline it, say so with reply.")
    result, recipient = withdraw(broker, message, by=caller.agent), broker.agents[message.recipient]
    if recipient.machine and result["status"] is not message.status:
        away = [one for one in agents.troubles(broker, recipient) if one.why is Why.AWAY]
        result["note"] = f"If {recipient.address} has read it, it will be told to stop. {word_reasons(*away)}".strip()
    return result


def withdraw(broker: Broker, message: Message, by: int) -> Acknowledged:
    if message.status is Status.ACKNOWLEDGED and broker.messages.answer_to(message):
        return Acknowledged(status=message.status, note="It has been answered, so there is nothing to stop.")
    if not (cancelled := advance(broker, message, Event.CANCELLED)):
        return Acknowledged(status=message.status)
    if message.is_open and message.sender != by and not parties(broker, message).sender.acts_for_person:
        notify_sender(broker, cancelled, News.FAILED)
    if not message.is_read:
        return Acknowledged(status=cancelled.status)
    notify_recipient(broker, message, News.STOP)
    note = f"{broker.name_of(message.recipient)} had read it, and is being told to stop."
    return Acknowledged(status=cancelled.status, note=note)


@answers(Forward)
def forward(broker: Broker, caller: Caller, call: Forward) -> Sent:
    message, agent = visible_message(broker, caller, call.message_id), agents.find(broker, caller, call.target)
    if agent.id in (message.sender, message.recipient):
        raise AxError("bad_request", f"{agent.address} is at one end of {message.id} already. Name another agent.")
    if agent.machine and (origin := broker.agents[message.sender].machine):
        text = f"{message.id} came from {origin}, and nothing is relayed. Run `ax forward` on {origin}."
        raise AxError("far_agent", text)
    check_not_refusing(agent)
    step = rules.forward(message, agent.id, broker.config.limits.ttl_seconds, broker.now())
    is_unanswered = message.standing in (Standing.OPEN, Standing.FAILED)
    if not is_unanswered or not (moved := record(broker, message, Event.FORWARDED, step)):
        text = f"{message.id} is not a request that awaits a reply. `ax pending` lists those."
        raise AxError("finished" if message.request else "bad_request", text)
    broker.agent_changed(message.recipient)
    if message.is_read:
        notify_recipient(broker, message, News.STOP)
    if not message.is_open and not message.is_awaited:  # its sender was told that no reply would come
        notify_sender(broker, moved, News.FORWARDED, alerts=False)
    announce_arrival(broker, moved)
    return result_of(broker, moved)


@answers(Interrupt)
def interrupt(broker: Broker, caller: Caller, call: Interrupt) -> Deferred:
    """The person's text is on disk first, and nothing is offered until the turn has ended."""
    agent = agents.find_enrolled(broker, caller, call.name)
    name, (_, ready, obstacle) = str(agent.address), agents.availability(broker, agent)
    instead = f"Nothing was sent. To reach it all the same, run `ax send {name} --urgent TEXT`."
    if not ready:
        raise AxError("not_ready", f"{word_reasons(obstacle)} {instead}")
    if agent.kind is Kind.POOL:
        raise AxError("bad_request", f"{name} stands for a pool. Name the member to interrupt: see `ax agents`.")
    is_asleep = (launch := broker.agents.launch(agent.id)) is not None and launch.sleep not in (None, Sleep.AWAKE)
    if not is_asleep and Command.INTERRUPT not in agents.presence_of(broker, agent.id).commands:
        raise AxError("unsupported", f"AX has no way to interrupt {name}, so do that in its terminal. {instead}")
    interrupted = Interrupted(name=name, result=Result.FAILED)
    if call.text is not None:
        interrupted["message_id"] = send_anew(
            broker, caller, Send(name, call.text, urgent=True, is_piped=call.is_piped)
        )[0].id

    def finish(result: Result) -> None:
        BEING_INTERRUPTED.of(broker).discard(agent.id)
        broker.agent_changed(agent.id)
        broker.answer(caller.connection, interrupted | {"result": result})

    BEING_INTERRUPTED.of(broker)[agent.id] = None
    if is_asleep:
        finish(Result.NEEDLESS)
    else:
        agents.order(broker, agent.id, Command.INTERRUPT, finish)
    return Deferred()
