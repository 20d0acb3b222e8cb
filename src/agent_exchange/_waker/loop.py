"""All of a waker's work runs on one thread: the callbacks that other threads post, and those whose time has come."""

import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

Callback = Callable[[], object]


class Loop:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.now = clock
        self._posted: SimpleQueue[Callback] = SimpleQueue()
        self._timers: dict[Callback, float] = {}

    def post(self, callback: Callback) -> None:
        self._posted.put(callback)

    def later(self, seconds: float, callback: Callback) -> None:
        self._timers[callback] = self.now() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def next(self, *, wait: bool = True) -> Callback | None:
        """None if nothing was ready, or if the time has come to ask again."""
        first = min(self._timers, key=self._timers.__getitem__, default=None)
        left = self._timers[first] - self.now() if first else None
        if first and left is not None and left <= 0:
            del self._timers[first]
            return first
        try:
            return self._posted.get(wait, left)
        except Empty:
            return None


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = self._pause = first
        self._longest = longest

    def next(self) -> float:
        pause, self._pause = self._pause, min(self._pause * 1.5, self._longest)
        return pause

    def reset(self) -> None:
        self._pause = self._first
