"""The waker's side of Codex: which thread is on screen, how it stands, and what became of each wake."""

import time
from collections.abc import Callable
from contextlib import suppress

from agent_exchange.adapter import Launch, Link, Outcome, Session, State, Unavailable, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from . import TUI_ARRIVED
from .app_server import AppServer
from .launching import BACKEND_COMMAND, SOCKET
from .queue import Queue

_THREADS = "threads.json"
# Esc pauses the queue. Whoever pressed it is probably typing, so mail gives them a moment.
_RELEASE_SECONDS = 3
# An entry that has left the queue takes a moment to show among the thread's items.
_IN_BETWEEN_SECONDS = 1
_TOOL_CHECK_SECONDS = 2
_NO_BACKEND = "its app server has ended, and only a relaunch can give a new one your environment. Exit and relaunch it."


class CodexSession(Session):
    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        self._server: AppServer | None = None
        # The TUI's loaded threads. The last is on screen: no call says so, but each opening is announced.
        self._roots: list[str] = []
        self._others: set[str] = set()  # of subagents and side conversations
        self._running: dict[str, str] = {}  # by turn: the wake that started it
        self._has_tools = False
        self._restart_after = 0.0
        self._handlers: dict[str, Callable[[Json], None]] = {
            "thread/started": lambda event: self._consider(event["thread"]),
            "thread/status/changed": self._status_changed,
            "thread/goal/cleared": self._reopened,
            "thread/closed": self._closed,
            "thread/settings/updated": self._settings_changed,
            "item/started": self._item_started,
            "turn/completed": self._turn_completed,
        }

    @property
    def _shown(self) -> str | None:
        return self._roots[-1] if self._roots else None

    def connect(self) -> None:
        if not self.launch.backend_alive():
            self._restart_backend()
        # The first client names the backend to OpenAI, and that should be the TUI.
        if not (self.launch.folder / TUI_ARRIVED).exists():
            raise Unavailable
        self._server = AppServer(self.launch.socket(SOCKET))
        self._rpc = Rpc(self.link, self._server.send, self._server.receive, self._handle)
        self._queue = Queue(self._rpc)
        self._roots, before = [], self.launch.read(_THREADS) or []
        loaded = [self._read(thread) for thread in self._rpc.call("thread/loaded/list")["data"]]
        roots = sorted(thread["id"] for thread in loaded if _is_root(thread))  # ids sort by their time
        self._roots = [*(root for root in before if root in roots), *(root for root in roots if root not in before)]
        if not self._shown:
            raise Unavailable
        self._open(self._shown)

    def _restart_backend(self) -> None:
        """The TUI rejoins a new backend by itself."""
        if not self.launch.has_environment:
            raise Unavailable(_NO_BACKEND)
        if time.monotonic() >= self._restart_after:
            self._restart_after = time.monotonic() + 5
            (self.launch.folder / TUI_ARRIVED).unlink(missing_ok=True)
            self.launch.start_backend(self.launch.read(BACKEND_COMMAND))

    def disconnect(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def _read(self, thread: str) -> Json:
        return dict(self._rpc.call("thread/read", threadId=thread)["thread"])

    def _handle(self, message: Json) -> None:
        """Requests, such as copies of approvals, are the TUI's to answer."""
        if handler := self._handlers.get(message.get("method", "")):
            handler(message["params"])

    # Which thread is on screen.

    def _consider(self, thread: Json) -> None:
        if not _is_root(thread):
            self._others.add(thread["id"])
        elif thread["id"] != self._shown:
            self._open(thread["id"])

    def _reopened(self, event: Json) -> None:
        """The only sign of a return to a thread that is still loaded."""
        if event["threadId"] in self._roots[:-1]:
            self._open(event["threadId"])

    def _closed(self, event: Json) -> None:
        self._others.discard(event["threadId"])
        if event["threadId"] == self._shown:
            raise Unavailable
        if event["threadId"] in self._roots:
            self._roots.remove(event["threadId"])

    def _open(self, thread_id: str) -> None:
        if self._shown not in (None, thread_id):
            self._rpc.call("thread/unsubscribe", threadId=self._shown)
        self._roots = [*(root for root in self._roots if root != thread_id), thread_id]
        self.launch.write(_THREADS, self._roots)
        self.link.show(conversation=thread_id, tools=False, state=_state(self._read(thread_id)["status"]))
        self._withdraw(lambda wake: wake.conversation != thread_id)
        self.bound_changed()

    def bound_changed(self) -> None:
        if not self._shown or self._shown != self.link.bound:
            return
        # Codex saves a thread only once it has a name or a turn, and can reopen only what it has saved.
        if not (thread := self._read(self._shown))["name"] and not thread["preview"]:
            self._rpc.call("thread/name/set", threadId=self._shown, name=self.launch.name)
        settings = self._rpc.call("thread/resume", threadId=self._shown, excludeTurns=True)  # also subscribes
        self.link.show(permission_mode=_mode(settings["sandbox"], settings["approvalPolicy"]))
        self._check_tools()
        self.link.later(_RELEASE_SECONDS, self._release_queue)

    def _check_tools(self) -> bool:
        """Codex does not restart a dead MCP server unless it is asked to."""
        if (status := self._tool_status()) != "connected":
            self._rpc.call("config/mcpServer/reload")
            status = self._tool_status()
        problem = "" if status == "connected" else f"Codex reports AX's MCP server as {status}. See /mcp in it."
        self.link.show(tools=not problem, problem=problem)
        self.link.later(_TOOL_CHECK_SECONDS * (5 if problem else 1), self._watch_tools)
        self._has_tools = not problem
        return self._has_tools

    def _watch_tools(self) -> bool:
        """Asking Codex is slow, and looking for a bridge is not."""
        if not self._has_tools or not self.launch.bridge_alive():
            return self._shown == self.link.bound and self._check_tools()
        self.link.later(_TOOL_CHECK_SECONDS, self._watch_tools)
        return True

    def _tool_status(self) -> str:
        servers = self._rpc.call("mcpServerStatus/list", threadId=self._shown, serverName="ax")["data"]
        return str(servers[0]["runtimeStatus"]) if servers else "absent"

    # How it stands.

    def _status_changed(self, event: Json) -> None:
        thread = event["threadId"]
        if thread == self._shown:
            self.link.show(state=_state(event["status"]))
            if self.link.wakes and event["status"]["type"] == "idle":
                self.link.later(_RELEASE_SECONDS, self._release_queue)
        elif thread not in self._roots and thread not in self._others and event["status"]["type"] != "notLoaded":
            with suppress(Refused):  # it has gone already
                self._consider(self._read(thread))

    def _settings_changed(self, event: Json) -> None:
        if event["threadId"] == self._shown:
            settings = event["threadSettings"]
            self.link.show(permission_mode=_mode(settings["sandboxPolicy"], settings["approvalPolicy"]))

    # Wakes.

    def wake(self, wake: Wake) -> Outcome:
        if not self._watch_tools():
            return Outcome.DECLINED
        self._queue.add(wake)
        self.link.later(_RELEASE_SECONDS, self._release_queue)
        return Outcome.ACCEPTED

    def _release_queue(self) -> None:
        if self._shown and self.link.wakes:
            head = next(iter(self._queue.waiting(self._shown).items()), None)
            if head and head[0] in self.link.wakes:
                self._queue.start(self._shown, head[1])

    def _item_started(self, event: Json) -> None:
        if (attempt := event["item"].get("clientId")) in self.link.wakes:
            self._running[event["turnId"]] = attempt

    def _turn_completed(self, event: Json) -> None:
        attempt = self._running.pop(event["turn"]["id"], "")
        if attempt in self.link.wakes and event["turn"]["status"] == "interrupted":
            self.link.settle(attempt, Outcome.CANCELLED)

    def _withdraw(self, unwanted: Callable[[Wake], bool]) -> None:
        """A wake that stayed in a thread which is off screen would run there, with its dialogs hidden."""
        for wake in reversed([wake for wake in self.link.wakes.values() if unwanted(wake)]):
            if self._queue.withdraw(wake):
                self.link.settle(wake.attempt, Outcome.DIED)

    def recall(self, wake: Wake) -> Outcome:
        if wake.conversation != self._shown and self._queue.withdraw(wake):
            return Outcome.DIED
        if wake.attempt in self._queue.waiting(wake.conversation):
            self.link.later(_RELEASE_SECONDS, self._release_queue)
            return Outcome.ACCEPTED
        if (outcome := self._queue.trace(wake)) is Outcome.DECLINED:
            time.sleep(_IN_BETWEEN_SECONDS)
            waiting = wake.attempt in self._queue.waiting(wake.conversation)
            outcome = Outcome.ACCEPTED if waiting else self._queue.trace(wake)
        if wake.outcome is not Outcome.ACCEPTED:
            return outcome
        # Its text can only have been read through AX, which would know.
        return {Outcome.DECLINED: Outcome.DIED, Outcome.UNCERTAIN: Outcome.ACCEPTED}.get(outcome, outcome)

    def close(self) -> None:
        if self._server:
            self._withdraw(lambda wake: True)


def _is_root(thread: Json) -> bool:
    return not thread.get("parentThreadId") and not thread.get("ephemeral") and thread["threadSource"] != "subagent"


def _state(status: Json) -> State:
    if status["type"] != "active":
        return State.IDLE
    return State.WAITING if status["activeFlags"] else State.BUSY


def _mode(sandbox: Json, approval: object) -> str:
    return f"{sandbox['type']}, approval {approval if isinstance(approval, str) else 'granular'}"
