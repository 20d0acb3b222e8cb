"""The part of an adapter that runs beside the harness, and what AX's waker offers it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, Unpack

from agent_exchange._protocol.sessions import Cause, Command, Ending, Result, Shown, Tokens
from agent_exchange._protocol.states import Outcome, State
from agent_exchange._protocol.text import visible
from agent_exchange._protocol.wire import for_model

from ._launch import Launch

if TYPE_CHECKING:  # a bridge lists its tools sooner without it
    from agent_exchange._protocol.results import Letter

T = TypeVar("T")

_PREVIEW_CHARACTERS = 1500
_PREVIEW_LINES = 20


class Unavailable(Exception):
    """The harness cannot be reached just now, and the waker will try again. Any text is shown to the person."""


class Missing(Exception):
    """This version of the harness lacks a native call that the adapter needs. The text is the call's name."""


class Wake(NamedTuple):
    """One attempt to hand one message over."""

    attempt: str  # the message's id, a dot and a number
    conversation: str
    outcome: Outcome = Outcome.PENDING  # the last that was known
    note: str = ""  # see `Link.settle`
    letter: "Letter | None" = None  # only while it is being offered
    is_whole: bool = False  # `text` holds the message, which is a notice in AX's own words

    @property
    def message_id(self) -> str:
        return self.attempt.partition(".")[0]

    @property
    def heading(self) -> str:
        """Differs for each attempt, so that it can be looked for in the harness's records."""
        return f"AX message {self.message_id} (wake {self.attempt.partition('.')[2]})"

    @property
    def urgent(self) -> bool:
        """It should join a running turn at the next tool boundary, but never close a dialog."""
        return bool(self.letter and self.letter.get("urgent"))

    def text(self, tool_prefix: str) -> str:
        """The fixed wake. It holds nothing of the peer's, so it may go through a user-prompt API."""
        if self.is_whole and self.letter:
            return f"{self.heading} says: {self.letter['text']}"
        sender = f" from {self.letter['sender']}" if self.letter else ""  # an address, which expands nothing
        when = "is urgent. Read it now" if self.urgent else "is waiting. Read it"
        then = f", then answer with {tool_prefix}reply" if self.letter and self.letter.get("expects_reply") else ""
        return f"{self.heading}{sender} {when} with {tool_prefix}get_message{then}."

    def preview(self) -> str:
        """The message, shortened and inert, for a harness that can draw text which its model does not get."""
        if not self.letter or self.is_whole:
            return ""
        lines = visible(self.letter["text"][:_PREVIEW_CHARACTERS]).strip().splitlines()
        cut = len(self.letter["text"]) > _PREVIEW_CHARACTERS or len(lines) > _PREVIEW_LINES
        more = [f"… `ax log --thread {self.message_id}` shows the rest."] if cut else []
        return "\n".join([*(f"│ {line}" for line in lines[:_PREVIEW_LINES]), *more])

    def letter_json(self) -> str:
        """The whole message, for an API that frames it as a peer's and expands nothing in it."""
        return for_model(self.letter)


