"""Who waits for whom: for a command that waits, for a model that asks or has forgotten, and for the person."""

from collections.abc import Sequence
from itertools import islice
from typing import cast

from agent_exchange._protocol import results
from agent_exchange._protocol.messages import Event, Message, Standing
from agent_exchange._protocol.operations import Outstanding, Pending, Wait
from agent_exchange._protocol.reasons import LASTING, Why, word_reasons
from agent_exchange._protocol.request_rules import unmended_fault
from agent_exchange._protocol.results import Awaited, Briefing, Failure, Letter, OpenRequest, Owed, Progress
from agent_exchange._protocol.sessions import Milestone
from agent_exchange._protocol.states import FAILED, ReplyOutcome, Status

from .. import agents, mail
from ..core import Broker, Caller, Connection, Parked, Remembered, answers
from .answering import acknowledge
from .standing import begin_waiting, why_withheld

# Each way. A model pays for every one.
_MOST_FOR_A_MODEL = 30
_MOST_REMARKS = 20
_WORTH_A_NOTE = {Why.AWAITS, Why.CHECK_FAILED, Why.CONFLICTED, *LASTING}
# The wake that carries an agent's briefing.
_BRIEFING_ATTEMPT = Remembered[int, str]()


@answers(Wait)
def wait(broker: Broker, caller: Caller, call: Wait) -> Progress | Parked:
    """A waiter hears of every change, the end included."""
    message = mail.visible_message(broker, caller, call.message_id)
    answer = broker.messages.answer_to(message)
    if message.sender == caller.agent and not message.is_awaited and not answer and message.status not in FAILED:
        message = begin_waiting(broker, message)
    progress = cast(Progress, mail.timeline(broker, message, caller))
    if call.takes_remarks:
        remarks = broker.messages.remarks_on(message, {ReplyOutcome.WORKING, ReplyOutcome.INFO}, _MOST_REMARKS)
        progress["remarks"] = list(filter(None, (_take(broker, one, caller) for one in reversed(remarks))))
    if answer := answer or _open_question(broker, message):
        _add_answer(broker, progress, answer, caller)
    elif failure := _failure(broker, message):
        progress["failure"] = failure
    if "reply" in progress or "failure" in progress:
        return progress
    # A waiter should not find these out only at its time-out.
    if answer or message.delivery.stalled or any(one.why in _WORTH_A_NOTE for one in mail.explain(broker, message)):
        progress["note"] = progress["reason"]
    if len(progress["events"]) != call.seen or call.reason not in (None, progress.get("reason", "")):
        return progress
    return Parked(frozenset({message.id, message.recipient, message.sender}))


def _open_question(broker: Broker, request: Message) -> Message | None:
    latest = broker.messages.remarks_on(request, {ReplyOutcome.QUESTION}, 1) if request.is_open else []
    return next((question for question in latest if question.is_open), None)


def _take(broker: Broker, reply: Message, caller: Caller) -> Letter | None:
    """So that it wakes nobody. One that asks something in turn stays open."""
    letter = mail.letter(broker, reply, reply.recipient, offset=None)
    fetched = letter and reply.recipient == caller.agent and mail.advance(broker, reply, Event.FETCHED)
    if fetched and fetched.outcome is not ReplyOutcome.QUESTION:
        acknowledge(broker, fetched)
    return letter


def _add_answer(broker: Broker, progress: Progress, answer: Message, caller: Caller) -> None:
    if letter := _take(broker, answer, caller):
        progress["reply"] = letter
        return
    progress["reason"] = word_reasons(*why_withheld(broker, answer))
    if answer.status in FAILED:
        text = f"{progress['message_id']} was answered, but {progress['reason']}"
        progress["failure"] = Failure(error=answer.status, message=text)


def _failure(broker: Broker, message: Message) -> Failure | None:
    if message.status in FAILED:
        return Failure(
            error=message.status, message=f"{message.id} is {message.status}: {mail.reason(broker, message)}"
        )
    request = message.request
    if (
        request
        and request.standing is Standing.FAILED
        and (request.reminded or request.setback is not Event.UNANSWERED)
    ):
        return Failure(error="no_reply", message=f"no reply to {message.id}: {mail.reason(broker, message)}")
    if message.status is Status.ACKNOWLEDGED and not message.is_open:
        return Failure(error="no_reply", message=f"{message.id} was acknowledged with no reply.")
    return None


