"""One connection to the broker. Nothing here is ever repeated.

A method raises OSError when the broker is absent, gone or silent, and AxError for what the broker refuses.
"""

from __future__ import annotations

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Operation, R, Stop
from agent_exchange._protocol.wire import MAX_FRAME_BYTES, as_frame
from agent_exchange._system.home import Home

if TYPE_CHECKING:
    from agent_exchange._protocol.pushes import Push

TIMEOUT_SECONDS = 10.0


class Connection:
    def __init__(self, home: Home) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._unread = bytearray()
        try:
            self._socket.settimeout(TIMEOUT_SECONDS)
            self._socket.connect(str(home.socket))
        except OSError:
            self._socket.close()
            raise

    def call(self, operation: Operation[R], seconds: float | None = TIMEOUT_SECONDS) -> R:
        self.set_timeout(seconds)
        self.write(operation)
        return self.answer_to(operation)

    def stop_broker(self) -> None:
        """Returns once the broker has ended."""
        self.call(Stop())
        with suppress(ConnectionError):
            self._read_frame()

    def pushes(self) -> Iterator[Push]:
        """It raises the error of any call that was written, and is refused."""
        self.set_timeout(None)
        while True:
            if "push" in (frame := self._read_frame()):
                yield cast("Push", frame)

    def write(self, operation: Operation[Any]) -> None:
        fields = {"op": operation.op, **vars(operation)}
        if len(frame := as_frame(fields)) > MAX_FRAME_BYTES:  # the broker would hang up halfway through it
            longest = max(fields, key=lambda field: len(str(fields[field])))
            raise AxError("too_large", f"`{longest}` is far too long. Only a message's text can be long.")
        self._socket.sendall(frame)

    def answer_to(self, operation: Operation[R]) -> R:
        return cast(R, self._read_frame()["ok"])

    def _read_frame(self) -> dict[str, Any]:
        while (end := self._unread.find(b"\n")) < 0:
            if not (data := self._socket.recv(65_536)):
                raise ConnectionResetError("the broker closed the connection")
            self._unread += data
        frame: dict[str, Any] = json.loads(self._unread[:end].decode())
        del self._unread[: end + 1]
        if "error" in frame:
            raise AxError(frame["error"], frame["message"])
        return frame

    def set_timeout(self, seconds: float | None) -> None:
        if seconds != self._socket.gettimeout():
            self._socket.settimeout(seconds)

    def shut_down(self) -> None:
        """End a read or a write that another thread is in."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
