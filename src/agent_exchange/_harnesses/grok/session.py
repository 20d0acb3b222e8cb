"""The waker's side of Grok: only the bound session gets AX's server, and only the messaging tools are approved."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from agent_exchange.adapter import (
    MESSAGING_TOOLS,
    AxError,
    Launch,
    Level,
    Link,
    Missing,
    Outcome,
    Result,
    Session,
    Wake,
)
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from . import SETTINGS, SOCKET, TOOL_PREFIX
from .background import Background
from .deliveries import Deliveries, settle_at_exit
from .dialogs import REQUESTS, Dialogs
from .events import Events, edited_paths
from .leader import Leader
from .rules import CALL_ID, Rules
from .settings import asks_for, is_planning, sandbox_refusal, session_facts
from .subagents import Callers
from .turns import Turns, tokens_of

_LOOK_SECONDS = 1
_UNNOTED_SECONDS = 2
_LOAD_TRIES = 4
_BLOCKED = (
    "Grok drops AX's MCP server, as it does when managed settings restrict MCP servers. `grok inspect` shows those. "
    "Ask your administrator to allow the server name ax."
)


class GrokSession(Session):
    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        settings = launch.read(SETTINGS)
        self._home = Path(settings["home"])
        self._open_sessions = self._home / "active_sessions.json"
        self._approved = {TOOL_PREFIX + tool for tool in MESSAGING_TOOLS} - set(settings["asks"])
        self._rule_files = [Path(file) for file in settings["rule_files"]]
        self._already_open: list[Json] = settings["already_open"]
        self._loads = 0  # of AX's server into the session, since Grok last listed it
        self._leader: Leader | None = None
        self._shown: Json = {}  # its row in the leader's list
        self._seen_at: int | None = None
        self._unnoted_since: float | None = None
        self._turns = Turns(link)
        self._background = Background(link, self._ask)
        self._plans = False
        self._level = Level.ORDINARY
        self._handlers: dict[str, Callable[[Json], None]] = {
            "_x.ai/mcp/server_status": lambda event: self._check_tools(),
            "_x.ai/mcp/servers_updated": lambda event: self._check_tools(),
            "_x.ai/mcp_initialized": lambda event: self._check_tools(),
            "_x.ai/queue/changed": self._queue_changed,
            "_x.ai/sessions/changed": self._sessions_changed,
            "_x.ai/session/interjection": lambda event: self._deliveries.interjection_taken(event),
            "session/update": self._updated,
        }

    def connect(self) -> None:
        self.link.show(tools=False)
        self._leader = leader = Leader(self.launch.socket(SOCKET))
        # If its leader dies the TUI starts another, which would outlive it.
        self.launch.adopt_backend(leader.pid)
        self._events = events = Events(leader, self._approves, Callers(self.launch))
        self._rpc = Rpc(self.link, leader.send, events.next, self._handle)
        self._deliveries = Deliveries(self.link, self._rpc, f"{self.launch.folder.name}/{leader.pid}")
        self._dialogs = Dialogs(self.link, leader)
        self._rules = Rules(self.link, self._rpc, self._home)
        self._shown, self._seen_at = {}, None
        self._look()

    def _approves(self, tool: str) -> bool:
        """The rules are read again each time: Grok fetches an organization's after it has started."""
        try:
            return tool in self._approved and not asks_for([tool], self._rule_files)
        except AxError:
            return False

    def disconnect(self) -> None:
        leader, self._leader = self._leader, None
        if leader:
            leader.close()

    def _handle(self, message: Json) -> None:
        shown = self._shown.get("sessionId")
        if message.get("id") == CALL_ID:
            self._rules.restored()
        elif "method" not in message:
            self._deliveries.prompt_answered(message)
        elif message["method"] == "session/update" and (paths := edited_paths(message["params"]["update"])):
            self.link.edited(paths)  # a subagent's too
        elif message["method"] == "_x.ai/session_notification":
            self._notified(message["params"])
        elif message["method"] in REQUESTS and message["params"]["sessionId"] == shown:
            self._dialogs.asked(message)
        elif message["method"] in self._handlers and message["params"].get("sessionId") in (None, shown):
            self._handlers[message["method"]](message["params"])
        self._deliveries.drop_stale()

    # Which session is on screen.

    def _look(self) -> None:
        """No event says so. The TUI notes each session that it opens in a file, and the leader knows which are its."""
        self.link.later(_LOOK_SECONDS if self._shown else 0.1, self._look)
        try:
            changed_at = self._open_sessions.stat().st_mtime_ns
            if changed_at == self._seen_at and self._shown:
                return
            opened = sorted(json.loads(self._open_sessions.read_bytes()), key=lambda entry: entry["opened_at"])
        except FileNotFoundError:
            changed_at, opened = 0, []
        except ValueError:
            return
        self._seen_at = changed_at
        rows = self._rows()
        ours = [row for entry in opened if (row := rows.get(entry["session_id"])) and row["resident"]]
        if not (ours := ours or self._unnoted(rows)):
            self._shown = {}
            self.link.show(tools=False, problem=self._why_leaderless(opened))
        elif ours[-1]["sessionId"] != self._shown.get("sessionId"):
            self._open(ours[-1])

    def _unnoted(self, rows: dict[str, Json]) -> list[Json]:
        """A TUI that the leader dropped as it started never notes its session. That is then the only resident one."""
        if len(resident := [row for row in rows.values() if row.get("resident")]) != 1:
            self._unnoted_since = None
            return []
        if self._unnoted_since is None:
            self._unnoted_since = self.link.now()
        return resident if self.link.now() - self._unnoted_since > _UNNOTED_SECONDS else []

    def _why_leaderless(self, opened: list[Json]) -> str:
        """The launch cannot foresee the sandbox of the session that `-c` picks, or one that a wrapper script adds."""
        new = (entry for entry in opened if entry not in self._already_open and entry["cwd"] == self.launch.workspace)
        return next(
            filter(None, (sandbox_refusal(self._home, entry["session_id"], self.launch.name) for entry in new)), ""
        )

    def _open(self, row: Json) -> None:
        self._events.release()
        self._loads, self._plans = 0, is_planning(self._home, row["sessionId"])
        self._shown, self._turns = row, Turns(self.link)
        self._background.forget()
        self._dialogs.open(row["sessionId"])
        self._deliveries.open(row["sessionId"])
        self.link.show(conversation=row["sessionId"], folder=row["cwd"], tools=False, problem="")
        if row["activity"] != "idle":
            self.link.turn_started()
        self._show_mode(row)
        self.bound_changed()

    def bound_changed(self) -> None:
        """Only the bound session gets the tools."""
        if not self._shown or (session := self._shown["sessionId"]) != self.link.bound:
            return
        self._events.hold(session)
        self._loads += 1
        self._rpc.call("_x.ai/session/update_mcp_servers", sessionId=session, mcpServers=self._servers())
        self._deliveries.ask_for_queue()
        self._background.catch_up()
        self._rules.restore_if_lost(session)
        self._set_title()
        self._check_tools()

    def _servers(self) -> list[Json]:
        command, *rest = self.launch.bridge_command
        return [{"name": "ax", "command": command, "args": rest, "env": []}]

    def _ask_for_open_dialog(self) -> None:
        """Grok has sent AX only the requests that came after AX first named the session. A resume repeats the rest."""
        session = self._shown["sessionId"]
        if self._rows().get(session, {}).get("activity") == "needs_input":
            self._rpc.call("session/resume", sessionId=session, cwd=self._shown["cwd"], mcpServers=self._servers())

    def _ask(self, method: str, then: Callable[[Json], None]) -> None:
        with suppress(Refused, Missing):  # the events will tell of what starts from now on
            if self._shown:
                then(self._rpc.call(method, sessionId=self._shown["sessionId"])["result"] or {})

    def _rows(self) -> dict[str, Json]:
        return {row["sessionId"]: row for row in self._rpc.call("_x.ai/sessions/list")["result"]["sessions"]}

    def _set_title(self) -> None:
        """A title that Grok made up gives way to the name. One that was set, by the person or by AX, stays."""
        session = self._shown["sessionId"]
        if not session_facts(self._home, session).get("title_is_manual"):
            with suppress(Refused, Missing):  # mail works without a title
                self._rpc.call(
                    "_x.ai/session/rename", sessionId=session, title=self.launch.name, cwd=self._shown["cwd"]
                )

    # How it stands.

    def _check_tools(self) -> None:
        """Status events can come out of order, so each is only a cue to ask."""
        if not self._shown:
            return
        servers = self._rpc.call("_x.ai/mcp/list", sessionId=self._shown["sessionId"])["result"]["servers"]
        statuses = {server["name"]: (server.get("session") or {}).get("status") for server in servers}
        is_blocked = "ax" not in statuses and self._loads >= _LOAD_TRIES
        self.link.show(tools=statuses.get("ax") == "ready", problem=_BLOCKED if is_blocked else "")
        # A TUI that has reconnected loads the session again, with only its own servers, and sends its prompt at once.
        if "ax" not in statuses and not self._loads:
            self.bound_changed()
        elif "ax" not in statuses:
            self.link.later(_LOOK_SECONDS * (30 if is_blocked else 1), self.bound_changed)
        else:
            self._loads = 0
            if statuses["ax"] != "ready":  # the cue may go to another client
                self.link.later(_LOOK_SECONDS, self._check_tools)
        if (is_blocked or statuses.get("ax") not in (None, "initializing")) and self._events.release():
            self._ask_for_open_dialog()

    def _sessions_changed(self, event: Json) -> None:
        for row in event.get("upserted", ()):
            if row["sessionId"] == self._shown.get("sessionId"):
                self._show_mode(row)

    def _show_mode(self, row: Json) -> None:
        mode, self._level = ("always-approve", Level.UNGUARDED) if row.get("yolo") else ("default", Level.ORDINARY)
        if self._plans:
            mode, self._level = "plan", Level.CONFINED
        self.link.show(permission_mode=mode, level=self._level)

    def _ask_for_mode(self) -> None:
        """No event says that always-approve has been turned on or off."""
        if row := self._rows().get(self._shown["sessionId"]):
            self._show_mode(row)

    def _queue_changed(self, event: Json) -> None:
        if event.get("runningPromptId") not in (None, self.link.turn):
            self._ask_for_mode()
        self._turns.queue_changed(event)
        self._deliveries.queue_changed(event)

    def _updated(self, event: Json) -> None:
        if mode := event["update"].get("currentModeId"):
            self._plans = mode == "plan"
            self._ask_for_mode()
        else:
            self._turns.model_answered()
            self._deliveries.model_answered()

    def _notified(self, event: Json) -> None:
        """Of any session, as a subagent has one of its own."""
        update = event["update"]
        if event.get("_meta", {}).get("isReplay"):
            return
        if update["sessionUpdate"] == "response_completed" and update.get("usage"):
            self.link.spent(tokens_of(update["usage"]))
        if event["sessionId"] == self._shown.get("sessionId"):
            if update["sessionUpdate"] == "turn_completed":
                self._deliveries.turn_completed(event)
            self._background.notified(update)
            self._turns.notified(event)
            if update["sessionUpdate"] == "turn_completed" and event["sessionId"] == self.link.bound:
                self._rules.restore_if_lost(event["sessionId"])
        self._dialogs.notified(event["sessionId"], update)

    # What the waker asks for.

    def wake(self, wake: Wake) -> Outcome:
        self._look()
        if self._shown.get("sessionId") != wake.conversation:
            return Outcome.DECLINED
        offered_at = self._level
        self._ask_for_mode()
        if self._level.exceeds(offered_at) or self._rules.restore_if_lost(wake.conversation):
            return Outcome.DECLINED
        if wake.urgent and self._turns.takes_input:
            return self._deliveries.interject(wake)
        return self._deliveries.enqueue(wake)

    def recall(self, wake: Wake) -> Outcome:
        return self._deliveries.recall(wake, working=self._turns.takes_input)

    def find(self, wakes: Sequence[Wake]) -> None:
        for wake in wakes:
            self.link.found(wake.attempt, self._deliveries.find(wake))

    def drop_stale(self) -> None:
        self._deliveries.drop_stale()

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        return self._dialogs.answer(dialog, denial)

    def interrupt(self) -> Result | None:
        if not self._shown or self._shown["sessionId"] != self.link.bound:
            return Result.FAILED
        self._deliveries.withdraw()  # first, as Grok runs what waits as soon as the turn is cancelled
        if self.link.turn is None:
            return Result.NEEDLESS
        self._rpc.send({"method": "session/cancel", "params": {"sessionId": self.link.bound}})
        return None

    def close(self) -> None:
        settle_at_exit(self.link)
