"""Who may see a message, and how they see it. A text reaches its recipient only through `may_release`."""

from datetime import UTC, datetime

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.results import (
    TEXT_GOES_ON,
    TOO_LONG_TO_GATHER,
    Answer,
    Handover,
    Letter,
    Said,
    Step,
    Timeline,
)
from agent_exchange._protocol.states import ReplyOutcome

from .. import agents
from ..core import Broker, Caller
from .diagnosis import reason

_LATE = "A late answer: its request had ended, or had gone to another agent."
_NOTICE = "A notice from AX itself. Do not reply to it."
_SEPARATE = "It asks you something in turn, so it has come as a message of its own."
_TAKEN_OVER = "You take this over from an agent that has met a limit. Look at what it has done, and go on from there."
_HANDOVER_MESSAGES, _HANDOVER_CHARACTERS = 20, 4000
_GATHERED_CHARACTERS = 200_000
_PART_CHARACTERS = 60_000
_PROGRESS_CHARACTERS = 500
_MOST_FOR_A_MODEL = 30  # of the other recipients. It pays for each name


def own_message(broker: Broker, caller: Caller, message_id: str) -> Message:
    message = broker.messages.get(message_id)
    if message and caller.agent in (message.sender, message.recipient):
        return message
    if message and caller.agent == message.delivery.forwarded_from:
        raise AxError("forwarded", f"{message.id} has been handed to another agent. Do not act on it.")
    # One error for both cases, so that an id's existence does not leak.
    raise AxError("unknown_message", f"you have sent or received no message with the id {message_id!r}.")


def visible_message(broker: Broker, caller: Caller, message_id: str) -> Message:
    """The person may look at any message."""
    if not caller.kind.acts_for_person:
        return own_message(broker, caller, message_id)
    if not (message := broker.messages.get(message_id)):
        raise AxError("unknown_message", f"no message has the id {message_id!r}. See `ax log`.")
    return message


def may_release(broker: Broker, message: Message) -> bool:
    return rules.may_release(message, broker.agents[message.recipient].policy, broker.now())


def may_read(broker: Broker, message: Message, reader: int) -> bool:
    return may_release(broker, message) if reader == message.recipient else reader == message.sender


def preview(broker: Broker, message: Message, reader: int) -> str:
    return broker.messages.preview(message) if may_read(broker, message, reader) else ""


def letter(broker: Broker, message: Message, reader: int, offset: int | None = 0) -> Letter | None:
    """None while the text is withheld. A large input comes as its part at `offset`, or with None as a whole."""
    if not may_read(broker, message, reader):
        return None
    team, (text, next_offset) = broker.agents[reader].team, _part_of_text(broker, message, offset)
    sender, sent_at = broker.name_of(message.sender, team), timestamp(message.sent_at)
    letter = Letter(message_id=message.id, sender=sender, text=text, sent_at=sent_at)
    if message.in_reply_to:
        letter["in_reply_to"] = message.in_reply_to
        if (parent := broker.messages.get(message.in_reply_to)) and (start := preview(broker, parent, reader)):
            letter["re"] = start
        if parent and parent.has_fallen_back and parent.recipient == message.sender and parent.delivery.forwarded_from:
            letter["in_place_of"] = broker.name_of(parent.delivery.forwarded_from, team)
    if message.has_fallen_back and reader == message.recipient and (first := message.delivery.forwarded_from):
        letter |= {"taken_over_from": _handover(broker, message, broker.agents[first]), "note": _TAKEN_OVER}
    if message.outcome:
        letter["outcome"] = message.outcome
    if (message.in_reply_to or message.sender == AX_ID) and (work := broker.work.facts(message)):
        letter["work"] = work
    if message.is_open:
        letter["expects_reply"] = True
    if message.urgent:
        letter["urgent"] = True
    if message.group and message.sender == AX_ID:
        letter["answers"] = _answers(broker, broker.messages.carried_by(message), reader)
    elif message.group:
        _add_other_recipients(broker, letter, message, broker.agents[reader])
    elif message.crossing and message.crossing.also_to:
        letter["also_to"] = [Address.parse(other).seen_from(team) for other in message.crossing.also_to.split(",")]
    if message.is_late:
        letter |= {"late": True, "note": _LATE}
    elif message.sender == AX_ID:
        letter["note"] = _NOTICE
    if next_offset:
        letter |= {"next_offset": next_offset, "note": TEXT_GOES_ON}
    return letter


