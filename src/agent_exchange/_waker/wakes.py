"""Accounting for wakes. Each is in the journal before it is sent, and what became of it reaches the broker."""

from collections.abc import Callable

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import Grant, OpenWake
from agent_exchange._protocol.states import OPEN, Outcome, Status
from agent_exchange._system.log import Complaints
from agent_exchange.adapter import Wake

from .journal import Entry, Journal
from .lease import Lease
from .loop import Backoff, Loop

_REWRITE_SECONDS = 2
_WRITING = "writing the journal"
# The message of a wake with one of these outcomes may still be read through it.
_STILL_OUT = (Outcome.PENDING, Outcome.UNCERTAIN, Outcome.ACCEPTED)


class Unrecorded(Exception):
    """The journal does not have a wake that was about to be sent, so it must not be."""


class Wakes:
    """`ask_for_offers` makes the waker report again, which the broker waits for after a wake has failed."""

    def __init__(
        self, journal: Journal, harness: str, lease: Lease, loop: Loop, ask_for_offers: Callable[[], None]
    ) -> None:
        self.out: dict[str, Wake] = {}  # by attempt
        self.to_recall: set[str] = set()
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
        self._send_receipt(attempt, outcome)

    def release(self, attempt: str) -> None:
        self.out.pop(attempt, None)
        self._journal.drop(attempt)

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
