"""Which of a hub's machines this one hears of: those that it has mail for, and those that someone has just asked about.

If each machine heard of every other, a hub's load would grow with the square of its fleet. So of most machines nothing
is known, not even that they are away, and a call that needs to know waits until the gateway has asked.
"""

from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._protocol.links import EVERY_MACHINE, Departure, Word

from ..core import Broker, Remembered, tick

TOPIC = "the machines that are followed"
_LINGER_SECONDS = 30
_PATIENCE_SECONDS = 3  # with a gateway that is stuck


class _Interest(Struct, frozen=True):
    shown_at: float
    is_answered: bool = False
    is_awaited: bool = True


_INTERESTS = Remembered[str, _Interest]()
_UNTOLD = Remembered[str, Word]()  # for the gateway


def follow(broker: Broker, name: str) -> None:
    if not (interest := _INTERESTS.of(broker).get(name := name.lower())):
        _INTERESTS.of(broker)[name] = _Interest(broker.now())
        _tell(broker, name, Word.FOLLOW)
    elif not interest.is_awaited:
        _INTERESTS.of(broker)[name] = replace(interest, shown_at=broker.now())


def start_over(broker: Broker) -> None:
    """With a new connection to the hub."""
    for name in {*_INTERESTS.of(broker), *broker.machines.members_with_mail()}:
        _INTERESTS.of(broker).discard(name)
        follow(broker, name)


def _tell(broker: Broker, name: str, word: Word) -> None:
    _UNTOLD.of(broker)[name] = word
    broker.out.dirty.add(TOPIC)


def next_words(broker: Broker) -> list[Departure]:
    words: list[Departure] = list(_UNTOLD.of(broker).items())
    for name, _ in words:
        _UNTOLD.of(broker).discard(name)
    return words


def take_answer(broker: Broker, name: str) -> None:
    if name in _INTERESTS.of(broker):
        _INTERESTS.of(broker)[name] = _Interest(broker.now(), is_answered=True, is_awaited=False)
        broker.out.dirty.add(TOPIC)


def is_known(broker: Broker, name: str) -> bool:
    interests = _INTERESTS.of(broker)
    return any(interests[one].is_answered for one in (name.lower(), EVERY_MACHINE) if one in interests)


def is_awaited(broker: Broker, name: str) -> bool:
    return _INTERESTS.of(broker)[name.lower()].is_awaited and not is_known(broker, name)


def is_restless(broker: Broker) -> bool:
    return any(interest.is_awaited for interest in _INTERESTS.of(broker).values())


@tick.listen
def _lose_interest(broker: Broker) -> None:
    interests, old = _INTERESTS.of(broker), set[str]()
    for name, interest in list(interests.items()):
        age = abs(broker.now() - interest.shown_at)  # the clock may have been set back
        if interest.is_awaited and age > _PATIENCE_SECONDS:
            interests[name] = _Interest(broker.now(), is_awaited=False)
            broker.out.dirty.add(TOPIC)
        elif age > _LINGER_SECONDS:
            old.add(name)
    with_mail = broker.machines.members_with_mail() if old else set()
    for name in old & with_mail:
        follow(broker, name)
    for name in old - with_mail:
        interests.discard(name)
        _tell(broker, name, Word.UNFOLLOW)
        broker.out.agents_changed = True  # so that a console which is still open asks again
