"""The turns of the thread on screen. Each is reported once, and the thread shows as idle only after that report.

Codex also calls a compaction and the person's `!command` turns. They keep it busy, but are not reported.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from agent_exchange.adapter import Cause, Ending, Link, State
from agent_exchange.adapter.rpc import Json, Refused, Rpc

from .failures import explain, explain_retry

# Codex says that a thread is idle just before it says how the turn ended.
_ENDING_SECONDS = 1
# Retries that go on for longer than this are reported as a failure, though the turn may yet succeed.
_RETRY_SECONDS = 3


@dataclass
class Turn:
    id: str
    asks_model: bool = False
    is_chore: bool = False  # it has compacted the thread, or run the person's own command
    commands: set[str] = field(default_factory=set)  # their item ids

    @property
    def is_agents(self) -> bool:
        return self.asks_model or not self.is_chore


class Turns:
    def __init__(self, link: Link, rpc: Rpc, thread: str) -> None:
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self.current: Turn | None = None
        self._state = State.IDLE  # as Codex last gave it
        self._retry: tuple[Cause, str] | None = None

    def running(self) -> str | None:
        return self.current.id if self.current else None

    def catch_up(self) -> Turn | None:
        """Ask which turn is running. It may have begun before the subscription, or its events may be on their way."""
        turns = []
        with suppress(Refused):  # a thread that has had no turn
            turns = self._rpc.call("thread/turns/list", threadId=self._thread, limit=1, itemsView="notLoaded")["data"]
        if not turns or turns[0]["status"] != "inProgress":
            return None
        if self.running() != turns[0]["id"]:
            self.current = Turn(turns[0]["id"], asks_model=True)
        return self.current

    def leave(self) -> None:
        """The thread has gone from the screen, so the timers that are still set must do nothing."""
        self.current = self._retry = None

    def status_changed(self, status: Json) -> None:
        self._state = state_of(status)
        if self._state is State.IDLE and self.current:
            self._link.later(_ENDING_SECONDS, self._stop_awaiting_end)
        else:
            self._link.show(state=self._state)

    def _stop_awaiting_end(self) -> None:
        if self._state is State.IDLE and self.current:
            self.current = None
            self._link.show(state=State.IDLE)

    def started(self, event: Json) -> None:
        if self.current and self.current.id == event["turn"]["id"]:  # `catch_up` was ahead of this event
            self.current.asks_model = False
        else:
            self.current = Turn(event["turn"]["id"])

    def item_started(self, event: Json) -> None:
        item, turn = event["item"], self.current
        if not turn or turn.id != event["turnId"]:
            return
        if item["type"] == "commandExecution":
            turn.commands.add(item["id"])
        if item["type"] == "contextCompaction" or item.get("source") == "userShell":
            turn.is_chore = True
        else:
            turn.asks_model = True
        if item["type"] != "userMessage":
            self._retry = None

    def item_completed(self, event: Json) -> None:
        if event["item"]["type"] == "contextCompaction":
            self._link.compacted()

    def error(self, event: Json) -> None:
        if event["willRetry"]:
            if not self._retry:
                self._link.later(_RETRY_SECONDS, self._report_retries)
            self._retry = explain_retry(event["error"])

    def _report_retries(self) -> None:
        if self._retry:
            self._link.turn_ended(Ending.FAILED, *self._retry)

    def completed(self, event: Json) -> None:
        ended, turn = event["turn"], self.current or Turn("")
        if ended["status"] == "failed":  # also in the compaction with which a turn can begin
            self._link.turn_ended(Ending.FAILED, *explain(ended["error"] or {}))
        elif turn.id != ended["id"] or turn.is_agents:
            self._link.turn_ended(Ending.INTERRUPTED if ended["status"] == "interrupted" else Ending.COMPLETED)
        self._retry = None
        if turn.id == ended["id"]:
            self.current = None
            self._link.show(state=self._state)

    def interrupt(self, turn: Turn) -> None:
        self._rpc.call("turn/interrupt", threadId=self._thread, turnId=turn.id)

    def end_commands(self, turn: Turn) -> None:
        """An interrupt leaves them running. One that AX did not see start may be an earlier turn's server."""
        for terminal in self._rpc.call("thread/backgroundTerminals/list", threadId=self._thread)["data"]:
            if terminal["itemId"] in turn.commands:
                with suppress(Refused):  # it has just ended
                    self._rpc.call(
                        "thread/backgroundTerminals/terminate", threadId=self._thread, processId=terminal["processId"]
                    )


def state_of(status: Json) -> State:
    if status["type"] != "active":
        return State.IDLE
    return State.WAITING if status["activeFlags"] else State.BUSY
