"""Mail for another machine. That machine owns its status, and the mirror here follows what it says.

This machine decides the end of a message by itself only while it is certain that no envelope with it has left.
"""

from msgspec.structs import replace

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import crossing_rules as rules
from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.envelopes import (
    MOST_MEMBERS,
    Inquiry,
    Mail,
    Rejection,
    Update,
    Waiting,
    Withdrawal,
    is_name,
)
from agent_exchange._protocol.messages import Event, Hold, Message, Standing
from agent_exchange._protocol.reasons import FOR_A_SENDER, News, Reason, Why
from agent_exchange._protocol.states import FAILED, FINISHED, Policy, Status

from .. import mail, requests
from ..core import Broker
from .addressing import far_address, far_agent, is_shared
from .contacts import last_roster, machine_of
from .streams import export

_WITHDRAWING = (Event.CANCELLED, Event.ABANDONED, Event.FORWARDED)
_SENDING_AGAIN = (Event.RETRIED, Event.FORWARDED)
_NEWS = {news.name.lower(): news for news in FOR_A_SENDER}


# What happens to it here.


@mail.posted.listen
def _send(broker: Broker, message: Message) -> None:
    if not (machine := machine_of(broker, message.recipient)) or message.delivery.hold is Hold.CONSENT:
        return
    round = message.crossing.round + 1 if message.crossing else 0
    mirror = mail.save(broker, message, rules.in_round(message, round))
    others = [broker.agents[other] for other in broker.messages.other_recipients(mirror, MOST_MEMBERS)[0]]
    recipient, expires_at = broker.agents[mirror.recipient], mirror.delivery.expires_at
    target = str(recipient.address.on(""))
    body = Mail(
        id=mirror.id,
        sender=broker.name_of(mirror.sender),
        target=target,
        text=broker.messages.text(mirror),
        ttl=max(expires_at - broker.now(), 0) if expires_at else broker.config.limits.ttl_seconds,
        round=round,
        is_exact=any(one.address.lower() == target.lower() for one in last_roster(broker, machine)),
        in_reply_to=mirror.in_reply_to,
        expects_reply=mirror.is_open,
        awaited=mirror.is_awaited,
        urgent=mirror.urgent,
        chain=min(mirror.chain, 10**9),
        also_to_ours=tuple(str(one.address) for one in others if is_shared(broker, one, machine)),
        also_to_yours=tuple(str(one.address.on("")) for one in others if one.machine == recipient.machine),
        outcome=mirror.outcome,
        work=broker.work.facts(mirror),
        has_own_ttl=mirror.delivery.has_own_ttl,
        file=broker.messages.rest(mirror).encode() or None,
    )
    export(broker, machine, body)


