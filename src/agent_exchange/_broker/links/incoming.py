"""Mail from another machine, and the updates that tell that machine of it. This is all that it can do here.

It can write to shared agents, answer what was sent to it, and withdraw or ask about its own mail. Its agents' addresses
always get the name of the link that they came by, whatever the envelope says.
"""

from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import crossing_rules as rules
from agent_exchange._protocol import delivery_rules, envelopes
from agent_exchange._protocol.addresses import USER, Address, Kind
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
from agent_exchange._protocol.links import Route
from agent_exchange._protocol.messages import Event, Hold, Message, Request, Standing
from agent_exchange._protocol.reasons import Notice, Reason, Why
from agent_exchange._protocol.sessions import Level
from agent_exchange._protocol.states import FAILED, IN_FLIGHT, Policy, ReplyOutcome, Status

from .. import mail, requests
from ..core import Broker, Remembered, followed_up
from . import outgoing
from .addressing import far_address, far_agent, find_shared, is_shared, shared_with
from .contacts import judge_input, machine_of
from .streams import check_room_for_answers, export

_MOST_WORK_CHARACTERS = 400_000
_MOST_INPUT_CHARACTERS = 1 << 30  # in the whole mailbox


class _Rejected(Exception):
    def __init__(self, why: Why, name: str = "", detail: str = "") -> None:
        self.reason = Reason(why, name, detail=detail)


def take(broker: Broker, machine: Machine, envelope: Envelope, *, is_joined: bool = False) -> None:
    """A body that cannot be read is passed over, as a repeat would be no better."""
    try:
        body = envelopes.decode_body(envelope.body)
    except AxError as error:
        judge_input(broker, machine, error)
        if known := envelopes.mail_in(envelope.body):
            _reject(broker, machine, *known, Reason(Why.UNREADABLE))
        return
    match body:
        case Mail():
            _take_mail(broker, machine, body, envelope)
        case Update():
            outgoing.take_update(broker, machine, body, envelope.age)
        case Rejection():
            outgoing.take_rejection(broker, machine, body)
        case Withdrawal() | Waiting() | Inquiry():
            _take_word_on_mail(broker, machine, body)
        case Gap():
            check_room_for_answers(broker, machine)
            outgoing.inquire(broker, machine)
        case Part() if not is_joined:
            broker.machines.add_part(machine.name, body.index, body.text)
            if body.is_last:
                whole = Raw("".join(broker.machines.take_parts(machine.name)))
                take(broker, machine, replace(envelope, body=whole), is_joined=True)


def admit_gap(broker: Broker, machine: Machine) -> None:
    check_room_for_answers(broker, machine)
    export(broker, machine, Gap())
    outgoing.inquire(broker, machine)


def _is_from(broker: Broker, message: Message, machine: Machine) -> bool:
    return (owner := machine_of(broker, message.sender)) is not None and owner.name == machine.name


def _reject(broker: Broker, machine: Machine, message_id: str, round: int, reason: Reason) -> None:
    check_room_for_answers(broker, machine)
    export(broker, machine, Rejection(message_id, rules.as_remarks((reason,))[0], round))


def _take_word_on_mail(broker: Broker, machine: Machine, word: Withdrawal | Waiting | Inquiry) -> None:
    check_room_for_answers(broker, machine)
    if not (message := broker.messages.get(word.id)) or not _is_from(broker, message, machine):
        if not isinstance(word, Withdrawal):
            _reject(broker, machine, word.id, word.round, Reason(Why.LOST_THERE))
    elif isinstance(word, Inquiry):
        mail.save(broker, message, rules.in_round(message, word.round))
    elif isinstance(word, Withdrawal) and word.only_if_queued:
        mail.advance(broker, message, Event.EXPIRED)
    elif isinstance(word, Withdrawal):
        mail.withdraw(broker, message, by=message.sender)
    elif not word.waits:
        requests.stop_waiting(broker, message)
    elif message.request is None and broker.messages.answer_to(message):  # its reply may have been lost
        mail.save(broker, message, delivery_rules.with_request(message, Request(Standing.ANSWERED)))
    elif message.status not in FAILED:
        requests.begin_waiting(broker, message)


# Taking it.


