"""One connection to the broker."""

import json
import socket
from typing import Any

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home

TIMEOUT_SECONDS = 10.0

_encode = json.JSONEncoder(separators=(",", ":")).encode


class Connection:
    """Raises OSError when the broker is absent, gone or silent, and AxError for what it refuses."""

    def __init__(self, home: Home) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._unread = bytearray()
        try:
            self._socket.settimeout(TIMEOUT_SECONDS)
            self._socket.connect(str(home.socket))
        except OSError:
            self._socket.close()
            raise

    def set_timeout(self, seconds: float | None) -> None:
        if seconds != self._socket.gettimeout():
            self._socket.settimeout(seconds)

    def send(self, op: str, **fields: object) -> None:
        self._socket.sendall(_encode({"op": op, **fields}).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        while (end := self._unread.find(b"\n")) < 0:
            if not (data := self._socket.recv(65_536)):
                raise ConnectionResetError("the broker closed the connection")
            self._unread += data
        frame: dict[str, Any] = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        if "error" in frame:
            raise AxError(frame["error"], frame["message"])
        return frame

    def call(self, op: str, **fields: object) -> Any:
        self.send(op, **fields)
        return self.receive()["ok"]

    def interrupt(self) -> None:
        """End a `receive` that another thread is in."""
        try:
            self._socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            return

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
