"""The person's orders to end the running turn. Those that come together share one result."""

from collections.abc import Callable

from agent_exchange._protocol.sessions import COMMAND_SECONDS, Ending, Result
from agent_exchange.adapter import Link, Session

from .loop import Loop
from .turns import is_same_turn


class Interrupts:
    """`done` gets the id of each order and its result."""

    def __init__(self, loop: Loop, done: Callable[[int, Result], None]) -> None:
        self.orders: list[int] = []  # whose result is still to come
        self._loop = loop
        self._done = done
        self._turn: str | None = None  # that the harness has been asked to end

    def add(self, order: int) -> None:
        if not self.orders:
            self._loop.later(COMMAND_SECONDS, self.give_up)
        self._turn = None
        self.orders.append(order)

    def pass_on(self, session: Session, link: Link) -> None:
        """A wake that is about to start a turn is waited for."""
        if not self.orders or self._turn is not None:
            return
        if link.turn is None and link.untaken and not session.queues_wakes:
            return
        result: Result | None = Result.FAILED
        try:
            result = session.interrupt()
            self._turn = link.turn or ""
        finally:
            if result:
                self.finish(result)

    def turn_ended(self, turn: str, ending: Ending | None) -> None:
        if self._turn is not None and is_same_turn(turn, self._turn):
            ran_its_course = ending in (Ending.COMPLETED, Ending.FAILED)
            self.finish(Result.NEEDLESS if ran_its_course else Result.DONE)

    def give_up(self) -> None:
        self.finish(Result.FAILED)

    def finish(self, result: Result) -> None:
        while self.orders:
            self._done(self.orders.pop(0), result)
