"""A job from start to end: a worktree's setup, or an answer that waits for its facts.

A job stays in the mailbox until its checker has reported, so whatever is killed meanwhile, it is taken up again.
"""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from agent_exchange._mailbox.rows import AX_ID, Agent, Job, Launch
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol import work as described
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.operations import Checked, Checking, HasRested, NextJob, Reply, SetUp, Workers
from agent_exchange._protocol.reasons import News, Notice, Reason, Why, word_notice, word_reasons
from agent_exchange._protocol.sessions import Level, Milestone
from agent_exchange._protocol.states import IN_TURN, ReplyOutcome, State
from agent_exchange._protocol.work import Work, Worker, WorkSettings
from agent_exchange._system.log import log

from .. import agents, mail, requests
from ..core import Broker, Caller, Connection, Need, Remembered, answers

_SUMMARY_CHARACTERS = 72
_QUOTED_CHARACTERS = 500
_GIVEN_UP = "AX: this is not done, as the work has not passed in {tries} tries. See `work`. The last answer was:\n\n"

# By agent, the last line from its checker.
_PROGRESS = Remembered[int, str]()
_HAS_RESTED = Remembered[int, bool]()


def settings_for(broker: Broker, job: Job) -> WorkSettings | None:
    """Nothing is committed, run or landed for a request that has ended."""
    is_wanted = job.request is None or agents.open_task(broker, job)
    return agents.work_settings(broker, broker.agents[job.agent]) if is_wanted else None


def due_job(broker: Broker, agent_id: int) -> Job | None:
    """Commands run only beside a running member, as they need its environment and its sandbox."""
    job = broker.work.next_job(agent_id)
    if not job or job.failure or (settings_for(broker, job) and not agents.is_running(broker, agent_id)):
        return None
    return None if agents.waits_for_turn_end(broker, job) else job


def progress_of(broker: Broker, agent_id: int) -> str:
    if not agents.awaits_checker(broker, agent_id) or not (job := due_job(broker, agent_id)):
        return ""
    return _PROGRESS.of(broker).get(agent_id) or ("check" if job.request else "setup")


@answers(Workers)
def workers(broker: Broker, caller: Caller, call: Workers) -> list[Worker]:
    return [_worker(broker, agent, caller.team) for agent in broker.agents.enrolled() if agent.branch]


def _worker(broker: Broker, agent: Agent, reader_team: str) -> Worker:
    state = agents.availability(broker, agent).state
    worker = Worker(
        name=agent.address.seen_from(reader_team),
        address=str(agent.address),
        workspace=agent.workspace,
        branch=agent.branch,
        is_running=state is not State.OFFLINE,
        is_at_work=state in IN_TURN or any(broker.messages.each_owed_by(agent.id)),
        settings=agents.work_settings(broker, agent),
    )
    if (job := broker.work.next_job(agent.id)) and not job.request:
        worker["setup"] = "failed" if job.failure else "running"
        worker["output"] = job.failure or progress_of(broker, agent.id)
    return worker


# Setups.


@agents.launched.listen
@agents.team_approved.listen
def _ask_for_setup(broker: Broker, agent_id: int) -> None:
    """The worktree itself knows whether the command has run there."""
    if launch := broker.agents.launch(agent_id):
        _drop_setup(broker, launch)
        if agents.work_settings(broker, broker.agents[agent_id]):
            broker.work.save(Job(mail.draft(broker, AX_ID, agent_id).id, agent_id))
            broker.agent_changed(agent_id)


@answers(SetUp)
def set_up(broker: Broker, caller: Caller, call: SetUp) -> None:
    if (job := broker.work.next_job(agents.find_enrolled(broker, caller, call.name).id)) and job.failure:
        _ask_for_setup(broker, job.agent)


@agents.ending.listen
def _drop_setup(broker: Broker, launch: Launch) -> None:
    if (job := broker.work.next_job(launch.agent)) and not job.request:
        broker.work.delete(job)


@agents.forgotten.listen
def _drop_jobs(broker: Broker, agent_id: int) -> None:
    for job in broker.work.jobs_of(agent_id):
        broker.work.delete(job)


# The checker's calls.


