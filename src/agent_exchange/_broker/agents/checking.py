"""How a member and its checker wait for each other, as both work in one worktree."""

from agent_exchange._mailbox.rows import Job
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.states import FAILED, State

from ..core import Broker
from .presence import presence_of
from .terms import work_settings

_TURN_END_SECONDS = 300


def awaits_checker(broker: Broker, agent_id: int) -> bool:
    """Its worktree is being set up or checked, so it is to begin nothing new there."""
    return bool(broker.work.jobs_of(agent_id) and work_settings(broker, broker.agents[agent_id]))


def waits_for_turn_end(broker: Broker, job: Job) -> bool:
    """A model may go on editing after its `done`. One that waits in its turn for what comes of that has a limit."""
    presence, task = presence_of(broker, job.agent), open_task(broker, job)
    if job.is_begun or not task or not presence.lease or presence.state is State.IDLE:
        return False
    return any(event == Event.CHECKING and broker.now() < at + _TURN_END_SECONDS for event, at in task.events())


def open_task(broker: Broker, job: Job) -> Message | None:
    task = broker.messages.get(job.request or "")
    if not task or task.recipient != job.agent:
        return None
    return task if task.is_open or (not task.request and task.status not in FAILED) else None
