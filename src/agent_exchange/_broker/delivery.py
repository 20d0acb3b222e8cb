"""Moving messages by the rules: storing one, applying an event, offering the next, and telling its sender."""

import os

from agent_exchange._protocol.rules import NEXT, Event
from agent_exchange._protocol.states import FAILED, FINISHED, IN_FLIGHT, Policy, State, Status

from .context import Context
from .presence import Presences
from .reading import Reading
from .rows import NOTICES_ID, USER_ID, Agent, Hold, Message

# Time for a waiting `ax ask` to come back after a broker restart.
CLAIM_SECONDS = 3
# Time for a waker to come back with evidence before anyone is troubled.
UNCERTAIN_SECONDS = 30
_NOTICE_CHARACTERS = 4000
_MORE_NOTICES = "More of your mail failed or is stuck. `ax log` lists it."


class Delivery:
    def __init__(self, context: Context, presences: Presences, reading: Reading) -> None:
        self._context = context
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._presences = presences
        self._reading = reading

    def draft(self, sender: int, recipient: int, retry_key: str | None = None) -> Message:
        now = self._context.now()
        # The time comes first so that new ids land together in the index.
        message_id = f"msg_{int(now * 1000):011x}{os.urandom(5).hex()}"
        return Message(
            0, message_id, sender, recipient, retry_key or message_id, message_id, None, now, Status.QUEUED, now
        )

    def store(self, message: Message, text: str) -> None:
        message.steps = 1
        message.due_at = self._next_look(message)
        self._messages.add(message, text)
        self._messages.add_event(message, 0, Event.QUEUED, message.sent_at)
        self._touch(message)

    def advance(self, message: Message, event: Event, *, by_id: bool = False) -> bool:
        """Apply and record `event`, if the rules allow it. `by_id`: the model named the message itself."""
        before = message.status
        if (after := NEXT.get((before, event))) is None:
            return False
        now = self._context.now()
        message.status = after
        message.finished_at = now if after in FINISHED else None
        if after is not Status.QUEUED:
            message.hold = None
        if after in (Status.FETCHED, Status.UNCERTAIN) or event is Event.RETRIED:
            message.waiting_since = now
        message.cancelled = event is Event.WAKE_CANCELLED
        self.record(message, event, message.attempt)
        if before in IN_FLIGHT and after not in IN_FLIGHT and (lease := self._presences[message.recipient].lease):
            self._context.send(lease, {"push": "released", "attempt": message.attempt_id, "by_id": by_id})
        if after in FAILED:
            self._notify_sender(message, f"is {after}: {self._reading.reason(message)}")
        elif message.cancelled:
            self.report_stall(message)
        return True

    def record(self, message: Message, event: Event, attempt: int) -> None:
        message.steps += 1
        self._messages.add_event(message, attempt, event, self._context.now())
        self.save(message)

    def save(self, message: Message) -> None:
        message.due_at = self._next_look(message)
        self._messages.save(message)
        self._touch(message)

    def _touch(self, message: Message) -> None:
        self._context.out.changed_messages.add(message.id)
        self._context.out.stirred.add(message.recipient)

    def _next_look(self, message: Message) -> float | None:
        if message.status in FINISHED:
            return None
        if message.hold is Hold.CLAIM:
            return message.waiting_since + CLAIM_SECONDS
        times = [message.expires_at] if message.status is Status.QUEUED and message.expires_at else []
        if self.can_stall(message) or (message.sender == NOTICES_ID and message.status is Status.FETCHED):
            times.append(message.waiting_since + self.patience(message))
        return min(times, default=None)

    def can_stall(self, message: Message) -> bool:
        return not message.stalled and message.sender != NOTICES_ID and message.recipient != USER_ID

    def patience(self, message: Message) -> float:
        overdue = self._context.config.limits.overdue_seconds
        return min(overdue, UNCERTAIN_SECONDS) if message.status is Status.UNCERTAIN else overdue

    def offer_next(self, agent_id: int) -> None:
        presence = self._presences[agent_id]
        if not presence.lease:
            return
        self._announce_dialog(agent_id)
        agent = self._agents.get(agent_id)
        message = self._messages.next_to_offer(agent_id) if self._presences.can_wake(agent) else None
        if not message or message.hold or self.expire_if_due(message):
            return
        message.attempt += 1
        message.epoch, message.conversation = agent.epoch, agent.conversation
        self.advance(message, Event.OFFERED)
        offer = {"push": "offer", **self._reading.wake(message), "letter": self._reading.letter(message)}
        self._context.send(presence.lease, offer)

    def expire_if_due(self, message: Message) -> bool:
        due = message.expires_at is not None and message.expires_at <= self._context.now()
        return due and self.advance(message, Event.EXPIRED)

    def lose_lease(self, agent_id: int) -> None:
        presence = self._presences[agent_id]
        presence.lease, presence.takes_offers = None, False
        for message in self._messages.waiting(agent_id, {Status.OFFERED}):
            self.advance(message, Event.UNCERTAIN)

    def _announce_dialog(self, agent_id: int) -> None:
        presence = self._presences[agent_id]
        if presence.view.state is not State.WAITING:
            presence.dialog_announced = False
        elif not presence.dialog_announced and self._has_work(agent_id):
            presence.dialog_announced = True
            name = self._agents.get(agent_id).name
            self._context.alert("waiting", agent_id, f"{name} has mail, and waits for you to answer a dialog.")

    def _has_work(self, agent_id: int) -> bool:
        return self._messages.oldest(agent_id, IN_FLIGHT | {Status.QUEUED, Status.FETCHED}) is not None

    def report_stall(self, message: Message) -> None:
        if not self.can_stall(message):
            return
        message.stalled = True
        self.save(message)
        reason = self._reading.reason(message)
        self._notify_sender(message, f"is {'uncertain' if message.status is Status.UNCERTAIN else 'overdue'}: {reason}")
        self._context.alert("stuck", message.recipient, f"{message.id} is stuck: {reason}", message.id)

    def _notify_sender(self, message: Message, news: str) -> None:
        sender = self._agents.get(message.sender)
        if not _takes_notices(sender):
            return
        line = f"Your message {message.id} to {self._agents.get(message.recipient).name} {news}"
        if not (waiting := self._messages.waiting_notice(sender.id)):
            self.store(self.draft(NOTICES_ID, sender.id), line)
            return
        text = self._messages.text(waiting)
        if not text.endswith(_MORE_NOTICES):
            self._messages.set_text(waiting, f"{text}\n{line if len(text) < _NOTICE_CHARACTERS else _MORE_NOTICES}")
            self._touch(waiting)

    def announce_arrival(self, message: Message, recipient: Agent) -> None:
        """Alert the person to new mail that only they can move."""
        if recipient.id == USER_ID and not message.hold and message.sender != USER_ID:
            sender = self._agents.get(message.sender).name
            self._context.alert("mail", message.sender, f"{sender} wrote to you. See `ax inbox`.", message.id)
        elif message.hold is Hold.DEPTH or (
            recipient.policy is Policy.HOLD and self._messages.backlog(recipient.id) == 1
        ):
            self._context.alert(
                "held", recipient.id, f"{message.id} is held: {self._reading.reason(message)}", message.id
            )


def _takes_notices(sender: Agent) -> bool:
    return sender.id != NOTICES_ID and not sender.forgotten
