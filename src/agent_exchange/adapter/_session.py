"""The part of an adapter that runs beside the harness, and what AX's waker offers it."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar, Unpack

from agent_exchange._protocol.results import Letter
from agent_exchange._protocol.sessions import Cause, Command, Ending, Result, View
from agent_exchange._protocol.states import Outcome
from agent_exchange._protocol.text import visible

from ._launch import Launch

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
    letter: Letter | None = None  # only while it is being offered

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
        sender = f" from {self.letter['sender']}" if self.letter else ""  # an address, which expands nothing
        when = "is urgent. Read it now" if self.urgent else "is waiting. Read it"
        then = f", then answer with {tool_prefix}reply" if self.letter and self.letter.get("expects_reply") else ""
        return f"{self.heading}{sender} {when} with {tool_prefix}get_message{then}."

    def preview(self) -> str:
        """The message, shortened and inert, for a harness that can draw text which its model does not get."""
        if not self.letter:
            return ""
        lines = visible(self.letter["text"][:_PREVIEW_CHARACTERS]).strip().splitlines()
        cut = len(self.letter["text"]) > _PREVIEW_CHARACTERS or len(lines) > _PREVIEW_LINES
        more = [f"… `ax log --thread {self.message_id}` shows the rest."] if cut else []
        return "\n".join([*(f"│ {line}" for line in lines[:_PREVIEW_LINES]), *more])

    def letter_json(self) -> str:
        """The whole message, for an API that frames it as a peer's and expands nothing in it."""
        return json.dumps(self.letter, ensure_ascii=False, separators=(",", ":"))


class Link(Protocol):
    """The waker. It calls a session from one thread, and only `soon` may be used from another."""

    @property
    def bound(self) -> str | None:
        """The conversation that the name stands for."""

    @property
    def wakes(self) -> Mapping[str, Wake]:
        """By attempt: the wakes that are out, and whose text the model has not had."""

    def show(self, **changes: Unpack[View]) -> None:
        """Mail is offered while the bound conversation is shown, with tools, and with no problem or deferral."""

    def settle(self, attempt: str, outcome: Outcome, note: str = "") -> None:
        """Record native evidence. `note` is kept with it, for a later `Session.recall`.

        Settle PENDING with a note before sending a wake. If that cannot be recorded this raises, and the wake counts
        as declined. A later note can be lost in a power cut, so a missing note proves nothing.
        """

    def turn_ended(self, ending: Ending, cause: Cause = Cause.PROVIDER, detail: str = "") -> None:
        """A turn of the bound conversation's main agent is over, whoever started it. The rest is for a failure."""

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
        """Bring the result of a command whose method returned None."""

    def now(self) -> float:
        """Seconds on the clock that `later` goes by."""

    def later(self, seconds: float, callback: Callable[[], object]) -> None:
        """Each callback has one timer, which this sets anew. A disconnection cancels it."""

    def soon(self, callback: Callable[[], object]) -> None: ...

    def listen(self, receive: Callable[[], T], handle: Callable[[T], object]) -> None:
        """Call `receive` over and over in a new thread, and `handle` with each result. An error disconnects."""


class Session:
    """Any method may raise `Unavailable` or `OSError`. The waker then disconnects, and connects again."""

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

    def bound_changed(self) -> None:
        """`link.bound` has a new value."""

    def warnings_arrived(self) -> None:
        """`link.take_warnings` may have something new."""

    def tell(self, text: str) -> None:
        """Show the person a line in the harness, where it has a way."""

    def interrupt(self) -> Result | None:
        """End the running turn. Return None if `link.finish` will bring the result.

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
