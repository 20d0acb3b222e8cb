"""What opens over the console's lists. A draft is never lost to a refusal."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import ClassVar, Literal, TypeVar

from rich.console import RenderableType
from rich.table import Table
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static, TextArea

from agent_exchange._cli.display import plain
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import LogEntry

from . import reading

T = TypeVar("T")

_READING_SECONDS = 0.5


class Draft(TextArea):
    """Enter is handled in turn with the other keys. As a binding, it could overtake the last of them."""

    class Finished(Message):
        pass

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "ctrl+j"):
            event.stop().prevent_default()
        if event.key == "enter":
            self.post_message(self.Finished())
        elif event.key == "ctrl+j":
            self.insert("\n")


class Compose(ModalScreen[None]):
    """It stays open unless `send` succeeds, which is given the target and the text. None leaves either box out."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "", "send"),
        Binding("ctrl+j", "", "new line"),
        Binding("escape", "dismiss", "cancel"),
    ]

    def __init__(
        self,
        heading: str,
        send: Callable[[str, str], Awaitable[object]],
        *,
        target: str | None = None,
        text: str | None = "",
    ) -> None:
        super().__init__()
        self._heading = heading
        self._send = send
        self._target = Input(target, placeholder="name, a,b,c or team/all", compact=True, select_on_focus=False)
        self._text = Draft()
        self._target.display, self._text.display = target is not None, text is not None

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(plain(self._heading, "bold"))
            yield self._target
            yield self._text
            yield Static(id="refusal")
        yield Footer()

    def on_mount(self) -> None:
        self.set_focus(self._target if self._target.display and not self._target.value else self._text)

    async def on_input_submitted(self) -> None:
        if self._text.display and not self._text.text:
            self.set_focus(self._text)
        else:
            await self.on_draft_finished()

    async def on_draft_finished(self) -> None:
        if not self.is_current:  # a second Enter
            return
        try:
            await self._send(self._target.value.strip(), self._text.text)
        except AxError as error:
            self.query_one("#refusal", Static).update(plain(error.message, "red"))
        else:
            self.dismiss()


class _Box(ModalScreen[T]):
    """A box that only shows something, and closes with a key."""

    AUTO_FOCUS = ".dialog"  # so that the arrows scroll it

    def __init__(self, *paragraphs: RenderableType) -> None:
        super().__init__()
        self._paragraphs = paragraphs

    def compose(self) -> ComposeResult:
        yield VerticalScroll(*map(Static, self._paragraphs), classes="dialog")
        yield Footer()


class Confirm(_Box[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "yes"),
        Binding("escape,n", "dismiss(False)", "no"),
    ]


class ResolveChoice(_Box[Literal["retry", "abandon"] | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "dismiss('retry')", "retry"),
        Binding("a", "dismiss('abandon')", "abandon"),
        Binding("escape", "dismiss", "cancel"),
    ]

    def __init__(self, entry: LogEntry) -> None:
        super().__init__(
            plain(f"{entry['message_id']} to {entry['recipient']} is {entry['status']}", "bold"),
            plain(entry.get("reason", ""), "yellow"),
            plain(f"\nIf {entry['recipient']} did get this message, a retry repeats it."),
        )


class Permission(_Box[bool | None]):
    """It stays with the dialog that it was opened for, whatever the agent asks next."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "approve", "yes, once"),
        Binding("n", "dismiss(False)", "no, because"),
        Binding("escape", "dismiss", "leave it open"),
    ]
    _shown_at = math.inf

    def on_mount(self) -> None:
        self._shown_at = time.monotonic()

    def action_approve(self) -> None:
        """Or a stray word such as "okay" would approve what nobody has read."""
        if time.monotonic() - self._shown_at > _READING_SECONDS:
            self.dismiss(True)


class Notice(_Box[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "close")]


class Keys(_Box[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", "close")]

    def __init__(self, keys: list[tuple[str, str]]) -> None:
        table = Table.grid(padding=(0, 2))
        for key, action in keys:
            table.add_row(plain(key, "bold"), plain(action))
        super().__init__(table)


class WholeMessage(ModalScreen[bool]):
    """One message fills the screen, and only that one is in memory. It closes with True for a reply."""

    AUTO_FOCUS = "#whole"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)", "earlier", priority=True),
        Binding("right", "turn(1)", "later", priority=True),
        Binding("m", "toggle_raw", "as typed"),
        Binding("r", "dismiss(True)", "reply"),
        Binding("escape,q", "dismiss(False)", "back"),
    ]

    def __init__(self, entry: LogEntry, load: Callable[[LogEntry, int], Awaitable[LogEntry | None]]) -> None:
        super().__init__()
        self._entry = entry
        self._load = load
        self._is_raw = False
        self._heading, self._body, self._footing = Static(id="heading"), Static(), Static(id="footing")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield VerticalScroll(self._body, self._footing, id="whole")
        yield Footer()

    async def on_mount(self) -> None:
        await self.action_turn(0)

    async def action_turn(self, step: int) -> None:
        if entry := await self._load(self._entry, step):
            self._entry = entry
            self.query_one("#whole").scroll_home(animate=False)
        self._draw()

    def action_toggle_raw(self) -> None:
        self._is_raw = not self._is_raw
        self._draw()

    def _draw(self) -> None:
        self._heading.update(reading.heading(self._entry))
        self._body.update(reading.body(self._entry["text"], is_raw=self._is_raw))
        self._footing.update(reading.footing(self._entry))
