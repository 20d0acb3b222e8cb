"""Acting on another machine's envelopes. This is all that it can do here.

It can write to shared agents, answer what was sent to it, and withdraw or ask about its own mail. Its agents' addresses
always get the name of the link that they came by, whatever the envelope says.
"""

import os
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import crossing, envelopes, lifecycle
from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.envelopes import (
    Envelope,
    Gap,
    Inquiry,
    Mail,
    Part,
    Rejection,
    Update,
    Waiting,
    Withdrawal,
)
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._protocol.states import FAILED, Policy
from agent_exchange._protocol.wire import MAX_MESSAGE_BYTES
from agent_exchange._system.large_input import MAX_INPUT_BYTES, save_input

from ..context import Context
from ..sending import check_text
from .addressing import Addressing, far_address
from .contacts import Contacts
from .exporting import Exporting
from .mirroring import Mirroring

if TYPE_CHECKING:
    from ..services import Services

_MOST_FILE_BYTES = 1 << 30


class _Rejected(Exception):
    def __init__(self, why: Why, name: str = "", detail: str = "") -> None:
        self.reason = Reason(why, name, detail=detail)


class Importing:
    def __init__(
        self,
        context: Context,
        contacts: Contacts,
        addressing: Addressing,
        exporting: Exporting,
        mirroring: Mirroring,
        services: "Services",
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._contacts = contacts
        self._addressing = addressing
        self._exporting = exporting
        self._mirroring = mirroring
        self._delivery = services.delivery
        self._sending = services.sending
        self._resolving = services.resolving

    def take(self, machine: Machine, envelope: Envelope, *, is_joined: bool = False) -> None:
        """A body that cannot be read is passed over, as a repeat would be no better."""
        try:
            body = envelopes.decode_body(envelope.body)
        except AxError as error:
            self._contacts.refuse(machine, error)
            if mail := envelopes.mail_in(envelope.body):
                self._reject(machine, *mail, Reason(Why.UNREADABLE))
            return
        match body:
            case Mail():
                self._take_mail(machine, body, envelope)
            case Update():
                self._mirroring.take_update(machine, body, envelope.age)
            case Rejection():
                self._mirroring.take_rejection(machine, body)
            case Withdrawal() | Waiting() | Inquiry():
                self._take_word_on_mail(machine, body)
            case Gap():
                self._exporting.check_room_for_answers(machine)
                self._mirroring.inquire(machine)
            case Part() if not is_joined:
                self._contacts.machines.add_part(machine.name, body.index, body.text)
                if body.is_last:
                    whole = Raw("".join(self._contacts.machines.take_parts(machine.name)))
                    self.take(machine, replace(envelope, body=whole), is_joined=True)

    def admit_gap(self, machine: Machine) -> None:
        self._exporting.check_room_for_answers(machine)
        self._exporting.export(machine, Gap())
        self._mirroring.inquire(machine)

    def _is_from(self, message: Message, machine: Machine) -> bool:
        owner = self._contacts.machine_of(self._agents.get(message.sender))
        return owner is not None and owner.name == machine.name

    def _reject(self, machine: Machine, message_id: str, round: int, reason: Reason) -> None:
        self._exporting.check_room_for_answers(machine)
        self._exporting.export(machine, Rejection(message_id, crossing.as_remarks((reason,))[0], round))

    def _take_word_on_mail(self, machine: Machine, word: Withdrawal | Waiting | Inquiry) -> None:
        self._exporting.check_room_for_answers(machine)
        if not (message := self._messages.get(word.id)) or not self._is_from(message, machine):
            if not isinstance(word, Withdrawal):
                self._reject(machine, word.id, word.round, Reason(Why.LOST_THERE))
        elif isinstance(word, Inquiry):
            self._delivery.save(crossing.in_round(message, word.round))
        elif isinstance(word, Waiting):
            self._take_waiting(message, word)
        elif word.only_if_queued:
            self._delivery.advance(message, Event.EXPIRED)
        else:
            self._resolving.withdraw(message, by=message.sender)

    def _take_waiting(self, message: Message, word: Waiting) -> None:
        if not word.waits:
            self._delivery.stop_waiting(message)
        elif message.request is None and self._messages.answers_to(message):  # its reply may have been lost
            self._delivery.save(lifecycle.answered(crossing.asked_late(message), self._context.now()))
        elif message.status not in FAILED and (message := self._delivery.begin_waiting(message)).request is None:
            self._delivery.set_back(crossing.asked_late(message), Event.UNANSWERED)

    # Mail.

    def _take_mail(self, machine: Machine, mail: Mail, envelope: Envelope) -> None:
        try:
            if not (known := self._messages.get(mail.id)):
                self._store(machine, mail, envelope)
            elif self._agents.get(known.sender).address != far_address(mail.sender, machine.name):
                raise _Rejected(Why.UNREADABLE)
            elif self._is_from(known, machine) and mail.round > known.round:
                self._take_again(machine, known, mail, envelope)
        except _Rejected as rejected:
            self._reject(machine, mail.id, mail.round, rejected.reason)

    def _store(self, machine: Machine, mail: Mail, envelope: Envelope) -> None:
        parent, recipient = self._parent_and_recipient(machine, mail)
        draft = self._draft(machine, mail, recipient, envelope.age)
        if parent:
            draft = self._sending.as_reply(draft, parent)
        if not (parent and self._sending.is_awaited_answer(draft, parent)):
            self._check_limits(mail, recipient)
        text = mail.text if mail.file is None else mail.text + self._save_file(mail.file)
        try:
            check_text(text, MAX_MESSAGE_BYTES)
        except AxError:
            raise _Rejected(Why.UNREADABLE) from None
        self._sending.store(self._with_hold(draft, machine, envelope), text)
        if parent:
            self._sending.settle(draft, parent)

    def _take_again(self, machine: Machine, known: Message, mail: Mail, envelope: Envelope) -> None:
        """What is in hand or done must not run twice. It starts afresh if it has failed, or for another agent."""
        recipient = self._parent_and_recipient(machine, mail)[1]
        is_for_another = known.finished_at is not None and recipient.id != known.recipient
        if known.status not in FAILED and not is_for_another:
            self._delivery.save(crossing.in_round(known, mail.round))
            return
        fresh = self._draft(machine, mail, recipient, envelope.age)
        message = crossing.reopened(known, self._with_hold(fresh, machine, envelope))
        event = Event.RETRIED if message.recipient == known.recipient else Event.FORWARDED
        self._messages.add_event(message, message.attempt, event, self._context.now())
        self._messages.save_recipient(message)
        self._delivery.announce_arrival(self._delivery.save(message))

    def _parent_and_recipient(self, machine: Machine, mail: Mail) -> tuple[Message | None, Agent]:
        """An agent that is not shared can be reached only by an answer to its own mail."""
        if machine.policy is Policy.REFUSE:
            raise _Rejected(Why.MACHINE_REFUSED, detail=machine.name)
        sender, target = far_address(mail.sender, machine.name), Address.parse(mail.target)
        parent = self._messages.get(mail.in_reply_to) if mail.in_reply_to else None
        writer, addressee = self._agents.at(sender), self._agents.at(target)
        if not (parent and writer and addressee):
            parent = None
        elif (parent.sender, parent.recipient) == (writer.id, addressee.id):  # it follows up its own mail
            addressee = addressee if self._addressing.is_shared(addressee, machine) else None
        elif parent.sender != addressee.id or writer.id not in (parent.recipient, parent.forwarded_from):
            parent = None
        recipient = addressee if parent else self._find_shared(machine, target, sender.team, is_exact=mail.is_exact)
        if not recipient:
            raise _Rejected(Why.NOT_SHARED, mail.target)
        if recipient.policy is Policy.REFUSE:
            raise _Rejected(Why.REFUSING, str(recipient.address))
        return parent, recipient

    def _find_shared(self, machine: Machine, target: Address, team: str, *, is_exact: bool) -> Agent | None:
        if is_exact:
            return agent if (agent := self._agents.at(target)) and self._addressing.is_shared(agent, machine) else None
        try:
            return self._addressing.find_shared(machine, target, team)
        except AxError:
            raise _Rejected(Why.AMBIGUOUS, str(target)) from None

    def _draft(self, machine: Machine, mail: Mail, recipient: Agent, age: float) -> Message:
        try:
            sender = self._addressing.far_agent(far_address(mail.sender, machine.name))
        except AxError:
            raise _Rejected(Why.OVER_LIMIT, detail="names") from None
        theirs = [far_address(one, machine.name) for one in mail.also_to_ours]
        also_to = [*theirs, *map(Address.parse, mail.also_to_yours)]
        draft = crossing.as_arrived(self._delivery.draft(sender.id, recipient.id), mail.id, age, mail.round, also_to)
        expects_reply = mail.expects_reply and recipient.kind is not Kind.SCRIPT
        draft = lifecycle.as_sent(
            draft, expects_reply=expects_reply, awaited=mail.awaited, urgent=mail.urgent, chain=mail.chain
        )
        return lifecycle.expiring(draft, min(mail.ttl, age + self._context.config.limits.ttl_seconds))

    def _with_hold(self, draft: Message, machine: Machine, envelope: Envelope) -> Message:
        """As it would be held if it had waited here."""
        recipient = self._agents.get(draft.recipient)
        may_have_run = envelope.is_repeat and draft.sent_at < self._contacts.machines.restored_at()
        if draft.sent_at < recipient.moved_at:
            return crossing.held(draft, Hold.MOVED)
        if (envelope.is_restored or may_have_run) and not recipient.kind.acts_for_person:
            return crossing.held(draft, Hold.RESTORED)
        return crossing.held(draft, Hold.MACHINE) if machine.policy is Policy.HOLD else draft

    def _check_limits(self, mail: Mail, recipient: Agent) -> None:
        """Not the rate limit: mail that has waited for the link arrives all at once."""
        if len(mail.text.encode()) > self._context.config.limits.message_bytes:
            raise _Rejected(Why.OVER_LIMIT, detail="message_bytes")
        if not self._sending.make_room(recipient):
            raise _Rejected(Why.OVER_LIMIT, detail="backlog")

    def _save_file(self, data: bytes) -> str:
        """Under a name that is made here. If the transaction fails, the repeat finds the same file."""
        folder = self._context.home.files
        used = sum(file.stat().st_size for file in os.scandir(folder)) if folder.exists() else 0
        if len(data) > MAX_INPUT_BYTES or used > _MOST_FILE_BYTES:
            raise _Rejected(Why.OVER_LIMIT, detail="files")
        try:
            return save_input(self._context.home, data.decode())
        except UnicodeDecodeError:
            raise _Rejected(Why.UNREADABLE) from None
        except OSError as error:
            raise AxError("storage", f"cannot write to {folder}: {error.strerror}.") from error
