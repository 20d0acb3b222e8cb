"""The life of a message between two machines. Nothing here reads a clock or does I/O.

Both machines store it, under one id. The recipient's has the message proper, which lives as any other does. The
sender's has a *mirror*, which follows the `Update`s about it.
"""

import json
import re
from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from . import delivery_rules, request_rules
from .addresses import Address
from .envelopes import MOST_STEPS, Mail, Remark, Update
from .messages import LASTING_HOLDS, Crossing, Event, Message, Request, Stage, Standing
from .reasons import Explanation, Reason, Why
from .sessions import Ending
from .states import FAILED, Status
from .text import visible

E = TypeVar("E")
_DETAIL_CHARACTERS = 300
# A detail of this shape reads as a part of AX's sentence. Any other is quoted, as its words are not AX's own.
_PLAIN_DETAIL = r"[A-Za-z0-9_-]{0,48}|within (a minute|[0-9]+ minutes)|another agent"


def round_of(message: Message) -> int:
    return message.crossing.round if message.crossing else 0


def in_round(message: Message, round: int) -> Message:
    return replace(message, crossing=replace(message.crossing or Crossing(), round=round, rejection=None))


# On the recipient's machine.


def arrived(mail: Mail, sender: int, recipient: int, also_to: list[Address], age: float, now: float) -> Message:
    draft = delivery_rules.drafted(mail.id, sender, recipient, now - age, urgent=mail.urgent, chain=mail.chain)
    request = Request(awaited=mail.awaited) if mail.expects_reply or mail.awaited else None
    crossing = Crossing(mail.round, ",".join(map(str, also_to)) or None)
    return delivery_rules.waiting_since(replace(draft, outcome=mail.outcome, request=request, crossing=crossing), now)


def reopened(message: Message, fresh: Message, now: float) -> Message:
    """Mail that had failed here has come again, perhaps for another agent. It keeps its place in the history."""
    old, is_forwarded = message.delivery, fresh.recipient != message.recipient
    before = message.recipient if is_forwarded else old.forwarded_from
    history = {"timeline": old.timeline, "steps": old.steps, "depth": old.depth, "attempt": old.attempt}
    delivery = replace(fresh.delivery, forwarded_from=before, **history)
    message = replace(message, recipient=fresh.recipient, delivery=delivery, request=fresh.request)
    event = Event.FORWARDED if is_forwarded else Event.RETRIED
    return delivery_rules.noted(in_round(message, round_of(fresh)), event, now)


def update_of(message: Message, recipient: Address, new_steps: int) -> Update:
    delivery, request = message.delivery, message.request or Request()
    return Update(
        id=message.id,
        recipient=str(recipient),
        status=delivery.status,
        round=round_of(message),
        steps=tuple(event for event, _ in message.events()[-min(new_steps, MOST_STEPS) :]) if new_steps else (),
        hold=delivery.hold if delivery.hold in LASTING_HOLDS else None,
        request=Standing.ANSWERED if request.answer else message.standing,
        setback=request.setback,
        last_turn=delivery.last_turn,
        reminded=request.reminded,
        stalled=delivery.stalled,
        wake_cancelled=delivery.wake_cancelled,
        depth=delivery.depth,
    )


# On the sender's machine.


def with_far_steps(mirror: Message, update: Update, at: float) -> Message:
    for event in (_member_of(Event, step) for step in update.steps):
        if event and not (event is Event.CANCELLED and mirror.status is Status.ABANDONED):
            mirror = delivery_rules.noted(mirror, event, max(at, mirror.sent_at), 0)
    return mirror


def mirrored(mirror: Message, update: Update, recipient: int, now: float) -> Message:
    """From the first update on, the time to live is the other machine's business."""
    delivery = replace(
        mirror.delivery,
        status=update.status,
        waiting_since=now,
        expires_at=None,
        hold=_member_of(LASTING_HOLDS, update.hold),
        last_turn=_member_of(Ending, update.last_turn),
        stalled=update.stalled,
        wake_cancelled=update.wake_cancelled,
        depth=update.depth,
    )
    request = mirror.request and _mirrored_request(mirror.request, update)
    return in_round(replace(mirror, recipient=recipient, delivery=delivery, request=request), update.round)


def _member_of(known: Iterable[E], word: str | None) -> E | None:
    return next((member for member in known if member == word), None) if word else None


def _mirrored_request(request: Request, update: Update) -> Request | None:
    """Only the reply itself answers a request. It comes before the update that speaks of it, if it comes at all."""
    is_reopened = Event.RETRIED in update.steps or Event.FORWARDED in update.steps
    if request.standing is not Standing.OPEN:
        may_reopen = is_reopened and request.standing is Standing.FAILED and update.request is Standing.OPEN
        return request_rules.after_step(request, Event.RETRIED) if may_reopen else request
    if update.request is None and not request.awaited:  # it is for a script, which never replies
        return None
    if update.request is None:  # word that its sender waits is still on the way
        return replace(request, standing=Standing.FAILED) if update.status in FAILED else request
    standing = Standing.FAILED if update.request is Standing.ANSWERED else update.request
    return replace(
        request,
        standing=standing,
        setback=_member_of(Event, update.setback),
        stage=Stage.REMINDED if update.reminded else Stage.SILENT,
    )


def rejected(mirror: Message, status: Status, reason: Reason, now: float) -> Message:
    event = Event(status)
    request = mirror.request and request_rules.after_step(mirror.request, event)
    ended = replace(mirror, delivery=replace(mirror.delivery, status=status, hold=None), request=request)
    return delivery_rules.noted(with_rejection(ended, reason), event, now, 0)


def with_rejection(mirror: Message, reason: Reason) -> Message:
    rejection = json.dumps([reason.why.name, *reason[1:]])
    return replace(mirror, crossing=replace(mirror.crossing or Crossing(), rejection=rejection))


def past_recall(mirror: Message) -> Message:
    """Its time to live is over, but it may have arrived, so this machine cannot call it expired."""
    return replace(mirror, delivery=replace(mirror.delivery, expires_at=None))


# Reasons, on their way.


def as_remarks(explanation: Explanation) -> tuple[Remark, ...]:
    """Whom an agent waits for is left out, as they may not be shared."""
    return tuple(
        Remark(
            reason.why.name.lower(),
            reason.name or None,
            reason.message_id or None,
            "another agent" if reason.why is Why.AWAITS else reason.detail[:_DETAIL_CHARACTERS],
        )
        for reason in explanation[:8]
    )


def as_reasons(remarks: tuple[Remark, ...], machine: str) -> Explanation:
    return tuple(
        Reason(Why[remark.why.upper()], remark.name or "", remark.message_id or "", _as_data(remark.detail), machine)
        for remark in remarks
        if remark.why.upper() in Why.__members__
    )


def _as_data(detail: str) -> str:
    if re.fullmatch(_PLAIN_DETAIL, detail):
        return detail
    return json.dumps(visible(" ".join(detail.split())), ensure_ascii=False)
