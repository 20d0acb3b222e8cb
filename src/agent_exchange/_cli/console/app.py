"""The console's keys. Each acts on what the board has chosen, and what cannot be undone is asked about first."""

import asyncio
import os
import subprocess
from collections.abc import Awaitable, Callable
from operator import methodcaller
from typing import ClassVar, Literal, TypeVar

from textual.app import App
from textual.binding import Binding, BindingType

from agent_exchange._cli.approving import word_answer, word_dialog
from agent_exchange._cli.control import word_consent, word_interruption
from agent_exchange._cli.display import plain
from agent_exchange._cli.look import snapshot
from agent_exchange._client import Client, copies_in, new_key
from agent_exchange._protocol.addresses import NOTICES
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import (
    Ack,
    Allow,
    AnswerDialog,
    Cancel,
    Forward,
    Interrupt,
    Rebind,
    Reply,
    Resolve,
    Send,
    SetPolicy,
)
from agent_exchange._protocol.results import AgentInfo, LogEntry, Sent, SentToSeveral
from agent_exchange._protocol.sessions import Dialog
from agent_exchange._protocol.states import Policy
from agent_exchange._protocol.text import visible
from agent_exchange._system.release import ax_command

from .board import Board
from .dialogs import Compose, Confirm, Keys, Notice, Permission, ResolveChoice, WholeMessage

T = TypeVar("T")

# Each key, its action, its word in the last line if it has one there, and what `?` says of it.
_KEYS = (
    ("w", "write", "write", "write to the agent or group, or to anyone"),
    ("r", "reply", "reply", "reply in the thread, or step into one between agents"),
    ("d", "done", "done", "mark your own mail in the thread (●) as done"),
    ("x", "resolve", "", "retry or abandon the thread's stuck message (!)"),
    ("a", "allow", "answer", "answer a dialog, or allow the thread's held message"),
    ("f", "forward", "", "forward the thread's request to another agent"),
    ("c", "cancel", "", "cancel the thread's request"),
    ("g", "go", "go to pane", "go to the agent's pane"),
    ("i", "interrupt", "", "interrupt the agent, with a text to read first"),
    ("h", "hold", "", "hold the agent's mail, or accept it again"),
    ("b", "rebind", "", "move the name to the conversation on its screen"),
    ("R", "resume", "", "resume the agent"),
    ("S", "stop", "", "stop the agent"),
    ("s", "stuck", "", "list only stuck threads"),
    ("/", "search", "find", "search the whole history"),
    ("escape", "show_all", "", "list all threads again"),
    ("?", "keys", "keys", "show these keys"),
    ("q", "quit", "quit", "quit"),
)
_MOVING = [
    ("tab", "go to the next list"),
    ("↑ ↓", "choose; an agent or a team filters the threads"),
    ("enter", "read in full, with the timings"),
]


