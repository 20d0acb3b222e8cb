"""The standard input and output of `claude -p` are the keeper's, and its session is in the bridge. This joins them."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from agent_exchange.adapter import Launch, Link

Frame = dict[str, Any]

_SOCKET = "stream.sock"
_EXIT_SECONDS = 5


def hold(launch: Launch) -> None:
    """The keeper's end."""
    frames: SimpleQueue[bytes] = SimpleQueue()
    has_ended = threading.Event()
    threading.Thread(target=_serve, args=[launch, frames, has_ended], daemon=True).start()
    for line in launch.pipes.output:
        if line.startswith(b'{"'):
            frames.put(line)
        else:  # such as a wrapper script's
            launch.log_output(line)
    has_ended.set()


def _serve(launch: Launch, frames: SimpleQueue[bytes], has_ended: threading.Event) -> None:
    (path := launch.socket(_SOCKET)).unlink(missing_ok=True)
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        bridge = server.accept()[0]

    def pass_on() -> None:
        with suppress(OSError):
            while True:
                bridge.sendall(frames.get())

    threading.Thread(target=pass_on, daemon=True).start()
    with suppress(OSError, ValueError):  # the keeper has closed the pipe
        for line in bridge.makefile("rb"):
            launch.pipes.input.write(line)
            launch.pipes.input.flush()
    if not has_ended.wait(_EXIT_SECONDS):
        launch.give_up("AX's MCP server has ended, and Claude Code does not restart one.")


class Stream:
    """The bridge's end. It stays open while the waker connects anew, so that no request is lost."""

    def __init__(self, launch: Launch, link: Link, handle: Callable[[Frame], None]) -> None:
        self._path = launch.socket(_SOCKET)
        self._link = link
        self._handle = handle
        self._keeper: socket.socket | None = None

    def open(self) -> None:
        if not self._keeper:
            keeper = socket.socket(socket.AF_UNIX)
            keeper.connect(str(self._path))
            self._keeper = keeper
            threading.Thread(target=self._read, args=[keeper], daemon=True).start()

    def _read(self, keeper: socket.socket) -> None:
        for line in keeper.makefile("rb"):
            with suppress(ValueError):
                self._link.soon(partial(self._handle, json.loads(line)))

    def ask(self, request: str, subtype: str) -> None:
        self._send({"type": "control_request", "request_id": request, "request": {"subtype": subtype}})

    def respond(self, request: str, response: Frame) -> None:
        self._answer({"subtype": "success", "request_id": request, "response": response})

    def refuse(self, request: str, reason: str) -> None:
        self._answer({"subtype": "error", "request_id": request, "error": reason})

    def _answer(self, answer: Frame) -> None:
        self._send({"type": "control_response", "response": answer})

    def _send(self, frame: Frame) -> None:
        assert self._keeper
        self._keeper.sendall(json.dumps(frame).encode() + b"\n")
