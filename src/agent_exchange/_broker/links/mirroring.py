"""Mail that has gone to another machine. That machine owns its status, and the mirror here follows what it says.

This machine decides the end of a message by itself only while it is certain that no envelope with it has left.
"""

from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import crossing, lifecycle
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.envelopes import Inquiry, Rejection, Update, Waiting, Withdrawal, is_name
from agent_exchange._protocol.lifecycle import Event, Message, Request
from agent_exchange._protocol.reasons import Explanation, News, Reason, Why
from agent_exchange._protocol.states import FAILED, FINISHED, Policy, Status

from ..context import Context
from ..delivery import Delivery
from .addressing import Addressing, far_address
from .contacts import Contacts
from .exporting import Exporting

_WITHDRAWING = (Event.CANCELLED, Event.ABANDONED, Event.FORWARDED)
_SENDING_AGAIN = (Event.RETRIED, Event.FORWARDED)
_NEWS_FOR_A_SENDER = {
    news.name.lower(): news
    for news in (News.FAILED, News.UNCERTAIN, News.OVERDUE, News.DELAYED, News.NO_REPLY, News.FORWARDED)
}


class Mirroring:
    def __init__(
        self, context: Context, contacts: Contacts, addressing: Addressing, exporting: Exporting, delivery: Delivery
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._contacts = contacts
        self._machines = contacts.machines
        self._addressing = addressing
        self._exporting = exporting
        self._delivery = delivery

    def _machine_of(self, mirror: Message) -> Machine | None:
        return self._contacts.machine_of(self._agents.get(mirror.recipient))

    def _has_left(self, mirror: Message, machine: Machine) -> bool:
        first = self._machines.first_envelope_of(machine.name, mirror.id)
        return first is None or first <= machine.sent

    # What happens to it here.

    def follow_step(self, before: Message, event: Event, after: Message) -> None:
        """Its sender or the person has acted on a message that was, or now is, for another machine."""
        if event in _WITHDRAWING and (machine := self._machine_of(before)):
            if self._has_left(before, machine):
                self._exporting.export(machine, Withdrawal(before.id))
            else:
                self._machines.delete_mail(machine.name, before.id)
        if event in _SENDING_AGAIN and self._machine_of(after):
            self._exporting.export_mail(self._delivery.save(crossing.in_round(after, after.round + 1)))

    def tell_of_waiting(self, mirror: Message) -> None:
        if machine := self._machine_of(mirror):
            self._exporting.export(machine, Waiting(mirror.id, mirror.request is not Request.CANCELLED, mirror.round))

    def run_out(self, mirror: Message) -> Message:
        """Its time to live is over, and its machine has said nothing of it."""
        machine = self._machines[self._agents.get(mirror.recipient).machine]
        if not self._has_left(mirror, machine):
            self._machines.delete_mail(machine.name, mirror.id)
            return self._end(mirror, Status.EXPIRED, Reason(Why.NEVER_LEFT, machine.name, mirror.id))
        self._exporting.export(machine, Withdrawal(mirror.id, only_if_queued=True))
        mirror = crossing.with_rejection(crossing.past_recall(mirror), Reason(Why.NEVER_CONFIRMED, machine.name))
        if mirror.is_open:
            return self._delivery.set_back(mirror, Event.UNCONFIRMED) or mirror
        mirror = self._delivery.save(lifecycle.stalled(mirror))
        self._delivery.notify_sender(mirror, News.UNCERTAIN)
        return mirror

    def neglected_since(self, mirror: Message) -> float:
        """While its machine is there, that one says when a message is overdue."""
        machine = self._machine_of(mirror)
        if not machine or self._contacts.live_roster(machine):
            return self._context.now()
        return max(mirror.waiting_since, self._contacts[machine.name].away_since)

    def end_all(self, machine: Machine) -> int:
        """Nothing more will be heard of them. Returns their number."""
        mirrors = self._machines.unfinished_to(machine.name)
        for mirror in mirrors:
            why = Why.UNLINKED_SINCE if self._has_left(mirror, machine) else Why.UNLINKED_BEFORE
            self._end(mirror, Status.ABANDONED, Reason(why, machine.name))
        return len(mirrors)

    def inquire(self, machine: Machine) -> None:
        """One of the two mailboxes has lost some of what it knew."""
        for mirror in self._machines.unfinished_to(machine.name):
            self._exporting.export(machine, Inquiry(mirror.id, mirror.round))

    def _end(self, mirror: Message, status: Status, reason: Reason) -> Message:
        ended = self._delivery.save(crossing.rejected(mirror, status, reason, now := self._context.now()))
        self._messages.add_event(ended, 0, Event(status), now)
        self._context.dirty_topics.add(ended.sender)
        if mirror.is_open or not mirror.is_read:
            self._delivery.notify_sender(ended, News.FAILED)
        return ended

    # What its machine says.

    def _mirror_of(self, machine: Machine, said: Update | Rejection) -> Message | None:
        """A machine speaks only of mail that was sent to it, and only of the latest round."""
        mirror = self._messages.get(said.id)
        owner = mirror and self._machine_of(mirror)
        if not mirror or not owner or owner.name != machine.name or said.round != mirror.round:
            return None
        return mirror if mirror.finished_at is None or machine.policy is Policy.ACCEPT else None

    def take_rejection(self, machine: Machine, rejection: Rejection) -> None:
        if not (mirror := self._mirror_of(machine, rejection)) or mirror.finished_at is not None:
            return
        remark = rejection.remark
        if remark.why == Why.LOST_THERE.name.lower():
            self._end(mirror, Status.ABANDONED, Reason(Why.LOST_THERE, machine.name))
            return
        remark = remark if machine.policy is Policy.ACCEPT or is_name(remark.detail) else replace(remark, detail="")
        reasons = crossing.as_reasons((remark,), machine.name) or (Reason(Why.UNREADABLE, machine=machine.name),)
        self._end(mirror, Status.REFUSED, reasons[0])

    def take_update(self, machine: Machine, update: Update, age: float) -> None:
        if not (before := self._mirror_of(machine, update)):
            return
        mirror, now = before, self._context.now()
        for event in (crossing.member_of(Event, step) for step in update.steps):
            if event and not (event is Event.CANCELLED and before.status is Status.ABANDONED):
                mirror = lifecycle.with_late_event(mirror)
                self._messages.add_event(mirror, 0, event, max(now - age, mirror.sent_at))
        if before.status is Status.ABANDONED and (update.status not in FINISHED or update.request is Request.OPEN):
            self._delivery.save(mirror)  # this crossed its withdrawal
            return
        recipient = self._addressing.far_agent(far_address(update.recipient, machine.name))
        mirror = crossing.mirrored(mirror, update, recipient.id, now)
        lacks_reply = update.request is Request.ANSWERED and mirror.request is Request.FAILED
        if lacks_reply:
            mirror = crossing.with_rejection(mirror, Reason(Why.REPLY_LOST, machine.name))
        if recipient.id != before.recipient:
            self._messages.save_recipient(mirror)
        mirror = self._delivery.save(mirror)
        if before.is_open != mirror.is_open:
            self._context.dirty_topics.add(mirror.sender)
        if lacks_reply and before.is_open:
            self._tell_sender(mirror, News.NO_REPLY)
        elif (news := _NEWS_FOR_A_SENDER.get(update.news)) and _is_news(before, mirror):
            if machine.policy is Policy.ACCEPT:
                self._tell_sender(mirror, news, crossing.as_reasons(update.explanation, machine.name))
            elif mirror.finished_at is not None:  # a machine that is kept out causes one notice, in none of its words
                self._tell_sender(mirror, news)

    def _tell_sender(self, mirror: Message, news: News, explanation: Explanation = ()) -> None:
        """A command or a program that waits hears of a setback by waiting."""
        is_waiting = mirror.awaited and self._agents.get(mirror.sender).kind is not Kind.HARNESS
        if not (is_waiting and news in (News.DELAYED, News.NO_REPLY)):
            self._delivery.notify_sender(mirror, news, explanation=explanation)


def _is_news(before: Message, after: Message) -> bool:
    """Its sender knows already of what it has withdrawn itself, and of a request that has been answered."""
    was_over = before.request in (Request.ANSWERED, Request.CANCELLED) or before.status in FAILED
    return not was_over or after.status is Status.QUEUED
