"""Making envelopes. Each is stored in the transaction of the change that it tells of, so none can be missed."""

from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import crossing, envelopes
from agent_exchange._protocol.envelopes import MOST_MEMBERS, MOST_STEPS, PART_CHARACTERS, Body, Mail, Part
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.reasons import Notice
from agent_exchange._system.large_input import split_pointer

from ..context import Context, Unreported
from .addressing import Addressing
from .contacts import Contacts

# Another machine can make this one answer, and could then decline to confirm the answers.
_MOST_WAITING_ANSWERS = 20_000


class Exporting:
    def __init__(self, context: Context, contacts: Contacts, addressing: Addressing) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._contacts = contacts
        self._machines = contacts.machines
        self._addressing = addressing

    def export(self, machine: Machine, body: Body) -> None:
        text, mail = envelopes.encode(body), body.id if isinstance(body, Mail) else None
        pieces = [text[start : start + PART_CHARACTERS] for start in range(0, len(text), PART_CHARACTERS)]
        if len(pieces) > 1:
            parts = (Part(index, piece, index == len(pieces) - 1) for index, piece in enumerate(pieces))
            pieces = list(map(envelopes.encode, parts))
        for piece in pieces:
            self._machines.add_envelope(machine.name, type(body).__name__.lower(), piece, mail, self._context.now())
        self._context.dirty_machines.add(machine.name)

    def check_room_for_answers(self, machine: Machine) -> None:
        if self._machines.count_envelopes(machine.name, besides="mail") > _MOST_WAITING_ANSWERS:
            raise AxError(
                "bad_packet", f"it goes on sending, and has left {_MOST_WAITING_ANSWERS:,} answers unconfirmed."
            )

    # Mail from here.

    def export_mail(self, mirror: Message) -> None:
        if not (machine := self._contacts.machine_of(recipient := self._agents.get(mirror.recipient))):
            return
        copies = (copy for copy in self._messages.copies_of(mirror) if copy.id != mirror.id)
        others = [self._agents.get(copy.recipient) for copy in copies if not self._context.is_from_ax(copy)]
        others = others[:MOST_MEMBERS]
        text, file = self._with_file(self._messages.text(mirror))
        ttl = mirror.expires_at - self._context.now() if mirror.expires_at else self._context.config.limits.ttl_seconds
        target = str(recipient.address.on(""))
        mail = Mail(
            id=mirror.id,
            sender=self._context.name_of(mirror.sender),
            target=target,
            text=text,
            ttl=max(ttl, 0),
            round=mirror.round,
            is_exact=any(one.address.lower() == target.lower() for one in self._contacts.last_roster(machine)),
            in_reply_to=mirror.in_reply_to,
            expects_reply=mirror.is_open,
            awaited=mirror.awaited,
            urgent=mirror.urgent,
            chain=min(mirror.chain, 10**9),
            also_to_ours=tuple(str(one.address) for one in others if self._addressing.is_shared(one, machine)),
            also_to_yours=tuple(str(one.address.on("")) for one in others if one.machine == recipient.machine),
            file=file,
        )
        self.export(machine, mail)

    def _with_file(self, text: str) -> tuple[str, bytes | None]:
        before, path = split_pointer(self._context.home, text)
        try:
            return before, path.read_bytes() if path else None
        except OSError as error:
            raise AxError("bad_file", f"cannot send the input {path}: {error.strerror}. Send it again.") from error

    # Mail that came from there. All that one request does to a message goes in one update.

    def note_change(self, message: Message, event: Event | None = None, notice: Notice | None = None) -> None:
        earlier = self._context.unreported.get(message.id)
        if earlier and earlier.notice and notice:
            self.export_updates()
            earlier = None
        steps = [*(earlier.steps if earlier else ()), *([event] if event else ())]
        self._context.unreported[message.id] = Unreported(message, steps, notice or (earlier and earlier.notice))

    def export_updates(self) -> None:
        changes, self._context.unreported = self._context.unreported, {}
        for message, steps, notice in changes.values():
            if machine := self._contacts.machine_of(self._agents.get(message.sender)):
                update = crossing.update_of(message, self._agents.get(message.recipient).address, steps[-MOST_STEPS:])
                if notice:
                    remarks = crossing.as_remarks(notice.explanation)
                    update = replace(update, news=notice.news.name.lower(), explanation=remarks)
                self.export(machine, update)