class Inbox(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    # With priority, a box is open before the next key is looked at, however fast the person types.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, action, word, show=bool(word), priority=True) for key, action, word, _ in _KEYS
    ]

    def __init__(self, client: Client, listener: Client) -> None:
        super().__init__()
        self._board = Board(client, listener)
        self._home = client.home

    def get_default_screen(self) -> Board:
        return self._board

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_typing = self._board.search.has_focus and action != "show_all"
        return action not in (key[1] for key in _KEYS) or (self.screen is self._board and not is_typing)

    def _say(self, text: str) -> None:
        self.notify(visible(text), markup=False)

    async def _try(self, work: Callable[[Client], T]) -> T | None:
        """None if it is refused. The person is then told why."""
        try:
            return await self._board.use(work)
        except AxError as error:
            self._say(error.message)
            return None

    async def _confirm(self, question: str, then: Callable[[], Awaitable[object]]) -> None:
        async def answered(is_agreed: bool | None) -> None:
            if is_agreed:
                await then()

        await self.push_screen(Confirm(plain(question)), answered)

    # Writing.

    async def _compose(
        self, heading: str, post: Callable[[Client, str, str, str], Sent | SentToSeveral], target: str | None = None
    ) -> None:
        """`post` is given the target, the text and a retry key."""
        keys: dict[tuple[str, str], str] = {}  # so that a second Enter after a silence stores no second copy

        async def send(target: str, text: str) -> None:
            key = keys.setdefault((target, text), new_key())
            sent = await self._board.use(lambda client: post(client, target, text, key))
            self._say(" ".join(dict.fromkeys(copy.get("note", "Sent.") for copy in copies_in(sent, ""))))

        await self.push_screen(Compose(heading, send, target=target))

    async def action_write(self) -> None:
        await self._compose(
            "Write to",
            lambda client, to, text, key: client.call(Send(to, text, client_message_id=key)),
            self._board.target,
        )

    async def action_reply(self) -> None:
        """It always opens a box, as the letters that follow would otherwise be taken for keys."""
        if not (thread := self._board.thread) or not thread.agents:
            await self.action_write()
        elif (entry := thread.to_answer) and entry["sender"] != NOTICES:
            parent, heading = entry["message_id"], f"Reply to {entry['sender']} → {entry['recipient']}"
            await self._compose(
                heading, lambda client, _, text, key: client.call(Reply(parent, text, client_message_id=key))
            )
        else:
            parent, both = thread.entries[-1]["message_id"], ",".join(thread.agents)
            await self._compose(
                "Step into this thread, writing to",
                lambda client, to, text, key: client.call(Send(to, text, client_message_id=key, joins=parent)),
                both,
            )

    # The chosen thread.

    async def action_open(self) -> None:
        async def load(entry: LogEntry, step: int) -> LogEntry | None:
            return await self._try(lambda client: snapshot.neighbour(client, entry, step))

        async def closed(wants_to_reply: bool | None) -> None:
            if wants_to_reply:
                await self.action_reply()

        if thread := self._board.thread:
            await self.push_screen(
                WholeMessage(thread.unread[-1] if thread.unread else thread.entries[-1], load), closed
            )

    async def action_done(self) -> None:
        unread = thread.unread if (thread := self._board.thread) else []
        for entry in unread:
            await self._try(methodcaller("call", Ack(entry["message_id"])))
        if not unread:
            self._say("No mail of yours is waiting in this thread.")

    async def action_resolve(self) -> None:
        if not (thread := self._board.thread) or not (entry := thread.to_resolve):
            self._say("Nothing in this thread needs resolving.")
            return

        async def resolve(action: Literal["retry", "abandon"] | None) -> None:
            if action:
                await self._try(lambda client: client.call(Resolve(entry["message_id"], action)))

        await self.push_screen(ResolveChoice(entry), resolve)

    async def action_allow(self) -> None:
        entries = thread.entries if (thread := self._board.thread) else []
        if held := next((entry for entry in entries if entry.get("needs_consent")), None):
            if consent := await self._try(lambda client: client.call(Allow(held["sender"], held["recipient"]))):
                self._say(word_consent(consent))
        elif agent := self._board.asking:
            await self._answer_dialog(agent["name"], agent["dialog"])
        else:
            self._say("Nothing here waits for your answer or your consent.")

    async def _answer_dialog(self, name: str, dialog: Dialog) -> None:
        async def deny(_: str, reason: str) -> None:
            self._say(word_answer(await self._board.use(methodcaller("call", AnswerDialog(dialog["id"], reason)))))

        async def chosen(is_approved: bool | None) -> None:
            if is_approved is False:
                await self.push_screen(Compose(f"Say no to {name}, because", deny))
            elif is_approved and (answered := await self._try(methodcaller("call", AnswerDialog(dialog["id"])))):
                self._say(word_answer(answered))

        asked = plain(word_dialog(name, dialog))
        if dialog["answerable"]:
            await self.push_screen(Permission(asked), chosen)
        else:
            await self.push_screen(Notice(asked, plain("\nAX cannot answer this. Close it, and press g to go there.")))

    async def action_forward(self) -> None:
        entry = thread.to_forward if (thread := self._board.thread) else None

        async def forward(target: str, _: str) -> None:
            if not entry:
                raise AxError("bad_request", "No request in this thread awaits a reply. Press Esc.")
            sent = await self._board.use(lambda client: client.call(Forward(entry["message_id"], target)))
            self._say(sent.get("note", f"It now goes to {target}."))

        heading = f"Forward {entry['sender']}'s request from {entry['recipient']} to" if entry else "Nothing to forward"
        await self.push_screen(Compose(heading, forward, target="", text=None))

    async def action_cancel(self) -> None:
        if not (thread := self._board.thread) or not (entry := thread.to_cancel):
            self._say("Nothing in this thread can be cancelled.")
            return

        async def cancel() -> None:
            if result := await self._try(lambda client: client.call(Cancel(entry["message_id"]))):
                self._say(result.get("note", f"It is {result['status']}."))

        await self._confirm(
            f"Cancel this, from {entry['sender']} to {entry['recipient']}?\n\n{entry['text'][:200]}", cancel
        )

    # The chosen agent.

    def _chosen_agent(self) -> AgentInfo | None:
        if not (agent := self._board.agent):
            self._say("Choose an agent first. Tab goes to their list.")
        return agent

    async def action_interrupt(self) -> None:
        async def interrupt(target: str, text: str) -> None:
            self._say(
                word_interruption(await self._board.use(lambda client: client.call(Interrupt(target, text or None))))
            )

        heading = "Interrupt this agent. Any text below is the first that it reads"
        await self.push_screen(
            Compose(heading, interrupt, target=agent["name"] if (agent := self._board.agent) else "")
        )

    async def action_hold(self) -> None:
        if agent := self._chosen_agent():
            policy = Policy.HOLD if agent["policy"] == Policy.ACCEPT else Policy.ACCEPT
            if await self._try(lambda client: client.call(SetPolicy(agent["name"], policy))):
                self._say(f"{agent['name']}'s mail is {'on hold' if policy is Policy.HOLD else 'delivered again'}.")

    async def action_rebind(self) -> None:
        agent = self._chosen_agent()
        if agent and (result := await self._try(lambda client: client.call(Rebind(agent["name"])))):
            self._say(f"{agent['name']} {'now' if result['moved'] else 'already'} has the conversation on its screen.")

    def action_go(self) -> None:
        if agent := self._chosen_agent():
            self.run_worker(self._run_command("focus", agent["name"]))

    def action_resume(self) -> None:
        if agent := self._chosen_agent():
            self._say(f"Resuming {agent['name']}.")
            self.run_worker(self._run_command("resume", agent["name"], "--json"))  # which opens it in a pane of its own

    async def action_stop(self) -> None:
        if agent := self._chosen_agent():

            async def stop() -> None:
                self.run_worker(self._run_command("stop", agent["name"], "--yes"))

            await self._confirm(f"Stop {agent['name']}, which is {agent['state']}? R brings it back.", stop)

    async def _run_command(self, *words: str) -> None:
        """From a folder with no team, so that a name means what the list shows. Its last words are passed on."""
        env, pipe = os.environ | {"AX_HOME": str(self._home.root)}, subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *ax_command(*words), cwd="/", env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        output, errors = (data.decode(errors="replace").strip() for data in await process.communicate())
        if said := errors if "--json" in words else output or errors:
            self._say(said[-600:])

    # The lists.

    def action_stuck(self) -> None:
        self._board.only_stuck = not self._board.only_stuck
        self._board.look_again()

    def action_search(self) -> None:
        self._board.search.display = True
        self._board.set_focus(self._board.search)

    def action_show_all(self) -> None:
        self._board.show_all()

    async def action_keys(self) -> None:
        await self.push_screen(Keys([*_MOVING, *((key, about) for key, _, _, about in _KEYS)]))
