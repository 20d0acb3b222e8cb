"""Why mail is not moving, and what its sender is told of it. These are records: the broker words them at its edge."""

from enum import Enum, auto
from typing import NamedTuple


class Why(Enum):
    # About an agent.
    OFFLINE = auto()
    NOT_ATTACHED = auto()
    NOT_COLLECTED = auto()
    STARTING = auto()
    DETACHED = auto()
    AT_DIALOG = auto()
    BUSY = auto()
    SUSPENDED = auto()
    TURN_FAILED = auto()
    WILL_RETRY = auto()
    AWAITS = auto()
    ON_HOLD = auto()
    REFUSING = auto()
    CANNOT_WAKE = auto()
    WAKER_AWAY = auto()
    WAKER_RESTARTING = auto()
    WAKER_SILENT = auto()
    WAKER_UNSTARTABLE = auto()
    BRIDGE_GONE = auto()
    ADAPTER_SAYS = auto()
    # About a queued message.
    BEING_CLAIMED = auto()
    IN_INBOX = auto()
    NOT_PULLED = auto()
    BEHIND = auto()
    BEHIND_UNCERTAIN = auto()
    DECLINED = auto()
    TOO_DEEP = auto()
    RESTORED = auto()
    MOVED = auto()
    BEING_GATHERED = auto()
    # About a message further on.
    UNCONFIRMED = auto()
    UNCERTAIN = auto()
    UNREAD = auto()
    UNACKNOWLEDGED = auto()
    IN_HAND = auto()
    UNANSWERED = auto()
    WAKE_CANCELLED = auto()
    CAN_RETRY = auto()
    REPLY_WITHHELD = auto()
    EXPIRED = auto()
    REFUSED = auto()
    ABANDONED = auto()
    # About a request that has failed.
    INTERRUPTED = auto()
    IGNORED = auto()
    NAME_MOVED = auto()
    LEFT_UNANSWERED = auto()
    ONLY_ACKNOWLEDGED = auto()
    CAN_ASK_AGAIN = auto()
    # About a link, and mail that has to cross it. `name` is the machine.
    AWAY = auto()
    IN_TRANSIT = auto()
    ARRIVED = auto()
    NEVER_LEFT = auto()
    NEVER_CONFIRMED = auto()
    UNLINKED_BEFORE = auto()
    UNLINKED_SINCE = auto()
    LOST_THERE = auto()
    REPLY_LOST = auto()
    # Why this machine holds or rejects another's mail. `detail` is that other machine, unless it is a limit.
    MACHINE_ON_HOLD = auto()
    MACHINE_REFUSED = auto()
    NOT_SHARED = auto()
    AMBIGUOUS = auto()
    OVER_LIMIT = auto()
    UNREADABLE = auto()


class Reason(NamedTuple):
    why: Why
    name: str = ""  # the agent that it is about
    message_id: str = ""
    detail: str = ""
    machine: str = ""  # where it holds, and where its remedy is to be carried out, if not here


# The reasons for one message, in the order in which they are read. Empty when there is nothing to say.
Explanation = tuple[Reason, ...]


class News(Enum):
    # For a sender.
    FAILED = auto()  # it is expired, refused or abandoned
    UNCERTAIN = auto()
    OVERDUE = auto()
    DELAYED = auto()  # its request is still open
    NO_REPLY = auto()
    FORWARDED = auto()
    GATHERED = auto()
    # For a recipient.
    STOP = auto()
    REMINDER = auto()
    REMINDER_UNREAD = auto()
    REMINDER_CUT_SHORT = auto()
    REMINDER_DEADLOCK = auto()


class Notice(NamedTuple):
    """What AX tells one end of a message about it."""

    news: News
    message_id: str
    other_end: str
    status: str = ""
    explanation: Explanation = ()
