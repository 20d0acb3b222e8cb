"""What Claude Code does in the main agent's turns, and what it leaves running after them.

Hooks mark most steps, but none marks an Esc or the answer to a dialog. So Claude's status file is read too, though
never while nothing runs.
"""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from agent_exchange.adapter import Cause, Ending, Link

from .dialogs import Dialogs, is_at_menu
from .failures import cause_of
from .meter import Meter
from .settings import live_status

_LIMIT_MENU = "/rate-limit-options"
_LIMIT_MENU_ASKS = "The usage limit is reached. What do you want to do?"
_LIMIT_MENU_SECONDS = 3  # a menu that opens this soon after a usage limit is Claude's own
_MOVE_SECONDS = 15  # for the hooks that end one conversation, or those that start the next
_LOOK_SECONDS = 0.4
_AFTER_END_SECONDS = 0.1
# Long enough for the end of background work to have started its turn.
_BACKGROUND_SECONDS = 3
# Prompts that waited together open one turn. Each has a hook and an id of its own.
_BATCH_SECONDS = 0.3


class Turns:
    def __init__(self, link: Link, dialogs: Dialogs, meter: Meter) -> None:
        self.tools: set[str] = set()  # the main agent's calls that are under way
        self.prompts: set[str] = set()  # the ids of the running turn
        self._link = link
        self._dialogs = dialogs
        self._meter = meter
        self._began_at = 0.0
        self._seemed_idle = False
        self._background: set[str] = set()  # the kinds of work that outlived the last turn
        self._is_told_of_background = False
        self._limited_at = self._moved_at = -math.inf

    @property
    def is_moving(self) -> bool:
        """The running turn is on its way to another conversation. Claude calls itself idle meanwhile."""
        return self._link.now() - self._moved_at < _MOVE_SECONDS

    def move(self) -> None:
        self._run("")
        self._moved_at = self._link.now()

    def prompted(self, prompt_id: str, posted_at: float | None = None) -> None:
        """The model is about to get a prompt. `posted_at` is known for a wake."""
        now = self._link.now()
        batched = now - self._began_at < _BATCH_SECONDS if posted_at is None else posted_at < self._began_at
        if prompt_id not in self.prompts and not batched:
            self.cut_short()  # after an Esc, Claude goes straight on to what was waiting
        self._run(prompt_id)

    def hook(self, event: str, fields: Mapping[str, Any]) -> None:
        """Any hook that calls the bridge, but the main agent's UserPromptSubmit."""
        self._meter.read()
        if event in ("PostToolUse", "PostToolUseFailure"):
            self._dialogs.call_ended(fields)
        if self._dialogs and not live_status():  # nothing else would show that they have closed
            self._dialogs.close_all()
        if fields["agent_id"]:
            self._link.later(_LOOK_SECONDS, self.look)
        elif event == "PreToolUse":
            self._run(fields["prompt_id"])  # a Stop hook of the person's can set the model going again
            self.tools.add(fields["tool_use_id"])
        elif event in ("PostToolUse", "PostToolUseFailure", "PreCompact"):
            self.tools.discard(fields.get("tool_use_id", ""))
            self._show(is_busy=True)
        elif event == "PostCompact":
            self._link.compacted()
        elif event == "Stop":
            self._show_background({task["type"] for task in json.loads(fields["background_tasks"] or "[]")})
            self._link.said(fields["last_assistant_message"])
            self._end(Ending.COMPLETED)
        elif event == "StopFailure":
            words = fields["last_assistant_message"]
            self.fail(cause_of(fields["error"], words), words)

    def cut_short(self) -> None:
        """The turn is over, and no hook has said so."""
        self._meter.read()
        if self.prompts and self._meter.denial:
            self._end(Ending.FAILED, Cause.HOOK, self._meter.denial)
        elif self.prompts:
            self._end(Ending.INTERRUPTED)

    def fail(self, cause: Cause, words: str) -> None:
        self._meter.read()
        self._end(Ending.FAILED, cause, words)

    def background_changed(self, is_at_work: bool) -> None:
        """Only a headless Claude says so. Its status file calls it idle all the while."""
        self._is_told_of_background = is_at_work
        self._link.later(_BACKGROUND_SECONDS, self._check_background)

    def look(self) -> None:
        self._meter.read()
        status = live_status()
        self._dialogs.follow(status)
        self._follow_limit_menu(status)
        # "shell" is idle with a command in the background, which may be a server that never ends.
        doing = status.get("status")
        if doing not in ("busy", "waiting", "idle", "shell") or is_at_menu(status) or self.is_moving:
            self._show(is_busy=bool(self.prompts))
        elif doing in ("busy", "waiting"):
            self._show(is_busy=bool(self.prompts) or "subagent" not in self._background)
            self._link.later(_LOOK_SECONDS, self.look)
        elif self.prompts and not self._seemed_idle:  # the file and the hooks can be a moment apart, either way round
            self._seemed_idle = True
            self._link.later(_LOOK_SECONDS, self.look)
        else:
            if doing == "shell":
                self._show_background({"shell"})
            self.cut_short()
            self._show(is_busy=False)

    def _follow_limit_menu(self, status: Mapping[str, Any]) -> None:
        now = self._link.now()
        is_due = now - self._limited_at < _LIMIT_MENU_SECONDS
        if is_open := is_due and is_at_menu(status):
            self._limited_at = now
        self._link.dialog(_LIMIT_MENU, is_open, _LIMIT_MENU, _LIMIT_MENU_ASKS)
        if is_due:
            self._link.later(_LOOK_SECONDS, self.look)

    def _show_background(self, kinds: set[str]) -> None:
        self._background = kinds
        self._link.show(background=bool(kinds))
        if kinds:
            self._link.later(_BACKGROUND_SECONDS, self._check_background)

    def _check_background(self) -> None:
        """Work that the person ends may start no turn, and so bring no new list."""
        status = live_status()
        idle_seconds = time.time() - status.get("statusUpdatedAt", 0) / 1000
        has_ended = status.get("status") == "idle" and idle_seconds > _BACKGROUND_SECONDS
        self._show_background(set() if has_ended and not self._is_told_of_background else self._background)

    def _run(self, prompt_id: str) -> None:
        self._moved_at = -math.inf
        if not self.prompts:
            self._began_at = self._link.now()
        self.prompts.add(prompt_id)
        self._link.turn_started()
        self._show(is_busy=True)

    def _end(self, ending: Ending, cause: Cause = Cause.PROVIDER, detail: str = "") -> None:
        self.prompts.clear()
        self.tools.clear()
        self._moved_at = -math.inf
        self._dialogs.close_all(but_subagents=True)
        resets_at = self._meter.resets_at if cause is Cause.USAGE_LIMIT else 0
        self._limited_at = self._link.now() if cause is Cause.USAGE_LIMIT else -math.inf
        self._link.turn_ended(ending, cause, detail, resets_at=resets_at)
        self._dialogs.follow(live_status())  # a subagent's outlive the turn
        self._link.later(_AFTER_END_SECONDS, self.look)

    def _show(self, *, is_busy: bool) -> None:
        self._seemed_idle = False
        self._link.work("status", is_running=is_busy)
        if is_busy or self._dialogs:
            self._link.later(_LOOK_SECONDS, self.look)
