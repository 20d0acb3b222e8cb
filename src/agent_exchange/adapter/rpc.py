"""JSON-RPC to a harness's backend, as a second client beside its TUI."""

import itertools
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from ._session import Link, Missing, Unavailable

Json = dict[str, Any]

_METHOD_NOT_FOUND = -32601


class Refused(Exception):
    """The backend answered with an error, so it did not do what was asked."""


class Rpc:
    """`handle` gets all that is not the answer to a `call`, on the waker's thread."""

    def __init__(
        self, link: Link, send: Callable[[Json], None], receive: Callable[[], Json], handle: Callable[[Json], object]
    ) -> None:
        self.send = send
        self._receive = receive
        self._ids = itertools.count(1)
        self._awaited: int | None = None
        self._answers: SimpleQueue[Json | None] = SimpleQueue()
        link.listen(self._next_event, handle)

    def _next_event(self) -> Json:
        try:
            while True:
                message = self._receive()
                # The backend's own requests have ids too.
                if "method" in message or self._awaited is None or message.get("id") != self._awaited:
                    return message
                self._awaited = None  # or a second answer would be taken for that of the next call
                self._answers.put(message)
        except BaseException:
            self._answers.put(None)
            raise

    def call(self, method: str, /, **params: Any) -> Any:
        self._awaited = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": self._awaited, "method": method, "params": params})
        try:
            answer = self._answers.get(timeout=60)
        except Empty:
            raise Unavailable(f"its backend did not answer {method}. AX is trying again.") from None
        if answer is None:
            raise Unavailable
        check(method, answer)
        return answer.get("result")


def check(method: str, answer: Json) -> None:
    """Raise `Missing` or `Refused` if `answer` is an error."""
    if not (error := answer.get("error")):
        return
    text = f"{error.get('message')} {error.get('data') or ''}".strip()
    # A server written with serde reports an unknown method as a bad request.
    if error.get("code") == _METHOD_NOT_FOUND or f"unknown variant `{method}`" in text:
        raise Missing(method)
    raise Refused(f"{method}: {text}")
