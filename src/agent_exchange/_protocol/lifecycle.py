"""The whole life of a message: its status, what holds it back, and its next deadline.

A `Message` is frozen, and only the functions here make a changed one, with those of `crossing` for mail between
machines. They read no clock and do no I/O. `may_release` is the one gate between a text and its recipient.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .addresses import Kind
from .sessions import Ending
from .states import FAILED, FINISHED, IN_FLIGHT, OPEN, UNFINISHED, UNSEEN, Outcome, Policy, Status

# Time for a waiting `ax ask` to come back after a broker restart.
CLAIM_SECONDS = 3
# Time for a waker to come back with evidence before anyone is troubled.
UNCERTAIN_SECONDS = 30


class Event(StrEnum):
    QUEUED = "queued"
    OFFERED = "offered"
    DECLINED = "declined"
    UNCERTAIN = "uncertain"
    ACCEPTED = "accepted"
    WAKE_DIED = "wake_died"
    WAKE_CANCELLED = "wake_cancelled"
    FETCHED = "fetched"
    ACKNOWLEDGED = "acknowledged"
    EXPIRED = "expired"
    REFUSED = "refused"
    ABANDONED = "abandoned"
    RETRIED = "retried"
    RESTORED = "restored"
    MOVED = "moved"  # its recipient's name has, to another project
    FINISHED = "finished"  # by the normal end of the turn that read it
    REQUEUED = "requeued"
    CANCELLED = "cancelled"
    FORWARDED = "forwarded"
    # These leave the status as it is.
    REMINDED = "reminded"
    TURN_FAILED = "turn_failed"
    EXITED = "exited"
    INTERRUPTED = "interrupted"
    IGNORED = "ignored"
    UNANSWERED = "unanswered"
    UNCONFIRMED = "unconfirmed"  # by its recipient's machine, within its time to live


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
# For these, a request that was acknowledged and never answered counts as fetched.
_REOPENING = (Event.ABANDONED, Event.RETRIED, Event.FORWARDED)

NEXT: dict[tuple[Status, Event], Status] = {
    (status, event): result for statuses, event, result in _RULES for status in statuses
}

RECEIPT_EVENTS: dict[Outcome, tuple[Event, ...]] = {
    Outcome.PENDING: (),
    Outcome.ACCEPTED: (Event.ACCEPTED,),
    Outcome.DELIVERED: (Event.ACCEPTED, Event.FETCHED),
    Outcome.DECLINED: (Event.DECLINED,),
    Outcome.UNCERTAIN: (Event.UNCERTAIN,),
    Outcome.DIED: (Event.WAKE_DIED,),
    Outcome.CANCELLED: (Event.WAKE_CANCELLED,),
}


class Hold(StrEnum):
    """What keeps a queued message back, apart from its recipient's policy."""

    CLAIM = "claim"  # for a moment, so that a waiting `ax ask` can take its reply and nobody is woken
    DEPTH = "depth"  # until the person lets the thread go on
    RESTORED = "restored"  # it comes from a backup, and may have been delivered since
    MOVED = "moved"  # it was for this name in another project
    GATHER = "gather"  # it is one of several answers that are to arrive together
    MACHINE = "machine"  # the person holds all mail from its sender's machine


# Only the person ends these.
LASTING_HOLDS = frozenset({Hold.DEPTH, Hold.RESTORED, Hold.MOVED, Hold.MACHINE})
# Later mail does not wait for these.
PASSED_OVER = LASTING_HOLDS | {Hold.GATHER}
_HOLD_AFTER = {Event.RESTORED: Hold.RESTORED, Event.MOVED: Hold.MOVED}


class Request(StrEnum):
    """How a message stands whose sender waits for a reply. A reply is taken however late it comes."""

    OPEN = "open"
    ANSWERED = "answered"
    CANCELLED = "cancelled"
    FAILED = "failed"


# What can befall an open request, and whether that ends it.
SETBACKS = {
    Event.TURN_FAILED: Request.OPEN,
    Event.EXITED: Request.OPEN,
    Event.INTERRUPTED: Request.FAILED,
    Event.IGNORED: Request.FAILED,
    Event.MOVED: Request.FAILED,
    Event.UNANSWERED: Request.FAILED,
    Event.UNCONFIRMED: Request.FAILED,
}


