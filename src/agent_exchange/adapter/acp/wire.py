"""JSON-RPC over a headless harness's pipes, a message a line. No call waits, so all that it says keeps its order."""

import itertools
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._launch import Launch
from .._session import Link

Json = dict[str, Any]

_METHOD_NOT_FOUND = -32601
_LONGEST_LINE = 64 << 20
# For the keeper to see the exit, which says more.
_EXIT_SECONDS = 5


class Wire:
    """`handle` gets the agent's requests and notifications."""

    def __init__(self, launch: Launch, link: Link, handle: Callable[[Json], object]) -> None:
        self._launch = launch
        self._link = link
        self._handle = handle
        self._ids = itertools.count(1)
        self._awaited: dict[object, Callable[[Json], object]] = {}
        self.has_ended = threading.Event()  # all of its output has been read
        link.listen(self._receive, self._dispatch)

    def request(self, method: str, params: Json, then: Callable[[Json], object]) -> None:
        """`then` gets the whole answer, which has a `result` or an `error`."""
        self._awaited[number := next(self._ids)] = then
        self._send(id=number, method=method, params=params)

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def answer(self, request: Json, result: Json) -> None:
        self._send(id=request["id"], result=result)

    def refuse(self, request: Json) -> None:
        self._send(id=request["id"], error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})

    def closed(self) -> None:
        """No more will be heard of the agent, which is probably ending."""
        self._link.show(tools=False)
        self._link.later(_EXIT_SECONDS, lambda: self._launch.give_up("It has closed its output."))

    def _send(self, **message: object) -> None:
        with suppress(OSError, ValueError):  # it is ending, and the keeper sees to that
            self._launch.pipes.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._launch.pipes.input.flush()

    def _receive(self) -> Json | None:
        if self.has_ended.is_set():
            threading.Event().wait()  # an error would be taken for a lost connection, and the harness be ended early
        while line := self._launch.pipes.output.readline(_LONGEST_LINE):
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and ("method" in message or "id" in message):
                    return message
            self._launch.log_output(line)  # such as a request to sign in
        self.has_ended.set()
        return None

    def _dispatch(self, message: Json | None) -> None:
        if message is None:
            self.closed()
        elif "method" in message:
            self._handle(message)
        elif then := self._awaited.pop(message["id"], None):
            then(message)