@mail.changed.listen
def _follow_change(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    """Its sender or the person has acted on a message that was, or now is, for another machine."""
    if event in _WITHDRAWING and (machine := machine_of(broker, before.recipient)):
        if _has_left(broker, before, machine):
            export(broker, machine, Withdrawal(before.id))
        else:
            broker.machines.delete_mail(machine.name, before.id)
    is_released = before.delivery.hold is Hold.CONSENT and not after.crossing and after.status is Status.QUEUED
    if event in _SENDING_AGAIN or is_released:
        _send(broker, broker.messages[after.id])


@requests.waiting_changed.listen
def _tell_of_waiting(broker: Broker, mirror: Message) -> None:
    if mirror.crossing and (machine := machine_of(broker, mirror.recipient)):
        export(broker, machine, Waiting(mirror.id, mirror.standing is not Standing.CANCELLED, rules.round_of(mirror)))


def _has_left(broker: Broker, mirror: Message, machine: Machine) -> bool:
    first = broker.machines.first_envelope_of(machine.name, mirror.id)
    return mirror.crossing is not None and (first is None or first <= machine.sent)


@mail.ran_out.listen
def _run_out(broker: Broker, mirror: Message) -> None:
    """Its time to live is over, and its machine has said nothing of it."""
    machine = broker.machines[broker.agents[mirror.recipient].machine]
    if not _has_left(broker, mirror, machine):
        broker.machines.delete_mail(machine.name, mirror.id)
        _end(broker, mirror, Status.EXPIRED, Reason(Why.NEVER_LEFT, machine.name, mirror.id))
        return
    export(broker, machine, Withdrawal(mirror.id, only_if_queued=True))
    doubtful = rules.with_rejection(rules.past_recall(mirror), Reason(Why.NEVER_CONFIRMED, machine.name))
    if mirror.is_open:
        requests.set_back(broker, mail.save(broker, mirror, doubtful), Event.UNCONFIRMED)
    else:
        mail.notify_sender(broker, mail.save(broker, mirror, delivery_rules.stalled(doubtful)), News.UNCERTAIN)


def end_all(broker: Broker, machine: Machine) -> int:
    """Nothing more will be heard of them. Returns their number."""
    for mirror in (mirrors := broker.messages.unfinished_with(machine.name, "recipient")):
        why = Why.UNLINKED_SINCE if _has_left(broker, mirror, machine) else Why.UNLINKED_BEFORE
        _end(broker, mirror, Status.ABANDONED, Reason(why, machine.name))
    return len(mirrors)


def inquire(broker: Broker, machine: Machine) -> None:
    """One of the two mailboxes has lost some of what it knew."""
    for mirror in broker.messages.unfinished_with(machine.name, "recipient"):
        if mirror.crossing:
            export(broker, machine, Inquiry(mirror.id, mirror.crossing.round))


def _end(broker: Broker, mirror: Message, status: Status, reason: Reason) -> None:
    ended = mail.save(broker, mirror, rules.rejected(mirror, status, reason, broker.now()))
    if mirror.is_open or not mirror.is_read:
        mail.notify_sender(broker, ended, News.FAILED)


# What its machine says.


def _mirror_of(broker: Broker, machine: Machine, said: Update | Rejection) -> Message | None:
    """A machine speaks only of mail that was sent to it, and only of the latest round."""
    mirror = broker.messages.get(said.id)
    owner = mirror and machine_of(broker, mirror.recipient)
    if not (mirror and mirror.crossing and owner) or owner.name != machine.name or said.round != mirror.crossing.round:
        return None
    return mirror if not mirror.is_finished or machine.policy is Policy.ACCEPT else None


def take_rejection(broker: Broker, machine: Machine, rejection: Rejection) -> None:
    if not (mirror := _mirror_of(broker, machine, rejection)) or mirror.is_finished:
        return
    if (remark := rejection.remark).why == Why.LOST_THERE.name.lower():
        _end(broker, mirror, Status.ABANDONED, Reason(Why.LOST_THERE, machine.name))
        return
    remark = remark if machine.policy is Policy.ACCEPT or is_name(remark.detail) else replace(remark, detail="")
    reasons = rules.as_reasons((remark,), machine.name) or (Reason(Why.UNREADABLE, machine=machine.name),)
    _end(broker, mirror, Status.REFUSED, reasons[0])


def take_update(broker: Broker, machine: Machine, update: Update, age: float) -> None:
    if not (before := _mirror_of(broker, machine, update)):
        return
    mirror = rules.with_far_steps(before, update, broker.now() - age)
    if before.status is Status.ABANDONED and (update.status not in FINISHED or update.request is Standing.OPEN):
        mail.save(broker, before, mirror)  # this crossed its withdrawal
        return
    recipient = far_agent(broker, far_address(update.recipient, machine.name))
    mirror = rules.mirrored(mirror, update, recipient.id, broker.now())
    if (
        lacks_reply := update.request is Standing.ANSWERED
        and mirror.standing is Standing.FAILED
        and not broker.messages.answer_to(mirror)
    ):
        mirror = rules.with_rejection(mirror, Reason(Why.REPLY_LOST, machine.name))
    mirror = mail.save(broker, before, mirror)
    if lacks_reply and before.is_open:
        requests.tell_sender(broker, mirror, News.NO_REPLY)
    elif (news := _NEWS.get(update.news)) and _is_news(before, mirror):
        if machine.policy is Policy.ACCEPT:
            requests.tell_sender(broker, mirror, news, rules.as_reasons(update.explanation, machine.name))
        elif mirror.is_finished:  # a machine that is kept out causes one notice, in none of its words
            requests.tell_sender(broker, mirror, news)


def _is_news(before: Message, after: Message) -> bool:
    """Its sender knows already of what it has withdrawn itself, and of a request that has been answered."""
    was_over = before.standing not in (None, Standing.OPEN) or before.status in FAILED
    return not was_over or after.status is Status.QUEUED
