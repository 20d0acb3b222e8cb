"""The whole life of a delivery: its status, what holds it back, and its next deadline.

Nothing here reads a clock or does I/O. `may_release` is the one gate between a text and its recipient.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec.structs import replace

from . import request_rules
from .addresses import Kind
from .messages import LASTING_HOLDS, Delivery, Event, Hold, Message, Request, Stage, Standing
from .sessions import Ending, Level
from .states import FAILED, FINISHED, IN_FLIGHT, OPEN, UNFINISHED, UNSEEN, Outcome, Policy, ReplyOutcome, Status

# Time for a waiting `ax ask` to come back after a broker restart.
CLAIM_SECONDS = 3
# Time for a waker to come back with evidence before anyone is troubled.
UNCERTAIN_SECONDS = 30
# About 2,000 events. Each step rewrites the timeline, so the middle of a longer one is dropped.
_TIMELINE_CHARACTERS = 64_000

# A pair that is not in this table leaves the message where it is.
_RULES: list[tuple[frozenset[Status] | set[Status], Event, Status]] = [
    ({Status.QUEUED}, Event.OFFERED, Status.OFFERED),
    # The harness may have taken the wake, and offering it again could run the task twice.
    ({Status.OFFERED}, Event.UNCERTAIN, Status.UNCERTAIN),
    (OPEN, Event.DECLINED, Status.QUEUED),
    # Also from queued: a receipt that comes just after the person's retry saves a second wake.
    (OPEN | {Status.QUEUED}, Event.ACCEPTED, Status.ACCEPTED),
    (IN_FLIGHT, Event.WAKE_DIED, Status.QUEUED),
    # The person stopped this wake, so AX does not repeat it. The sender is told.
    (IN_FLIGHT, Event.WAKE_CANCELLED, Status.ACCEPTED),
    (UNSEEN, Event.FETCHED, Status.FETCHED),
    (UNFINISHED, Event.ACKNOWLEDGED, Status.ACKNOWLEDGED),
    # Once a wake is out it may run at any time, so only queued mail expires.
    ({Status.QUEUED}, Event.EXPIRED, Status.EXPIRED),
    (UNSEEN, Event.REFUSED, Status.REFUSED),
    (UNFINISHED | {Status.EXPIRED}, Event.ABANDONED, Status.ABANDONED),
    (UNFINISHED | {Status.EXPIRED}, Event.RETRIED, Status.QUEUED),
    (UNSEEN, Event.RESTORED, Status.QUEUED),
    (UNSEEN, Event.MOVED, Status.QUEUED),
    ({Status.ACCEPTED, Status.FETCHED}, Event.FINISHED, Status.ACKNOWLEDGED),
    # After a failed turn, for mail that is unread, and for a notice, which is no task.
    ({Status.UNCERTAIN, Status.ACCEPTED, Status.FETCHED}, Event.REQUEUED, Status.QUEUED),
    (UNFINISHED | {Status.EXPIRED, Status.ACKNOWLEDGED}, Event.CANCELLED, Status.ABANDONED),
    (UNFINISHED | {Status.EXPIRED, Status.REFUSED}, Event.FORWARDED, Status.QUEUED),
]
NEXT = {(status, event): result for statuses, event, result in _RULES for status in statuses}
# For these, a request that was acknowledged and never answered counts as fetched.
_REOPENING = (Event.ABANDONED, Event.RETRIED, Event.FORWARDED)
_HOLD_AFTER = {Event.RESTORED: Hold.RESTORED, Event.MOVED: Hold.MOVED}

RECEIPT_EVENTS: dict[Outcome, tuple[Event, ...]] = {
    Outcome.PENDING: (),
    Outcome.ACCEPTED: (Event.ACCEPTED,),
    Outcome.DELIVERED: (Event.ACCEPTED, Event.FETCHED),
    Outcome.DECLINED: (Event.DECLINED,),
    Outcome.UNCERTAIN: (Event.UNCERTAIN,),
    Outcome.DIED: (Event.WAKE_DIED,),
    Outcome.CANCELLED: (Event.WAKE_CANCELLED,),
}


def _changed(message: Message, **changes: Any) -> Message:
    return replace(message, delivery=replace(message.delivery, **changes))


# Before it is stored.


def drafted(message_id: str, sender: int, recipient: int, sent_at: float, *, urgent: bool, chain: int = 0) -> Message:
    delivery = Delivery(Status.QUEUED, sent_at, f"{Event.QUEUED} 0 {sent_at:.6f}\n")
    return Message(
        0, message_id, sender, message_id, message_id, None, sent_at, chain, 0, None, False, recipient, urgent, delivery
    )


def in_thread_of(draft: Message, parent: Message, depth: int, hold: Hold | None) -> Message:
    return _changed(replace(draft, thread=parent.thread, in_reply_to=parent.id), depth=depth, hold=hold)


def expiring(draft: Message, ttl_seconds: float, *, is_own: bool) -> Message:
    return _changed(draft, expires_at=draft.sent_at + ttl_seconds, has_own_ttl=is_own)


def sent_at_level(message: Message, level: Level | None) -> Message:
    return _changed(message, sender_level=level)


# The gate.


def may_release(message: Message, policy: Policy, now: float) -> bool:
    """Whether its recipient, who has this policy, may have the text."""
    if (status := message.delivery.status) is not Status.QUEUED:
        return status not in FAILED
    is_held = message.delivery.hold in LASTING_HOLDS or message.delivery.hold is Hold.CONVERSATION
    return not is_held and policy is not Policy.HOLD and not has_run_out(message, now)


def has_run_out(message: Message, now: float) -> bool:
    return (expiry := _expiry(message.delivery)) is not None and expiry <= now


def _expiry(delivery: Delivery) -> float | None:
    """An answer that AX keeps back for the others has come in time."""
    return delivery.expires_at if delivery.status is Status.QUEUED and delivery.hold is not Hold.GATHER else None


# Steps. One that returns None is not allowed, and the message stays as it is.


def advance(message: Message, event: Event, now: float) -> Message | None:
    old = message.delivery
    is_reopened = event in _REOPENING and message.standing in (Standing.OPEN, Standing.FAILED) and message.is_read
    if (status := NEXT.get((Status.FETCHED if is_reopened else old.status, event))) is None:
        return None
    ends_stall = old.stalled and _is_progress(old, event)
    waits_anew = status in (Status.FETCHED, Status.UNCERTAIN) or event in (Event.RETRIED, Event.FORWARDED)
    delivery = replace(
        old,
        status=status,
        hold=_HOLD_AFTER.get(event),
        attempt=old.attempt + (event is Event.OFFERED),
        wake_cancelled=event is Event.WAKE_CANCELLED,
        stalled=old.stalled and not ends_stall,
        waiting_since=now if waits_anew or ends_stall else old.waiting_since,
        last_turn=Ending.COMPLETED if event is Event.FINISHED else None,
    )
    request = message.request and request_rules.after_step(message.request, event)
    crossing = message.crossing and replace(message.crossing, rejection=None)
    return noted(replace(message, delivery=delivery, request=request, crossing=crossing), event, now)


def _is_progress(delivery: Delivery, event: Event) -> bool:
    """A wake that is offered and declined over and over gets nowhere, and its sender needs telling only once."""
    if event is Event.OFFERED:
        return delivery.attempt == 0
    return (delivery.status, event) != (Status.OFFERED, Event.DECLINED)


def noted(message: Message, event: Event, at: float, attempt: int | None = None) -> Message:
    """With one more event in its timeline, which by itself moves nothing."""
    old = message.delivery
    timeline = f"{old.timeline}{event} {old.attempt if attempt is None else attempt} {at:.6f}\n"
    if len(timeline) > _TIMELINE_CHARACTERS:
        lines = timeline.splitlines(keepends=True)
        timeline = "".join(lines[:100] + lines[-900:])
    return replace(message, delivery=replace(old, timeline=timeline, steps=old.steps + 1))


def offer(message: Message, epoch: int, conversation: str | None, now: float) -> Message | None:
    offered = advance(message, Event.OFFERED, now)
    return offered and _changed(offered, epoch=epoch, conversation=conversation)


def fetch(message: Message, key: str, now: float) -> Message | None:
    """The same `key` finds it again, when the answer that held it was lost."""
    fetched = advance(message, Event.FETCHED, now)
    return fetched and _changed(fetched, fetch_key=key)


def retry(message: Message, ttl_seconds: float, now: float) -> Message | None:
    """For one that is held for the person's consent, this is that consent."""
    old, retried = message.delivery, advance(message, Event.RETRIED, now)
    level = None if old.hold is Hold.CONSENT else old.sender_level
    return retried and _changed(
        retried, expires_at=old.expires_at and now + ttl_seconds, has_own_ttl=False, sender_level=level
    )


