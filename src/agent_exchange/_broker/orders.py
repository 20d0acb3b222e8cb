"""Giving a waker a command. Each gets exactly one result, even if the waker goes or never answers."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from agent_exchange._protocol.pushes import Order
from agent_exchange._protocol.sessions import Command, Result

from .context import Connection, Context
from .memory import Remembered
from .presence import Presences

# Less than a client waits for its answer.
_PATIENCE_SECONDS = 7


class _Given(NamedTuple):
    lease: Connection
    until: float
    then: Callable[[Result], object]


class Orders:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._context = context
        self._presences = presences
        self._ids = itertools.count(1)
        self._given = Remembered[int, _Given](context.memory)

    def give(self, agent_id: int, command: Command, then: Callable[[Result], object], text: str = "") -> None:
        presence = self._presences[agent_id]
        if not presence.lease:
            then(Result.FAILED)
        elif command not in (presence.commands or ()):
            then(Result.UNSUPPORTED)
        else:
            self._given[order := next(self._ids)] = _Given(
                presence.lease, self._context.now() + _PATIENCE_SECONDS, then
            )
            self._context.push(presence.lease, Order(push="command", id=order, command=command, text=text))

    def finish(self, lease: Connection, order: int, result: Result) -> None:
        if (given := self._given.get(order)) and given.lease is lease:
            self._given.discard(order)
            given.then(result)

    def any_unanswered(self) -> bool:
        return bool(self._given)

    def fail_unanswered(self) -> None:
        for order, given in list(self._given.items()):
            if not given.lease.is_open or given.until <= self._context.now():
                self.finish(given.lease, order, Result.FAILED)
