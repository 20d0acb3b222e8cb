"""What Qwen Code's hooks say of its turns. None fires as a wake starts a turn, and none says "interrupted"."""

from typing import Any

from agent_exchange.adapter import Cause, Ending, Link, State

_CAUSES = {"rate_limit": Cause.RATE_LIMIT, "authentication_failed": Cause.SIGN_IN, "billing_error": Cause.BILLING}


class Turns:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._has_answered = False  # its Stop hook has fired, though the person's own may yet make it go on
        self._is_presumed = False  # a wake has been posted, and no hook has fired since
        self._latest = ""  # the time of the newest event

    def begin(self, *, presumed: bool = False) -> None:
        self._has_answered, self._is_presumed = False, presumed
        self._link.turn_started()
        self._link.dialog("", is_open=False)

    def never_began(self) -> None:
        if self._is_presumed:
            self._end(None)

    def take(self, event: dict[str, Any]) -> None:
        name = event.get("notification_type") or event["hook_event_name"]
        is_outdated, self._latest = event["timestamp"] < self._latest, max(event["timestamp"], self._latest)
        is_idle = self._link.state is State.IDLE
        if name == "StopFailure":
            cause = _CAUSES.get(event.get("error", ""), Cause.PROVIDER)
            self._end(Ending.FAILED, cause, event.get("error_details", ""))
        elif is_outdated:
            return
        elif name == "UserPromptSubmit" or (name == "PreToolUse" and not (is_idle and "agent_id" in event)):
            if self._has_answered and event["is_typed"]:  # a prompt that was queued follows with no idle moment
                self._end(Ending.COMPLETED)
            self.begin()
        elif name == "permission_prompt":
            self._link.dialog("", is_open=True)
        elif name == "Stop":
            self.begin()
            self._has_answered = True
        # Until a wake has had its first answer, Qwen Code runs it again after each interruption.
        elif name == "idle_prompt" and not is_idle and not self._is_presumed:
            self._link.dialog("", is_open=False)
            if self._has_answered:
                self._end(Ending.COMPLETED)
            else:  # the hook for a failure runs beside this one, and can be the later to arrive
                self._link.turn_stopped(Ending.INTERRUPTED)

    def _end(self, ending: Ending | None, cause: Cause = Cause.PROVIDER, detail: str = "") -> None:
        self._has_answered = self._is_presumed = False
        self._link.turn_ended(ending, cause, detail)