class Message(Struct, frozen=True, array_like=True):
    """One recipient's copy. Each field is the mailbox's column of the same name."""

    seq: int
    id: str
    sender: int
    recipient: int
    retry_key: str
    thread: str  # the id of its first message
    in_reply_to: str | None
    sent_at: float
    status: Status
    waiting_since: float  # for its text to be read, or after that for its acknowledgment
    expires_at: float | None = None
    due_at: float | None = None  # the time of its next deadline
    finished_at: float | None = None
    depth: int = 0  # replies in its thread since the person last let it go on
    hold: Hold | None = None
    awaited: bool = False  # a command or a program has waited for its reply
    stalled: bool = False  # it is not moving, and its sender has been told
    wake_cancelled: bool = False
    attempt: int = 0
    epoch: int = 0  # of the lease that got this attempt
    conversation: str | None = None  # that this attempt was to wake
    fetch_key: str | None = None
    steps: int = 1  # its number of events
    urgent: bool = False
    request: Request | None = None  # None for mail that expects no reply
    setback: Event | None = None  # the one that its sender was last told of
    reminded: bool = False
    last_turn: Ending | None = None  # of the turns that have ended since it was offered, read or reminded of
    chain: int = 0  # how many wakes in a row have led to it
    forwarded_from: int | None = None
    first_copy: str | None = None  # of a send to several: the id of its first message
    gather: bool = False  # their answers are to come together, in one message that has these two fields as well
    # For mail between machines.
    round: int = 0  # how often its sender's machine has forwarded it, or sent it again
    also_to: str | None = None  # its other recipients, with commas between, as its sender's machine told them
    rejection: str | None = None  # why its recipient's machine does not have it: a `Reason`, as JSON

    @property
    def is_open(self) -> bool:
        return self.request is Request.OPEN

    @property
    def is_read(self) -> bool:
        return self.status in (Status.FETCHED, Status.ACKNOWLEDGED)

    @property
    def attempt_id(self) -> str:
        return f"{self.id}.{self.attempt}"


class Parties(NamedTuple):
    sender: Kind
    recipient: Kind


# Before it is stored.


def as_reply(draft: Message, parent: Message, depth: int, hold: Hold | None) -> Message:
    return replace(draft, thread=parent.thread, in_reply_to=parent.id, depth=depth, hold=hold)


def as_sent(draft: Message, *, expects_reply: bool, awaited: bool, urgent: bool, chain: int) -> Message:
    request = Request.OPEN if expects_reply or awaited else None
    return replace(draft, request=request, awaited=awaited, urgent=urgent, chain=chain)


def as_copy(draft: Message, first_copy: str, *, gather: bool) -> Message:
    return replace(draft, first_copy=first_copy, gather=gather)


def expiring(draft: Message, ttl_seconds: float) -> Message:
    return replace(draft, expires_at=draft.sent_at + ttl_seconds)


# The gate.


def may_release(message: Message, policy: Policy, now: float) -> bool:
    """Whether its recipient, who has this policy, may have the text."""
    if message.status is not Status.QUEUED:
        return message.status not in FAILED
    return message.hold not in LASTING_HOLDS and policy is not Policy.HOLD and not has_run_out(message, now)


def has_run_out(message: Message, now: float) -> bool:
    return (expiry := _expiry(message)) is not None and expiry <= now


def _expiry(message: Message) -> float | None:
    """An answer that AX keeps back for the others has come in time."""
    return message.expires_at if message.status is Status.QUEUED and message.hold is not Hold.GATHER else None


# Steps. One that returns None is not allowed, and the message stays as it is.


def advance(message: Message, event: Event, now: float) -> Message | None:
    is_unanswered = message.status is Status.ACKNOWLEDGED and message.request in (Request.OPEN, Request.FAILED)
    before = Status.FETCHED if is_unanswered and event in _REOPENING else message.status
    if (status := NEXT.get((before, event))) is None:
        return None
    moves_on = _is_progress(message, event)
    starts_afresh = event in (Event.RETRIED, Event.FORWARDED)
    waits_anew = status in (Status.FETCHED, Status.UNCERTAIN) or starts_afresh
    moved = replace(
        message,
        status=status,
        steps=message.steps + 1,
        hold=_HOLD_AFTER.get(event),
        wake_cancelled=event is Event.WAKE_CANCELLED,
        stalled=message.stalled and not moves_on,
        waiting_since=now if waits_anew or (message.stalled and moves_on) else message.waiting_since,
        request=_request_after(message, event, status),
        setback=None if starts_afresh or event is Event.WAKE_CANCELLED else message.setback,
        reminded=message.reminded and not starts_afresh,
        last_turn=Ending.COMPLETED if event is Event.FINISHED else None,
        rejection=None,
    )
    return with_finish_time(moved, now)


def _request_after(message: Message, event: Event, status: Status) -> Request | None:
    if message.request not in (Request.OPEN, Request.FAILED, Request.CANCELLED):
        return message.request
    if event in (Event.RETRIED, Event.FORWARDED):
        return Request.OPEN
    if event is Event.CANCELLED:
        return Request.CANCELLED
    return Request.FAILED if status in FAILED or event is Event.WAKE_CANCELLED else message.request


def with_finish_time(message: Message, now: float) -> Message:
    """Retention goes by it, so an open request has none."""
    is_finished = message.status in FINISHED and not message.is_open
    return replace(message, finished_at=now if is_finished else None)


def _is_progress(message: Message, event: Event) -> bool:
    """A wake that is offered and declined over and over gets nowhere, and its sender needs telling only once."""
    if event is Event.OFFERED:
        return message.attempt == 0
    return (message.status, event) != (Status.OFFERED, Event.DECLINED)


def offer(message: Message, epoch: int, conversation: str | None, now: float) -> Message | None:
    offered = advance(message, Event.OFFERED, now)
    return offered and replace(offered, attempt=message.attempt + 1, epoch=epoch, conversation=conversation)


