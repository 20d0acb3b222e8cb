"""What AX knows of one recipient's copy of a message: five records, each a table of the mailbox.

They are frozen. Only `delivery_rules`, `request_rules` and `crossing_rules` make changed ones.
"""

import math
from enum import StrEnum

from msgspec import Struct

from .sessions import Cause, Ending, Level
from .states import ReplyOutcome, Status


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
    FELL_BACK = "fell_back"  # it was forwarded by AX, to its recipient's `fallback`
    # These befall a request, and leave the status as it is.
    WORKING = "working"
    QUESTION = "question"
    INFO = "info"
    GAVE_UP = "gave_up"  # its recipient replied with the outcome `failed`
    CHECKING = "checking"  # its recipient has said `done`, and AX runs `check` before that counts
    CHECK_FAILED = "check_failed"
    CONFLICTED = "conflicted"
    REMINDED = "reminded"
    TURN_FAILED = "turn_failed"
    OVER_BUDGET = "over_budget"
    EXITED = "exited"
    INTERRUPTED = "interrupted"
    IGNORED = "ignored"
    UNANSWERED = "unanswered"
    ONLY_PROMISED = "only_promised"
    UNCONFIRMED = "unconfirmed"  # by its recipient's machine, within its time to live
    REFUSED_BY_POLICY = "refused_by_policy"
    CONTEXT_TOO_LONG = "context_too_long"
    NO_SUCH_MODEL = "no_such_model"
    DENIED_BY_HOOK = "denied_by_hook"


# How each failure that waiting cannot cure ends a request.
LASTING_FAILURES = {
    Cause.POLICY: Event.REFUSED_BY_POLICY,
    Cause.CONTEXT: Event.CONTEXT_TOO_LONG,
    Cause.MODEL: Event.NO_SUCH_MODEL,
    Cause.HOOK: Event.DENIED_BY_HOOK,
}


class Hold(StrEnum):
    """What keeps a queued message back, apart from its recipient's policy."""

    CLAIM = "claim"  # for a moment, so that a waiting `ax ask` can take its reply and nobody is woken
    DEPTH = "depth"  # until the person lets the thread go on
    RESTORED = "restored"  # it comes from a backup, and may have been delivered since
    MOVED = "moved"  # it was for this name in another project
    GATHER = "gather"  # it is one of several answers that are to arrive together
    MACHINE = "machine"  # the person holds all mail from its sender's machine
    CONSENT = "consent"  # its recipient has wider permissions than its sender had
    CONVERSATION = "conversation"  # it is for another conversation than the one that its `fresh` recipient is in


# Only the person ends these.
LASTING_HOLDS = frozenset({Hold.DEPTH, Hold.RESTORED, Hold.MOVED, Hold.MACHINE, Hold.CONSENT})
# Later mail does not wait for these.
PASSED_OVER = LASTING_HOLDS | {Hold.GATHER, Hold.CONVERSATION}


class Standing(StrEnum):
    """Where a request stands."""

    OPEN = "open"
    ANSWERED = "answered"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Stage(StrEnum):
    """What has last passed between AX and the recipient of an open request."""

    SILENT = "silent"
    PROMISED = "promised"  # it has said `working`
    WORKING = "working"  # and has since been seen to wait for something
    NUDGED = "nudged"  # it was reminded while it had work in the background
    REMINDED = "reminded"


class Delivery(Struct, frozen=True, array_like=True):
    """How far a message has got towards its recipient."""

    status: Status
    waiting_since: float  # for its text to be read, or after that for its acknowledgment
    timeline: str  # a line for each event: its name, its attempt and its time
    steps: int = 1  # its number of events
    expires_at: float | None = None
    due_at: float | None = None  # the time of its next deadline
    finished_at: float | None = None
    depth: int = 0  # replies in its thread since the person last let it go on
    hold: Hold | None = None
    stalled: bool = False  # it is not moving, and its sender has been told
    wake_cancelled: bool = False
    attempt: int = 0
    epoch: int = 0  # of the lease that got this attempt
    conversation: str | None = None  # that this attempt was to wake
    fetch_key: str | None = None
    last_turn: Ending | None = None  # of the turns that have ended since it was offered, read or reminded of
    forwarded_from: int | None = None
    sender_level: Level | None = None  # None if it needs nobody's consent
    has_own_ttl: bool = False  # its sender chose it


