"""Seeing to it that each job that is due has a checker. One runs for a member at a time, as it holds a lock."""

import os

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Job
from agent_exchange._protocol.pushes import Check
from agent_exchange._protocol.states import State
from agent_exchange._protocol.work import Work
from agent_exchange._system.home import try_lock
from agent_exchange._system.release import ax_command

from .. import agents
from ..core import Broker, Remembered, followed_up, tick
from .jobs import due_job, finish, settings_for

_RETRY_TICKS = 3
# Until then, a waker that has gone is waited for.
_WAKER_TICKS = 6
_MOST_TICKS = 60

# By agent: the job for which a checker has been started, and the ticks for which that job has had none.
_STARTED = Remembered[int, str]()
_MISSED = Remembered[int, tuple[str, int]]()


def needs_ticks(broker: Broker) -> bool:
    firsts = (jobs[0] for jobs in broker.work.jobs().values())
    return any(due_job(broker, job.agent) or agents.waits_for_turn_end(broker, job) for job in firsts)


@followed_up.listen
def _start_at_once(broker: Broker, changed: set[int]) -> None:
    for agent_id in changed.intersection(broker.work.jobs()):
        job = due_job(broker, agent_id)
        if job and not job.is_begun and _STARTED.of(broker).get(agent_id) != job.id:
            _start(broker, job, waits_for_waker=True)


def _start(broker: Broker, job: Job, *, waits_for_waker: bool) -> None:
    """The broker's own environment is bare, which is enough for git alone."""
    needs_environment = settings_for(broker, job) is not None
    if needs_environment and (lease := agents.presence_of(broker, job.agent).lease):
        broker.push(lease, Check(push="check"))
    elif needs_environment and waits_for_waker:
        return
    else:
        broker.start_process(ax_command("_checker", str(broker.home.root), broker.name_of(job.agent)))
    _STARTED.of(broker)[job.agent] = job.id


@tick.listen
def _supervise(broker: Broker) -> None:
    for agent_id in list(broker.work.jobs()):
        if (job := due_job(broker, agent_id)) and not _has_checker(broker, agent_id):
            _miss(broker, job)


def _has_checker(broker: Broker, agent_id: int) -> bool:
    if (lock := try_lock(broker.home.checker_lock(broker.name_of(agent_id)))) is not None:
        os.close(lock)
    return lock is None


def _miss(broker: Broker, job: Job) -> None:
    if job.is_begun:
        broker.work.save(replace(job, is_begun=False))
        broker.agent_changed(job.agent)
    launch, lease = broker.agents.launch(job.agent), agents.presence_of(broker, job.agent).lease
    is_starting = agents.availability(broker, broker.agents[job.agent]).state is State.STARTING
    if not lease and settings_for(broker, job) and (is_starting or (launch and launch.sleep)):
        _STARTED.of(broker).discard(job.agent)  # its waker is still to come
        return
    last, ticks = _MISSED.of(broker).get(job.agent, ("", 0))
    _MISSED.of(broker)[job.agent] = job.id, (ticks := ticks + 1 if last == job.id else 1)
    if ticks > _MOST_TICKS:
        problem = f"AX could not run its checker. See {broker.home.log}."
        finish(broker, job, Work(problem=problem), is_sound=settings_for(broker, job) is None)
    elif ticks % _RETRY_TICKS == 0:
        _start(broker, job, waits_for_waker=ticks < _WAKER_TICKS)
