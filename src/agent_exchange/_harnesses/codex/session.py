"""The waker's side of Codex: which thread is on screen, and whether it has AX's tools. Only that one is woken."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_exchange.adapter import AxError, Launch, Level, Link, Outcome, Result, Session, Unavailable, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from . import SERVER_NAME, TEXT_WITH_WAKE, TOKEN_LIMIT, TUI_ARRIVED, Codex, backend, profile, sandbox
from .background import Background
from .dialogs import Dialogs
from .queue import Queue
from .tokens import Spending
from .turns import Turns

if TYPE_CHECKING:
    from .app_server import AppServer

_THREADS = "threads.json"
_TOOL_CHECK_SECONDS = 2
_RETRY_SECONDS = 60
# Codex cuts the middle out of context that is longer than a tool's output: 10,000 bytes for an unknown model.
_CONTEXT_BYTES = 9_000
_NO_BACKEND = "its app server has ended, and only a relaunch can give a new one your environment. Exit and relaunch it."


class CodexSession(Session):
    _dialogs_class = Dialogs
    # Those of the thread on screen, once there is one.
    _turns: Turns
    _queue: Queue
    _dialogs: Dialogs
    _background: Background

    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        self._server: AppServer | None = None
        # The TUI's loaded threads. The last is on screen: no call says so, but each opening is announced.
        self._roots: list[str] = []
        self._others: dict[str, str | None] = {}  # subagents, each with its root, and side conversations
        self._spending = Spending(link)
        self._has_tools = False
        self._restart_after = 0.0
        self._start_failure = ""
        self._server_name: str = launch.read(SERVER_NAME)
        self._sends_text = bool(launch.read(TEXT_WITH_WAKE))
        self._handlers: dict[str, Callable[[Json], None]] = {
            "thread/started": lambda event: self._consider(event["thread"]),
            "thread/status/changed": self._status_changed,
            "thread/goal/cleared": self._reopened,
            "thread/closed": self._closed,
            "thread/settings/updated": self._settings_changed,
            "account/rateLimits/updated": lambda event: self._turns.limits_changed(event["rateLimits"]),
        }

    @property
    def _shown(self) -> str | None:
        return self._roots[-1] if self._roots else None

    def connect(self) -> None:
        from .app_server import AppServer

        if not self.launch.backend_alive():
            self._restart_backend()
        # The first client names the backend to OpenAI, and that should be the TUI.
        if not (self.launch.folder / TUI_ARRIVED).exists():
            raise Unavailable
        self._server = AppServer(self.launch.socket(backend.SOCKET))
        self._rpc = Rpc(self.link, self._server.send, self._server.receive, self._handle)
        self._roots, before = [], self.launch.read(_THREADS) or []
        loaded = [self._read(thread) for thread in self._rpc.call("thread/loaded/list")["data"]]
        self._others = {thread["id"]: _root_of_subagent(thread) for thread in loaded if not _is_root(thread)}
        roots = sorted(thread["id"] for thread in loaded if _is_root(thread))  # ids sort by their time
        self._roots = [*(root for root in before if root in roots), *(root for root in roots if root not in before)]
        if not self._shown:
            raise Unavailable
        self._open(self._shown)

    def _restart_backend(self) -> None:
        """The TUI rejoins a new backend by itself."""
        if not self.launch.has_environment:
            raise Unavailable(_NO_BACKEND)
        if self.link.now() >= self._restart_after:
            self._restart_after = self.link.now() + 5
            (self.launch.folder / TUI_ARRIVED).unlink(missing_ok=True)
            try:
                backend.start(self.launch)
            except AxError as error:
                self._start_failure = error.message
                # A backend that keeps dropping its settings must not be there for the TUI every few seconds.
                self._restart_after = self.link.now() + _RETRY_SECONDS
        if not self.launch.backend_alive():
            raise Unavailable(self._start_failure)

    def disconnect(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def _read(self, thread: str) -> Json:
        return dict(self._rpc.call("thread/read", threadId=thread)["thread"])

    def _handle(self, message: Json) -> None:
        method, event = message.get("method", ""), message.get("params", {})
        thread = event.get("threadId")
        self._spending.notified(method, event)
        if method in self._handlers:
            self._handlers[method](event)
        elif "id" in message and self._is_on_screen(thread):
            self._dialogs.asked(message)
        elif self._is_on_screen(thread):
            if thread == self._shown:
                self._queue.notified(method, event)
                self._background.notified(method, event)  # before the turn's end is reported
                self._turns.notified(method, event)
            self._dialogs.notified(method, event)

    def _is_on_screen(self, thread: str | None) -> bool:
        """The TUI shows the dialogs of its thread's subagents too."""
        return thread is not None and self._shown in (thread, self._others.get(thread))

    # Which thread is on screen.

    def _consider(self, thread: Json) -> None:
        if not _is_root(thread):
            self._others[thread["id"]] = _root_of_subagent(thread)
        elif thread["id"] != self._shown:
            self._open(thread["id"])

    def _reopened(self, event: Json) -> None:
        """The only sign of a return to a thread that is still loaded."""
        if event["threadId"] in self._roots[:-1]:
            self._open(event["threadId"])

    def _closed(self, event: Json) -> None:
        self._others.pop(event["threadId"], None)
        if event["threadId"] == self._shown:
            raise Unavailable
        if event["threadId"] in self._roots:
            self._roots.remove(event["threadId"])

    def _open(self, thread_id: str) -> None:
        if self._shown not in (None, thread_id):
            self._rpc.call("thread/unsubscribe", threadId=self._shown)
            self._dialogs.leave()
            self._background.leave()
        self._roots = [*(root for root in self._roots if root != thread_id), thread_id]
        thread = self._read(thread_id)
        if thread_id not in (self.launch.read(_THREADS) or ()):
            self._restore_profile(thread)
        self.launch.write(_THREADS, self._roots)
        self.link.show(conversation=thread_id, folder=thread["cwd"], tools=False, takes_warnings=True)
        self._turns = Turns(self.link, self._rpc, thread_id)
        self._dialogs = self._dialogs_class(self.link, self._rpc, thread_id, thread["cwd"])
        self._background = Background(self.link, self._rpc, thread_id)
        self._show_status(thread_id, thread["status"])
        self._queue = Queue(self.link, self._rpc, thread_id, self._server_name)
        # A wake that stayed in a thread which is off screen would run there, with its dialogs hidden.
        self._queue.withdraw(lambda wake: wake.conversation != thread_id)
        self.bound_changed()

    def _restore_profile(self, thread: Json) -> None:
        """Also in a thread that the name does not follow, as the person's settings hold for each."""
        if name := profile.to_restore(self.launch, self._config(thread["cwd"])):
            self._name(thread)
            profile.restore(self._rpc, thread["id"], name)

    def _name(self, thread: Json) -> None:
        """The name is the pane's title. It also makes Codex save a thread with no turn, which it could not reopen."""
        if not _has_chosen_name(thread):
            self._rpc.call("thread/name/set", threadId=thread["id"], name=self.launch.name)

    def bound_changed(self) -> None:
        """A name that is not bound yet is about to be, and the first report has to have the thread's level."""
        if not self._shown or self.link.bound not in (None, self._shown):
            return
        self._name(self._read(self._shown))
        settings = self._rpc.call("thread/resume", threadId=self._shown, excludeTurns=True)  # also subscribes
        self._show_mode(settings["sandbox"], settings)
        if config := self._config(settings["cwd"]):
            self.launch.write(TOKEN_LIMIT, config.get("tool_output_token_limit"))
        self._turns.catch_up()
        self._show_status(self._shown, settings["thread"]["status"])
        self._background.list_commands()
        self._follow_subagents()
        self._queue.drop_stale()
        self._check_tools()
        if self._shown == self.link.bound:
            sandbox.deny(self.launch, self._rpc, self._shown)

    def _follow_subagents(self) -> None:
        """Codex itself subscribes AX only to those that start while it is connected."""
        for thread in filter(self._is_on_screen, self._others):
            with suppress(Refused):  # it has gone
                self._show_status(thread, status := self._read(thread)["status"])
                if status["type"] == "active":
                    self._rpc.call("thread/resume", threadId=thread, excludeTurns=True)

    def _config(self, folder: str) -> Json:
        with suppress(Refused):  # its config was broken after the thread had loaded
            return dict(self._rpc.call("config/read", cwd=folder)["config"])
        return {}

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
        servers = self._rpc.call("mcpServerStatus/list", threadId=self._shown, serverName=self._server_name)["data"]
        return str(servers[0]["runtimeStatus"]) if servers else "absent"

    # How it stands.

    def _status_changed(self, event: Json) -> None:
        thread = event["threadId"]
        if thread not in self._roots and thread not in self._others and event["status"]["type"] != "notLoaded":
            with suppress(Refused):  # it has gone already
                self._consider(self._read(thread))
        if self._is_on_screen(thread):
            self._show_status(thread, event["status"])

    def _show_status(self, thread: str, status: Json) -> None:
        self._dialogs.status_changed(thread, status)
        if thread == self._shown:
            self._turns.status_changed(status)
        else:
            self._background.subagent_changed(thread, status)

    def _settings_changed(self, event: Json) -> None:
        if event["threadId"] == self._shown:
            self._show_mode(event["threadSettings"]["sandboxPolicy"], event["threadSettings"])

    def _show_mode(self, policy: Json, settings: Json) -> None:
        approval = named if isinstance(named := settings["approvalPolicy"], str) else "granular"
        plans = (settings.get("collaborationMode") or {}).get("mode") == "plan"
        mode = f"{policy['type']}, approval {approval}"
        self.link.show(permission_mode=mode, level=Level.CONFINED if plans else _level(policy["type"], approval))

    # What the waker asks for.

    def wake(self, wake: Wake) -> Outcome:
        if not self._watch_tools():
            return Outcome.DECLINED
        if self._sends_text and not wake.is_whole and self._fits_in_context(wake) and self._queue.start_with_text(wake):
            return Outcome.PENDING
        turn = self.link.turn
        if not (wake.urgent and turn and self._turns.latest.is_agents and self._queue.steer(wake, turn)):
            self._queue.add(wake)
        return Outcome.ACCEPTED

    def _fits_in_context(self, wake: Wake) -> bool:
        return len(wake.letter_json().encode()) <= min(_CONTEXT_BYTES, Codex().result_limit(self.launch))

    def recall(self, wake: Wake) -> Outcome:
        return wake.outcome  # until `find` has looked

    def find(self, wakes: Sequence[Wake]) -> None:
        self._queue.find(wakes)

    def drop_stale(self) -> None:
        self._queue.drop_stale()

    def warnings_arrived(self) -> None:
        self._turns.warn()

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        return self._dialogs.answer(dialog, denial)

    def interrupt(self) -> Result | None:
        if self._shown != self.link.bound:
            return Result.FAILED
        self._queue.withdraw(lambda wake: True)
        if not self._turns.catch_up():
            return Result.NEEDLESS
        with suppress(Refused):
            self._rpc.call("turn/interrupt", threadId=self._shown, turnId=self.link.turn)
            return None
        return Result.FAILED if self._turns.catch_up() else Result.NEEDLESS

    def close(self) -> None:
        if self._server:
            self._queue.withdraw(lambda wake: True)


def _is_root(thread: Json) -> bool:
    return not thread.get("parentThreadId") and not thread.get("ephemeral") and thread["threadSource"] != "subagent"


def _root_of_subagent(thread: Json) -> str | None:
    return thread["sessionId"] if thread.get("parentThreadId") else None


def _has_chosen_name(thread: Json) -> bool:
    """Codex itself names a thread after its first message, cut short if that is long."""
    name, first = (" ".join((thread[field] or "").split()) for field in ("name", "preview"))
    return name not in ("", first) and not (name.endswith("…") and first.startswith(name[:-1]))


def _level(sandbox_type: str, approval: str) -> Level:
    """Under any other approval policy, Codex asks only before it leaves its sandbox."""
    if sandbox_type == "dangerFullAccess" and approval != "untrusted":
        return Level.UNGUARDED
    return Level.CONFINED if sandbox_type == "readOnly" else Level.ORDINARY
