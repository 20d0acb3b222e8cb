"""Calls that carry on across a broker's restart."""

import os
import time
from collections.abc import Iterator
from typing import Any

from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.results import Progress
from agent_exchange._protocol.states import FINISHED
from agent_exchange._protocol.wire import MAX_MESSAGE_BYTES
from agent_exchange._system.home import Home

from .connection import TIMEOUT_SECONDS, Connection
from .dial import dial

# Made twice, these would not have the effect of one. Every other call has a retry key or needs none.
_NOT_REPEATABLE = ("resolve", "forget")


def new_key() -> str:
    """The time comes first so that new keys land together in the mailbox's index."""
    return f"{time.time_ns() >> 20:011x}{os.urandom(6).hex()}"


class Client:
    """Speaks as the agent whose `token` it has; else as the person, or as their script called `alias`."""

    def __init__(self, home: Home, token: str | None = None, alias: str | None = None) -> None:
        self.home = home
        self._token = token
        self._alias = alias
        self._connection: Connection | None = None
        self._greeting: dict[str, Any] = {}

    def connect(self) -> Connection:
        if not self._connection:
            self._connection, self._greeting = dial(self.home, self._token, self._alias)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def greeting(self) -> dict[str, Any]:
        """`you`, and the `message_bytes` limit."""
        if not self._connection:
            self.call("about")
        return self._greeting

    def call(self, op: str, /, **fields: Any) -> Any:
        """Make one request, with a retry key if it takes one."""
        if op in ("send", "reply"):
            _check_text(fields.get("text"))
            if fields.get("client_message_id") is None:
                fields["client_message_id"] = new_key()
        elif op == "get":
            fields.setdefault("key", new_key())
        return self._request(op, fields, TIMEOUT_SECONDS)

    def await_answer(self, op: str, seconds: float | None, /, **fields: Any) -> Any:
        """Make a request that the broker answers when something happens. None if `seconds` pass first."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while True:
            # In slices, so that each restart of the broker gets its full time.
            left = 3600 if deadline is None else min(max(deadline - time.monotonic(), 0.05), 3600)
            try:
                return self._request(op, fields, left, parked=True)
            except TimeoutError:
                if deadline is not None and time.monotonic() >= deadline:
                    return None

    def follow(self, message_id: str, seconds: float | None) -> Iterator[Progress]:
        """A message's `Progress` at each step, up to its reply or its end, or until `seconds` have passed."""
        deadline = None if seconds is None else time.monotonic() + seconds
        progress = self.call("wait", message_id=message_id)
        while progress:
            yield progress
            if "reply" in progress or progress["status"] in FINISHED:
                return
            left = None if deadline is None else deadline - time.monotonic()
            progress = self.await_answer("wait", left, message_id=message_id, seen=len(progress["events"]))

    def _request(self, op: str, fields: dict[str, Any], seconds: float, *, parked: bool = False) -> Any:
        give_up = None if parked else time.monotonic() + TIMEOUT_SECONDS
        sent, pause = False, 0.0
        while True:
            waiting = False
            try:
                connection = self.connect()
                connection.set_timeout(seconds)
                connection.send(op, **fields)
                sent = waiting = True
                return connection.receive()["ok"]
            except AxError as refusal:
                if sent and not waiting and not parked:
                    raise _unreachable(self.home, refusal.message, fields, sent) from refusal
                raise
            except PermissionError as error:
                raise _unreachable(
                    self.home, "this process may not connect; is it in a sandbox?", fields, sent
                ) from error
            except OSError as error:
                self.close()
                if parked and waiting:
                    raise TimeoutError from error
                give_up = give_up or time.monotonic() + TIMEOUT_SECONDS
                if time.monotonic() + pause >= give_up or (sent and op in _NOT_REPEATABLE):
                    raise _unreachable(self.home, str(error), fields, sent and not parked) from error
            except BaseException:
                self.close()  # or the answer that is still to come would be taken for the next one
                raise
            time.sleep(pause)
            pause = min(pause * 2 + 0.02, 1)


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        return  # the broker names the mistake
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise AxError("bad_text", "the text is not valid UTF-8: it holds a lone surrogate or a stray byte.") from None
    if size > MAX_MESSAGE_BYTES:
        raise too_large(size, None)


def _unreachable(home: Home, cause: str, fields: dict[str, Any], sent: bool) -> AxError:
    if sent and (key := fields.get("client_message_id")):
        return AxError(
            "outcome_unknown",
            f"the broker did not answer ({cause}), so the message may or may not be stored. "
            f"To be sure of one copy, send it again with the client_message_id (--key) {key}.",
            client_message_id=key,
        )
    return AxError("broker_unavailable", f"the broker did not answer ({cause}). See `ax doctor` and {home.log}.")
