"""The waker's connection to the broker, held and renewed by a thread of its own."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from agent_exchange._client.connection import Connection
from agent_exchange._client.dial import dial
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home
from agent_exchange._system.log import log

from .loop import Backoff, Loop

Frame = dict[str, Any]

# With more requests than this unanswered the broker is stopped, and a further send could block.
_MAX_UNANSWERED = 32


class Lease:
    """`handle` gets each push on the loop's thread, and `{"push": "granted", ...}` for each new lease."""

    def __init__(self, home: Home, token: str, loop: Loop, handle: Callable[[Frame], None]) -> None:
        self._home = home
        self._token = token
        self._loop = loop
        self._handle = handle
        self._connection: Connection | None = None
        self._epoch = 0
        self._sent = self._answered = 0

    def start(self) -> None:
        threading.Thread(target=self._hold, daemon=True).start()

    def send(self, op: str, **fields: object) -> None:
        """What does not arrive is said again under the next lease."""
        if not (connection := self._connection):
            return
        self._sent += 1
        with suppress(OSError):
            if self._sent - self._answered <= _MAX_UNANSWERED or op == "receipt":
                connection.send(op, epoch=self._epoch, **fields)
                return
        self._connection = None
        connection.interrupt()

    def _hold(self) -> None:
        pauses = Backoff(0.02, 2)
        complaint = ""
        while True:
            began = time.monotonic()
            try:
                self._serve_one()
            except (OSError, AxError) as error:
                if isinstance(error, AxError) and error.code == "unauthorized":
                    return  # the launch has ended, and the waker is on its way out
                if complaint != str(error):
                    log(f"no lease: {(complaint := str(error))}")
                if time.monotonic() - began > 1 and isinstance(error, ConnectionResetError):
                    pauses.reset()
            time.sleep(pauses.next())

    def _serve_one(self) -> None:
        connection, _ = dial(self._home, self._token)
        try:
            grant = connection.call("lease")
            connection.set_timeout(None)
            self._answered = 0
            self._loop.post(partial(self._begin, connection, grant))
            while True:
                if "push" in (frame := connection.receive()):
                    self._loop.post(partial(self._handle, frame))
                else:
                    self._answered += 1
        finally:
            connection.interrupt()
            self._loop.post(partial(self._end, connection))

    def _begin(self, connection: Connection, grant: Frame) -> None:
        self._connection, self._epoch, self._sent = connection, grant["epoch"], 0
        self._handle({"push": "granted", **grant})

    def _end(self, connection: Connection) -> None:
        """On the loop's thread, so that no send is using the descriptor."""
        self._connection = None
        connection.close()
