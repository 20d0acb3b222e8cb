"""What the broker keeps in memory rolls back with the transaction that changed it.

So all such state is in a `Remembered` table, and its values are frozen.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memory:
    """How to undo each change since the last commit."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def on_rollback(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def savepoint(self) -> int:
        return len(self._undo)

    def roll_back(self, savepoint: int = 0) -> None:
        while len(self._undo) > savepoint:
            self._undo.pop()()

    def commit(self) -> None:
        self._undo.clear()


class Remembered(Mapping[K, V]):
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._values: dict[K, V] = {}

    def __getitem__(self, key: K) -> V:
        return self._values[key]

    def __iter__(self) -> Iterator[K]:
        return iter(list(self._values))  # a copy, so that a caller may change the table as it goes

    def __len__(self) -> int:
        return len(self._values)

    def __setitem__(self, key: K, value: V) -> None:
        self._keep_old_value(key)
        self._values[key] = value

    def discard(self, key: K) -> None:
        if key in self._values:
            self._keep_old_value(key)
            del self._values[key]

    def _keep_old_value(self, key: K) -> None:
        if key in self._values:
            self._memory.on_rollback(partial(self._values.__setitem__, key, self._values[key]))
        else:
            self._memory.on_rollback(partial(self._values.pop, key))
