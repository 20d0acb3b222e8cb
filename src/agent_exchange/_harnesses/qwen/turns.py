"""Following Qwen Code's turns through its hooks. None fires as a wake starts a turn, and none says "interrupted"."""

from collections.abc import Callable
from typing import Any

from agent_exchange.adapter import Cause, Ending, Link, State

# The hooks for a failure and for idleness run side by side, so the failure can be the later to arrive.
_FAILURE_SECONDS = 1.5
_CAUSES = {"rate_limit": Cause.RATE_LIMIT, "authentication_failed": Cause.SIGN_IN, "billing_error": Cause.BILLING}


class Turns:
    """`changed` follows each change of the state, and `ended` each end of a turn."""

    def __init__(self, link: Link, changed: Callable[[], None], ended: Callable[[Ending], None]) -> None:
        self.state = State.IDLE
        self._link = link
        self._changed = changed
        self._ended = ended
        self._ending: tuple[Ending, Cause, str] | None = None
        self._is_over = False  # it has gone idle, and not yet said why
        self._is_presumed = False  # a wake has been posted, and no hook has fired since
        self._latest = ""  # the time of the newest event

    def presume_begun(self) -> None:
        self._begin()
        self._is_presumed = True

    def never_began(self) -> None:
        if self._is_presumed:
            self.start_afresh()

    def _begin(self) -> None:
        self.end_if_over()
        self.state, self._ending, self._is_presumed = State.BUSY, None, False
        self._changed()

    def take(self, event: dict[str, Any]) -> None:
        name = event.get("notification_type") or event["hook_event_name"]
        is_outdated, self._latest = event["timestamp"] < self._latest, max(event["timestamp"], self._latest)
        if name == "StopFailure":
            cause = _CAUSES.get(event.get("error", ""), Cause.PROVIDER)
            self._ending = Ending.FAILED, cause, event.get("error_details", "")
            self._end()
        elif is_outdated:
            return
        elif name == "UserPromptSubmit" or (name == "PreToolUse" and self.state is not State.IDLE):
            if self._ending and event["is_typed"]:  # a prompt that was queued follows with no idle moment
                self._end()
            self._begin()
        elif name == "PreToolUse" and "agent_id" not in event:
            self._begin()
        elif name == "permission_prompt":
            self.state = State.WAITING
            self._changed()
        elif name == "Stop":  # the person's own hook may yet make the turn go on
            self.state, self._is_presumed = State.BUSY, False
            self._ending = Ending.COMPLETED, Cause.PROVIDER, ""
        # Until a wake has had its first answer, Qwen Code runs it again after each interruption.
        elif name == "idle_prompt" and self.state is not State.IDLE and not self._is_presumed:
            self._is_over = True
            self._link.later(0 if self._ending else _FAILURE_SECONDS, self.end_if_over)

    def end_if_over(self) -> None:
        if self._is_over:
            self._end()

    def start_afresh(self) -> None:
        self.state, self._ending = State.IDLE, None
        self._is_over = self._is_presumed = False

    def _end(self) -> None:
        ending = self._ending or (Ending.INTERRUPTED, Cause.PROVIDER, "")
        self.start_afresh()
        self._link.turn_ended(*ending)
        self._ended(ending[0])
        self._changed()
