"""Whether an agent has something to do."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.messages import Message
from agent_exchange._protocol.states import OPEN, State, Status

from .. import agents, errands, mail
from ..core import Broker
from ..errands import Pile


def next_wake(broker: Broker, agent: Agent) -> Message | None:
    """The mail that it would be woken for now."""
    if broker.messages.is_drained(agent.id) or not (message := broker.messages.next_to_offer(agent.id)):
        return None
    is_due = not message.delivery.hold and mail.may_release(broker, message)
    is_kept_back = agents.spent_budget(broker, agent) or agents.awaits_checker(broker, agent.id)
    return message if is_due and not is_kept_back else None


def needs_waker(broker: Broker, agent_id: int) -> bool:
    """Only that has the environment for its checker. An answer may also come back to the same conversation."""
    job = broker.work.next_job(agent_id)
    return job is not None and not job.failure and (job.request is not None or not job.is_begun)


def is_at_rest(broker: Broker, agent: Agent) -> bool:
    """Ending its harness would cut nothing short. It may still owe an answer, for which it waits on another."""
    presence = agents.presence_of(broker, agent.id)
    if presence.state is not State.IDLE or presence.is_in_background or next_wake(broker, agent):
        return False
    if needs_waker(broker, agent.id):
        return False
    out = broker.messages.waiting(agent.id, {Status.OFFERED, Status.ACCEPTED})
    return all(one.delivery.last_turn or one.delivery.wake_cancelled for one in out)


def is_free(broker: Broker, agent: Agent) -> bool:
    """It is done with all that it has been given."""
    if not is_at_rest(broker, agent) or broker.messages.oldest(agent.id, OPEN | {Status.QUEUED}):
        return False
    return not broker.work.jobs_of(agent.id) and not has_request_in_hand(broker, agent)


def has_request_in_hand(broker: Broker, agent: Agent) -> bool:
    return bool(errands.sample(broker, agent.id, Pile.IN_HAND, Pile.OWED))
