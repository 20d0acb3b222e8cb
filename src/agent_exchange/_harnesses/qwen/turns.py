"""What Qwen Code's hooks say of its turns. None fires as a wake starts a turn, and none says "interrupted"."""

import re
from typing import Any

from agent_exchange.adapter import Cause, Ending, Link, State

_CAUSES = {"rate_limit": Cause.RATE_LIMIT, "authentication_failed": Cause.SIGN_IN, "billing_error": Cause.BILLING}
# Its hook has no `error` for these, so they are told by the provider's words.
_BY_WORDS = {
    r"context[ _](length|window)|prompt is too long|range of input length": Cause.CONTEXT,
    r"^\W*404\b|model_not_found|model .* does not exist": Cause.MODEL,
    r"data_?inspection_?failed|content[ _](filter|policy)|usage policy": Cause.POLICY,
}
_LOOPING_FAILURES = 3
_LOOPING = (
    "the provider refuses its wake, and Qwen Code sends it again without pause, which AX cannot stop. "
    "Mend the cause that its screen shows, or exit it."
)


class Turns:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._has_answered = False  # its Stop hook has fired, though the person's own may yet make it go on
        self._is_presumed = False  # a wake has been posted, and no hook has fired since
        self._latest = ""  # the time of the newest event
        self._failures = 0  # in a row, with no prompt or wake between them
        self._asked: list[dict[str, Any]] = []  # the requests for permission whose dialogs are yet to open
        self._dialogs: list[str] = []

    @property
    def is_looping(self) -> bool:
        """Until a wake has had its first answer, Qwen Code runs it again after each failure."""
        return self._failures >= _LOOPING_FAILURES

    def begin(self, *, presumed: bool = False) -> None:
        self._has_answered, self._is_presumed = False, presumed
        if self.is_looping:
            self._link.show(problem="")
        self._failures = 0
        self._link.turn_started()
        self._close_dialogs()

    def _open_dialog(self, dialog: str) -> None:
        asked = self._asked.pop() if self._asked else {}
        self._dialogs.append(dialog)
        self._link.dialog(dialog, True, asked.get("tool_name", ""), asked.get("detail", ""))

    def _close_dialogs(self) -> None:
        self._asked.clear()
        while self._dialogs:
            self._link.dialog(self._dialogs.pop(), is_open=False)

    def never_began(self) -> None:
        if self._is_presumed:
            self._end(None)

    def take(self, event: dict[str, Any]) -> None:
        name = event.get("notification_type") or event["hook_event_name"]
        is_outdated, self._latest = event["timestamp"] < self._latest, max(event["timestamp"], self._latest)
        is_idle = self._link.state is State.IDLE
        if name == "StopFailure":
            words = event.get("error_details", "")
            self._end(Ending.FAILED, _cause_of(event.get("error", ""), words), words)
            self._failures += 1
            if self.is_looping:
                self._link.show(problem=_LOOPING)
        elif name == "PermissionRequest":
            self._asked.append(event)
        elif is_outdated:
            return
        elif name == "UserPromptSubmit" or (name == "PreToolUse" and not (is_idle and "agent_id" in event)):
            if self._has_answered and event["is_typed"]:  # a prompt that was queued follows with no idle moment
                self._end(Ending.COMPLETED)
            self.begin()
        elif name == "permission_prompt":
            self._open_dialog(event["timestamp"])
        elif name == "Stop":
            self.begin()
            self._has_answered = True
            self._link.said(event.get("last_assistant_message", ""))
        # Until a wake has had its first answer, Qwen Code runs it again after each interruption.
        elif name == "idle_prompt" and not is_idle and not self._is_presumed:
            self._close_dialogs()
            if self._has_answered:
                self._end(Ending.COMPLETED)
            else:  # the hook for a failure runs beside this one, and can be the later to arrive
                self._link.turn_stopped(Ending.INTERRUPTED)

    def _end(self, ending: Ending | None, cause: Cause = Cause.PROVIDER, detail: str = "") -> None:
        self._has_answered = self._is_presumed = False
        self._link.turn_ended(ending, cause, detail)


def _cause_of(error: str, words: str) -> Cause:
    told = (cause for pattern, cause in _BY_WORDS.items() if re.search(pattern, words, re.IGNORECASE))
    return _CAUSES.get(error) or next(told, Cause.PROVIDER)
