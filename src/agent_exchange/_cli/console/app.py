"""The console's screen and keys. It redraws when the broker says that something has changed."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar, Literal, TypeVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.message import Message
from textual.widgets import DataTable, Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from agent_exchange._cli.display import plain
from agent_exchange._client import Client, copies_in, new_key
from agent_exchange._client.history import watch
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import AgentInfo, Sent, SentToSeveral
from agent_exchange._protocol.states import Policy
from agent_exchange._protocol.text import visible
from agent_exchange.adapter._registry import fill_in_names

from . import snapshot, views
from .dialogs import Compose, Resolve

T = TypeVar("T")

_REDRAW_SECONDS = 0.05


class Changed(Message):
    pass


class Inbox(App[None]):
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "#threads, TextArea"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "write", "write"),
        Binding("r", "reply", "reply"),
        Binding("d", "done", "done"),
        Binding("h", "hold", "hold"),
        Binding("x", "resolve", "resolve"),
        Binding("b", "rebind", "rebind"),
        Binding("s", "stuck", "stuck"),
        Binding("slash", "search", "find"),
        Binding("q", "quit", "quit"),
        Binding("escape", "show_all", show=False),
    ]

    def __init__(self, client: Client, listener: Client) -> None:
        super().__init__()
        self._client, self._listener = client, listener
        self._client_in_use = asyncio.Lock()
        self._stale = asyncio.Event()
        self._agents: list[AgentInfo] = []
        self._thread: snapshot.Thread | None = None
        self._only_stuck = False
        self._roster: DataTable[Text] = DataTable(id="agents", cursor_type="row")
        self._search = Input(id="search", placeholder="words to find", max_length=1000)
        self._threads = OptionList(id="threads")
        self._reader = Static(id="text")

    def compose(self) -> ComposeResult:
        yield self._roster
        yield self._search
        with Horizontal(id="mail"):
            yield self._threads
            yield VerticalScroll(self._reader, id="reader")
        yield Footer()

    def on_mount(self) -> None:
        self._roster.add_columns(*views.AGENT_COLUMNS)
        self._roster.border_title = "AX"
        self.run_worker(self._redraw_when_stale())
        threading.Thread(target=self._listen, daemon=True).start()

    # From the broker to the screen.

    def _listen(self) -> None:
        while True:
            with suppress(AxError):  # the redraw meets the same error, and shows it
                for _ in watch(self._listener):
                    if not self.post_message(Changed()):
                        return
            if not self.post_message(Changed()):
                return
            time.sleep(2)

    def on_changed(self) -> None:
        self._stale.set()

    async def _use(self, work: Callable[[Client], T]) -> T:
        async with self._client_in_use:
            return await asyncio.to_thread(work, self._client)

    async def _redraw_when_stale(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            try:
                seen = await self._use(lambda client: snapshot.take(client, self._search.value))
                self._draw_agents(seen.agents)
                self._roster.border_subtitle = views.links_line(seen.links)
                self._draw_threads(seen.threads)
                await self._draw_thread()
            except AxError as error:
                self._reader.update(plain(error.message, "red"))
            await asyncio.sleep(_REDRAW_SECONDS)

    def _draw_agents(self, agents: list[AgentInfo]) -> None:
        if agents != self._agents:
            chosen = self._agents[self._roster.cursor_row]["name"] if self._agents else None
            self._agents = agents
            self._roster.clear().add_rows(map(views.agent_row, agents))
            self._roster.move_cursor(row=next((row for row, one in enumerate(agents) if one["name"] == chosen), 0))

    def _draw_threads(self, threads: list[snapshot.Thread]) -> None:
        stuck = [thread for thread in threads if thread.stuck]
        shown = stuck if self._only_stuck else threads
        self._threads.border_title = "stuck threads" if self._only_stuck else "threads"
        self._threads.border_subtitle = f"{len(stuck)} stuck" if stuck else ""
        rows = [Option(views.thread_row(thread), thread.id) for thread in shown]
        if [(row.id, row.prompt) for row in rows] != [(row.id, row.prompt) for row in self._threads.options]:
            chosen = self._chosen_thread()
            with self.prevent(OptionList.OptionHighlighted):
                self._threads.set_options(rows)
                if rows:
                    self._threads.highlighted = next((n for n, row in enumerate(rows) if row.id == chosen), 0)

    def _chosen_thread(self) -> str | None:
        return row.id if (row := self._threads.highlighted_option) else None

    async def _draw_thread(self) -> None:
        before, chosen = self._thread, self._chosen_thread()
        self._thread = await self._use(lambda client: snapshot.whole_thread(client, chosen)) if chosen else None
        if not self._thread:
            filtered = self._only_stuck or self._search.value
            self._reader.update("Nothing matches. Esc shows all." if filtered else "No mail yet. Press w to write.")
            return
        self._reader.update(views.thread_view(self._thread))
        if not before or before.id != chosen:
            self.query_one("#reader").scroll_home(animate=False)
            self._choose_agent_of(self._thread)

    def _choose_agent_of(self, thread: snapshot.Thread) -> None:
        """So that the keys act on the agent whose mail is being read."""
        entry, names = thread.stuck or thread.entries[0], [agent["name"] for agent in self._agents]
        name = next((name for name in (entry["recipient"], entry["sender"]) if name in names), None)
        if name and not self._roster.has_focus:
            self._roster.move_cursor(row=names.index(name))

    def on_option_list_option_highlighted(self) -> None:
        self._stale.set()

    def on_input_changed(self) -> None:
        self._stale.set()

    def on_input_submitted(self) -> None:
        self._threads.focus()

    # Keys.

    def _say(self, text: str) -> None:
        self.notify(visible(text), markup=False)

    async def _try(self, work: Callable[[Client], T]) -> T | None:
        """None if it is refused. The person is then told why."""
        try:
            return await self._use(work)
        except AxError as error:
            self._say(error.message)
            return None

    def _chosen_agent(self) -> AgentInfo | None:
        if not self._agents:
            self._say(fill_in_names("No agents yet. Start one with `ax {first} -name api`."))
        return self._agents[self._roster.cursor_row] if self._agents else None

    def _compose(self, heading: str, post: Callable[[Client, str, str], Sent | SentToSeveral]) -> None:
        """`post` is given the text and its retry key."""
        keys: dict[str, str] = {}  # one for each text, so that a second Enter after a silence stores no second copy

        async def send(text: str) -> None:
            key = keys.setdefault(text, new_key())
            sent = await self._use(lambda client: post(client, text, key))
            self._say(copies_in(sent, "")[0].get("note", "Sent."))

        self.push_screen(Compose(heading, send))

    def action_write(self) -> None:
        if agent := self._chosen_agent():
            name = agent["name"]
            self._compose(f"To {name}", lambda client, text, key: client.send(name, text, key=key))

    def action_reply(self) -> None:
        if self._thread and (entry := self._thread.to_answer):
            heading = f"Reply to {entry['sender']} → {entry['recipient']}"
            self._compose(heading, lambda client, text, key: client.reply(entry["message_id"], text, key=key))
        else:
            self._say("Nothing in this thread is to you or from you. Press w to write to an agent.")

    async def action_done(self) -> None:
        unread = self._thread.unread if self._thread else []
        for entry in unread:
            await self._try(partial(Client.ack, message_id=entry["message_id"]))
        if not unread:
            self._say("No mail of yours is waiting in this thread.")

    async def action_hold(self) -> None:
        if agent := self._chosen_agent():
            policy = Policy.HOLD if agent["policy"] == Policy.ACCEPT else Policy.ACCEPT
            await self._try(lambda client: client.set_policy(agent["name"], policy))

    async def action_rebind(self) -> None:
        agent = self._chosen_agent()
        if agent and (result := await self._try(partial(Client.rebind, name=agent["name"]))):
            self._say(f"{agent['name']} {'now' if result['moved'] else 'already'} has the conversation on its screen.")

    def action_resolve(self) -> None:
        if not (entry := self._thread and self._thread.to_resolve):
            self._say("Nothing in this thread needs resolving.")
            return

        async def resolve(action: Literal["retry", "abandon"] | None) -> None:
            if action:
                await self._try(lambda client: client.resolve(entry["message_id"], action))

        self.push_screen(Resolve(entry), resolve)

    def action_stuck(self) -> None:
        self._only_stuck = not self._only_stuck
        self._stale.set()

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    def action_show_all(self) -> None:
        self._search.value, self._search.display, self._only_stuck = "", False, False
        self._threads.focus()
        self._stale.set()
