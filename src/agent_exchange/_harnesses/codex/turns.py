"""What Codex does in the turns of the thread on screen.

Codex also calls a compaction and the person's `!command` turns. They keep it busy, but are not the agent's.
"""

from contextlib import suppress

from agent_exchange.adapter import Cause, Ending, Link, Missing
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from .failures import explain, explain_retry, reset_time

_TOOLS = ("commandExecution", "fileChange", "mcpToolCall")


class Turn:
    def __init__(self, turn_id: str, *, asks_model: bool = False) -> None:
        self.id = turn_id
        self.asks_model = asks_model
        self.is_chore = False  # it has compacted the thread, or run the person's own command
        self.commands: set[str] = set()  # their item ids
        self.denial: str | None = None  # the words of a hook that has blocked its prompt
        self.tool: str | None = None  # the id of the newest item, while that is a running tool

    @property
    def is_agents(self) -> bool:
        return self.asks_model or not self.is_chore


class Turns:
    def __init__(self, link: Link, rpc: Rpc, thread: str) -> None:
        self.latest = Turn("")
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self._resets_at = 0.0

    def catch_up(self) -> bool:
        """Whether a turn is running. It may have begun before the subscription, or its events may be on their way."""
        turns = []
        with suppress(Refused):  # a thread that has had no turn
            turns = self._rpc.call("thread/turns/list", threadId=self._thread, limit=1, itemsView="notLoaded")["data"]
        if not turns or turns[0]["status"] != "inProgress":
            return False
        if self.latest.id != turns[0]["id"]:
            self.latest = Turn(turns[0]["id"], asks_model=True)
        self._link.turn_started(self.latest.id)
        return True

    def status_changed(self, status: Json) -> None:
        is_active = status["type"] == "active"
        self._link.work("thread", is_running=is_active)
        if not is_active:
            self._link.turn_stopped()
        elif self._link.turn:
            self._link.turn_started(self._link.turn)

    def limits_changed(self, limits: Json) -> None:
        """The error of a usage limit has its end only in words, but this comes just before it."""
        self._resets_at = reset_time(limits)

    def notified(self, method: str, event: Json) -> None:
        if method == "turn/started":
            self.latest = Turn(event["turn"]["id"])
            self._link.turn_started(self.latest.id)
        elif method == "item/started" and event["turnId"] == self.latest.id:
            self._item_started(event["item"])
        elif method == "item/completed":
            self._item_completed(event["item"])
        elif method == "error" and event["willRetry"]:
            self._link.turn_retrying(*explain_retry(event["error"]))
        elif method == "hook/completed" and event["run"]["eventName"] == "userPromptSubmit":
            if event["run"]["status"] in ("blocked", "stopped"):
                self.latest.denial = " ".join(entry["text"] for entry in event["run"]["entries"])
        elif method == "turn/completed":
            self._completed(event["turn"])

    def _item_started(self, item: Json) -> None:
        turn, is_persons = self.latest, item.get("source") == "userShell"
        if item["type"] == "commandExecution":
            turn.commands.add(item["id"])
        if item["type"] == "contextCompaction" or is_persons:
            turn.is_chore = True
        else:
            turn.asks_model = True
        if item["type"] != "userMessage":
            self._link.model_answered()
        turn.tool = item["id"] if item["type"] in _TOOLS and not is_persons else None
        self.warn()

    def _item_completed(self, item: Json) -> None:
        if item["id"] == self.latest.tool:
            self.latest.tool = None
        if item["type"] == "contextCompaction":
            self._link.compacted()
        elif item["type"] in ("agentMessage", "plan"):
            self._link.said(item["text"])
        elif item["type"] == "fileChange" and item["status"] == "completed":
            moves = (change["kind"].get("move_path") for change in item["changes"])
            self._link.edited([*(change["path"] for change in item["changes"]), *filter(None, moves)])

    def _completed(self, ended: Json) -> None:
        is_latest = ended["id"] == self.latest.id
        if is_latest and self._link.interrupting:
            self._end_commands()
        if ended["status"] == "failed":  # also in the compaction with which a turn can begin
            cause, detail = explain(ended["error"] or {})
            resets_at = self._resets_at if cause is Cause.USAGE_LIMIT else 0
            self._link.turn_ended(Ending.FAILED, cause, detail, ended["id"], resets_at)
        elif is_latest and self.latest.denial is not None and not self.latest.asks_model:
            # A prompt of the person's own that was blocked says nothing of the agent's mail.
            ending = Ending.FAILED if self._link.untaken else None
            self._link.turn_ended(ending, Cause.HOOK, self.latest.denial, ended["id"])
        else:
            ending = Ending.INTERRUPTED if ended["status"] == "interrupted" else Ending.COMPLETED
            self._link.turn_ended(None if is_latest and not self.latest.is_agents else ending, turn=ended["id"])

    def _end_commands(self) -> None:
        """An interrupt leaves them running. One that AX did not see start may be an earlier turn's server."""
        for terminal in self._rpc.call("thread/backgroundTerminals/list", threadId=self._thread)["data"]:
            if terminal["itemId"] in self.latest.commands:
                with suppress(Refused):  # it has just ended
                    self._rpc.call(
                        "thread/backgroundTerminals/terminate", threadId=self._thread, processId=terminal["processId"]
                    )

    def warn(self) -> None:
        """A turn goes on until its model has had an injected item. So one goes in only while a tool runs."""
        if self._link.turn and self.latest.tool and (text := self._link.take_warnings()):
            # What Codex itself makes of a hook's added context.
            item = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": text}]}
            try:
                self._rpc.call("thread/inject_items", threadId=self._thread, items=[item])
            except (Missing, Refused):  # mail still works, and later warnings go with it
                self._link.show(takes_warnings=False)
