"""The life of a message between two machines. Like `lifecycle`, this reads no clock and does no I/O.

Both machines store it, under one id. The recipient's has the message proper, which lives as any other does. The
sender's has a *mirror*, which follows the `Update`s about it.
"""

import json
import re
from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from .addresses import Address
from .envelopes import Remark, Update
from .lifecycle import LASTING_HOLDS, Event, Hold, Message, Request, with_finish_time
from .reasons import Explanation, Reason, Why
from .sessions import Ending
from .states import FAILED, Status
from .text import visible

E = TypeVar("E")

_DETAIL_CHARACTERS = 300
# A detail of this shape reads as a part of AX's sentence. Any other is quoted, as its words are not AX's own.
_PLAIN_DETAIL = r"[A-Za-z0-9_-]{0,48}|within (a minute|[0-9]+ minutes)|another agent"


# On the recipient's machine.


def as_arrived(draft: Message, message_id: str, age: float, round: int, also_to: list[Address]) -> Message:
    others = ",".join(map(str, also_to)) or None
    ids = {"id": message_id, "retry_key": message_id, "thread": message_id}
    return replace(draft, **ids, sent_at=draft.sent_at - age, round=round, also_to=others)


def held(message: Message, hold: Hold) -> Message:
    return message if message.hold in LASTING_HOLDS else replace(message, hold=hold)


def reopened(message: Message, fresh: Message) -> Message:
    """Mail that had failed here has come again, perhaps for another agent. It keeps its place in the history."""
    kept = {field: getattr(message, field) for field in ("seq", "thread", "in_reply_to", "depth", "attempt")}
    before = message.forwarded_from if fresh.recipient == message.recipient else message.recipient
    return replace(fresh, **kept, steps=message.steps + 1, forwarded_from=before)


def asked_late(message: Message) -> Message:
    """It was done with before its sender began to wait."""
    return replace(message, request=Request.OPEN)


def in_round(message: Message, round: int) -> Message:
    return replace(message, round=round)


def update_of(message: Message, recipient: Address, steps: list[Event]) -> Update:
    return Update(
        id=message.id,
        recipient=str(recipient),
        status=message.status,
        round=message.round,
        steps=tuple(steps),
        hold=message.hold if message.hold in LASTING_HOLDS else None,
        request=message.request,
        setback=message.setback,
        last_turn=message.last_turn,
        reminded=message.reminded,
        stalled=message.stalled,
        wake_cancelled=message.wake_cancelled,
        depth=message.depth,
    )


# On the sender's machine.


def mirrored(mirror: Message, update: Update, recipient: int, now: float) -> Message:
    """From the first update on, the time to live is the other machine's business."""
    changed = replace(
        mirror,
        recipient=recipient,
        status=update.status,
        waiting_since=now,
        expires_at=None,
        hold=member_of(LASTING_HOLDS, update.hold),
        request=_mirrored_request(mirror, update),
        setback=member_of(Event, update.setback),
        last_turn=member_of(Ending, update.last_turn),
        reminded=update.reminded,
        stalled=update.stalled,
        wake_cancelled=update.wake_cancelled,
        depth=update.depth,
        rejection=None,
    )
    return with_finish_time(changed, now)


def member_of(known: Iterable[E], word: str | None) -> E | None:
    return next((member for member in known if member == word), None) if word else None


def _mirrored_request(mirror: Message, update: Update) -> Request | None:
    """Only the reply itself answers a request. It comes before the update that speaks of it, if it comes at all."""
    if mirror.request in (None, Request.ANSWERED, Request.CANCELLED):
        return mirror.request
    if update.request is Request.ANSWERED:
        return Request.FAILED
    if update.request is None and mirror.awaited:  # word that its sender waits is still on the way
        return Request.FAILED if update.status in FAILED else mirror.request
    return update.request


def rejected(mirror: Message, status: Status, reason: Reason, now: float) -> Message:
    request = Request.FAILED if mirror.is_open else mirror.request
    changed = replace(mirror, status=status, hold=None, request=request, steps=mirror.steps + 1)
    return with_finish_time(with_rejection(changed, reason), now)


def with_rejection(mirror: Message, reason: Reason) -> Message:
    return replace(mirror, rejection=json.dumps([reason.why.name, *reason[1:]]))


def rejection_of(mirror: Message) -> Explanation:
    if not mirror.rejection:
        return ()
    why, *rest = json.loads(mirror.rejection)
    return (Reason(Why[why], *rest),)


def past_recall(mirror: Message) -> Message:
    """Its time to live is over, but it may have arrived, so this machine cannot call it expired."""
    return replace(mirror, expires_at=None)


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
