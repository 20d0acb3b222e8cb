"""Stored messages as clients see them. A text reaches its recipient only through `may_release`."""

from datetime import UTC, datetime
from typing import cast

from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.results import TOO_LONG_TO_GATHER, Answer, Letter, LogEntry, Step, Timeline

from .context import Caller, Context
from .diagnosis import Diagnosis
from .wording import word_reasons

_AWAITED = "The sender waits for one final reply."
_NOTICE = "A notice from AX itself. Do not reply to it."
_SEPARATE = "It asks you something in turn, so it has come as a message of its own."
_GATHERED_CHARACTERS = 200_000


class Presenter:
    def __init__(self, context: Context, diagnosis: Diagnosis) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._diagnosis = diagnosis

    def may_release(self, message: Message) -> bool:
        return lifecycle.may_release(message, self._agents.get(message.recipient).policy, self._context.now())

    def _may_read(self, message: Message, reader: int) -> bool:
        return self.may_release(message) if reader == message.recipient else reader == message.sender

    def preview(self, message: Message, reader: int) -> str:
        return self._messages.preview(message) if self._may_read(message, reader) else ""

    def letter(self, message: Message, reader: int) -> Letter | None:
        """None while the text is withheld. Its sender can always read it."""
        if not self._may_read(message, reader):
            return None
        team = self._agents.get(reader).team
        letter = Letter(
            message_id=message.id,
            sender=self._context.name_of(message.sender, team),
            text=self._messages.text(message),
            sent_at=timestamp(message.sent_at),
        )
        if message.in_reply_to:
            letter["in_reply_to"] = message.in_reply_to
            if (parent := self._messages.get(message.in_reply_to)) and (preview := self.preview(parent, reader)):
                letter["re"] = preview
        if message.is_open:
            letter["expects_reply"] = True
        if message.urgent:
            letter["urgent"] = True
        copies = [copy for copy in self._messages.copies_of(message) if not self._context.is_from_ax(copy)]
        if message.gather and self._context.is_from_ax(message):
            letter["answers"] = self._answers(copies, reader)
        elif others := [self._context.name_of(copy.recipient, team) for copy in copies if copy.id != message.id]:
            letter["also_to"] = others
        elif message.also_to:
            letter["also_to"] = [Address.parse(other).seen_from(team) for other in message.also_to.split(",")]
        if message.awaited or self._context.is_from_ax(message):
            letter["note"] = _AWAITED if message.awaited else _NOTICE
        return letter

    def _answers(self, questions: list[Message], reader: int) -> list[Answer]:
        answers, room = [], _GATHERED_CHARACTERS
        for question in questions:
            answer = Answer(target=self._context.name_of(question.recipient, self._agents.get(reader).team))
            reply = next(iter(self._messages.answers_to(question)), None)
            letter = reply and self.letter(reply, reader)
            if not reply or not letter:
                answer["error"] = self.reason(reply or question) or "it was acknowledged with no reply."
            elif reply.request or (room := room - len(letter["text"])) < 0:
                answer |= {"message_id": reply.id, "note": _SEPARATE if reply.request else TOO_LONG_TO_GATHER}
            else:
                answer |= {"message_id": reply.id, "text": letter["text"]}
            answers.append(answer)
        return answers

    def reason(self, message: Message) -> str:
        return word_reasons(*self._diagnosis.explain(message))

    def timeline(self, message: Message) -> Timeline:
        events = [Step(event=event, at=timestamp(at)) for event, at in self._messages.events(message)]
        timeline = Timeline(message_id=message.id, status=message.status, events=events)
        if reason := self.reason(message):
            timeline["reason"] = reason
        return timeline

    def log_entry(self, message: Message, reader: Caller, characters: int | None) -> LogEntry:
        """The person may read anything, as they decide what is released."""
        withheld = reader.agent == message.recipient and not (reader.kind.acts_for_person or self.may_release(message))
        entry = cast(LogEntry, self.timeline(message))
        entry["sender"] = self._context.name_of(message.sender)
        entry["recipient"] = self._context.name_of(message.recipient)
        text = (
            self._messages.text(message)
            if characters is None
            else self._messages.start_of_text(message, characters + 1)
        )
        entry["text"] = "" if withheld else text[:characters]
        if not withheld and len(entry["text"]) < len(text):
            entry["is_cut"] = True
        entry["position"] = message.seq
        entry["sent_at"] = timestamp(message.sent_at)
        entry["thread_id"] = message.thread
        if message.in_reply_to:
            entry["in_reply_to"] = message.in_reply_to
        if message.request:
            entry["request"] = message.request
        if message.urgent:
            entry["urgent"] = True
        was_read = any(step["event"] == lifecycle.Event.FETCHED for step in entry["events"])
        if was_read and not message.fetch_key and self._agents.get(message.recipient).kind is Kind.HARNESS:
            entry["came_with_wake"] = True
        if self._diagnosis.is_stuck(message):
            entry["stuck"] = True
        return entry


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