def forward(message: Message, recipient: int, ttl_seconds: float, now: float) -> Message | None:
    """It keeps its id, so whoever waits for it gets the new recipient's reply."""
    if not (moved := advance(message, Event.FORWARDED, now)):
        return None
    moved = sent_at_level(replace(moved, recipient=recipient), None)  # the person has chosen this recipient
    return _changed(
        moved, forwarded_from=message.recipient, expires_at=now + ttl_seconds, has_own_ttl=False, fetch_key=None
    )


def fall_back(message: Message, recipient: int, ttl_seconds: float, now: float) -> Message | None:
    """No person has chosen this, so it needs the consent that its sender would need."""
    moved = forward(message, recipient, ttl_seconds, now)
    return moved and noted(sent_at_level(moved, message.delivery.sender_level), Event.FELL_BACK, now)


def pass_on(message: Message, recipient: int, now: float) -> Message | None:
    """Between a pool and its member. It keeps its time to live, and needs the consent that its sender would need."""
    moved = advance(message, Event.FORWARDED, now)
    return moved and _changed(replace(moved, recipient=recipient), forwarded_from=message.recipient)


def set_back(message: Message, setback: Event, now: float) -> Message | None:
    request = message.request and request_rules.after_setback(message.request, setback)
    return noted(with_request(message, request), setback, now) if request else None


