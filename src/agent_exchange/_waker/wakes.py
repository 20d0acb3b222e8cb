"""Accounting for wakes. Each is in the journal before it is sent, and is followed until a turn has it."""

from collections.abc import Callable

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import Grant, OpenWake
from agent_exchange._protocol.sessions import Ending
from agent_exchange._protocol.states import OPEN, Outcome, Status
from agent_exchange._system.log import Complaints
from agent_exchange.adapter import Wake

from .journal import Entry, Journal
from .lease import Lease
from .loop import Backoff, Callback, Loop
from .turns import is_same_turn

_REWRITE_SECONDS = 2
_LOOK_SECONDS = 2
# How long the looks for a wake must have had one of these answers. For the first, that is two looks in a row.
_DOUBT_SECONDS = {Outcome.DECLINED: 1.5, Outcome.UNCERTAIN: 20}
_WRITING = "writing the journal"
# The message of a wake with one of these outcomes may still be read through it.
_STILL_OUT = (Outcome.PENDING, Outcome.UNCERTAIN, Outcome.ACCEPTED)


class Unrecorded(Exception):
    """The journal does not have a wake that was about to be sent, so it must not be."""


class Wakes:
    """`ask_for_offers` makes the waker report again, which the broker waits for after a wake has failed.

    `look` has the session find the wakes that are `overdue`.
    """

    def __init__(
        self, journal: Journal, harness: str, lease: Lease, loop: Loop, ask_for_offers: Callback, look: Callback
    ) -> None:
        self.out: dict[str, Wake] = {}  # by attempt
        self.to_recall: set[str] = set()
        self._untaken: dict[str, tuple[Outcome, float]] = {}  # each with what the looks have found, and since when
        self._taken: dict[str, str] = {}  # each with the running turn that has it
        self._look = look
        self._journal = journal
        self._harness = harness
        self._lease = lease
        self._loop = loop
        self._ask_for_offers = ask_for_offers
        self._retries = Backoff(0.25, 300)
        self._complaints = Complaints()

    @property
    def problem(self) -> str:
        cause = self._complaints.current.get(_WRITING)
        return f"AX cannot write its journal, and sends no wake without it: {cause}" if cause else ""

    def begin(self, wake: Wake) -> None:
        self.settle(wake.attempt, Outcome.PENDING)
        self.out[wake.attempt] = wake
        self.follow(wake.attempt)

    @property
    def untaken(self) -> list[Wake]:
        return [self.out[attempt] for attempt in self._untaken]

    def follow(self, attempt: str, first_look: float = _LOOK_SECONDS) -> None:
        if attempt in self.out and attempt not in self._taken:
            self._untaken[attempt] = Outcome.PENDING, self._loop.now()
            self._loop.later(first_look, self._look)

    def overdue(self, *, during_turn: bool) -> list[Wake]:
        """A wake that the harness has accepted is not due before the running turn has ended."""
        if self._untaken:
            self._loop.later(_LOOK_SECONDS, self._look)
        waiting = {wake.attempt for wake in self.untaken if during_turn and wake.outcome is Outcome.ACCEPTED}
        for attempt in waiting:
            self.found(attempt, Outcome.PENDING)
        return [wake for wake in self.untaken if wake.attempt not in waiting]

    def found(self, attempt: str, outcome: Outcome) -> None:
        if attempt not in self._untaken:
            return
        if self._untaken[attempt][0] is not outcome:
            self._untaken[attempt] = outcome, self._loop.now()
        lasted = self._loop.now() - self._untaken[attempt][1]
        if outcome is Outcome.PENDING or lasted < _DOUBT_SECONDS.get(outcome, 0):
            return
        del self._untaken[attempt]
        is_found = outcome is Outcome.ACCEPTED
        if self.out[attempt].outcome is Outcome.ACCEPTED:  # doubt takes nothing from a receipt
            outcome = {Outcome.DECLINED: Outcome.DIED, Outcome.UNCERTAIN: Outcome.ACCEPTED}.get(outcome, outcome)
        has_run = self.out[attempt].is_whole and is_found
        self.settle(attempt, Outcome.DELIVERED if has_run else outcome)

    def take(self, attempt: str, turn: str) -> None:
        if attempt in self.out:
            self._untaken.pop(attempt, None)
            self._taken[attempt] = turn
            self.settle(attempt, Outcome.DELIVERED if self.out[attempt].is_whole else Outcome.ACCEPTED)

    def turn_ended(self, turn: str, ending: Ending | None) -> None:
        for attempt in [attempt for attempt, taker in self._taken.items() if is_same_turn(taker, turn)]:
            del self._taken[attempt]
            if ending is Ending.INTERRUPTED and attempt in self.out:
                self.settle(attempt, Outcome.CANCELLED)
        if ending is Ending.INTERRUPTED:  # which can lose what waited for the turn
            self._loop.later(0, self._look)

    def settle(self, attempt: str, outcome: Outcome, note: str = "") -> None:
        known = self._journal.entries.get(attempt)
        entry = Entry(outcome, self._harness, note or (known.note if known else ""))
        if entry == known:
            return
        # After the wake, a failed write is mended later: the entry from before it still prevents a second one.
        if not self._write(lambda: self._journal.record(attempt, entry)) and outcome is Outcome.PENDING:
            raise Unrecorded
        if outcome in _STILL_OUT and attempt in self.out:
            self.out[attempt] = self.out[attempt]._replace(outcome=outcome, note=entry.note)
        else:
            self.out.pop(attempt, None)
            self._untaken.pop(attempt, None)
        self._send_receipt(attempt, outcome)

    def release(self, attempt: str) -> bool:
        """True if it may still wait in the harness."""
        self.out.pop(attempt, None)
        self._journal.drop(attempt)
        return self._untaken.pop(attempt, None) is not None

    def resume(self, grant: Grant) -> None:
        """Account for every wake that the broker has out, before any report lets it offer another."""
        self._journal.begin(grant["epoch"], {wake["attempt"] for wake in grant["unsettled"]})
        self._rewrite()
        followed, self.out = self.out, {}
        for open_wake in grant["unsettled"]:
            attempt = open_wake["attempt"]
            outcome, harness, note = self._last_known(open_wake)
            if (outcome, open_wake["status"]) != (Outcome.ACCEPTED, Status.ACCEPTED):
                self._send_receipt(attempt, outcome)
            if outcome not in _STILL_OUT:
                continue
            if harness != self._harness:  # after --new: nothing here can ask the harness that had it
                self.settle(attempt, Outcome.CANCELLED if outcome is Outcome.ACCEPTED else Outcome.UNCERTAIN)
                continue
            self.out[attempt] = Wake(attempt, open_wake["conversation"], outcome, note)
            if attempt not in followed:
                self.to_recall.add(attempt)
        self._untaken = {attempt: doubt for attempt, doubt in self._untaken.items() if attempt in self.out}

    def _last_known(self, wake: OpenWake) -> Entry:
        entry = self._journal.entries.get(wake["attempt"])
        if wake["status"] not in OPEN and (not entry or entry.outcome in _STILL_OUT):
            return (entry or Entry(Outcome.ACCEPTED, self._harness))._replace(outcome=Outcome.ACCEPTED)
        unsent = self._journal.proves_unsent(wake["attempt"], wake["epoch"])
        return entry or Entry(Outcome.DECLINED if unsent else Outcome.PENDING, self._harness)

    def _send_receipt(self, attempt: str, outcome: Outcome) -> None:
        if outcome is Outcome.PENDING:
            return
        self._lease.receipt(attempt, outcome)
        if outcome in (Outcome.DECLINED, Outcome.DIED):
            # Pause, or a wake that keeps failing would do so in a tight loop.
            self._loop.later(self._retries.next(), self._ask_for_offers)
        elif outcome is not Outcome.UNCERTAIN:
            self._retries.reset()

    def _rewrite(self) -> None:
        self._write(self._journal.save)

    def _write(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except (OSError, AxError) as error:
            self._complaints.add(_WRITING, error.strerror or error if isinstance(error, OSError) else error)
            self._loop.later(_REWRITE_SECONDS, self._rewrite)
            return False
        self._complaints.clear(_WRITING)
        return True
