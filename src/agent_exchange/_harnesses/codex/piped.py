"""The waker's side of a headless Codex. It opens the thread as the TUI would, and leaves no request unanswered."""

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from agent_exchange.adapter import Launch, Link, Unavailable
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from . import GREETING, KEY_VARIABLE, OPENING
from .dialogs import Requests
from .session import CodexSession

_SIGNED_OUT = f"Codex is not signed in. Run `codex login`, or set {KEY_VARIABLE}."


class _Lines:
    """The pipes cannot be opened anew, so one thread reads them for whichever connection is the latest."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._pipes = launch, launch.pipes
        self._messages: SimpleQueue[Json | None] = SimpleQueue()
        self._has_ended = False
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._pipes.output:
            with suppress(ValueError):
                if isinstance(message := json.loads(line), dict):
                    self._messages.put(message)
                    continue
            self._launch.log_output(line)  # such as a wrapper script's
        self._has_ended = True
        self._messages.put(None)

    def listen(self) -> Callable[[], Json]:
        """What gives the next message, until this is called again."""
        self._messages.put(None)
        self._messages = messages = SimpleQueue[Json | None]()

        def receive() -> Json:
            if (self._has_ended and messages.empty()) or (message := messages.get()) is None:
                raise Unavailable
            return message

        return receive

    def send(self, message: Json) -> None:
        try:
            self._pipes.input.write(json.dumps(message).encode() + b"\n")
            self._pipes.input.flush()
        except (OSError, ValueError) as error:  # Codex has ended, or the keeper has closed the pipe
            raise Unavailable from error


class PipedSession(CodexSession):
    _dialogs_class = Requests

    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        self._lines = _Lines(launch)
        self._thread = ""

    def connect(self) -> None:
        self._rpc = Rpc(self.link, self._lines.send, self._lines.listen(), self._handle)
        try:
            self._thread = self._thread or self._begin()
        except Refused as error:
            self.launch.give_up(str(error))
            raise Unavailable from error
        self._roots = []
        self._open(self._thread)

    def _begin(self) -> str:
        self._rpc.call("initialize", **GREETING)
        self._rpc.send({"method": "initialized"})
        if key := os.environ.get(KEY_VARIABLE):
            self._rpc.call("account/login/start", type="apiKey", apiKey=key)
        account = self._rpc.call("account/read")
        if account["requiresOpenaiAuth"] and not account["account"]:
            raise Refused(_SIGNED_OUT)
        opening = self.launch.read(OPENING)
        return str(
            self._rpc.call("thread/resume" if "threadId" in opening else "thread/start", **opening)["thread"]["id"]
        )

    def _handle(self, message: Json) -> None:
        if "id" in message and "method" in message:  # of whatever thread
            self._dialogs.asked(message)
        else:
            super()._handle(message)

    def _consider(self, thread: Json) -> None:
        """Nobody can put another thread on a screen."""
        if thread["id"] != self._thread:
            self._others[thread["id"]] = thread["sessionId"] if thread.get("parentThreadId") else None

    def _restore_profile(self, thread: Json) -> None:
        """Only the TUI drops it."""