@answers(NextJob)
def next_job(broker: Broker, caller: Caller, call: NextJob) -> described.Job | None:
    agent = agents.find_enrolled(broker, caller, call.name)
    if not (job := due_job(broker, agent.id)):
        return None
    broker.work.save(replace(job, is_begun=True))
    _HAS_RESTED.of(broker)[agent.id] = True
    _note_activity(broker, agent.id, ())
    broker.agent_changed(agent.id)
    launch = broker.agents.launch(agent.id)
    found = described.Job(
        id=job.id,
        workspace=agent.workspace,
        folder=agent.folder,
        launch=launch.id if launch else "",
        settings=settings_for(broker, job),
        is_guarded=agent.level is not Level.UNGUARDED,
        options=[word for option in json.loads(agent.options).get("kept", ()) for word in option],
    )
    if job.reply:
        first_line = json.loads(job.reply)["text"].strip().partition("\n")[0]
        found["summary"] = first_line[:_SUMMARY_CHARACTERS]
    return found


def _job_named(broker: Broker, caller: Caller, call: Checking | Checked) -> Job | None:
    jobs = broker.work.jobs_of(agents.find_enrolled(broker, caller, call.name).id)
    return next((job for job in jobs if job.id == call.job), None)


@answers(Checking)
def checking(broker: Broker, caller: Caller, call: Checking) -> bool:
    if not (job := _job_named(broker, caller, call)):
        return False
    if _PROGRESS.of(broker).get(job.agent) != call.line:
        _PROGRESS.of(broker)[job.agent] = call.line
        broker.out.agents_changed = True
    return settings_for(broker, job) is not None


@agents.reported.listen
def _note_activity(broker: Broker, agent_id: int, milestones: Sequence[Milestone]) -> None:
    if _HAS_RESTED.of(broker).get(agent_id):
        presence = agents.presence_of(broker, agent_id)
        _HAS_RESTED.of(broker)[agent_id] = not (milestones or presence.state is State.BUSY or presence.is_in_background)


@answers(HasRested)
def has_rested(broker: Broker, caller: Caller, call: HasRested) -> bool:
    return _HAS_RESTED.of(broker).get(agents.find_enrolled(broker, caller, call.name).id, False)


@answers(Checked)
def checked(broker: Broker, caller: Caller, call: Checked) -> None:
    if job := _job_named(broker, caller, call):
        finish(broker, job, call.facts, is_sound=call.is_sound)


def finish(broker: Broker, job: Job, work: Work, *, is_sound: bool) -> None:
    broker.work.delete(job)
    _PROGRESS.of(broker).discard(job.agent)
    _HAS_RESTED.of(broker).discard(job.agent)
    broker.agent_changed(job.agent)
    if job.reply:
        _judge(broker, job, Reply(**json.loads(job.reply)), work, is_sound=is_sound)
    elif not is_sound:
        broker.work.save(replace(job, failure=work.get("output") or work.get("problem") or "It gave no reason."))
        broker.alert(Need.FAILED, job.agent, word_reasons(Reason(Why.SETUP_FAILED, broker.name_of(job.agent))))


def _judge(broker: Broker, job: Job, reply: Reply, work: Work, *, is_sound: bool) -> None:
    reply = reply.but(outcome=reply.outcome and ReplyOutcome(reply.outcome))
    if not is_sound and (task := agents.open_task(broker, job)):
        fault = Event.CONFLICTED if work.get("conflicts") else Event.CHECK_FAILED
        mail.save(broker, task, delivery_rules.sent_back(task, fault, broker.now()))
        if not request_rules.is_last_try(task, fault):
            _send_back(broker, task, News[fault.name], work)
            return
        text = _GIVEN_UP.format(tries=request_rules.MOST_FAULTS[fault]) + reply.text[:_QUOTED_CHARACTERS]
        reply = reply.but(outcome=ReplyOutcome.FAILED, text=text, expect_reply=False)
    member = broker.agents[job.agent]
    if is_sound and "problem" in work and "commit" in work:
        broker.alert(Need.UNLANDED, member.id, f"{member.address}'s work is done, but cannot land. See `ax status`.")
    try:
        with broker.all_or_nothing():
            requests.post_reply(broker, Caller(Connection(), member.id, member.kind, member.team), reply, job.id, work)
    except AxError as error:  # its request has gone to another agent, or its sender takes no mail now
        log(f"dropped the answer of {member.address} to {job.request}: {error.message}")


def _send_back(broker: Broker, task: Message, news: News, work: Work) -> None:
    """It is urgent so that it comes before any other task, which would be begun on files that are not sound."""
    text = word_notice(Notice(news, task.id, broker.name_of(task.sender)))
    broker.work.add_facts(mail.store(broker, mail.draft(broker, AX_ID, task.recipient, urgent=True), text), work)
