"""What becomes of each wake in Codex. It waits in the queue, or is steered into a turn, until its item appears.

A wake is lost only if it is in none of those places at two looks in a row: it takes a moment to move between them.
"""

from collections.abc import Callable
from contextlib import suppress

from agent_exchange.adapter import Link, Outcome, Wake
from agent_exchange.adapter.rpc import Json, Refused

from .queue import WITH_TEXT, Queue

# Esc pauses the queue. Whoever pressed it is probably typing, so mail gives them a moment.
_GRACE_SECONDS = 3
_LOOK_SECONDS = 0.5
_IN_BETWEEN_SECONDS = 1


class Deliveries:
    """For the thread on screen. `running_turn` gives the id of the turn that is under way in it."""

    def __init__(self, link: Link, queue: Queue, thread: str, running_turn: Callable[[], str | None]) -> None:
        self._link = link
        self._queue = queue
        self._thread = thread
        self._running_turn = running_turn
        self._unseen: set[str] = set()  # handed over, and no item yet
        self._urgent: set[str] = set()
        self._missed_at: dict[str, float] = {}
        self._read_in: dict[str, str] = {}  # by attempt: the running turn that has its item
        self._paused_until = 0.0

    def steer(self, wake: Wake, turn: str) -> bool:
        """False if the turn has ended or takes no input. The wake's note is the turn's id."""
        self._link.settle(wake.attempt, Outcome.PENDING, turn)
        self._unseen.add(wake.attempt)
        with suppress(Refused):
            self._queue.steer(wake, turn)
            return True
        return False

    def start_with_text(self, wake: Wake) -> bool:
        """False unless it can have a turn of its own at once, and so overtakes nothing."""
        is_free = not self._running_turn() and not self._unseen and self._link.now() >= self._paused_until
        if not is_free or self._queue.waiting(self._thread):
            return False
        self._link.settle(wake.attempt, Outcome.PENDING, WITH_TEXT)
        self._unseen.add(wake.attempt)
        self._link.later(_LOOK_SECONDS, self._tend)
        try:
            self._queue.start_with_text(wake)
        except Refused:
            self._link.settle(wake.attempt, Outcome.PENDING, "queued")
            return False
        return True

    def enqueue(self, wake: Wake) -> None:
        self._queue.add(wake)
        self._unseen.add(wake.attempt)
        if wake.urgent:
            self._urgent = self._urgent & self._unseen | {wake.attempt}
            self._queue.put_first(self._thread, self._urgent)
        self._link.later(0 if wake.urgent else _LOOK_SECONDS, self._tend)

    def item_started(self, event: Json) -> None:
        self._unseen.discard(attempt := event["item"].get("clientId"))
        if wake := self._link.wakes.get(attempt):
            self._read_in[attempt] = event["turnId"]
            self._link.settle(attempt, Outcome.DELIVERED if wake.note == WITH_TEXT else Outcome.ACCEPTED)
        elif self._unseen - self._link.wakes.keys():  # before the turn ends, and Codex starts a needless wake
            self.drop_stale()

    def turn_completed(self, turn: Json, *, by_ax: bool) -> None:
        interrupted = turn["status"] == "interrupted"
        read_in, self._read_in = self._read_in, {}
        self._paused_until = self._link.now() + (_GRACE_SECONDS if interrupted and not by_ax else 0)
        for wake in list(self._link.wakes.values()) if interrupted else ():
            if read_in.get(wake.attempt) == turn["id"]:
                self._link.settle(wake.attempt, Outcome.CANCELLED)
            elif wake.note == turn["id"] and wake.attempt in self._unseen:
                self._link.settle(wake.attempt, self._locate(wake) or Outcome.DIED)
        if self._unseen:
            self._link.later(_LOOK_SECONDS, self._tend)

    def _tend(self) -> None:
        """Until every wake has appeared: drop the needless, start a paused queue, and account for the lost."""
        if self._unseen - self._link.wakes.keys():
            self.drop_stale()
        if self._unseen and not self._running_turn():
            waiting = self._queue.waiting(self._thread)
            head = next(iter(waiting), "")
            if head in self._link.wakes and self._link.now() >= self._paused_until:
                self._queue.start(self._thread, waiting[head])
            for attempt in self._unseen - waiting.keys():
                self._missed_at.setdefault(attempt, self._link.now())
        for attempt, missed_at in list(self._missed_at.items()):
            if self._link.now() - missed_at >= _IN_BETWEEN_SECONDS:
                self._look_again(attempt)
        if self._unseen:
            self._link.later(_LOOK_SECONDS, self._tend)

    def _look_again(self, attempt: str) -> None:
        del self._missed_at[attempt]
        if attempt in self._unseen and (wake := self._link.wakes.get(attempt)):
            # One with its text joins a turn that began at the same moment.
            may_yet_appear = (turn := self._running_turn()) and wake.note in (turn, WITH_TEXT)
            if not (outcome := self._locate(wake)) and not may_yet_appear:
                outcome = Outcome.DIED if wake.outcome is Outcome.ACCEPTED else Outcome.DECLINED
            if outcome:
                self._link.settle(attempt, outcome)

    def _locate(self, wake: Wake) -> Outcome | None:
        """None if Codex has no sign of it."""
        if wake.attempt in self._queue.waiting(wake.conversation):
            return Outcome.ACCEPTED
        outcome, turn = self._queue.trace(wake)
        if outcome is Outcome.DECLINED:
            return None
        self._unseen.discard(wake.attempt)
        self._read_in[wake.attempt] = turn
        # A search that was cut short takes nothing from an earlier receipt.
        return Outcome.ACCEPTED if (outcome, wake.outcome) == (Outcome.UNCERTAIN, Outcome.ACCEPTED) else outcome

    def recall(self, wake: Wake) -> Outcome:
        if wake.conversation != self._thread and self._queue.withdraw(wake):
            return Outcome.DIED
        self._unseen.add(wake.attempt)
        self._link.later(_LOOK_SECONDS, self._tend)
        if not (outcome := self._locate(wake)):
            self._missed_at[wake.attempt] = self._link.now()
        return outcome or wake.outcome

    def leave(self) -> None:
        """A wake that stayed in a thread which is off screen would run there, with its dialogs hidden."""
        self.withdraw(lambda wake: wake.conversation == self._thread)
        self._unseen.clear()

    def drop_stale(self) -> None:
        """A wake whose message has been read, cancelled or offered again would cost a turn, or block a paused queue."""
        self._queue.drop_wakes(self._thread, keep=self._link.wakes)
        self._unseen &= self._link.wakes.keys()

    def withdraw(self, unwanted: Callable[[Wake], bool]) -> None:
        """Take waiting wakes back, so that they are offered again. The last goes first, or it might start meanwhile."""
        for wake in reversed([wake for wake in self._link.wakes.values() if unwanted(wake)]):
            if self._queue.withdraw(wake):
                self._link.settle(wake.attempt, Outcome.DIED)
