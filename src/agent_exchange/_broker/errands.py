"""One event, such as an agent's exit, can concern thousands of messages, and no other call may have to wait for that.

So beyond one slice, the event only notes which they are, and upkeep works through them in order. A message whose status
or recipient has changed by its turn is passed over, as the event is old news for it.
"""

from collections.abc import Callable

from agent_exchange._mailbox.errands import Errand, Pile
from agent_exchange._protocol.messages import Message

from .core import Broker

__all__ = ["Errand", "Pile", "begin", "carry_on", "does", "sample"]

Doer = Callable[[Broker, int, list[Message]], None]

_SLICE = 50
_DOERS: dict[str, Doer] = {}


def does(errand: Errand) -> Callable[[Doer], Doer]:
    """Marks the function that does it to some of an agent's messages."""
    return lambda doer: _DOERS.setdefault(errand, doer)


def sample(broker: Broker, agent_id: int, *piles: Pile) -> list[Message]:
    """All of them, or else more than a slice."""
    return broker.mailbox.errands.sample(agent_id, piles, _SLICE + 1)


def begin(broker: Broker, errand: Errand, agent_id: int, *piles: Pile) -> bool:
    """False if there is no such mail."""
    if not (messages := sample(broker, agent_id, *piles)):
        return False
    if len(messages) > _SLICE or broker.mailbox.errands.wait_for(agent_id):
        broker.mailbox.errands.add(errand, agent_id, piles)
    else:
        _DOERS[errand](broker, agent_id, messages)
    return True


def carry_on(broker: Broker) -> bool:
    """Does one slice. False if none was left."""
    if not (taken := broker.mailbox.errands.take(_SLICE)):
        return False
    errand, agent_id, messages = taken
    if errand in _DOERS:  # a repair may have saved a garbled row
        _DOERS[errand](broker, agent_id, messages)
    return True