def fetch(message: Message, key: str, now: float) -> Message | None:
    """The same `key` finds it again, when the answer that held it was lost."""
    fetched = advance(message, Event.FETCHED, now)
    return fetched and replace(fetched, fetch_key=key)


def fetch_after_delivery(message: Message, key: str) -> Message | None:
    """A model that fetches what came with its wake may not have been given it, which the doctor wants to know."""
    return replace(message, fetch_key=key) if message.status is Status.FETCHED and not message.fetch_key else None


def retry(message: Message, ttl_seconds: float, now: float) -> Message | None:
    retried = advance(message, Event.RETRIED, now)
    return retried and replace(retried, expires_at=None if message.expires_at is None else now + ttl_seconds)


def forward(message: Message, recipient: int, ttl_seconds: float, now: float) -> Message | None:
    """It keeps its id, so whoever waits for it gets the new recipient's reply."""
    moved = advance(message, Event.FORWARDED, now)
    return moved and replace(
        moved, recipient=recipient, forwarded_from=message.recipient, expires_at=now + ttl_seconds, fetch_key=None
    )


def set_back(message: Message, setback: Event, now: float) -> Message | None:
    """None if its sender has been told of this already."""
    if not message.is_open or message.setback is setback:
        return None
    changed = replace(message, request=SETBACKS[setback], setback=setback, steps=message.steps + 1)
    return with_finish_time(changed, now)


def remind(message: Message) -> Message:
    setback = message.setback if message.setback is Event.TURN_FAILED else None
    return replace(message, reminded=True, last_turn=None, setback=setback, steps=message.steps + 1)


# Changes that are no step.


def answered(message: Message, now: float) -> Message:
    return with_finish_time(replace(message, request=message.request and Request.ANSWERED, setback=None), now)


def no_longer_awaited(message: Message, now: float) -> Message:
    return with_finish_time(replace(message, request=Request.CANCELLED), now)


def after_turn(message: Message, ending: Ending) -> Message:
    """A turn that completes shows that an earlier failure or exit has passed."""
    has_passed = ending is Ending.COMPLETED and message.is_open
    return replace(message, last_turn=ending, setback=None if has_passed else message.setback)


def with_late_event(message: Message) -> Message:
    return replace(message, steps=message.steps + 1)


def with_waiter(message: Message) -> Message:
    """Waiting makes a request of it, unless its recipient has said that it is done with it."""
    may_be_answered = message.status in UNFINISHED or message.last_turn is Ending.COMPLETED
    if message.request is None and may_be_answered:
        return replace(message, awaited=True, request=Request.OPEN, finished_at=None)
    return replace(message, awaited=True)


def without_hold(message: Message) -> Message:
    return replace(message, hold=None)


def stalled(message: Message) -> Message:
    return replace(message, stalled=True)


def waiting_since(message: Message, since: float) -> Message:
    return replace(message, waiting_since=since)


def at_depth(message: Message, depth: int) -> Message:
    return replace(message, depth=depth)


# Deadlines.


class Due(Enum):
    CLAIM_ENDS = auto()
    EXPIRY = auto()
    STALL = auto()  # its sender is told, unless its recipient has had no fair chance
    NOTICE_READ = auto()  # a notice asks for nothing, so it finishes by itself
    NOTICE_UNCERTAIN = auto()  # and it can safely be repeated


class Deadline(NamedTuple):
    at: float
    kind: Due


def next_deadline(message: Message, parties: Parties, overdue_seconds: float) -> Deadline | None:
    if message.finished_at is not None:
        return None
    deadlines = []
    if message.hold is Hold.CLAIM:
        deadlines.append(Deadline(message.waiting_since + CLAIM_SECONDS, Due.CLAIM_ENDS))
    if (expiry := _expiry(message)) is not None:
        deadlines.append(Deadline(expiry, Due.EXPIRY))
    patience = min(overdue_seconds, UNCERTAIN_SECONDS) if message.status is Status.UNCERTAIN else overdue_seconds
    if can_stall(message, parties):
        deadlines.append(Deadline(message.waiting_since + patience, Due.STALL))
    elif parties.sender is Kind.AX and message.status is Status.FETCHED:
        deadlines.append(Deadline(message.waiting_since + patience, Due.NOTICE_READ))
    elif parties.sender is Kind.AX and message.status is Status.UNCERTAIN:
        deadlines.append(Deadline(message.waiting_since + patience, Due.NOTICE_UNCERTAIN))
    return min(deadlines, key=lambda deadline: deadline.at, default=None)


def with_deadline(message: Message, at: float | None) -> Message:
    return replace(message, due_at=at)


def can_stall(message: Message, parties: Parties) -> bool:
    """The person and their scripts read their mail when they please."""
    is_explained = message.stalled or message.setback or message.hold is Hold.GATHER
    return not is_explained and parties.sender is not Kind.AX and not parties.recipient.acts_for_person


def is_spare_reply(message: Message, parties: Parties) -> bool:
    """Nobody has collected it, and it is in the log. It gives way to newer mail, and its end is no news."""
    return message.in_reply_to is not None and message.request is None and parties.recipient.acts_for_person
