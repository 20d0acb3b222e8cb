"""A stored message as clients see it, with the reason why it is not moving."""

from datetime import UTC, datetime
from typing import cast

from agent_exchange._protocol.results import Letter, LogEntry, Step, Timeline
from agent_exchange._protocol.states import OPEN, State, Status

from .context import Context, Frame
from .presence import Presences
from .rows import NOTICES_ID, USER_ID, Agent, Hold, Message

_AWAITED = "The sender waits for one final reply."
_NOTICE = "A delivery notice. It needs no reply and no ack."

_REASONS = {
    Status.OFFERED: "{name}'s harness has not confirmed the wake yet.",
    Status.UNCERTAIN: (
        "{name}'s harness may have taken the wake, so AX will not repeat it, and later mail waits. "
        "The person can look at {name}, then run `ax resolve {id} retry` or `ax resolve {id} abandon`."
    ),
    Status.ACCEPTED: "{name}'s harness has the wake, and its model has not read the text yet.",
    Status.FETCHED: "{name} has the text, and has neither replied nor acknowledged it.",
    Status.EXPIRED: "{name} did not take it within its time to live. Send it again, or run `ax resolve {id} retry`.",
    Status.REFUSED: "the person has {name} refuse mail, or has forgotten that name.",
    Status.ABANDONED: "the person withdrew it.",
}
_CANCELLED = (
    "its wake was cancelled at {name}'s terminal, or reached another conversation. "
    "The person can send it again with `ax resolve {id} retry`."
)
_TOO_DEEP = "its thread has reached the thread_depth limit. The person can let it go on with `ax resolve {id} retry`."
_BARRED = "it is behind {id}, which is uncertain. The person can run `ax resolve {id} retry` or `abandon`."
_RETRY = " The person can wake it again with `ax resolve {id} retry`."


class Reading:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._presences = presences

    def letter(self, message: Message) -> Letter:
        letter = Letter(
            message_id=message.id,
            sender=self._agents.get(message.sender).name,
            text=self._messages.text(message),
            sent_at=timestamp(message.sent_at),
        )
        if message.in_reply_to:
            letter["in_reply_to"] = message.in_reply_to
        if message.awaited or message.sender == NOTICES_ID:
            letter["note"] = _AWAITED if message.awaited else _NOTICE
        return letter

    def wake(self, message: Message) -> Frame:
        return {"attempt": message.attempt_id, "conversation": message.conversation, "epoch": message.epoch}

    def timeline(self, message: Message) -> Timeline:
        events = [Step(event=event, at=timestamp(at)) for event, at in self._messages.events(message)]
        timeline = Timeline(message_id=message.id, status=message.status, events=events)
        if reason := self.reason(message):
            timeline["reason"] = reason
        return timeline

    def log_entry(self, message: Message) -> LogEntry:
        entry = cast(LogEntry, self.timeline(message))
        entry["sender"] = self._agents.get(message.sender).name
        entry["recipient"] = self._agents.get(message.recipient).name
        entry["text"] = self._messages.text(message)
        entry["sent_at"] = timestamp(message.sent_at)
        entry["thread_id"] = message.thread
        if message.in_reply_to:
            entry["in_reply_to"] = message.in_reply_to
        if self._is_stuck(message):
            entry["stuck"] = True
        return entry

    def _is_stuck(self, message: Message) -> bool:
        if message.status in (Status.UNCERTAIN, Status.EXPIRED):
            return True
        if message.status is Status.QUEUED and self.obstacle(message, self._agents.get(message.recipient)):
            return True
        return message.finished_at is None and (message.stalled or message.cancelled)

    def obstacle(self, message: Message, recipient: Agent) -> str:
        """What only the person can clear out of a queued message's way."""
        if message.hold is Hold.DEPTH:
            return _TOO_DEEP.format(id=message.id)
        if not recipient.pulls and (barrier := self._messages.oldest(recipient.id, {Status.UNCERTAIN})):
            return f"{_BARRED.format(id=barrier.id)} {self._presences.standing(recipient).obstacle}".strip()
        return self._presences.standing(recipient).obstacle

    def reason(self, message: Message) -> str:
        if message.status is Status.ACKNOWLEDGED or (message.status, message.sender) == (Status.FETCHED, NOTICES_ID):
            return ""
        recipient = self._agents.get(message.recipient)
        if message.status is Status.QUEUED:
            return self.obstacle(message, recipient) or self._turn_to_come(recipient)
        reason = _CANCELLED if message.cancelled else _REASONS[message.status]
        reason = reason.format(name=recipient.name, id=message.id)
        if message.finished_at is not None or message.cancelled:
            return reason
        state, _, obstacle = self._presences.standing(recipient)
        if obstacle:
            return f"{reason} {obstacle}"
        if message.status in OPEN and (unconfirmed := self._presences[recipient.id].view.unconfirmed):
            return f"{reason} {unconfirmed}"
        if state is State.BUSY:
            return f"{reason} {recipient.name} is busy."
        return reason if message.status in OPEN or recipient.pulls else reason + _RETRY.format(id=message.id)

    def _turn_to_come(self, recipient: Agent) -> str:
        name = recipient.name
        if recipient.id == USER_ID:
            return "the person has not read it yet. It is in `ax inbox`."
        if recipient.pulls:
            return f"nothing wakes {name}: it has to call get_message."
        if ahead := self._messages.oldest(recipient.id, OPEN):
            return f"it is behind {ahead.id}: {self.reason(ahead)}"
        return self._presences[recipient.id].view.deferred or f"{name}'s harness declined the wake. AX will try again."


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