def _take_mail(broker: Broker, machine: Machine, body: Mail, envelope: Envelope) -> None:
    try:
        if not (known := broker.messages.get(body.id)):
            _store(broker, machine, body, envelope)
        elif broker.agents[known.sender].address != far_address(body.sender, machine.name):
            raise _Rejected(Why.UNREADABLE)
        elif _is_from(broker, known, machine) and body.round > rules.round_of(known):
            _take_again(broker, machine, known, body, envelope)
    except _Rejected as rejected:
        _reject(broker, machine, body.id, body.round, rejected.reason)


def _store(broker: Broker, machine: Machine, body: Mail, envelope: Envelope) -> None:
    parent, recipient = _parent_and_recipient(broker, machine, body)
    draft = _draft(broker, machine, body, recipient, envelope.age)
    if answering := parent and requests.prepare(broker, draft, parent):
        draft = answering.draft
    # Not the rate limit: mail that has waited for the link arrives all at once.
    if not (answering and answering.ended):
        if len(body.text.encode()) > broker.config.limits.message_bytes:
            raise _Rejected(Why.OVER_LIMIT, detail="message_bytes")
        if not mail.make_room(broker, recipient):
            raise _Rejected(Why.OVER_LIMIT, detail="backlog")
    if body.work and len(str(body.work)) > _MOST_WORK_CHARACTERS:
        raise _Rejected(Why.UNREADABLE)
    if body.file and broker.messages.size_of_rests() > _MOST_INPUT_CHARACTERS:
        raise _Rejected(Why.OVER_LIMIT, detail="input")
    try:
        text = body.text + (body.file or b"").decode()
        draft = replace(draft, rest=mail.check_text(broker, text, is_piped=True))
    except (AxError, UnicodeDecodeError):
        raise _Rejected(Why.UNREADABLE) from None
    message = mail.accept(broker, _with_hold(broker, draft, machine, envelope), text)
    if body.work:
        broker.work.add_facts(message, body.work)
    mail.tell_of_hold(broker, message)
    _note_change(broker, message, message, None)
    if answering:
        requests.settle(broker, answering, broker.messages[message.id])


def _take_again(broker: Broker, machine: Machine, known: Message, body: Mail, envelope: Envelope) -> None:
    """What is in hand or done must not run twice. It starts afresh if it has failed, or for another agent."""
    recipient = _parent_and_recipient(broker, machine, body)[1]
    if known.status not in FAILED and not (known.is_finished and recipient.id != known.recipient):
        mail.save(broker, known, rules.in_round(known, body.round))
        return
    fresh = _with_hold(broker, _draft(broker, machine, body, recipient, envelope.age), machine, envelope)
    reopened = rules.reopened(known, fresh, broker.now())
    _note_change(broker, reopened, reopened, None)  # its machine has this step already
    mail.announce_arrival(broker, mail.save(broker, known, reopened))


def _parent_and_recipient(broker: Broker, machine: Machine, body: Mail) -> tuple[Message | None, Agent]:
    """An agent that is not shared can be reached only by an answer to its own mail."""
    if machine.policy is Policy.REFUSE:
        raise _Rejected(Why.MACHINE_REFUSED, detail=machine.name)
    sender, target = far_address(body.sender, machine.name), Address.parse(body.target)
    parent = broker.messages.get(body.in_reply_to) if body.in_reply_to else None
    writer, recipient = broker.agents.at(sender), broker.agents.at(target)
    is_answer = False
    if parent and writer and recipient:
        is_follow_up = (parent.sender, parent.recipient) == (writer.id, recipient.id)
        asked = broker.messages.requests_in(parent.thread, asker=recipient.id) if is_follow_up else []
        is_answer = parent.sender == recipient.id and writer.id in (parent.recipient, parent.delivery.forwarded_from)
        is_answer = is_answer or any(one.is_open and one.recipient == writer.id for one in asked)
        parent = parent if is_answer or is_follow_up else None
    else:
        parent = None
    if not parent and not body.is_exact:
        try:
            recipient = find_shared(broker, machine, target, sender.team)
        except AxError:
            raise _Rejected(Why.AMBIGUOUS, str(target)) from None
    if not recipient or not (is_answer or is_shared(broker, recipient, machine)):
        raise _Rejected(Why.NOT_SHARED, body.target)
    if recipient.policy is Policy.REFUSE:
        raise _Rejected(Why.REFUSING, str(recipient.address))
    return parent, recipient


