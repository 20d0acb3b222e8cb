"""The words for where a message or an agent stands. They are stored and printed, so none is ever renamed."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    OFFERED = "offered"
    UNCERTAIN = "uncertain"
    ACCEPTED = "accepted"
    FETCHED = "fetched"
    ACKNOWLEDGED = "acknowledged"
    EXPIRED = "expired"
    REFUSED = "refused"
    ABANDONED = "abandoned"


# An attempt with no receipt. It bars the recipient's later mail.
OPEN = frozenset({Status.OFFERED, Status.UNCERTAIN})
# A wake is out, and the model has not had the text.
IN_FLIGHT = OPEN | {Status.ACCEPTED}
UNSEEN = IN_FLIGHT | {Status.QUEUED}
UNFINISHED = UNSEEN | {Status.FETCHED}
FAILED = frozenset({Status.EXPIRED, Status.REFUSED, Status.ABANDONED})
FINISHED = FAILED | {Status.ACKNOWLEDGED}


class Outcome(StrEnum):
    """What a waker knows about one wake."""

    PENDING = "pending"  # sent to the harness, and its receipt is still to come
    ACCEPTED = "accepted"  # the harness has taken it
    DELIVERED = "delivered"  # taken, and the model has the text, so no fetch is due
    DECLINED = "declined"  # certainly not taken
    UNCERTAIN = "uncertain"  # may have been taken
    DIED = "died"  # taken, then certainly lost before it ran
    CANCELLED = "cancelled"  # taken, then stopped by the person or run in another conversation


class ReplyOutcome(StrEnum):
    """What a reply says of the work that was asked for."""

    DONE = "done"
    FAILED = "failed"  # it cannot, or will not
    WORKING = "working"
    QUESTION = "question"
    INFO = "info"

    @property
    def is_final(self) -> bool:
        return self in (ReplyOutcome.DONE, ReplyOutcome.FAILED)


class State(StrEnum):
    STARTING = "starting"
    ASLEEP = "asleep"  # it is headless, and its harness is started when mail comes
    IDLE = "idle"
    BUSY = "busy"
    WAITING = "waiting"
    FAILED = "failed"  # it is between turns, and the last one failed
    DETACHED = "detached"
    OFFLINE = "offline"


IN_TURN = frozenset({State.BUSY, State.WAITING})


class Sleep(StrEnum):
    """What the keeper of a headless agent is to have running."""

    AWAKE = "awake"
    FALLING = "falling"  # its harness is being ended, and gets no more mail
    ASLEEP = "asleep"


class Policy(StrEnum):
    ACCEPT = "accept"
    HOLD = "hold"
    REFUSE = "refuse"
