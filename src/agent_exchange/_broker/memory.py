"""What the broker keeps in memory rolls back with the transaction that changed it.

So all such state is in a `Table`, and its values are frozen.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")
Undo = list[Callable[[], object]]


class Table(dict[K, V]):
    """Change it only by assignment and `discard`."""

    def __init__(self, undo: Undo) -> None:
        self._undo = undo

    def __setitem__(self, key: K, value: V) -> None:
        self._undo.append(partial(dict.__setitem__, self, key, self[key]) if key in self else partial(self.pop, key))
        super().__setitem__(key, value)

    def discard(self, key: K) -> None:
        if key in self:
            self._undo.append(partial(dict.__setitem__, self, key, self.pop(key)))


class Memory:
    def __init__(self) -> None:
        self.undo: Undo = []  # for each change since the last commit
        self.tables: dict[object, Table[Any, Any]] = defaultdict(lambda: Table(self.undo))

    def roll_back(self, savepoint: int = 0) -> None:
        while len(self.undo) > savepoint:
            self.undo.pop()()
