"""Calls that carry on across a broker's restart. One whose answer was lost is made again only if that is harmless."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, cast

from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.operations import Operation, R
from agent_exchange._protocol.wire import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES
from agent_exchange._system.home import Home

from .connection import TIMEOUT_SECONDS, Connection
from .dial import dial

if TYPE_CHECKING:
    from agent_exchange._protocol.results import Sent, SentCopy, SentToSeveral

# A long wait is made in slices, so that each restart of the broker gets its full time.
_SLICE_SECONDS = 3600


class Client:
    """Speaks as the agent whose `token` it has; else as the person, or as their script called `alias`."""

    def __init__(
        self, home: Home, token: str | None = None, alias: str | None = None, *, team: str = "", by_tool: bool = False
    ) -> None:
        self.home = home
        self.conversation: str | None = None  # where the next calls are made, if the harness says
        self._by_tool = by_tool
        self._team = team
        self._token = token
        self._alias = alias
        self._connection: Connection | None = None

    def twin(self) -> Client:
        """The same speaker on a connection of its own, for another thread."""
        return Client(self.home, self._token, self._alias, team=self._team)

    def connect(self) -> Connection:
        if not self._connection:
            self._connection = dial(self.home, self._token, self._alias, self._team)
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, operation: Operation[R]) -> R:
        if operation.keyed_by and vars(operation).get(operation.keyed_by) is None:
            operation = operation.but(**{operation.keyed_by: new_key()})
        _check_text(getattr(operation, "text", None))
        return self._request(operation, TIMEOUT_SECONDS, parks=False)

    def wait_for(self, call: Operation[R], seconds: float | None) -> R | None:
        """For a call that the broker answers when something happens. None if `seconds` pass first."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while True:
            left = _SLICE_SECONDS if deadline is None else min(max(deadline - time.monotonic(), 0.05), _SLICE_SECONDS)
            try:
                return self._request(call, left, parks=True)
            except TimeoutError:
                if deadline is not None and time.monotonic() >= deadline:
                    return None

    def _request(self, call: Operation[R], seconds: float, *, parks: bool) -> R:
        call = call.but(conversation=self.conversation, by_tool=self._by_tool)
        give_up = None if parks else time.monotonic() + TIMEOUT_SECONDS
        sent, pause = False, 0.0
        while True:
            waiting = False
            try:
                connection = self.connect()
                connection.set_timeout(seconds)
                connection.write(call)
                sent = waiting = True
                return connection.answer_to(call)
            except AxError as refusal:
                if sent and not waiting and not parks:
                    raise self._unreachable(refusal.message, call, sent) from refusal
                raise
            except PermissionError as error:
                raise self._unreachable("this process may not connect; is it in a sandbox?", call, sent) from error
            except OSError as error:
                self.close()
                if parks and waiting:
                    raise TimeoutError from error
                give_up = give_up or time.monotonic() + TIMEOUT_SECONDS
                if time.monotonic() + pause >= give_up or (sent and not call.repeatable):
                    raise self._unreachable(str(error), call, sent) from error
            except BaseException:
                self.close()  # or the answer that is still to come would be taken for the next one
                raise
            time.sleep(pause)
            pause = min(pause * 2 + 0.02, 1)

    def _unreachable(self, cause: str, call: Operation[Any], sent: bool) -> AxError:
        if sent and (key := getattr(call, "client_message_id", None)):
            return AxError(
                "outcome_unknown",
                f"the broker did not answer ({cause}), so the message may or may not be stored. "
                f"To be sure of one copy, send it again with the client_message_id (--key) {key}.",
                client_message_id=key,
            )
        advice = f"See `ax doctor` and {self.home.log}."
        return AxError("broker_unavailable", f"the broker did not answer ({cause}). {advice}")


def new_key() -> str:
    """The time comes first so that new keys land together in the mailbox's index."""
    return f"{time.time_ns() >> 20:011x}{os.urandom(6).hex()}"


def copies_in(sent: Sent | SentToSeveral, target: str) -> list[SentCopy]:
    """One for each recipient, whether the target was a group or not."""
    return cast("SentToSeveral", sent).get("messages") or [cast("SentCopy", {"target": target, **sent})]


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        return  # the broker names the mistake
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise AxError("bad_text", "the text is not valid UTF-8: it holds a lone surrogate or a stray byte.") from None
    if size > MAX_INPUT_BYTES + MAX_MESSAGE_BYTES:
        raise too_large(size, None)
