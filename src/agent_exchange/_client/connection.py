"""One connection to the broker, and the requests that mean nothing on another, such as the hello and a lease.

Nothing here is ever repeated. A method raises OSError when the broker is absent, gone or silent, and AxError for what
the broker refuses.
"""

from __future__ import annotations

import json
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import MAX_FRAME_BYTES
from agent_exchange._system.home import Home
from agent_exchange._system.release import VERSION

if TYPE_CHECKING:
    from agent_exchange._protocol.links import Arrival, Departure
    from agent_exchange._protocol.pushes import Push
    from agent_exchange._protocol.results import About, Grant, Greeting
    from agent_exchange._protocol.sessions import Command, Milestone, Result, View
    from agent_exchange._protocol.states import Outcome
    from agent_exchange._system.process import Process

TIMEOUT_SECONDS = 10.0

_encode = json.JSONEncoder(separators=(",", ":")).encode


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

    def about(self) -> About:
        return cast("About", self._ask({"op": "about"}))

    def stop_broker(self) -> None:
        """Returns once the broker has ended."""
        self._ask({"op": "stop"})
        with suppress(ConnectionError):
            self._read_frame()

    def hello(self, token: str | None, alias: str | None, team: str = "") -> Greeting:
        speaker = {"token": token, "alias": alias, "team": team}
        return cast("Greeting", self._ask({"op": "hello", "version": VERSION, **speaker}))

    def watch(self) -> None:
        self._ask({"op": "watch"})

    def lease(self, commands: Collection[Command]) -> Grant:
        return cast("Grant", self._ask({"op": "lease", "commands": list(commands)}))

    def carry(self, link: str, members: Sequence[str]) -> None:
        self._ask({"op": "carry", "name": link, "members": members})

    def collect(self, link: str) -> list[Departure]:
        """Waits until there are packets to send."""
        self.set_timeout(None)
        return cast("list[Departure]", self._ask({"op": "collect", "name": link}))

    def relay(self, link: str, packets: Sequence[Arrival]) -> None:
        """Returns once they are committed."""
        self._ask({"op": "relay", "name": link, "packets": packets})

    # A waker does not wait for the answers to these. `pushes` raises the error of one that is refused.

    def report(self, epoch: int, view: View, process: Process, milestones: Sequence[Milestone]) -> None:
        facts = {"view": view, "process": process, "milestones": milestones}
        self.write({"op": "report", "epoch": epoch, **facts})

    def receipt(self, epoch: int, attempt: str, outcome: Outcome) -> None:
        self.write({"op": "receipt", "epoch": epoch, "attempt": attempt, "outcome": outcome})

    def done(self, epoch: int, order: int, result: Result) -> None:
        self.write({"op": "done", "epoch": epoch, "id": order, "result": result})

    def edited(self, epoch: int, paths: Sequence[str]) -> None:
        self.write({"op": "edited", "epoch": epoch, "paths": paths})

    def warned(self, epoch: int, ids: Sequence[int], *, given: bool) -> None:
        self.write({"op": "warned", "epoch": epoch, "ids": ids, "given": given})

    def pushes(self) -> Iterator[Push]:
        self.set_timeout(None)
        while True:
            if "push" in (frame := self._read_frame()):
                yield cast("Push", frame)

    # Frames.

    def write(self, request: Mapping[str, object]) -> None:
        if len(frame := _encode(request).encode()) > MAX_FRAME_BYTES:  # the broker would hang up halfway through it
            longest = max(request, key=lambda field: len(str(request[field])))
            raise AxError("too_large", f"`{longest}` is far too long. Only a message's text can be long.")
        self._socket.sendall(frame + b"\n")

    def read_answer(self) -> object:
        return self._read_frame()["ok"]

    def _ask(self, request: Mapping[str, object]) -> object:
        self.write(request)
        return self.read_answer()

    def _read_frame(self) -> dict[str, Any]:
        while (end := self._unread.find(b"\n")) < 0:
            if not (data := self._socket.recv(65_536)):
                raise ConnectionResetError("the broker closed the connection")
            self._unread += data
        frame: dict[str, Any] = json.loads(self._unread[:end])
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
