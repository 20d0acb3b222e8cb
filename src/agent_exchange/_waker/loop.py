"""One thread that runs callbacks: those posted by other threads, and those whose time has come."""

import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

Callback = Callable[[], object]


class Loop:
    def __init__(self) -> None:
        self._posted: SimpleQueue[Callback] = SimpleQueue()
        self._timers: dict[Callback, float] = {}

    def post(self, callback: Callback) -> None:
        self._posted.put(callback)

    def later(self, seconds: float, callback: Callback) -> None:
        self._timers[callback] = time.monotonic() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def next(self) -> Callback:
        while True:
            due = min(self._timers, key=self._timers.__getitem__, default=None)
            left = self._timers[due] - time.monotonic() if due else None
            if due and left is not None and left <= 0:
                del self._timers[due]
                return due
            try:
                return self._posted.get(timeout=left)
            except Empty:
                continue


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = self._pause = first
        self._longest = longest

    def next(self) -> float:
        pause, self._pause = self._pause, min(self._pause * 1.5, self._longest)
        return pause

    def reset(self) -> None:
        self._pause = self._first
