"""A recipient reads its mail. Each message is new to it once, and a withheld one does not move."""

from collections.abc import Set

from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.operations import Get, Receive
from agent_exchange._protocol.results import Letter, NoMail, Sent
from agent_exchange._protocol.states import IN_FLIGHT, UNSEEN, Policy, Status

from .. import agents
from ..core import Broker, Caller, Parked, answers
from .delivery import expire_if_due, record
from .letters import letter, own_message

_THREAD_MESSAGES = 20
_THREAD_CHARACTERS = 32_000


def unseen(broker: Broker, agent_id: int) -> Set[Status]:
    """The statuses of the mail that it could fetch."""
    is_held = broker.agents[agent_id].policy is Policy.HOLD or agents.awaits_checker(broker, agent_id)
    return IN_FLIGHT if is_held else UNSEEN


@answers(Get)
def get(broker: Broker, caller: Caller, call: Get) -> Letter | Sent | NoMail:
    if call.message_id is not None:
        named = own_message(broker, caller, call.message_id)
        named = expire_if_due(broker, named) or named
        withheld = Sent(message_id=named.id, status=named.status, note="Do not act on this message.")
        return _hand_over(broker, caller, named, call) or withheld
    if (message := _next_unseen(broker, caller, call.key)) and (found := _hand_over(broker, caller, message, call)):
        return {**found, "remaining": broker.messages.count(caller.agent, unseen(broker, caller.agent))}
    message = broker.messages.oldest(caller.agent, {Status.FETCHED})
    if message and (found := _hand_over(broker, caller, message, call)):
        return {**found, "remaining": broker.messages.count(caller.agent, {Status.FETCHED}) - 1}
    return NoMail(remaining=0)


@answers(Receive)
def receive(broker: Broker, caller: Caller, call: Receive) -> Letter | Parked:
    message = _next_unseen(broker, caller, call.key)
    found = _hand_over(broker, caller, message, Get(key=call.key)) if message and not message.delivery.hold else None
    if message and found and message.rest:  # a program takes a large input in one piece
        return letter(broker, message, caller.agent, offset=None) or found
    return found or Parked(frozenset({caller.agent}))


def _next_unseen(broker: Broker, caller: Caller, key: str) -> Message | None:
    statuses = unseen(broker, caller.agent)
    message = broker.messages.fetched_with(caller.agent, key) or broker.messages.next_to_read(caller.agent, statuses)
    while message and expire_if_due(broker, message):
        message = broker.messages.next_to_read(caller.agent, statuses)
    return message


def _hand_over(broker: Broker, caller: Caller, message: Message, call: Get) -> Letter | None:
    if not (found := letter(broker, message, caller.agent, call.offset)):
        return None
    if message.recipient == caller.agent:
        fetched = rules.fetch(message, call.key, broker.now())
        record(broker, message, Event.FETCHED, fetched, by_id=call.message_id is not None)
        if not fetched and message.delivery.fetch_key != call.key:
            found["already_fetched"] = True
        if not fetched and (noted := rules.fetched_after_delivery(message, call.key)):
            broker.messages.save(message, noted)
    if call.thread:
        found["thread"] = _earlier_in_thread(broker, caller, message)
    return found


def _earlier_in_thread(broker: Broker, caller: Caller, message: Message) -> list[Letter]:
    letters: list[Letter] = []
    room = _THREAD_CHARACTERS
    for earlier in broker.messages.last_in_thread(message.thread, _THREAD_MESSAGES, message.seq):
        is_known = earlier.sender == caller.agent or earlier.status not in UNSEEN
        if room > 0 and is_known and (found := letter(broker, earlier, caller.agent)):
            letters.append(found)
            room -= len(found["text"])
    return letters[::-1]
