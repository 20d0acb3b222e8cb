"""Whether an agent has something to do."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.messages import Message
from agent_exchange._protocol.states import OPEN, State, Status

from .. import agents, mail
from ..core import Broker


def next_wake(broker: Broker, agent: Agent) -> Message | None:
    """The mail that it would be woken for now."""
    if broker.messages.is_drained(agent.id) or not (message := broker.messages.next_to_offer(agent.id)):
        return None
    is_due = not message.delivery.hold and mail.may_release(broker, message)
    return message if is_due and not agents.spent_budget(broker, agent) else None


def is_at_rest(broker: Broker, agent: Agent) -> bool:
    """Ending its harness would cut nothing short. It may still owe an answer, for which it waits on another."""
    presence = agents.presence_of(broker, agent.id)
    if presence.state is not State.IDLE or presence.is_in_background or next_wake(broker, agent):
        return False
    out = broker.messages.waiting(agent.id, {Status.OFFERED, Status.ACCEPTED})
    return all(one.delivery.last_turn or one.delivery.wake_cancelled for one in out)


def is_free(broker: Broker, agent: Agent) -> bool:
    """It is done with all that it has been given."""
    if not is_at_rest(broker, agent) or broker.messages.oldest(agent.id, OPEN | {Status.QUEUED}):
        return False
    return not any(message.is_open for message in broker.messages.in_hand(agent.id))
