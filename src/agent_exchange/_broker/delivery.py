"""Storing each step of a message, with all that follows from it: its deadline, its waker's news and its notice.

Every change to a message is saved here, so none of those can be forgotten.
"""

import os

from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.lifecycle import LASTING_HOLDS, Deadline, Event, Message, Request
from agent_exchange._protocol.pushes import Released
from agent_exchange._protocol.reasons import Explanation, News, Notice, Reason, Why
from agent_exchange._protocol.states import FAILED, IN_FLIGHT, UNSEEN, Policy, Status

from .context import Context, Need
from .diagnosis import Diagnosis
from .presence import Presences
from .wording import word_merged, word_notice, word_reasons


class Delivery:
    def __init__(self, context: Context, presences: Presences, diagnosis: Diagnosis) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._diagnosis = diagnosis

    def draft(self, sender: int, recipient: int, retry_key: str | None = None) -> Message:
        now = self._context.now()
        # The time comes first so that new ids land together in the index.
        message_id = f"msg_{int(now * 1000):011x}{os.urandom(5).hex()}"
        return Message(
            0, message_id, sender, recipient, retry_key or message_id, message_id, None, now, Status.QUEUED, now
        )

    def store(self, draft: Message, text: str) -> Message:
        message = self._messages.add(self._with_deadline(draft), text)
        self._messages.add_event(message, 0, Event.QUEUED, message.sent_at)
        self._context.message_changed(message.id, message.recipient)
        if self._context.is_far(message.sender):
            self._context.links.exporting.note_change(message)
        return message

    def advance(self, message: Message, event: Event, *, by_id: bool = False) -> Message | None:
        """None if the rules do not allow it. `by_id`: the model named the message itself."""
        return self.record(message, event, lifecycle.advance(message, event, self._context.now()), by_id=by_id)

    def record(self, before: Message, event: Event, after: Message | None, *, by_id: bool = False) -> Message | None:
        """Store a step that `lifecycle` has made."""
        if not after:
            return None
        self._messages.add_event(after, after.attempt, event, self._context.now())
        is_back = before.status in IN_FLIGHT and after.status is Status.QUEUED and event is not Event.RETRIED
        links = self._context.links if is_back and self._context.is_far(after.sender) else None
        after = self.save(links.linking.hold_if_due(after) if links else after, event)
        if self._context.is_far(before.recipient) or self._context.is_far(after.recipient):
            self._context.links.mirroring.follow_step(before, event, after)
        if before.is_open and not after.is_open:  # what its sender still waits for may now be a deadlock
            self._context.dirty_topics.add(after.sender)
        wake_is_over = before.status in IN_FLIGHT and after.status not in IN_FLIGHT
        if wake_is_over and (lease := self._presences[before.recipient].lease):
            self._context.push(lease, Released(push="released", attempt=before.attempt_id, by_id=by_id))
        if after.is_read and not before.is_read and self._presences[after.recipient].chain != after.chain + 1:
            self._presences.update(after.recipient, chain=after.chain + 1)
        # Whoever cancels a message knows of it, and says so to the others.
        has_failed = after.status in FAILED and event is not Event.CANCELLED
        if has_failed and not lifecycle.is_spare_reply(after, self._diagnosis.parties(after)):
            self.notify_sender(after, News.FAILED)
        elif event is Event.WAKE_CANCELLED:
            self.report_stall(after)
        if event in (Event.EXPIRED, Event.ABANDONED, Event.CANCELLED) and before.status in UNSEEN:
            self.tell_asker(after)
        # A policy covers mail whose wake was out when it was set, too.
        if is_back and Policy.REFUSE in (
            self._agents.get(after.recipient).policy,
            links and links.linking.policy_on(after),
        ):
            return self.advance(after, Event.REFUSED)
        return after

    def acknowledge(self, message: Message) -> Message:
        """A model often acknowledges first and answers later. Where AX sees no turns, it could not tell when."""
        message = self.advance(message, Event.ACKNOWLEDGED, by_id=True) or message
        if not message.is_open or self._agents.get(message.recipient).sees_turns:
            return message
        return self.set_back(message, Event.UNANSWERED) or message

    def set_back(self, message: Message, setback: Event) -> Message | None:
        """Tell the sender of an open request, once."""
        changed = self.record(message, setback, lifecycle.set_back(message, setback, self._context.now()))
        # A command or a program that waits hears it by waiting, and would not expect mail.
        # Whether a far sender is one, only its own machine knows.
        if changed and (not changed.awaited or self._agents.get(changed.sender).kind in (Kind.HARNESS, Kind.FAR)):
            self.notify_sender(changed, News.DELAYED if changed.is_open else News.NO_REPLY)
        return changed

    def record_late(self, message: Message, event: Event, attempt: int) -> Message:
        """For a receipt that moves nothing."""
        message = lifecycle.with_late_event(message)
        self._messages.add_event(message, attempt, event, self._context.now())
        return self.save(message, event)

    def begin_waiting(self, message: Message) -> Message:
        return self._save_waiting(lifecycle.with_waiter(message))

    def stop_waiting(self, message: Message) -> Message:
        return self._save_waiting(lifecycle.no_longer_awaited(message, self._context.now()))

    def _save_waiting(self, message: Message) -> Message:
        if self._context.is_far(message.recipient):
            self._context.links.mirroring.tell_of_waiting(message)
        return self.save(message)

    def save(self, message: Message, event: Event | None = None) -> Message:
        self._messages.save(message := self._with_deadline(message))
        self._context.message_changed(message.id, message.recipient)
        if message.gather:
            self._context.dirty_groups.append(message)
        if self._context.is_far(message.sender):
            self._context.links.exporting.note_change(message, event)
        return message

    def deadline(self, message: Message) -> Deadline | None:
        overdue_seconds = self._context.config.limits.overdue_seconds
        return lifecycle.next_deadline(message, self._diagnosis.parties(message), overdue_seconds)

    def _with_deadline(self, message: Message) -> Message:
        deadline = self.deadline(message)
        return lifecycle.with_deadline(message, deadline.at if deadline else None)

    def expire_if_due(self, message: Message) -> Message | None:
        if not lifecycle.has_run_out(message, self._context.now()):
            return None
        if self._context.is_far(message.recipient):
            return self._context.links.mirroring.run_out(message)
        return self.advance(message, Event.EXPIRED)

    # Telling the sender, and the person.

    def report_stall(self, message: Message) -> None:
        if not lifecycle.can_stall(message, self._diagnosis.parties(message)):
            return
        message = self.save(lifecycle.stalled(message))
        has_failed = message.wake_cancelled and message.request is not None
        news = News.NO_REPLY if has_failed else News.UNCERTAIN if message.status is Status.UNCERTAIN else News.OVERDUE
        self.notify_sender(message, news, alerts=False)
        reason = word_reasons(*self._diagnosis.explain(message))
        self._context.alert(Need.STUCK, message.recipient, f"{message.id} is stuck: {reason}", message.id)

    def notify_sender(
        self, message: Message, news: News, *, alerts: bool = True, explanation: Explanation = ()
    ) -> None:
        if news in (News.FAILED, News.NO_REPLY) and self.is_being_gathered(message):
            return  # the sender hears of it with the answers
        recipient = self._context.name_of(message.recipient)
        notice = Notice(news, message.id, recipient, message.status, explanation or self._diagnosis.explain(message))
        if self._context.is_far(message.sender):
            self._context.links.exporting.note_change(message, notice=notice)
        self.post_notice(message.sender, notice)
        if alerts and self._agents.get(message.sender).kind is Kind.PERSON:
            self._context.alert(Need.MAIL, message.recipient, word_notice(notice), message.id)

    def tell_asker(self, withheld: Message) -> None:
        """If this is the only answer to a request, its asker would wait for ever."""
        question = self._messages.get(withheld.in_reply_to) if withheld.in_reply_to else None
        if not question or question.request is not Request.ANSWERED or question.awaited:
            return
        if withheld.status is Status.EXPIRED and lifecycle.is_spare_reply(withheld, self._diagnosis.parties(withheld)):
            return
        if [answer.id for answer in self._messages.answers_to(question)] == [withheld.id]:
            is_held = withheld.status is Status.QUEUED
            what = Reason(Why.REPLY_WITHHELD, message_id=withheld.id, detail="held" if is_held else withheld.status)
            news, name = News.DELAYED if is_held else News.NO_REPLY, self._context.name_of(question.recipient)
            explanation = what, *self._diagnosis.explain(withheld)
            self.post_notice(question.sender, Notice(news, question.id, name, explanation=explanation))

    def is_being_gathered(self, message: Message) -> bool:
        return message.gather and not any(map(self._context.is_from_ax, self._messages.copies_of(message)))

    def notify_recipient(self, message: Message, news: News) -> None:
        self.post_notice(message.recipient, Notice(news, message.id, self._context.name_of(message.sender)))

    def post_notice(self, agent_id: int, notice: Notice) -> None:
        """No limit blocks a notice, and none causes another. Those that wait together become one message."""
        agent, urgent = self._agents.get(agent_id), notice.news is News.STOP
        if agent.kind in (Kind.AX, Kind.FAR) or agent.forgotten:  # a far agent hears from its own machine
            return
        waiting = self._messages.waiting_notice(agent_id, urgent=urgent)
        text = self._messages.text(waiting) if waiting else ""
        if not waiting or not (merged := word_merged(text, notice)):
            draft = self.draft(AX_ID, agent_id)
            draft = lifecycle.as_sent(draft, expects_reply=False, awaited=False, urgent=urgent, chain=0)
            self.store(draft, word_notice(notice))
        elif merged != text:
            self._messages.set_text(waiting, merged)
            self._context.message_changed(waiting.id, waiting.recipient)

    def announce_arrival(self, message: Message) -> None:
        """Alert the person to new mail that only they can move."""
        parties, on_hold = self._diagnosis.parties(message), self._agents.get(message.recipient).policy is Policy.HOLD
        if parties.recipient is Kind.PERSON and not message.hold and parties.sender is not Kind.PERSON:
            text = f"{self._context.name_of(message.sender)} wrote to you. See `ax inbox`."
            self._context.alert(Need.MAIL, message.sender, text, message.id)
        elif message.hold in LASTING_HOLDS or (on_hold and self._messages.backlog(message.recipient) == 1):
            text = f"{message.id} is held: {word_reasons(*self._diagnosis.explain(message))}"
            self._context.alert(Need.HELD, message.recipient, text, message.id)