def _draft(broker: Broker, machine: Machine, body: Mail, recipient: Agent, age: float) -> Message:
    try:
        sender = far_agent(broker, far_address(body.sender, machine.name))
    except AxError:
        raise _Rejected(Why.OVER_LIMIT, detail="names") from None
    also_to = [*(far_address(one, machine.name) for one in body.also_to_ours), *map(Address.parse, body.also_to_yours)]
    if recipient.kind is Kind.SCRIPT and body.outcome is not ReplyOutcome.QUESTION:  # it would never answer
        body = replace(body, expects_reply=False)
    draft = rules.arrived(body, sender.id, recipient.id, also_to, age, broker.now())
    # To share an agent by name is to consent to that machine's mail.
    is_shared_by_name = str(recipient.address).lower() in map(str.lower, shared_with(broker, machine) or ())
    # Only a machine that has logged in here is believed when it says that the person is writing.
    is_the_person = sender.name == USER and machine.route is Route.ACCEPTED
    if not (is_shared_by_name or is_the_person):
        draft = delivery_rules.sent_at_level(draft, Level.ORDINARY)
    ttl = min(body.ttl, age + broker.config.limits.ttl_seconds)
    return delivery_rules.expiring(draft, ttl, is_own=body.has_own_ttl)


def _with_hold(broker: Broker, draft: Message, machine: Machine, envelope: Envelope) -> Message:
    """As it would be held if it had waited here."""
    recipient = broker.agents[draft.recipient]
    may_have_run = envelope.is_repeat and draft.sent_at < broker.machines.restored_at()
    if draft.sent_at < recipient.moved_at:
        return delivery_rules.held(draft, Hold.MOVED)
    if (envelope.is_restored or may_have_run) and not recipient.kind.acts_for_person:
        return delivery_rules.held(draft, Hold.RESTORED)
    return delivery_rules.held(draft, Hold.MACHINE) if machine.policy is Policy.HOLD else draft


# Telling its machine. All that one call does to a message goes in one update.


class _Unreported(NamedTuple):
    steps_told: int
    notice: Notice | None = None  # for its sender


_UNREPORTED = Remembered[str, _Unreported]()


@mail.changed.listen
def _note_change(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    if not after.crossing or not (machine := machine_of(broker, after.sender)):
        return
    if after.id not in _UNREPORTED.of(broker):
        _UNREPORTED.of(broker)[after.id] = _Unreported(before.delivery.steps)
    # A policy covers mail whose wake was out when it was set, too.
    if before.status in IN_FLIGHT and after.status is Status.QUEUED and event is not Event.RETRIED:
        apply_policy(broker, machine, after)


def apply_policy(broker: Broker, machine: Machine, queued: Message) -> None:
    if machine.policy is Policy.REFUSE:
        mail.advance(broker, queued, Event.REFUSED)
    elif machine.policy is Policy.HOLD and queued.delivery.hold is not Hold.GATHER:
        mail.save(broker, queued, delivery_rules.held(queued, Hold.MACHINE))
    elif machine.policy is Policy.ACCEPT and queued.delivery.hold is Hold.MACHINE:
        mail.save(broker, queued, delivery_rules.without_hold(queued))


@mail.sender_told.listen
def _note_notice(broker: Broker, message: Message, notice: Notice) -> None:
    if broker.is_far(message.sender):
        unreported = _UNREPORTED.of(broker)
        if message.id in unreported and unreported[message.id].notice:
            _export_updates(broker, set())
        unreported[message.id] = unreported.get(message.id, _Unreported(message.delivery.steps))._replace(notice=notice)


@followed_up.listen
def _export_updates(broker: Broker, agent_ids: set[int]) -> None:
    for message_id, (steps_told, notice) in list(_UNREPORTED.of(broker).items()):
        _UNREPORTED.of(broker).discard(message_id)
        if machine := machine_of(broker, (message := broker.messages[message_id]).sender):
            recipient = broker.agents[message.recipient].address
            update = rules.update_of(message, recipient, message.delivery.steps - steps_told)
            if notice:
                update = replace(
                    update, news=notice.news.name.lower(), explanation=rules.as_remarks(notice.explanation)
                )
            export(broker, machine, update)
