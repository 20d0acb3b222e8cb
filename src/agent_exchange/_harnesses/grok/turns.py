"""The turns of the session on screen. Each is reported once, and the session shows as idle only after that report.

The queue's running prompt and `turn_completed` cover every turn. The list's `activity` misses those that Grok starts.
"""

import re

from agent_exchange.adapter import Cause, Ending, Link, State
from agent_exchange.adapter.rpc import Json

_UNKNOWN = "?"  # the prompt of a turn that began before AX connected
# The queue lets go of a prompt just before Grok says how its turn ended.
_ENDING_SECONDS = 1
# Retries that go on for longer than this are reported as a failure, though the turn may yet succeed.
_RETRY_SECONDS = 5
_STATUS = re.compile(r"\((?:status )?(\d{3})\b")
_ADDRESS = re.compile(r" from https?://\S+(?=:)")  # a provider's address can hold a key
_CAUSES = {"auth": Cause.SIGN_IN, "rate_limited": Cause.RATE_LIMIT, "rate_limit": Cause.RATE_LIMIT}


class Turns:
    def __init__(self, link: Link, *, working: bool) -> None:
        self._link = link
        self.running = _UNKNOWN if working else ""  # the prompt's id
        self._released = False  # by the queue
        self._command = ""  # the id of the person's last `!command`, which is no turn of the agent
        self._dialogs: set[str] = set()
        self._compacting = False
        self._error: tuple[Cause, str] | None = None  # since the model last answered

    @property
    def state(self) -> State:
        return State.WAITING if self._dialogs else State.BUSY if self.running or self._compacting else State.IDLE

    @property
    def takes_input(self) -> bool:
        return self.running not in ("", self._command) and not self._released

    def leave(self) -> None:
        """The session has gone from the screen, so the timers that are still set must do nothing."""
        self._error, self._released = None, False

    def queue_changed(self, event: Json) -> None:
        if running := event.get("runningPromptId"):
            self.running, self._released = running, False
            self._command = running if event.get("runningKind") == "bash" else self._command
        elif self.running:
            self._released = True
            self._link.later(_ENDING_SECONDS, self._stop_awaiting_end)

    def _stop_awaiting_end(self) -> None:
        if self._released:
            self.running, self._released = "", False
            self._link.show(state=self.state)

    def dialog_opened(self, request: Json) -> None:
        self._dialogs.add(request["toolCall"]["toolCallId"])

    def model_answered(self) -> None:
        self._error = None

    def notified(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "interaction_resolved":
                self._dialogs.discard(update["tool_call_id"])
            case "retry_state":
                self._request_failed(update)
            case "turn_completed":
                self._completed(update)
            case "auto_compact_started":
                self._compacting = True
            case "auto_compact_failed" | "auto_compact_cancelled":
                self._compacting = False
            case "auto_compact_completed":
                self._compacting = False
                self._link.compacted()

    def _request_failed(self, update: Json) -> None:
        if not self._error:
            self._link.later(_RETRY_SECONDS, self._report_retries)
        text = update.get("message") or update.get("reason") or ""
        if not self._error or _STATUS.search(text):  # an outer round of retries says less than the error did
            self._error = _explain(text, update.get("error_type", ""))

    def _report_retries(self) -> None:
        if self._error and self.running:
            self._link.turn_ended(Ending.FAILED, *self._error)

    def _completed(self, update: Json) -> None:
        reason, prompt = update["stop_reason"], update["prompt_id"]
        if prompt == self._command:
            pass
        elif reason in ("error", "rate_limit"):
            self._link.turn_ended(Ending.FAILED, *self._error or _explain(update.get("agent_result") or "", reason))
        else:
            self._link.turn_ended(Ending.INTERRUPTED if reason == "cancelled" else Ending.COMPLETED)
        self._error, self._compacting = None, False
        if self.running in (prompt, _UNKNOWN):
            self.running, self._released, self._dialogs = "", False, set()


def _explain(text: str, kind: str) -> tuple[Cause, str]:
    status = _STATUS.search(text)
    cause = _CAUSES.get(kind) or Cause.of_status(int(status[1]) if status else None)
    return cause, _ADDRESS.sub("", text.partition("\n")[0])
