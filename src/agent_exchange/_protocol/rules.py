"""The delivery rules. A pair that is not in the table leaves the message where it is."""

from enum import StrEnum

from .states import IN_FLIGHT, OPEN, UNSEEN, Outcome, Status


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


_UNFINISHED = UNSEEN | {Status.FETCHED}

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
    (_UNFINISHED, Event.ACKNOWLEDGED, Status.ACKNOWLEDGED),
    # Once a wake is out it may run at any time, so only queued mail expires.
    ({Status.QUEUED}, Event.EXPIRED, Status.EXPIRED),
    (UNSEEN, Event.REFUSED, Status.REFUSED),
    (_UNFINISHED | {Status.EXPIRED}, Event.ABANDONED, Status.ABANDONED),
    (_UNFINISHED | {Status.EXPIRED}, Event.RETRIED, Status.QUEUED),
]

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
