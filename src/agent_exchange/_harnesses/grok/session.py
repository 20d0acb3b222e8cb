"""The waker's side of Grok: it loads AX's server, approves the messaging tools, and queues wakes."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agent_exchange.adapter import MESSAGING_TOOLS, Launch, Link, Outcome, Session, State, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc, check

from . import SETTINGS, SOCKET
from .leader import Leader

_PREFIX = "ax__"
_LOOK_SECONDS = 1
# In place of a leader's name in a wake's note: its turn ran to the end.
_RAN = "ran"


class GrokSession(Session):
    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        settings = launch.read(SETTINGS)
        self._open_sessions = Path(settings["home"]) / "active_sessions.json"
        self._approved = {_PREFIX + tool for tool in MESSAGING_TOOLS} - set(settings["asks"])
        self._leader: Leader | None = None
        self._shown: Json = {}  # its row in the leader's list
        self._seen_at: int | None = None
        self._dialogs: set[str] = set()
        self._working = False
        self._handlers: dict[str, Callable[[Json], None]] = {
            "_x.ai/mcp/server_status": lambda event: self._check_tools(),
            "_x.ai/mcp/servers_updated": lambda event: self._check_tools(),
            "_x.ai/mcp_initialized": lambda event: self._check_tools(),
            "_x.ai/queue/changed": self._queue_changed,
            "_x.ai/session_notification": self._notified,
            "_x.ai/sessions/changed": self._sessions_changed,
            "session/request_permission": lambda event: self._dialogs.add(event["toolCall"]["toolCallId"]),
        }

    def connect(self) -> None:
        self.link.show(tools=False)
        self._leader = leader = Leader(self.launch.socket(SOCKET))
        # If its leader dies the TUI starts another, which would outlive it.
        self.launch.adopt_backend(leader.pid)
        self._leader_name = f"{self.launch.folder.name}/{leader.pid}"
        self._rpc = Rpc(self.link, leader.send, lambda: self._receive(leader), self._handle)
        self._shown, self._seen_at = {}, None
        self._look()

    def disconnect(self) -> None:
        leader, self._leader = self._leader, None
        if leader:
            leader.close()

    def _receive(self, leader: Leader) -> Json:
        """Approvals are answered here, whatever the waker is doing: until then a dialog takes the person's keys."""
        while True:
            message = leader.receive()
            if message.get("method") == "session/request_permission" and self._is_ours(message["params"]):
                # Never by the option's kind: the first `allow_once` turns always-approve on.
                leader.send(
                    {"id": message["id"], "result": {"outcome": {"outcome": "selected", "optionId": "allow-once"}}}
                )
            elif message.get("method") != "session/update":
                return message

    def _is_ours(self, request: Json) -> bool:
        """`_meta` is there when one of the person's hooks asked."""
        call = request["toolCall"].get("rawInput") or {}
        return call.get("variant") == "UseTool" and call.get("tool_name") in self._approved and not request.get("_meta")

    def _handle(self, message: Json) -> None:
        if "method" not in message:
            self._prompt_answered(message)
        elif handler := self._handlers.get(message["method"]):
            if message["params"].get("sessionId") in (None, self._shown.get("sessionId")):
                handler(message["params"])
            state = State.WAITING if self._dialogs else State.BUSY if self._working else State.IDLE
            self.link.show(state=state)

    # Which session is on screen.

    def _look(self) -> None:
        """No event says so. The TUI notes each session that it opens in a file, and the leader knows which are its."""
        self.link.later(_LOOK_SECONDS if self._shown else 0.1, self._look)
        try:
            changed_at = self._open_sessions.stat().st_mtime_ns
            if changed_at == self._seen_at and self._shown:
                return
            opened = sorted(json.loads(self._open_sessions.read_bytes()), key=lambda entry: entry["opened_at"])
        except (FileNotFoundError, ValueError):
            return
        self._seen_at = changed_at
        rows = {row["sessionId"]: row for row in self._rpc.call("_x.ai/sessions/list")["result"]["sessions"]}
        ours = [row for entry in opened if (row := rows.get(entry["session_id"])) and row["resident"]]
        if not ours:
            self._shown = {}
            self.link.show(tools=False)
        elif ours[-1]["sessionId"] != self._shown.get("sessionId"):
            self._open(ours[-1])

    def _open(self, row: Json) -> None:
        self._shown, self._working, self._dialogs = row, row["activity"] != "idle", set()
        self.link.show(conversation=row["sessionId"], tools=False, state=State.BUSY if self._working else State.IDLE)
        self._show_mode(row)
        self.bound_changed()

    def bound_changed(self) -> None:
        """Only the bound session gets the tools."""
        if not self._shown or (session := self._shown["sessionId"]) != self.link.bound:
            return
        command, *rest = self.launch.bridge_command
        servers = [{"name": "ax", "command": command, "args": rest, "env": []}]
        self._rpc.call("_x.ai/session/update_mcp_servers", sessionId=session, mcpServers=servers)
        if self._shown["activity"] == "needs_input":  # this asks for the open request, which may be AX's to answer
            self._rpc.call("session/resume", sessionId=session, cwd=self._shown["cwd"], mcpServers=servers)
        self._check_tools()

    # How it stands.

    def _check_tools(self) -> None:
        """Status events can come out of order, so each is only a cue to ask."""
        if self._shown:
            servers = self._rpc.call("_x.ai/mcp/list", sessionId=self._shown["sessionId"])["result"]["servers"]
            statuses = {server["name"]: (server.get("session") or {}).get("status") for server in servers}
            self.link.show(tools=statuses.get("ax") == "ready")
            if "ax" not in statuses:  # a TUI that has reconnected loads the session again, with its own servers
                self.link.later(_LOOK_SECONDS, self.bound_changed)

    def _sessions_changed(self, event: Json) -> None:
        for row in event.get("upserted", ()):
            if row["sessionId"] == self._shown.get("sessionId"):
                self._working = row["activity"] != "idle"
                self._dialogs = self._dialogs if self._working else set()
                self._show_mode(row)

    def _show_mode(self, row: Json) -> None:
        self.link.show(permission_mode="always-approve" if row.get("yolo") else "default")

    def _notified(self, event: Json) -> None:
        if (update := event["update"])["sessionUpdate"] == "interaction_resolved":
            self._dialogs.discard(update["tool_call_id"])

    # Wakes.

    def wake(self, wake: Wake) -> Outcome:
        self._look()
        if self._shown.get("sessionId") != wake.conversation:
            return Outcome.DECLINED
        self.link.settle(wake.attempt, Outcome.PENDING, self._leader_name)
        prompt = [{"type": "text", "text": wake.text(_PREFIX)}]
        params = {
            "sessionId": wake.conversation,
            "prompt": prompt,
            "_meta": {"promptId": wake.attempt, "verbatim": True},
        }
        # The answer comes only when the turn has ended.
        self._rpc.send({"id": wake.attempt, "method": "session/prompt", "params": params})
        return Outcome.PENDING

    def _queue_changed(self, event: Json) -> None:
        running = event.get("runningPromptId") or ""
        self._working = bool(running)
        for prompt in (running, *(entry["id"] for entry in event["entries"])):
            if prompt in self.link.wakes:
                self.link.settle(prompt, Outcome.ACCEPTED)

    def _prompt_answered(self, answer: Json) -> None:
        if not (wake := self.link.wakes.get(answer.get("id", ""))):
            return
        if "error" in answer and wake.outcome is not Outcome.ACCEPTED:
            self.link.settle(wake.attempt, Outcome.DECLINED)
            with suppress(Refused):
                check("session/prompt", answer)
        elif answer.get("result", {}).get("stopReason") == "cancelled":
            self.link.settle(wake.attempt, Outcome.CANCELLED)
        else:
            self.link.settle(wake.attempt, Outcome.ACCEPTED, _RAN)

    def recall(self, wake: Wake) -> Outcome:
        # The queue goes with its leader, though the history still lists it.
        if wake.note not in ("", self._leader_name, _RAN):
            return Outcome.DIED
        if wake.outcome is Outcome.ACCEPTED:
            return Outcome.ACCEPTED
        rows = self._rpc.call("_x.ai/sessions/list")["result"]["sessions"]
        if not (cwd := next((row["cwd"] for row in rows if row["sessionId"] == wake.conversation), None)):
            return Outcome.UNCERTAIN
        prompts = self._rpc.call("_x.ai/prompt_history", cwd=cwd, sessionId=wake.conversation)["prompts"]
        if not any(wake.heading in prompt for prompt in prompts):
            return Outcome.DECLINED
        # With no note, nothing says whether the leader that took it is this one.
        return Outcome.ACCEPTED if wake.note else Outcome.UNCERTAIN

    def close(self) -> None:
        for wake in list(self.link.wakes.values()):
            if wake.note not in ("", _RAN):
                self.link.settle(wake.attempt, Outcome.DIED)
