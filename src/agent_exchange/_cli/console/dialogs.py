"""The console's two dialogs. A draft is never lost to a refusal."""

from collections.abc import Awaitable, Callable
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Footer, Static, TextArea

from agent_exchange._cli.display import plain
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import LogEntry


class Compose(ModalScreen[None]):
    """It stays open, with the draft, unless `send` succeeds."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "send", "send", priority=True),
        Binding("ctrl+j", "new_line", "new line", priority=True),
        Binding("escape", "dismiss", "cancel"),
    ]

    def __init__(self, heading: str, send: Callable[[str], Awaitable[object]]) -> None:
        super().__init__()
        self._heading = heading
        self._send = send

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(plain(self._heading, "bold"))
            yield TextArea()
            yield Static(id="refusal")
        yield Footer()

    def action_new_line(self) -> None:
        self.query_one(TextArea).insert("\n")

    async def action_send(self) -> None:
        try:
            await self._send(self.query_one(TextArea).text)
        except AxError as error:
            self.query_one("#refusal", Static).update(plain(error.message, "red"))
        else:
            self.dismiss()


class Resolve(ModalScreen[Literal["retry", "abandon"] | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "dismiss('retry')", "retry"),
        Binding("a", "dismiss('abandon')", "abandon"),
        Binding("escape", "dismiss", "cancel"),
    ]

    def __init__(self, entry: LogEntry) -> None:
        super().__init__()
        self._entry = entry

    def compose(self) -> ComposeResult:
        entry = self._entry
        with Vertical(classes="dialog"):
            yield Static(plain(f"{entry['message_id']} to {entry['recipient']} is {entry['status']}", "bold"))
            yield Static(plain(entry.get("reason", ""), "yellow"))
            yield Static(plain(f"\nIf {entry['recipient']} did get this message, a retry repeats it."))
        yield Footer()
