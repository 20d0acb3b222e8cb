"""The whole life of a request: what each reply and each mishap does to it, and what AX does when no answer comes.

Nothing here reads a clock or does I/O. A request ends once, and only the person opens it again. An answer that comes
after its end is still delivered, and is marked as late.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from .messages import LASTING_FAILURES, Event, Message, Request, Stage, Standing
from .sessions import Ending
from .states import ReplyOutcome

# Of an agent that has work in the background, and has said nothing of it.
SILENT_SECONDS = 120
MOST_PROMISES = 3
# The answer that fails so often ends its request. A conflict may be nobody's fault, as the base moves.
MOST_FAULTS = {Event.CHECK_FAILED: 3, Event.CONFLICTED: 6}

# What a reply does to each open request of its thread that its sender has read, and the event that it leaves there.
REPLIES = {
    ReplyOutcome.DONE: (Standing.ANSWERED, None),
    ReplyOutcome.FAILED: (Standing.FAILED, Event.GAVE_UP),
    ReplyOutcome.WORKING: (Standing.OPEN, Event.WORKING),
    ReplyOutcome.QUESTION: (Standing.OPEN, Event.QUESTION),
    ReplyOutcome.INFO: (Standing.OPEN, Event.INFO),
}
# What else can befall an open request. Its sender is told of each.
SETBACKS = {
    Event.TURN_FAILED: Standing.OPEN,
    Event.OVER_BUDGET: Standing.OPEN,
    Event.EXITED: Standing.OPEN,
    Event.INTERRUPTED: Standing.FAILED,
    Event.IGNORED: Standing.FAILED,
    Event.MOVED: Standing.FAILED,
    Event.UNANSWERED: Standing.FAILED,
    Event.ONLY_PROMISED: Standing.FAILED,
    Event.UNCONFIRMED: Standing.FAILED,
    **dict.fromkeys(LASTING_FAILURES.values(), Standing.FAILED),
}
# What each step of its delivery does to it. Any other step leaves it where it is.
_UNANSWERED = {Standing.OPEN, Standing.FAILED, Standing.CANCELLED}
_STEPS: list[tuple[set[Standing], set[Event], Standing]] = [
    ({Standing.OPEN}, {Event.EXPIRED, Event.REFUSED, Event.ABANDONED, Event.WAKE_CANCELLED}, Standing.FAILED),
    ({Standing.OPEN}, {Event.CANCELLED}, Standing.CANCELLED),
    (_UNANSWERED, {Event.RETRIED, Event.FORWARDED}, Standing.OPEN),
]
NEXT = {(before, event): after for standings, events, after in _STEPS for before in standings for event in events}


def outcome_for(asked: Message, reply: Message) -> ReplyOutcome:
    """Whatever is said to a question answers it, unless it is only word of progress."""
    outcome = reply.outcome or ReplyOutcome.DONE
    is_answer = asked.outcome is ReplyOutcome.QUESTION and outcome in (ReplyOutcome.INFO, ReplyOutcome.QUESTION)
    return ReplyOutcome.DONE if is_answer else outcome


def after_reply(request: Request, outcome: ReplyOutcome, reply_id: str, now: float) -> Request:
    standing, event = REPLIES[outcome]
    if standing is not Standing.OPEN:
        return replace(request, standing=standing, setback=event, answer=reply_id)
    if outcome is ReplyOutcome.QUESTION:
        return replace(request, stage=Stage.SILENT, promises=0)
    return replace(request, stage=Stage.PROMISED, stage_since=now) if outcome is ReplyOutcome.WORKING else request


def after_setback(request: Request, setback: Event) -> Request | None:
    """None if it has ended, or its sender has been told of this already."""
    if request.standing is not Standing.OPEN or request.setback is setback:
        return None
    return replace(request, standing=SETBACKS[setback], setback=setback)


def after_step(request: Request, event: Event) -> Request:
    match NEXT.get((request.standing, event)):
        case Standing.OPEN:
            return Request(awaited=request.awaited, gathered=request.awaits_carrier)
        case Standing.CANCELLED:
            return given_up_on(request)
        case Standing.FAILED:
            return replace(request, standing=Standing.FAILED, setback=None)
    return request


def after_turn(request: Request, ending: Ending) -> Request:
    """A turn that completes shows that an earlier failure or exit has passed."""
    has_passed = request.setback and ending is Ending.COMPLETED and request.standing is Standing.OPEN
    return replace(request, setback=None) if has_passed else request


def is_last_try(message: Message, fault: Event) -> bool:
    """Counted for its present recipient, since the person last sent it again."""
    count = 0
    for event, _ in message.events():
        count = 0 if event in (Event.RETRIED, Event.FORWARDED) else count + (event == fault)
    return count + 1 >= MOST_FAULTS[fault]


def unmended_fault(message: Message) -> Event | None:
    """Why its last answer has gone back to its recipient, unless there has been another since."""
    if not message.has_event(Event.CHECKING):
        return None
    steps = (*MOST_FAULTS, Event.CHECKING, Event.RETRIED, Event.FORWARDED)
    last = Event(next(event for event, _ in reversed(message.events()) if event in steps))
    return last if last in MOST_FAULTS else None


def awaited(request: Request | None) -> Request:
    """Waiting for the reply to plain mail makes a request of it."""
    return replace(request or Request(), awaited=True)


def given_up_on(request: Request) -> Request:
    """By its sender, who will take no reply."""
    return replace(request, standing=Standing.CANCELLED, gathered=False)


def carried_by(request: Request, carrier: str) -> Request:
    return replace(request, carrier=carrier)


# An agent has come to rest, and still owes the answer.


class Excuse(Enum):
    """What it may be waiting for. Another request counts only if the agent sent it after it had read this one.

    So no agents can wait for one another in a circle, on any number of machines: whoever sent the oldest request of
    that circle has no excuse.
    """

    ANSWER = auto()  # from an agent that can give it, or to a question about this request
    PERSON = auto()  # it may have sent them no more than a note
    ABSENTEE = auto()  # an agent that has exited, or whose answer is overdue
    BACKGROUND = auto()  # a command or a subagent of its own


class Action(Enum):
    REMIND = auto()
    REMIND_UNREAD = auto()
    REMIND_CUT_SHORT = auto()
    NUDGE = auto()  # a reminder that it may ignore, as its work is running
    BELIEVE = auto()  # its `working` is more than a promise
    OFFER_AGAIN = auto()
    GIVE_UP = auto()
    GIVE_UP_ON_PROMISES = auto()


class Rest(NamedTuple):
    since: float
    excuses: set[Excuse]
    overdue_seconds: float


def patience_ends(request: Request, rest: Rest) -> float:
    """The time until which the agent is left alone."""
    says_working = request.stage in (Stage.PROMISED, Stage.WORKING)
    if Excuse.ANSWER in rest.excuses or (says_working and Excuse.PERSON in rest.excuses):
        return math.inf
    if request.stage is Stage.SILENT and Excuse.BACKGROUND in rest.excuses:
        return rest.since + SILENT_SECONDS
    if (says_working and rest.excuses) or (request.stage is Stage.NUDGED and Excuse.BACKGROUND in rest.excuses):
        return request.stage_since + rest.overdue_seconds
    return 0


def at_rest(message: Message, rest: Rest, now: float, *, is_notice: bool) -> Action | None:
    request, has_had_turn = message.request, message.delivery.last_turn is Ending.COMPLETED
    if is_notice:
        return Action.GIVE_UP if has_had_turn else None
    if not request or request.standing is not Standing.OPEN:
        return None
    if message.is_read and request.stage is Stage.PROMISED and rest.excuses - {Excuse.ABSENTEE}:
        return Action.BELIEVE
    if message.is_read and patience_ends(request, rest) > now:
        return None
    if request.stage is Stage.REMINDED:
        return Action.GIVE_UP if has_had_turn else None
    if not message.is_read:
        return Action.REMIND_UNREAD if has_had_turn else None
    if request.stage is Stage.PROMISED and request.promises + 1 >= MOST_PROMISES:
        return Action.GIVE_UP_ON_PROMISES
    return Action.NUDGE if Excuse.BACKGROUND in rest.excuses and request.stage is not Stage.NUDGED else Action.REMIND


def after_failed_turn(message: Message, *, is_notice: bool, is_too_old: bool) -> Action:
    """Text that was read is never given as new again. A notice may be, as it is no task."""
    if is_too_old and (is_notice or (message.is_read and message.has_event(Event.REMINDED, message.delivery.attempt))):
        return Action.GIVE_UP
    return Action.REMIND_CUT_SHORT if message.is_read and not is_notice else Action.OFFER_AGAIN


def reminded(request: Request, action: Action, now: float) -> Request:
    return replace(
        request,
        stage=Stage.NUDGED if action is Action.NUDGE else Stage.REMINDED,
        stage_since=now,
        promises=request.promises + (request.stage is Stage.PROMISED),
        setback=request.setback if request.setback is Event.TURN_FAILED else None,
    )


def believed(request: Request) -> Request:
    return replace(request, stage=Stage.WORKING, promises=0)
