"""Offering mail to a waker, and taking its receipts.

Each recipient's mail goes in order, and none goes while an attempt has no receipt. Urgent mail is a line of its own,
which goes first.
"""

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.operations import Receipt
from agent_exchange._protocol.pushes import Offer
from agent_exchange._protocol.reasons import News, Notice, is_plain
from agent_exchange._protocol.results import Letter
from agent_exchange._protocol.states import UNSEEN, Outcome, Sleep, Status

from .. import agents
from ..core import Broker, Caller, Remembered, Signal, answers
from .delivery import advance, expire_if_due, post_notice, record, save
from .letters import letter

# With the agent and the attempt. A listener may add to the letter, which some harnesses give their model with the wake.
offering = Signal[Broker, int, str, Letter]()
delivered = Signal[Broker, int, str]()  # the harness did give its model that letter

# Until the next report, or the same wake would fail in a loop.
_DECLINED = Remembered[int, None]()
# Until the turn has ended.
BEING_INTERRUPTED = Remembered[int, None]()
# Nothing says when a suspended harness goes on, so upkeep looks again while mail waits for one.
_SUSPENDED = Remembered[int, None]()


def offer_next(broker: Broker, agent_id: int) -> None:
    _SUSPENDED.of(broker).discard(agent_id)
    if broker.messages.is_drained(agent_id) or not (lease := agents.presence_of(broker, agent_id).lease):
        return
    agent = broker.agents[agent_id]
    if not (message := _next_due(broker, agent)) or not (found := letter(broker, message, agent_id)):
        return
    offered = record(
        broker, message, Event.OFFERED, rules.offer(message, agent.epoch, agent.conversation, broker.now())
    )
    if not offered or agent.conversation is None:
        return
    offering(broker, agent_id, attempt := offered.attempt_id, found)
    if agent.sees_turns and (unread := broker.messages.count(agent_id, UNSEEN) - 1):
        found["unread"] = unread
    # A briefing, a warning and a check's output quote what others wrote.
    is_bare = message.sender == AX_ID and found.keys().isdisjoint(("answers", "briefing", "warnings", "work"))
    broker.push(
        lease,
        Offer(
            push="offer",
            attempt=attempt,
            conversation=agent.conversation,
            epoch=agent.epoch,
            letter=found,
            is_plain=is_bare and is_plain(found["text"]),
        ),
    )


def _next_due(broker: Broker, agent: Agent) -> Message | None:
    presence = agents.presence_of(broker, agent.id)
    is_paused = agent.id in _DECLINED.of(broker) or agent.id in BEING_INTERRUPTED.of(broker)
    if is_paused or not presence.has_reported or not agents.is_ready(agent, presence):
        return None
    if (launch := broker.agents.launch(agent.id)) and launch.sleep not in (None, Sleep.AWAKE):
        return None
    if not (message := broker.messages.next_to_offer(agent.id)):
        return None
    if agents.awaits_checker(broker, agent.id) and not (message.urgent and message.sender == AX_ID):
        return None
    if agents.is_suspended(broker, agent):
        _SUSPENDED.of(broker)[agent.id] = None
        return None
    if agents.spent_budget(broker, agent):
        return None
    # An expiry is a change, and so brings this back for the next message.
    if message.delivery.hold or expire_if_due(broker, message):
        return None
    return message if not presence.view.get("deferred") or (message.urgent and presence.view.get("steers")) else None


def suspended_with_mail(broker: Broker) -> list[int]:
    return list(_SUSPENDED.of(broker))


agents.reported.listen(lambda broker, agent_id, milestones: _DECLINED.of(broker).discard(agent_id))


@agents.lease_lost.listen
def _doubt_open_wakes(broker: Broker, agent_id: int) -> None:
    _SUSPENDED.of(broker).discard(agent_id)
    for message in broker.messages.waiting(agent_id, {Status.OFFERED}):
        advance(broker, message, Event.UNCERTAIN)


@answers(Receipt)
def receipt(broker: Broker, caller: Caller, call: Receipt) -> None:
    agent = agents.holder(broker, caller, call.epoch)
    message_id, _, number = call.attempt.partition(".")
    message, attempt = broker.messages.get(message_id), int(number)
    if not message or not 0 < attempt <= message.delivery.attempt:
        return  # retention may have taken it
    if call.outcome is Outcome.DELIVERED and agent.id in (message.recipient, message.delivery.forwarded_from):
        message = _stop_if_withdrawn(broker, message, attempt, agent)
    if message.recipient != agent.id:
        return
    if call.outcome in (Outcome.DECLINED, Outcome.DIED):
        _DECLINED.of(broker)[agent.id] = None
    if call.outcome is Outcome.DELIVERED:
        delivered(broker, agent.id, call.attempt)
    for event in rules.RECEIPT_EVENTS[call.outcome]:
        if message.has_event(event, attempt):
            continue  # a waker repeats its receipts after each reconnection
        if attempt == message.delivery.attempt and (moved := advance(broker, message, event)):
            message = moved
        elif event is not Event.UNCERTAIN:
            message = save(broker, message, rules.noted(message, event, broker.now(), attempt))


def _stop_if_withdrawn(broker: Broker, message: Message, attempt: int, reader: Agent) -> Message:
    """Its text was on the way when it was cancelled or forwarded."""
    is_withdrawn = message.recipient != reader.id or message.has_event(Event.CANCELLED, attempt)
    if not is_withdrawn or message.has_event(Event.FETCHED, attempt):
        return message
    post_notice(broker, reader.id, Notice(News.STOP, message.id, broker.name_of(message.sender)))
    return save(broker, message, rules.noted(message, Event.FETCHED, broker.now(), attempt))
