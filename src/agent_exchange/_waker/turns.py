"""The turn of the conversation on screen. An adapter says what its harness did, and this decides what that means."""

from collections.abc import Callable

from agent_exchange._protocol.sessions import Cause, Ending, Milestone, Result
from agent_exchange._protocol.states import State

from .dialogs import Dialogs
from .loop import Loop

# A harness can go idle a moment before it says how its turn ended.
_ENDING_SECONDS = 1.5
# Whoever waits for a turn hears of retries that go on for longer than this.
_RETRY_SECONDS = 8
_DETAIL_CHARACTERS = 200
_LAST_CHARACTERS = 400


class _Turn:
    def __init__(self, turn_id: str) -> None:
        self.id = turn_id
        self.failure: Milestone | None = None  # why it is retrying
        self.has_stopped = False
        self.presumed: Ending | None = None  # how it ended, unless the harness says


class Turns:
    """The methods are those of `Link`. `ended` gets the id of each turn that is over, and `report` each milestone."""

    def __init__(
        self,
        loop: Loop,
        dialogs: Dialogs,
        ended: Callable[[str, Ending | None], None],
        report: Callable[[Milestone], None],
    ) -> None:
        self._loop = loop
        self._ended = ended
        self._report = report
        self._turn: _Turn | None = None
        self._dialogs = dialogs
        self.last_words = ""
        self._work: set[str] = set()

    @property
    def running(self) -> str | None:
        return self._turn.id if self._turn else None

    @property
    def state(self) -> State:
        if self._dialogs.first:
            return State.WAITING
        return State.BUSY if self._turn or self._work else State.IDLE

    @property
    def takes_input(self) -> bool:
        """An Esc at a dialog can drop what waits in the turn, and so can a compaction."""
        return bool(self._turn and not self._turn.has_stopped and not self._dialogs.first and not self._work)

    def started(self, turn: str = "") -> None:
        if self._turn and self._turn.presumed:
            self._presume_ending()
        if not self._turn or self._turn.id != turn:
            self._turn, self.last_words = _Turn(turn), ""
        self._turn.has_stopped = False

    def retrying(self, cause: Cause = Cause.PROVIDER, detail: str = "", resets_at: float = 0) -> None:
        if self._turn:
            if not self._turn.failure:
                self._loop.later(_RETRY_SECONDS, self._report_retries)
            self._turn.failure = _milestone(Ending.FAILED, cause, detail, resets_at)

    def model_answered(self) -> None:
        if self._turn:
            self._turn.failure = None

    def _report_retries(self) -> None:
        if self._turn and self._turn.failure:
            self._report(self._turn.failure | {"retrying": True})

    def stopped(self, presumed: Ending | None = None) -> None:
        if self._turn and not self._turn.has_stopped:
            self._turn.has_stopped, self._turn.presumed = True, presumed
            self._loop.later(_ENDING_SECONDS, self._presume_ending)

    def _presume_ending(self) -> None:
        if self._turn and self._turn.has_stopped:
            self.ended(self._turn.presumed)

    def ended(
        self,
        ending: Ending | None,
        cause: Cause = Cause.PROVIDER,
        detail: str = "",
        turn: str = "",
        resets_at: float = 0,
    ) -> None:
        """The milestone goes first, so that the broker never finds the agent idle with its turn unexplained."""
        if ending:
            self._report(_milestone(ending, cause, detail, resets_at))
        running = self.running or ""
        if is_same_turn(turn, running):
            self._turn = None
            self._dialogs.close_all(Result.NEEDLESS)
        self._ended(turn or running, ending)

    def said(self, text: str) -> None:
        if words := _one_line(text):
            self.last_words = words if len(words) <= _LAST_CHARACTERS else f"…{words[-_LAST_CHARACTERS:]}"

    def work(self, work: str, is_running: bool) -> None:
        self._work = self._work | {work} if is_running else self._work - {work}

    def forget(self) -> None:
        """The conversation is out of sight, so nothing more is known of its turn."""
        self._turn, self._work, self.last_words = None, set(), ""
        self._dialogs.close_all(Result.FAILED)


def is_same_turn(one: str, other: str) -> bool:
    """A turn whose id is not known is whichever was running."""
    return one == other or not one or not other


def _milestone(ending: Ending, cause: Cause, detail: str, resets_at: float) -> Milestone:
    milestone = Milestone(ending=ending, cause=cause, detail=_one_line(detail)[:_DETAIL_CHARACTERS])
    return milestone | {"resets_at": resets_at} if resets_at else milestone


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())