class Request(Struct, frozen=True, array_like=True):
    """Its sender waits for a reply."""

    standing: Standing = Standing.OPEN
    awaited: bool = False  # in a command or a program, and not by ending its turn
    setback: Event | None = None  # the one that its sender was last told of
    stage: Stage = Stage.SILENT
    stage_since: float = 0
    promises: int = 0  # how often in a row its recipient has said `working` with nothing to wait for
    answer: str | None = None  # the id of the reply that ended it
    gathered: bool = False  # its sender is to hear of its end together with that of others
    carrier: str | None = None  # the id of the message from AX that has told of that
    ended_at: float | None = None

    @property
    def reminded(self) -> bool:
        return self.stage is Stage.REMINDED

    @property
    def awaits_carrier(self) -> bool:
        return self.gathered and self.carrier is None


class Group(Struct, frozen=True, array_like=True):
    """It is one copy of a send to several. From AX, it is the carrier of gathered answers."""

    first_copy: str  # which has the retry key


class Crossing(Struct, frozen=True, array_like=True):
    """It is from another machine, or has been given to the link to one."""

    round: int = 0  # how often its sender's machine has forwarded it, or sent it again
    also_to: str | None = None  # its other recipients, with commas between, as its sender's machine told them
    rejection: str | None = None  # why its recipient's machine does not have it: a `Reason`, as JSON


class Message(Struct, frozen=True, array_like=True):
    """What was said, without its text, and the other four records."""

    seq: int
    id: str
    sender: int
    retry_key: str
    thread: str  # the id of its first message
    in_reply_to: str | None
    sent_at: float
    chain: int  # how many wakes in a row have led to it
    rest: int  # of a large input: how many characters follow the start of its text
    outcome: ReplyOutcome | None  # a reply with none counts as `done`
    is_late: bool  # it is the answer to a request that had ended
    # These two choose its queue, so they are stored with its delivery.
    recipient: int
    urgent: bool
    delivery: Delivery
    request: Request | None = None
    group: Group | None = None
    crossing: Crossing | None = None

    @property
    def status(self) -> Status:
        return self.delivery.status

    @property
    def is_read(self) -> bool:
        return self.delivery.status in (Status.FETCHED, Status.ACKNOWLEDGED)

    @property
    def is_finished(self) -> bool:
        return self.delivery.finished_at is not None

    @property
    def attempt_id(self) -> str:
        return f"{self.id}.{self.delivery.attempt}"

    @property
    def standing(self) -> Standing | None:
        return self.request.standing if self.request else None

    @property
    def is_open(self) -> bool:
        return self.request is not None and self.request.standing is Standing.OPEN

    @property
    def is_awaited(self) -> bool:
        return self.request is not None and self.request.awaited

    @property
    def is_final(self) -> bool:
        """For a reply: it would end a request."""
        return self.outcome is None or self.outcome.is_final

    @property
    def read_at(self) -> float:
        """By its present recipient. Infinite if it is unread."""
        at = math.inf
        for event, time in self.events():
            if event in (Event.FETCHED, Event.ACKNOWLEDGED):
                at = min(at, time)
            elif event in (Event.RETRIED, Event.FORWARDED):
                at = math.inf
        return at

    def events(self) -> list[tuple[str, float]]:
        return [(event, float(at)) for event, _, at in map(str.split, self.delivery.timeline.splitlines())]

    @property
    def has_fallen_back(self) -> bool:
        return self.has_event(Event.FELL_BACK)

    def has_event(self, event: Event, attempt: int | None = None) -> bool:
        return (f"\n{event} " if attempt is None else f"\n{event} {attempt} ") in self.delivery.timeline
