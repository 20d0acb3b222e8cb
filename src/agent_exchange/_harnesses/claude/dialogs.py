"""Claude Code's dialogs. The PermissionRequest hook tells what each asks, and can answer for as long as it waits.

No hook marks the person's own answer. It shows as a change in the status file, or as the end of the call.
"""

import json
import os
import socket
from collections.abc import Mapping
from typing import Any

from agent_exchange.adapter import SPAWN_TOOL, Link, Result, hooks

from .framing import PREFIX
from .settings import live_status

PLAN_TOOL = "ExitPlanMode"
QUESTION_TOOL = "AskUserQuestion"

# Claude takes no plain yes from a hook for these.
_NEEDING_THE_PERSON = (PLAN_TOOL, QUESTION_TOOL, PREFIX + SPAWN_TOOL)
# The status file and the hook can be this far apart, either way round.
_LAG_SECONDS = 2
_UNTOLD = "untold"  # the id of a dialog that no hook has told of


class _Asked:
    def __init__(self, call: tuple[str, str, Any], detail: str, hook: socket.socket | None, now: float) -> None:
        self.call = call  # the subagent's id, the tool and its inputs
        self.detail = detail
        self.hook = hook  # None if AX cannot answer
        self.changed_at = now  # when it was asked, or answered
        self.wait: object = None  # which of Claude's spells of waiting it belongs to
        self.decision = ""


class Dialogs:
    def __init__(self, link: Link, workspace: str) -> None:
        self._link = link
        self._workspace = workspace
        self._open: dict[str, _Asked] = {}
        self._untold_since: float | None = None

    def __len__(self) -> int:
        return len(self._open)

    def asked(self, event: Mapping[str, Any], hook: socket.socket) -> None:
        call = event.get("agent_id", ""), event["tool_name"], event["tool_input"]
        # A subagent's dialog is not drawn until its hook has ended.
        waits = event["may_wait"] and not call[0] and call[1] not in _NEEDING_THE_PERSON and live_status()
        if not waits:
            hook.close()
        detail = self._detail(event["tool_name"], event["tool_input"], event["cwd"])
        self._open[os.urandom(8).hex()] = _Asked(call, detail, hook if waits else None, self._link.now())

    def _detail(self, tool: str, given: Mapping[str, Any], folder: str) -> str:
        inputs = dict(given)
        if tool == QUESTION_TOOL:
            return "\n".join(
                f"{one['question']} ({' / '.join(option['label'] for option in one.get('options', ()))})"
                for one in inputs["questions"]
            )
        if tool == "Bash":
            inputs.pop("description", None)  # the model's own account, which changes nothing that runs
            inputs |= {"cwd": folder} if folder != self._workspace else {}
        return hooks.describe_call(inputs)

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        asked, status = self._open.get(dialog), live_status()
        if not asked or not asked.hook or _wait_in(status) is None or _has_closed(asked, status):
            return Result.NEEDLESS
        if asked.decision:  # Claude has passed over the first answer
            return Result.FAILED
        decision = {"behavior": "allow"} if denial is None else {"behavior": "deny", "message": denial}
        with asked.hook:
            try:
                asked.hook.sendall(json.dumps(decision).encode())
            except OSError:  # an Esc has ended the hook
                return Result.NEEDLESS
        asked.decision, asked.changed_at = decision["behavior"], self._link.now()
        return None

    def call_ended(self, fields: Mapping[str, Any]) -> None:
        """The tool has run, so somebody said yes."""
        for dialog, asked in self._open.items():
            if asked.call == (fields["agent_id"], fields["tool_name"], json.loads(fields["tool_input"] or "null")):
                if asked.decision == "deny":
                    self._link.answered(dialog, Result.NEEDLESS)
                self._close(dialog)
                return

    def follow(self, status: Mapping[str, Any]) -> None:
        """Bring the waker up to date."""
        now = self._link.now()
        for dialog, asked in list(self._open.items()):
            if asked.wait is None:
                asked.wait = _wait_in(status)
            is_settled = now - asked.changed_at > _LAG_SECONDS
            was_never_drawn = status and asked.wait is None and is_settled
            # While another is open, the status file does not show that this one has closed.
            was_answered = asked.decision and is_settled and len(self._open) > 1
            if _has_closed(asked, status) or was_never_drawn or was_answered:
                self._close(dialog)
            else:
                self._link.dialog(dialog, True, asked.call[1], asked.detail, answerable=bool(asked.hook))
        if self._open or _wait_in(status) is None:
            self._untold_since = None
        elif self._untold_since is None:
            self._untold_since = now
        self._link.dialog(_UNTOLD, is_open=self._untold_since is not None and now - self._untold_since > _LAG_SECONDS)

    def close_all(self, *, but_subagents: bool = False) -> None:
        for dialog in [dialog for dialog, asked in self._open.items() if not (but_subagents and asked.call[0])]:
            self._close(dialog)

    def _close(self, dialog: str) -> None:
        if hook := self._open.pop(dialog).hook:
            hook.close()
        self._link.dialog(dialog, is_open=False)


def is_at_menu(status: Mapping[str, Any]) -> bool:
    """Such as /model's. The person has mostly opened it, and it asks nothing of them."""
    return status.get("waitingFor") == "dialog open"


def _wait_in(status: Mapping[str, Any]) -> object:
    return status.get("statusUpdatedAt", 0) if status.get("status") == "waiting" and not is_at_menu(status) else None


def _has_closed(asked: _Asked, status: Mapping[str, Any]) -> bool:
    return bool(status) and asked.wait is not None and asked.wait != _wait_in(status)