def _add_other_recipients(broker: Broker, letter: Letter, message: Message, reader: Agent) -> None:
    others, more = broker.messages.other_recipients(message, _MOST_FOR_A_MODEL if reader.kind is Kind.HARNESS else -1)
    if others:
        letter["also_to"] = [broker.name_of(other, reader.team) for other in others]
    if more:
        letter["also_to_more"] = more


def _handover(broker: Broker, request: Message, first: Agent) -> Handover:
    """Of the thread, only what passed between the request's sender and that agent."""
    team = broker.agents[request.recipient].team
    handover = Handover(name=first.address.seen_from(team), folder=first.folder)
    if (checkout := agents.checkout_at(broker, first.folder)) and checkout.branch:
        handover["branch"] = checkout.branch
    for said in reversed(broker.messages.last_in_thread(request.thread, _HANDOVER_MESSAGES)):
        if {said.sender, said.recipient} == {request.sender, first.id} and may_release(broker, said):
            text = broker.messages.start_of_text(said, _HANDOVER_CHARACTERS)
            if said.outcome is ReplyOutcome.WORKING and said.sender == first.id:
                handover["progress"] = text
            else:
                handover.setdefault("thread", []).append(Said(sender=broker.name_of(said.sender, team), text=text))
    return handover


def _part_of_text(broker: Broker, message: Message, offset: int | None) -> tuple[str, int | None]:
    """With the offset of the next part, if there is one."""
    if offset is None:
        return broker.messages.whole_text(message), None
    start = broker.messages.text(message)
    text = start[offset:] or broker.messages.rest(message, offset - len(start), _PART_CHARACTERS)
    return text, end if (end := offset + len(text)) < len(start) + message.rest else None


def _answers(broker: Broker, questions: list[Message], reader: int) -> list[Answer]:
    answers, room = [], _GATHERED_CHARACTERS
    for question in questions:
        target = broker.name_of(question.recipient, broker.agents[reader].team)
        answer, reply = Answer(target=target, re=broker.messages.preview(question)), broker.messages.answer_to(question)
        if not reply or not may_read(broker, reply, reader):
            answer["error"] = reason(broker, reply or question) or "it was acknowledged with no reply."
        elif reply.request or reply.rest or (room := room - len(text := broker.messages.text(reply))) < 0:
            answer |= {"message_id": reply.id, "note": _SEPARATE if reply.request else TOO_LONG_TO_GATHER}
        else:
            answer |= {"message_id": reply.id, "text": text}
        if reply and "error" not in answer:
            answer["outcome"] = reply.outcome or ReplyOutcome.DONE
            if work := broker.work.facts(reply):
                answer["work"] = work
        answers.append(answer)
    return answers


def progress_of(broker: Broker, request: Message, reader: Caller) -> str:
    if not request.is_open or f"\n{Event.WORKING} " not in request.delivery.timeline:
        return ""
    latest = broker.messages.remarks_on(request, {ReplyOutcome.WORKING}, 1)
    may_see = latest and (reader.kind.acts_for_person or may_read(broker, latest[0], reader.agent))
    return broker.messages.start_of_text(latest[0], _PROGRESS_CHARACTERS) if may_see else ""


def timeline(broker: Broker, message: Message, reader: Caller) -> Timeline:
    events = [Step(event=event, at=timestamp(at)) for event, at in message.events()]
    found = Timeline(message_id=message.id, status=message.status, events=events)
    if words := reason(broker, message, reader.kind):
        found["reason"] = words
    if message.request:
        found["request"] = message.request.standing
    if progress := progress_of(broker, message, reader):
        found["progress"] = progress
    return found


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