class Link(Protocol):
    """The waker. It calls a session from one thread, and only `soon` may be used from another.

    A session says what its harness did in the conversation on screen, and the waker keeps the timers and the rules.
    The waker forgets the turn, dialogs and work at a disconnection, and when another conversation is shown.
    """

    @property
    def bound(self) -> str | None:
        """The conversation that the name stands for."""

    @property
    def wakes(self) -> Mapping[str, Wake]:
        """By attempt: the wakes that are out, and whose text the model has not had."""

    @property
    def untaken(self) -> Sequence[Wake]:
        """Those of them that no turn is known to have had."""

    @property
    def turn(self) -> str | None:
        """The id of the running turn, which is empty if it has none. None between turns."""

    @property
    def state(self) -> State:
        """WAITING while a dialog is open, BUSY during a turn or other work, and otherwise IDLE."""

    @property
    def interrupting(self) -> bool:
        """The result of an interrupt is still to come."""

    def show(self, **changes: Unpack[Shown]) -> None:
        """Mail is offered while the bound conversation is shown, with tools, and with no problem or deferral."""

    def settle(self, attempt: str, outcome: Outcome, note: str = "") -> None:
        """Record native evidence. `note` is kept with it, for a later `Session.recall`.

        Settle PENDING with a note before sending a wake. If that cannot be recorded this raises, and the wake counts
        as declined. A later note can be lost in a power cut, so a missing note proves nothing.
        """

    def taken(self, attempt: str, turn: str = "") -> None:
        """The running turn has this wake. So it is ACCEPTED, and CANCELLED if the person interrupts that turn."""

    def found(self, attempt: str, outcome: Outcome) -> None:
        """Answer `Session.find`: PENDING if it may yet run, DECLINED for no sign of it, and UNCERTAIN for no telling.

        A wake takes a moment to move inside a harness, so the last two count only once they have lasted.
        """

    def turn_started(self, turn: str = "") -> None:
        """A turn of the main agent is running, whoever started it. Give its id if its end can follow the next start."""

    def turn_retrying(self, cause: Cause = Cause.PROVIDER, detail: str = "", resets_at: float = 0) -> None:
        """A request of the model has failed, and the harness will make it again."""

    def model_answered(self) -> None:
        """The retries are over."""

    def turn_stopped(self, presumed: Ending | None = None) -> None:
        """The harness has gone idle. If it does not say soon how the turn ended, it ended as presumed."""

    def turn_ended(
        self,
        ending: Ending | None,
        cause: Cause = Cause.PROVIDER,
        detail: str = "",
        turn: str = "",
        resets_at: float = 0,
    ) -> None:
        """Its dialogs end with it. None if it was no turn of the agent after all. The cause is for a failure.

        `resets_at` is the time at which a limit ends, in seconds since 1970, where the harness gives one.
        """

    def said(self, text: str) -> None:
        """The main agent has said this to its person. The end of the last text of a turn is kept."""

    def spent(self, tokens: Tokens) -> None:
        """The harness says that it has used this many more tokens, also for a subagent. Never an estimate."""

    def dialog(self, dialog: str, is_open: bool, tool: str = "", detail: str = "", answerable: bool = False) -> None:
        """The harness asks the person something, or no longer does. `dialog` is any id.

        `detail` is the whole command, path or question. It is `answerable` if `Session.answer` can grant just that.
        """

    def answered(self, dialog: str, result: Result) -> None:
        """Bring a result of `Session.answer` other than DONE. Call this before the dialog is reported closed."""

    def work(self, work: str, is_running: bool) -> None:
        """Something other than a turn keeps the harness busy, such as a compaction. `work` is any id."""

    def compacted(self) -> None:
        """The bound conversation has been replaced by a summary."""

    def edited(self, paths: Iterable[str]) -> None:
        """The harness has finished changing these files. A relative path is taken from its folder. It never waits."""

    def take_warnings(self) -> str:
        """The warnings that wait for the running turn, if any. The caller is to give them to the main agent's model.

        They come only after `show(takes_warnings=True)`, which needs a way that can never start a turn, and that
        expands nothing. Those that are not taken during the turn go with the agent's next letter or tool result.
        """

    def finish(self, command: Command, result: Result) -> None:
        """Bring the result of a command whose method returned None, where no end of a turn will."""

    def now(self) -> float:
        """Seconds on the clock that `later` goes by."""

    def later(self, seconds: float, callback: Callable[[], object]) -> None:
        """Each callback has one timer, which this sets anew. A disconnection cancels it."""

    def soon(self, callback: Callable[[], object]) -> None: ...

    def listen(self, receive: Callable[[], T], handle: Callable[[T], object]) -> None:
        """Call `receive` over and over in a new thread, and `handle` with each result. An error disconnects."""


class Session:
    """Any method may raise `Unavailable` or `OSError`. The waker then disconnects, and connects again."""

    # False if a wake cannot safely wait in the harness. Mail then waits in AX until the harness is idle.
    queues_wakes: ClassVar[bool] = True

    def __init__(self, launch: Launch, link: Link) -> None:
        self.launch = launch
        self.link = link

    def connect(self) -> None:
        """Reach the harness, and `show` how it stands."""

    def disconnect(self) -> None:
        """Undo `connect`, which may have failed half-way, and end each `receive` that is under way."""

    def wake(self, wake: Wake) -> Outcome:
        """After PENDING, `settle` brings the receipt. An exception means UNCERTAIN."""
        raise NotImplementedError

    def recall(self, wake: Wake) -> Outcome:
        """What native evidence says about a wake from before the last connection. Never a guess."""
        return Outcome.ACCEPTED if wake.outcome is Outcome.ACCEPTED else Outcome.UNCERTAIN

    def find(self, wakes: Sequence[Wake]) -> None:
        """These should have been confirmed, or have started a turn. Look for each, and tell `link.found`."""
        for wake in wakes:
            self.link.found(wake.attempt, wake.outcome)

    def drop_stale(self) -> None:
        """An untaken wake has left `link.wakes`, as its message was read or cancelled. It would only cost a turn."""

    def bound_changed(self) -> None:
        """`link.bound` has a new value."""

    def warnings_arrived(self) -> None:
        """`link.take_warnings` may have something new."""

    def tell(self, text: str) -> None:
        """Show the person a line in the harness, where it has a way."""

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        """Answer this open dialog with "yes, once", or with "no" and the reason `denial`. The turn is to go on.

        Return None once the harness has been told: the dialog's closing is the result. NEEDLESS if it is too late.
        """
        return Result.UNSUPPORTED

    def interrupt(self) -> Result | None:
        """End the running turn. Return None once the harness has been asked to: the turn's end is the result.

        No wake may be lost by it. Where the harness allows, take the waiting ones back and settle them as DIED, so
        that the person's own message can come first.
        """
        return Result.UNSUPPORTED

    def close(self) -> None:
        """The harness has ended. Settle what its end did to `link.wakes`."""


class BridgeSession(Session):
    """A session that runs inside the bridge, and so can speak MCP to the harness."""

    capabilities: Mapping[str, Any] = {}
    # Set by the bridge. Sends an MCP notification, given its method and params.
    notify: Callable[[str, Mapping[str, Any]], None]

    def tools_listed(self) -> None:
        self.link.show(tools=True)

    def named_by_model(self, attempt: str) -> None:
        """The model has fetched, answered or acknowledged this wake's message by its id."""

    def hook(self, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> str | None:
        """Answer a call of the unlisted tool `hook`. None refuses it."""
        return None
