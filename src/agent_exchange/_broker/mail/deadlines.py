"""What happens to a message when its time has come. Time in which its recipient had no fair chance does not count."""

from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.delivery_rules import Due
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.states import IN_TURN, State, Status

from .. import agents
from ..core import Broker
from .delivery import advance, announce_arrival, deadline, expire_if_due, report_stall, save


def meet_deadline(broker: Broker, message_id: str) -> None:
    if not (message := broker.messages.get(message_id)) or expire_if_due(broker, message):
        return
    if (due := deadline(broker, message)) and due[1] is Due.STALL:
        message = rules.waiting_since(message, _neglected_since(broker, message))
        due = deadline(broker, message)
    if not due or due[0] > broker.now():
        save(broker, message, message)
    elif due[1] is Due.CLAIM_ENDS:
        announce_arrival(broker, save(broker, message, rules.without_hold(message)))
    elif due[1] is Due.NOTICE_READ:
        advance(broker, message, Event.ACKNOWLEDGED)
    elif due[1] is Due.NOTICE_UNCERTAIN:
        advance(broker, message, Event.REQUEUED)
    else:
        report_stall(broker, message)


def _neglected_since(broker: Broker, message: Message) -> float:
    """Time offline does not count against unread mail, nor time at work or waiting for an agent against a task."""
    now, since, recipient = broker.now(), message.delivery.waiting_since, broker.agents[message.recipient]
    if recipient.kind is Kind.FAR:  # while its machine is there, that one says when a message is overdue
        return max(since, broker.far.sighting(recipient).away_since or now)
    state = agents.availability(broker, recipient).state
    if message.status is Status.UNCERTAIN:
        return since
    if message.is_read:
        awaited = broker.messages.awaited_by(recipient.id)
        is_working = state in IN_TURN or any(_is_under_way(broker, one) for one in awaited)
        return now if is_working else max(since, agents.presence_of(broker, recipient.id).state_since)
    launch = broker.agents.launch(recipient.id)
    return max(since, launch.started_at) if launch and state is not State.OFFLINE else now


def _is_under_way(broker: Broker, request: Message) -> bool:
    """Not if it is with the person, with an agent that has exited, or overdue itself."""
    agent = broker.agents[request.recipient]
    state = agents.availability(broker, agent).state
    # A far agent that rests may be part of a cycle which no one machine can see.
    at_work = state is not State.OFFLINE and not (agent.kind is Kind.FAR and state is State.IDLE)
    return at_work and agent.kind is not Kind.PERSON and not request.delivery.stalled
