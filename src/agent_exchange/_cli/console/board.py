"""The console's lists, and what is chosen in them. It redraws when the broker says that something has changed.

What is chosen always comes from the rows on the screen, so no key can act on something that has gone from there.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical, VerticalScroll
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from agent_exchange._cli.display import count_of, one_line, plain
from agent_exchange._cli.look import overview, snapshot
from agent_exchange._cli.look.branch_needs import BranchNeeds
from agent_exchange._cli.look.needs import Need, needs_in
from agent_exchange._cli.look.snapshot import Scope, Snapshot, Thread
from agent_exchange._client import Client
from agent_exchange._client.history import follow_changes
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Workers
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.work import Worker

from . import reading, rows
from .rows import Choice

T = TypeVar("T")

_REDRAW_SECONDS = 0.05
_AGEING_SECONDS = 5
_BRANCHES_SECONDS = 3
_FEW_ROWS = 8


class Changed(Message):
    pass


class Rows(OptionList):
    """The highlight stays with its row as others come and go."""

    def show(self, rows: dict[str, Text]) -> None:
        if list(rows) == [option.id for option in self.options]:
            for option in self.options:
                if option.id is not None and not _looks_same(option.prompt, rows[option.id]):
                    self.replace_option_prompt(option.id, rows[option.id])
            return
        chosen, index = self.chosen, self.highlighted or 0
        with self.prevent(OptionList.OptionHighlighted):
            self.set_options([Option(row, key) for key, row in rows.items()])
            if rows:
                self.highlighted = list(rows).index(chosen) if chosen in rows else min(index, len(rows) - 1)

    @property
    def chosen(self) -> str | None:
        return option.id if (option := self.highlighted_option) else None

    @property
    def room(self) -> int:
        return max(self.content_size.width - 1, 40)


def _looks_same(shown: object, row: Text) -> bool:
    return isinstance(shown, Text) and shown == row


class Board(Screen[None]):
    AUTO_FOCUS = "#threads"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-low"), (36, "-tall")]  # noqa: RUF012

    def __init__(self, client: Client, listener: Client) -> None:
        super().__init__()
        self.only_stuck = False
        self.search = Input(id="search", placeholder="words to find", max_length=1000, compact=True)
        self._client, self._listener = client, listener
        self._client_in_use = asyncio.Lock()
        self._stale = asyncio.Event()
        self._seen = Snapshot([], [], [], [], [], 0, {})
        self._workers: list[Worker] = []
        self._branch_needs: list[Need] = []
        self._needs: dict[str, Need] = {}
        self._choices: dict[str, Choice] = {}
        self._in_reader: Thread | None = None
        self._needs_list, self._agents_list, self._threads_list = (
            Rows(id=name) for name in ("needs", "agents", "threads")
        )
        self._summary, self._detail = Static(id="summary"), Static(id="detail")
        self._earlier, self._newest = Static(id="earlier"), Static()

    def compose(self) -> ComposeResult:
        yield self._summary
        yield self._needs_list
        with Container(id="panes"):
            yield self._agents_list
            with Vertical(id="mail"):
                yield self.search
                yield self._threads_list
                yield VerticalScroll(self._earlier, self._newest, id="reader")
        yield self._detail
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._redraw_when_stale())
        self.run_worker(self._watch_branches())
        self.set_interval(_AGEING_SECONDS, self._draw)
        self._stop_following = follow_changes(self._listener, lambda: self.post_message(Changed()))

    def on_unmount(self) -> None:
        self._stop_following()

    async def use(self, work: Callable[[Client], T]) -> T:
        async with self._client_in_use:
            return await asyncio.to_thread(work, self._client)

    # What is chosen.

    @property
    def _need(self) -> Need | None:
        return self._needs.get(self._needs_list.chosen or "") if self.focused is self._needs_list else None

    @property
    def _choice(self) -> Choice | None:
        return self._choices.get(self._agents_list.chosen or "")

    @property
    def thread(self) -> Thread | None:
        if need := self._need:
            listed = need.thread
        else:
            listed = next((one for one in self._seen.threads if one.id == self._threads_list.chosen), None)
        if not listed or not self._in_reader or self._in_reader.id != listed.id:
            return listed
        entries = {entry["position"]: entry for entry in (*listed.entries, *self._in_reader.entries)}
        return Thread([entries[position] for position in sorted(entries)])

    @property
    def target(self) -> str:
        """The agent or group of the need, the row or the thread that has the highlight. It may be empty."""
        if need := self._need:
            return need.agent or ""
        choice, thread = self._choice, self.thread
        if choice and (choice.agent or self.focused is self._agents_list):
            return choice.target
        if thread and (agents := Thread([thread.stuck]).agents if thread.stuck else thread.agents):
            return agents[0]
        return choice.target if choice else ""

    @property
    def agent(self) -> AgentInfo | None:
        return next((agent for agent in self._seen.agents if agent["name"] == self.target), None)

    @property
    def asking(self) -> AgentInfo | None:
        """Whose dialog the person means: the chosen agent's, or with a thread chosen, the first that is open."""
        if self.focused in (self._needs_list, self._agents_list):
            return agent if (agent := self.agent) and "dialog" in agent else None
        return next((agent for agent in self._seen.agents if "dialog" in agent), None)

    def show_all(self) -> None:
        self.search.value, self.search.display, self.only_stuck = "", False, False
        self._agents_list.highlighted = 0
        self._threads_list.focus()
        self.look_again()

    # From the broker to the screen.

    def look_again(self) -> None:
        self._stale.set()

    on_changed = on_input_changed = on_option_list_option_highlighted = on_descendant_focus = look_again

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_input_submitted(self) -> None:
        self._threads_list.focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self._agents_list:
            self._threads_list.focus()
        elif self._need and self._need.dialog:
            self.app.call_next(self.app.run_action, "allow")
        else:
            self.app.call_next(self.app.run_action, "open")

    async def _redraw_when_stale(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            scope = (self._choice.scope if self._choice else Scope())._replace(search=self.search.value)
            try:
                self._seen = await self.use(partial(snapshot.take_with_threads, scope=scope))
                self._draw()
                await self._draw_reader()
                if any("branch" in agent for agent in self._seen.agents):
                    self._workers = await self.use(lambda client: client.call(Workers()))
            except AxError as error:
                self._summary.update(plain(f" {error.message}", "bold red"))
            await asyncio.sleep(_REDRAW_SECONDS)

    async def _watch_branches(self) -> None:
        """By the clock, as the broker does not hear of a commit."""
        branches = BranchNeeds()
        while True:
            await asyncio.sleep(_BRANCHES_SECONDS)
            found = await asyncio.to_thread(branches.among, self._workers, self._seen.ended) if self._workers else []
            if found != self._branch_needs:
                self._branch_needs = found
                self.look_again()

    def _draw(self) -> None:
        needs, before = [*needs_in(self._seen), *self._branch_needs], self._choice
        self._needs = {need.key: need for need in needs}
        self._summary.update(overview.summary(self._seen, needs))
        self._needs_list.show({key: overview.need_row(need) for key, need in self._needs.items()})
        self._needs_list.display = bool(needs)
        choices = rows.choices(self._seen, needs, self._agents_list.room)
        self.set_class(len(choices) + len(needs) > _FEW_ROWS, "-crowded")
        self._choices = {f"{one.target} {one.agent is None}": one for one in choices}
        self._agents_list.show({key: choice.row for key, choice in self._choices.items()})
        if before and self._choice and before.scope != self._choice.scope:  # its agent has gone
            self.look_again()
        threads = [thread for thread in self._seen.threads if thread.stuck or not self.only_stuck]
        self._threads_list.show(rows.thread_rows(self._seen, threads, self._threads_list.room))
        self._draw_titles(len(threads))

    def _draw_titles(self, threads: int) -> None:
        scope = self._choice.scope if self._choice else Scope()
        whose = f" of {scope.agent or scope.team}" if any(scope) else ""
        filtered = self.only_stuck or self.search.value or whose
        none = (
            ""
            if threads
            else ": nothing matches, and Esc shows all"
            if filtered
            else ": no mail yet, and w writes some"
        )
        self._needs_list.border_title = "needs you"
        self._agents_list.border_title = f"agents ({len(self._seen.agents)}){self._tokens_used()}"
        self._threads_list.border_title = f"{'stuck ' * self.only_stuck}threads{whose}{none}"
        agent = self.agent if self.focused is self._agents_list else None
        detail = one_line(need.text) if (need := self._need) else reading.agent_view(agent) if agent else None
        self._detail.update(detail or "")
        self._detail.display = self.focused in (self._needs_list, self._agents_list)

    def _tokens_used(self) -> str:
        """By what is chosen in the list, or else by all."""
        scope, spending = self._choice.scope if self._choice else Scope(), self._seen.tokens
        if not spending:
            return ""
        whose = scope.agent or scope.team
        tokens = (spending["agents"] if scope.agent else spending["teams"]).get(whose) if whose else spending
        return f" · {whose or 'all'}: {count_of(tokens)} tokens in the last day" if tokens else ""

    async def _draw_reader(self) -> None:
        before, self._in_reader = self._in_reader, None
        if chosen := self.thread:
            with suppress(AxError):  # retention has just taken the last of it
                self._in_reader = await self.use(partial(snapshot.end_of_thread, thread_id=chosen.id))
        if self._in_reader == before:
            return
        entries = self._in_reader.entries if self._in_reader else []
        self._earlier.update(reading.entries_view(entries[:-1]))
        self._earlier.display = len(entries) > 1
        self._newest.update(reading.entries_view(entries[-1:]))
        if not before or not entries or before.entries[-1]["position"] != entries[-1]["position"]:
            self.call_after_refresh(self._newest.scroll_visible, animate=False, top=True)