def remind(message: Message, action: request_rules.Action, now: float) -> Message:
    message = with_request(message, message.request and request_rules.reminded(message.request, action, now))
    return noted(_changed(message, last_turn=None), Event.REMINDED, now)


def replied_to(message: Message, outcome: ReplyOutcome, reply_id: str, now: float, *, is_near: bool) -> Message:
    """Any word from its recipient shows that it has not been left."""
    request = message.request and request_rules.after_reply(message.request, outcome, reply_id, now)
    message = _changed(with_request(message, request), waiting_since=now, stalled=False)
    return noted(message, event, now) if is_near and (event := request_rules.REPLIES[outcome][1]) else message


def sent_back(message: Message, fault: Event, now: float) -> Message:
    """Its answer has not passed, so its recipient starts afresh."""
    request = message.request and replace(message.request, stage=Stage.SILENT, promises=0)
    return noted(_changed(with_request(message, request), waiting_since=now), fault, now)


# Changes that are no step.


def with_request(message: Message, request: Request | None) -> Message:
    return replace(message, request=request)


def fetched_after_delivery(message: Message, key: str) -> Message | None:
    """A model that fetches what came with its wake may not have been given it, which the doctor wants to know."""
    is_first = message.status is Status.FETCHED and not message.delivery.fetch_key
    return _changed(message, fetch_key=key) if is_first else None


def after_turn(message: Message, ending: Ending) -> Message:
    request = message.request and request_rules.after_turn(message.request, ending)
    return _changed(with_request(message, request), last_turn=ending)


def held(message: Message, hold: Hold) -> Message:
    return message if message.delivery.hold in LASTING_HOLDS else _changed(message, hold=hold)


def without_hold(message: Message) -> Message:
    return _changed(message, hold=None)


def stalled(message: Message) -> Message:
    return _changed(message, stalled=True)


def waiting_since(message: Message, since: float) -> Message:
    return _changed(message, waiting_since=since)


def at_depth(message: Message, depth: int) -> Message:
    return _changed(message, depth=depth)


# Deadlines.


class Parties(NamedTuple):
    sender: Kind
    recipient: Kind


class Due(Enum):
    CLAIM_ENDS = auto()
    EXPIRY = auto()
    STALL = auto()  # its sender is told, unless its recipient has had no fair chance
    NOTICE_READ = auto()  # a notice asks for nothing, so it finishes by itself
    NOTICE_UNCERTAIN = auto()  # and it can safely be repeated


def timed(message: Message, due_at: float | None, now: float) -> Message:
    """As it is stored. Retention goes by the time at which it finished, so an open request has none."""
    is_finished = message.delivery.status in FINISHED and not message.is_open
    finished_at = (message.delivery.finished_at or now) if is_finished else None
    if (request := message.request) and message.is_open == (request.ended_at is not None):
        message = with_request(message, replace(request, ended_at=None if message.is_open else now))
    return replace(message, delivery=replace(message.delivery, finished_at=finished_at, due_at=due_at))


def next_deadline(message: Message, parties: Parties, overdue_seconds: float) -> tuple[float, Due] | None:
    delivery, status = message.delivery, message.delivery.status
    if status in FINISHED and not message.is_open:
        return None
    deadlines = {}
    if delivery.hold is Hold.CLAIM:
        deadlines[delivery.waiting_since + CLAIM_SECONDS] = Due.CLAIM_ENDS
    if (expiry := _expiry(delivery)) is not None:
        deadlines[expiry] = Due.EXPIRY
    patience = min(overdue_seconds, UNCERTAIN_SECONDS) if status is Status.UNCERTAIN else overdue_seconds
    if can_stall(message, parties):
        deadlines.setdefault(delivery.waiting_since + patience, Due.STALL)
    elif parties.sender is Kind.AX and status in (Status.FETCHED, Status.UNCERTAIN):
        kind = Due.NOTICE_READ if status is Status.FETCHED else Due.NOTICE_UNCERTAIN
        deadlines[delivery.waiting_since + patience] = kind
    return min(deadlines.items(), default=None)


def can_stall(message: Message, parties: Parties) -> bool:
    """The person and their scripts read their mail when they please."""
    delivery = message.delivery
    is_explained = delivery.stalled or (message.request and message.request.setback) or delivery.hold is Hold.GATHER
    return not is_explained and parties.sender is not Kind.AX and not parties.recipient.acts_for_person


def is_spare_reply(message: Message, parties: Parties) -> bool:
    """Nobody has collected it, and it is in the log. It gives way to newer mail, and its end is no news."""
    return message.in_reply_to is not None and message.request is None and parties.recipient.acts_for_person
