"""The waker's connection to the broker. It is renewed after any failure, for as long as the waker runs.

One thread reads and another writes, so neither a stopped broker nor any number of receipts can hold the waker up.
What does not arrive is said again under the next lease.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Protocol

from agent_exchange._client.connection import Connection
from agent_exchange._client.dial import dial
from agent_exchange._protocol import operations
from agent_exchange._protocol.operations import Done, Edited, Operation, Receipt, Report, Warned
from agent_exchange._protocol.pushes import Push
from agent_exchange._protocol.results import Grant
from agent_exchange._protocol.sessions import Command, Milestone, Result, View
from agent_exchange._protocol.states import Outcome
from agent_exchange._system.home import Home
from agent_exchange._system.log import Complaints
from agent_exchange._system.process import Process

from .loop import Backoff, Loop

_Write = Callable[[int], Operation[None] | None]  # given the lease's epoch. Its answer is not waited for


class Holder(Protocol):
    """Called on the loop's thread."""

    def granted(self, grant: Grant) -> None: ...
    def pushed(self, push: Push) -> None: ...


class Lease:
    def __init__(self, home: Home, token: str, commands: Collection[Command], loop: Loop) -> None:
        self._home = home
        self._token = token
        self._commands = commands
        self._loop = loop
        self._writes: SimpleQueue[_Write | None] | None = None

    def start(self, holder: Holder) -> None:
        threading.Thread(target=self._hold, args=[holder], daemon=True).start()

    def report(self, view: View, process: Process, milestones: Sequence[Milestone]) -> None:
        self._write(lambda epoch: Report(epoch, view, process, tuple(milestones)))

    def receipt(self, attempt: str, outcome: Outcome) -> None:
        self._write(lambda epoch: Receipt(epoch, attempt, outcome))

    def done(self, order: int, result: Result) -> None:
        self._write(lambda epoch: Done(epoch, order, result))

    def edited(self, paths: Sequence[str]) -> None:
        self._write(lambda epoch: Edited(epoch, list(paths)))

    def warned(self, ids: Sequence[int], *, given: bool) -> None:
        self._write(lambda epoch: Warned(epoch, list(ids), given))

    def flush(self, seconds: float) -> None:
        """Wait until all that has been said is written."""
        if self._writes:
            written = threading.Event()
            self._write(lambda epoch: written.set())
            written.wait(seconds)

    def _write(self, write: _Write) -> None:
        if self._writes:
            self._writes.put(write)

    def _hold(self, holder: Holder) -> None:
        pauses, complaints = Backoff(0.02, 2), Complaints()
        while True:
            began = time.monotonic()
            try:
                self._serve_one(holder)
            except Exception as error:  # even `unauthorized`: a repaired mailbox knows the launch again
                complaints.add("holding the lease", error)
                if time.monotonic() - began > 1 and isinstance(error, ConnectionResetError):
                    pauses.reset()
            time.sleep(pauses.next())

    def _serve_one(self, holder: Holder) -> None:
        connection = dial(self._home, self._token)
        with connection:
            grant = connection.call(operations.Lease(tuple(self._commands)))
            connection.set_timeout(None)
            writes: SimpleQueue[_Write | None] = SimpleQueue()
            writer = threading.Thread(target=_write_all, args=[connection, grant["epoch"], writes], daemon=True)
            writer.start()
            try:
                self._loop.post(partial(self._begin, writes, holder, grant))
                for push in connection.pushes():
                    self._loop.post(partial(holder.pushed, push))
            finally:
                self._loop.post(self._end)
                connection.shut_down()
                writes.put(None)
                writer.join()

    def _begin(self, writes: "SimpleQueue[_Write | None]", holder: Holder, grant: Grant) -> None:
        self._writes = writes
        holder.granted(grant)

    def _end(self) -> None:
        self._writes = None


def _write_all(connection: Connection, epoch: int, writes: "SimpleQueue[_Write | None]") -> None:
    with suppress(OSError):
        for write in iter(writes.get, None):
            if call := write(epoch):
                connection.write(call)
    connection.shut_down()  # so that the reader starts afresh
