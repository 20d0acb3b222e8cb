"""What Claude Code does in the main agent's turns.

Hooks mark most steps, but none marks an Esc or the answer to a dialog. So Claude's status file is read too, though
never while it is idle.
"""

from collections.abc import Mapping
from typing import Any

from agent_exchange.adapter import Cause, Ending, Link, State

from .settings import live_status

_CAUSES = {
    "rate_limit": Cause.RATE_LIMIT,
    "authentication_failed": Cause.SIGN_IN,
    "oauth_org_not_allowed": Cause.SIGN_IN,
    "billing_error": Cause.BILLING,
}
# "shell" is idle with a command in the background, which may be a server that never ends.
_STATES = {"busy": State.BUSY, "waiting": State.WAITING, "idle": State.IDLE, "shell": State.IDLE}
_MENU = "dialog open"
_LOOK_SECONDS = 0.4
_AFTER_END_SECONDS = 0.1
# Prompts that waited together open one turn. Each has a hook and an id of its own.
_BATCH_SECONDS = 0.3


class Turns:
    def __init__(self, link: Link) -> None:
        self.tools: set[str] = set()  # the main agent's calls that are under way
        self.prompts: set[str] = set()  # the ids of the running turn
        self._link = link
        self._began_at = 0.0
        self._seemed_idle = False

    def prompted(self, prompt_id: str, posted_at: float | None = None) -> None:
        """The model is about to get a prompt. `posted_at` is known for a wake."""
        now = self._link.now()
        batched = now - self._began_at < _BATCH_SECONDS if posted_at is None else posted_at < self._began_at
        if prompt_id not in self.prompts and not batched:
            self.cut_short()  # after an Esc, Claude goes straight on to what was waiting
        self._run(prompt_id)

    def hook(self, event: str, fields: Mapping[str, Any]) -> None:
        """Any hook but UserPromptSubmit."""
        if event == "PermissionRequest":
            self._show(State.WAITING)
        elif fields["agent_id"]:
            self._show(State.BUSY if self._link.state is State.WAITING and not live_status() else self._link.state)
        elif event == "PreToolUse":
            self._run(fields["prompt_id"])  # a Stop hook of the person's can set the model going again
            self.tools.add(fields["tool_use_id"])
        elif event in ("PostToolUse", "PostToolUseFailure", "PreCompact"):
            self.tools.discard(fields.get("tool_use_id", ""))
            self._show(State.BUSY)
        elif event == "PostCompact":
            self._link.compacted()
        elif event == "Stop":
            self._end(Ending.COMPLETED)
        elif event == "StopFailure":
            cause = _CAUSES.get(fields["error"], Cause.PROVIDER)
            self._end(Ending.FAILED, cause, fields["last_assistant_message"])

    def cut_short(self) -> None:
        if self.prompts:
            self._end(Ending.INTERRUPTED)

    def look(self) -> None:
        status = live_status()
        state = _STATES.get(status.get("status", ""))
        if status.get("waitingFor") == _MENU:  # the person opened it, and it asks nothing of them
            state = State.BUSY if self.prompts else State.IDLE
        if state is None:
            self._show(self._link.state if self.prompts else State.IDLE)
        elif state is not State.IDLE or not self.prompts:
            self._show(state)
        elif self._seemed_idle:
            self.cut_short()
            self._show(State.IDLE)
        else:  # the file and the hooks can be a moment apart, either way round
            self._seemed_idle = True
            self._link.later(_LOOK_SECONDS, self.look)

    def _run(self, prompt_id: str) -> None:
        if not self.prompts:
            self._began_at = self._link.now()
        self.prompts.add(prompt_id)
        self._link.turn_started()
        self._show(State.BUSY)

    def _end(self, ending: Ending, cause: Cause = Cause.PROVIDER, detail: str = "") -> None:
        self.prompts.clear()
        self.tools.clear()
        state = self._link.state
        self._link.turn_ended(ending, cause, detail)
        self._show(state)  # a subagent may work on in the background, or ask. The status file will say
        self._link.later(_AFTER_END_SECONDS, self.look)

    def _show(self, state: State) -> None:
        self._seemed_idle = False
        self._link.dialog("", is_open=state is State.WAITING)
        self._link.work("status", is_running=state is not State.IDLE)
        if state is not State.IDLE:
            self._link.later(_LOOK_SECONDS, self.look)
