"""The dialogs that are open in a harness, and the person's answers to them.

Each gets an id of AX's own, as a harness may use its id again, and an answer must reach only what the person saw.
"""

import os
from collections.abc import Callable
from functools import partial

from agent_exchange._protocol.pushes import Order
from agent_exchange._protocol.sessions import COMMAND_SECONDS, Command, Dialog, Result
from agent_exchange.adapter import Session

from .loop import Loop

# Nobody can approve what they cannot read whole.
_DETAIL_CHARACTERS = 20_000
_TOOL_CHARACTERS = 200


class _Asked:
    def __init__(self, shown: Dialog) -> None:
        self.shown = shown
        self.order: int | None = None  # the answer whose result is still to come


class Dialogs:
    """`done` gets the id of each order and its result."""

    def __init__(self, loop: Loop, done: Callable[[int, Result], None]) -> None:
        self._loop = loop
        self._done = done
        self._open: dict[str, _Asked] = {}  # by the harness's id

    @property
    def first(self) -> Dialog | None:
        return next((asked.shown for asked in self._open.values()), None)

    def report(self, dialog: str, is_open: bool, tool: str = "", detail: str = "", answerable: bool = False) -> None:
        is_cut = len(detail) > _DETAIL_CHARACTERS
        shown = Dialog(
            id=f"dlg_{os.urandom(6).hex()}",
            tool=_encodable(tool[:_TOOL_CHARACTERS]),
            detail=_encodable(detail[:_DETAIL_CHARACTERS]) + "…" * is_cut,
            answerable=answerable and not is_cut,
        )
        if known := self._open.get(dialog):
            if is_open and known.shown | {"id": shown["id"]} == shown:
                return
            self._finish(known, Result.DONE)
        if is_open:
            self._open[dialog] = _Asked(shown)
        else:
            self._open.pop(dialog, None)

    def close_all(self, result: Result) -> None:
        """Nothing showed that an answer had closed them, so an answer that is under way gets this result."""
        while self._open:
            self._finish(self._open.popitem()[1], result)

    def answer(self, order: Order, session: Session) -> None:
        for dialog, asked in self._open.items():
            if asked.shown["id"] == order["dialog"] and asked.shown["answerable"] and asked.order is None:
                asked.order = order["id"]
                self._loop.later(COMMAND_SECONDS, partial(self._finish, asked, Result.FAILED))
                self._pass_on(dialog, asked, order, session)
                return
        self._done(order["id"], Result.NEEDLESS)

    def _pass_on(self, dialog: str, asked: _Asked, order: Order, session: Session) -> None:
        result: Result | None = Result.FAILED
        try:
            result = session.answer(dialog, order["text"] if order["command"] == Command.DENY else None)
        finally:
            if result:
                self._finish(asked, result)

    def answered(self, dialog: str, result: Result) -> None:
        if asked := self._open.get(dialog):
            self._finish(asked, result)

    def _finish(self, asked: _Asked, result: Result) -> None:
        order, asked.order = asked.order, None
        if order is not None:
            self._done(order, result)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
