"""The whole life of a request: what opens it, what can befall it, and what AX does when no answer comes.

Nothing here reads a clock or does I/O. A reply is taken however late it comes.
"""

from enum import Enum, auto

from msgspec.structs import replace

from .messages import Event, Message, Request, Standing
from .sessions import Ending

_UNANSWERED = {Standing.OPEN, Standing.FAILED, Standing.CANCELLED}
# What each step of its delivery does to a request. Any other step leaves it where it is.
_RULES: list[tuple[set[Standing], set[Event], Standing]] = [
    ({Standing.OPEN}, {Event.EXPIRED, Event.REFUSED, Event.ABANDONED, Event.WAKE_CANCELLED}, Standing.FAILED),
    (_UNANSWERED, {Event.CANCELLED}, Standing.CANCELLED),
    (_UNANSWERED, {Event.RETRIED, Event.FORWARDED}, Standing.OPEN),
]
NEXT = {(before, event): after for standings, events, after in _RULES for before in standings for event in events}
# What else can befall an open request. Its sender is told of each.
SETBACKS = {
    Event.TURN_FAILED: Standing.OPEN,
    Event.EXITED: Standing.OPEN,
    Event.INTERRUPTED: Standing.FAILED,
    Event.IGNORED: Standing.FAILED,
    Event.MOVED: Standing.FAILED,
    Event.UNANSWERED: Standing.FAILED,
    Event.UNCONFIRMED: Standing.FAILED,
}


def after_step(request: Request, event: Event) -> Request:
    if not (standing := NEXT.get((request.standing, event))):
        return request
    if standing is Standing.OPEN:
        return Request(awaited=request.awaited)
    return replace(request, standing=standing, setback=None if event is Event.WAKE_CANCELLED else request.setback)


def after_setback(request: Request, setback: Event) -> Request | None:
    """None if it has ended, or its sender has been told of this already."""
    if request.standing is not Standing.OPEN or request.setback is setback:
        return None
    return replace(request, standing=SETBACKS[setback], setback=setback)


def after_turn(request: Request, ending: Ending) -> Request:
    """A turn that completes shows that an earlier failure or exit has passed."""
    has_passed = request.setback and ending is Ending.COMPLETED and request.standing is Standing.OPEN
    return replace(request, setback=None) if has_passed else request


def reminded(request: Request) -> Request:
    return replace(request, reminded=True, setback=request.setback if request.setback is Event.TURN_FAILED else None)


def answered(request: Request) -> Request:
    return replace(request, standing=Standing.ANSWERED, setback=None)


def awaited(request: Request | None) -> Request:
    """Waiting for the reply to plain mail makes a request of it."""
    return replace(request or Request(), awaited=True)


def given_up_on(request: Request) -> Request:
    """By its sender, who will take no reply."""
    return replace(request, standing=Standing.CANCELLED)


class Action(Enum):
    """What AX does about a message that an agent has in hand when it comes to rest."""

    REMIND = auto()
    REMIND_UNREAD = auto()
    REMIND_CUT_SHORT = auto()
    REMIND_DEADLOCK = auto()
    OFFER_AGAIN = auto()
    GIVE_UP = auto()


def after_failed_turn(message: Message, *, is_notice: bool, is_too_old: bool) -> Action:
    """Text that was read is never given as new again. A notice may be, as it is no task."""
    if is_too_old and (is_notice or (message.is_read and was_reminded(message))):
        return Action.GIVE_UP
    return Action.REMIND_CUT_SHORT if message.is_read and not is_notice else Action.OFFER_AGAIN


def at_rest(message: Message, *, is_notice: bool, is_excused: bool) -> Action | None:
    """An agent `is_excused` while it waits for another."""
    is_ignored = not message.is_read and message.delivery.last_turn is Ending.COMPLETED
    if is_ignored and is_notice:
        return Action.GIVE_UP
    if message.is_open and is_ignored:
        return remind_once(message, Action.REMIND_UNREAD)
    return remind_once(message, Action.REMIND) if message.is_open and message.is_read and not is_excused else None


def remind_once(message: Message, reminder: Action) -> Action | None:
    """The request fails if the turn after its reminder brings no reply either."""
    if not was_reminded(message):
        return reminder
    return Action.GIVE_UP if message.delivery.last_turn is Ending.COMPLETED else None


def was_reminded(message: Message) -> bool:
    return message.request.reminded if message.request else message.has_event(Event.REMINDED, message.delivery.attempt)