@answers(Pending)
def pending(broker: Broker, caller: Caller, call: Pending) -> list[OpenRequest]:
    ends = [agents.find(broker, caller, call.name).id] if call.name else []
    ends += [] if caller.kind.acts_for_person else [caller.agent]
    return [_open_request(broker, one, caller) for one in broker.messages.open_requests(ends, call.after, call.limit)]


def _open_request(broker: Broker, message: Message, reader: Caller) -> OpenRequest:
    sender, sent_at = broker.name_of(message.sender, reader.team), mail.timestamp(message.sent_at)
    request = cast(OpenRequest, {**_awaited(broker, message, reader), "sender": sender, "sent_at": sent_at})
    if broker.work.has_answer_to(message):
        request["step"] = "checking"
    elif unmended_fault(message):
        request["step"] = "mending"
    if tokens := broker.tokens.of_request(message.seq):
        request["tokens"] = tokens
    return request


@answers(Outstanding)
def outstanding(broker: Broker, caller: Caller, call: Outstanding) -> results.Outstanding:
    return _both_ways(broker, caller.agent)


def _both_ways(broker: Broker, agent_id: int) -> results.Outstanding:
    agent = broker.agents[agent_id]
    reader, team = Caller(Connection(), agent_id, agent.kind, agent.team), agent.team
    awaiting = list(islice(broker.messages.gathered_by(agent_id, is_open=False), _MOST_FOR_A_MODEL))
    awaiting += broker.messages.awaited_by(agent_id, _MOST_FOR_A_MODEL - len(awaiting))
    owed = (message for message in broker.messages.each_owed_by(agent_id) if mail.may_release(broker, message))
    return results.Outstanding(
        awaiting=[_awaited(broker, message, reader) for message in awaiting],
        owed=[
            Owed(message_id=one.id, sender=broker.name_of(one.sender, team), preview=broker.messages.preview(one))
            for one in islice(owed, _MOST_FOR_A_MODEL)
        ],
    )


def _awaited(broker: Broker, message: Message, reader: Caller) -> Awaited:
    preview = mail.preview(broker, message, message.sender if reader.kind.acts_for_person else reader.agent)
    target = broker.name_of(message.recipient, reader.team)
    awaited = Awaited(message_id=message.id, target=target, status=message.status, preview=preview)
    if reason := mail.reason(broker, message, reader.kind):
        awaited["reason"] = reason
    if progress := mail.progress_of(broker, message, reader):
        awaited["progress"] = progress
    return awaited


# A conversation that has lost what it knew of AX is told again, with its next letter or tool result.


def _briefing(broker: Broker, agent_id: int) -> Briefing:
    agent, open_now = broker.agents[agent_id], _both_ways(broker, agent_id)
    briefing = Briefing(you=agent.name, awaiting=open_now["awaiting"], owed=open_now["owed"])
    return {**briefing, "role": agent.role} if agent.role else briefing


def news_for(broker: Broker, agent_id: int) -> dict[str, object]:
    """What is added to each result that a model gets."""
    news: dict[str, object] = {}
    if unread := broker.messages.count(agent_id, mail.unseen(broker, agent_id)):
        news["unread"] = unread
    if broker.agents[agent_id].needs_briefing:
        news["briefing"] = _briefing(broker, agent_id)
        broker.agents.set_needs_briefing(agent_id, False)
    return news


@agents.reported.listen
def _note_compaction(broker: Broker, agent_id: int, milestones: Sequence[Milestone]) -> None:
    if any(milestone.get("compacted") for milestone in milestones):
        broker.agents.set_needs_briefing(agent_id, True)
        _BRIEFING_ATTEMPT.of(broker).discard(agent_id)


@mail.offering.listen
def _add_briefing(broker: Broker, agent_id: int, attempt: str, letter: Letter) -> None:
    if broker.agents[agent_id].needs_briefing:
        letter["briefing"] = _briefing(broker, agent_id)
        _BRIEFING_ATTEMPT.of(broker)[agent_id] = attempt


@mail.delivered.listen
def _settle_briefing(broker: Broker, agent_id: int, attempt: str) -> None:
    if _BRIEFING_ATTEMPT.of(broker).get(agent_id) == attempt:
        _BRIEFING_ATTEMPT.of(broker).discard(agent_id)
        broker.agents.set_needs_briefing(agent_id, False)
