"""A `fresh` member has a conversation for each thread, and sees one request through before it takes another.

Mail for any other thread is held. Once the member is free, it is put to sleep, and wakes in that thread's conversation.
"""

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.messages import Hold, Message
from agent_exchange._protocol.states import Sleep

from .. import agents, mail
from ..core import Broker
from . import places
from .work import has_request_in_hand, is_free

_LONGEST_THREAD = 200


def next_waiting(broker: Broker, member: Agent) -> Message | None:
    return next(iter(broker.messages.queued_with(member.id, Hold.CONVERSATION, limit=1)), None)


def sort_mail(broker: Broker, member: Agent) -> None:
    if not agents.terms_of(broker, member).get("fresh"):
        return
    member = broker.agents[member.id]
    for message in broker.messages.queued_with(member.id, hold=None):
        if not _belongs_here(broker, member, message):
            mail.save(broker, message, delivery_rules.held(message, Hold.CONVERSATION))
    launch, held = broker.agents.launch(member.id), next_waiting(broker, member)
    if not launch or not launch.is_tried or not held or not is_free(broker, member):
        return
    if launch.sleep is Sleep.AWAKE and agents.availability(broker, member).ready:
        places.put_to_sleep(broker, launch)
    elif launch.sleep is Sleep.ASLEEP:
        _take_up(broker, member, held.thread)


def _belongs_here(broker: Broker, member: Agent, message: Message) -> bool:
    if message.sender == AX_ID or message.thread == member.thread:
        return True
    first = broker.messages.get(message.thread)
    if first and first.sender == member.id:  # an answer to what it has asked
        return True
    # A word in passing, or an urgent one, is about the request that it is at work on.
    is_at_work = has_request_in_hand(broker, member)
    return is_at_work and (message.urgent or (message.id == message.thread and not message.request))


def _take_up(broker: Broker, member: Agent, thread: str) -> None:
    earlier = (one for one in broker.messages.last_in_thread(thread, _LONGEST_THREAD) if one.recipient == member.id)
    conversations = (one.delivery.conversation for one in earlier if one.is_read)
    broker.agents.take_up(member.id, thread, next(filter(None, conversations), None))
    for message in broker.messages.held_in(thread, Hold.CONVERSATION):
        if message.recipient == member.id:
            mail.save(broker, message, delivery_rules.without_hold(message))


@agents.team_approved.listen
def _release_if_no_longer_fresh(broker: Broker, agent_id: int) -> None:
    if not agents.terms_of(broker, member := broker.agents[agent_id]).get("fresh"):
        for message in broker.messages.queued_with(member.id, Hold.CONVERSATION):
            mail.save(broker, message, delivery_rules.without_hold(message))
