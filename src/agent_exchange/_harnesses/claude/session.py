"""The waker's side of Claude Code. It runs in the bridge, as Claude trusts only posts from its own children."""

import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange.adapter import DENY_SUBAGENT, BridgeSession, Launch, Link, Outcome, Result, Wake, channel, hooks

from . import policy
from .dialogs import PLAN_TOOL, Dialogs
from .framing import PREFIX
from .inbox import Inbox
from .meter import Meter
from .modes import MODE_FILE, level_of
from .posts import Posts
from .title import retitle
from .turns import Turns

ROUTE_VARIABLE = "AX_CLAUDE_WAKE"
SHOWN_FILE = "shown.json"
FOLDER_FILE = "folder.json"
BOUND_FILE = "bound.json"
GIVEN_HOOKS_FILE = "given-hooks.json"
# The events that call the bridge, and the fields that each adds to the common ones.
HOOKS = {
    "UserPromptSubmit": ("prompt",),
    "PreToolUse": ("tool_name", "tool_use_id", "cwd"),
    "PostToolUse": ("tool_name", "tool_use_id", "tool_input", "cwd"),
    "PostToolUseFailure": ("tool_name", "tool_use_id", "tool_input"),
    "SessionEnd": (),
    "PreCompact": (),
    "PostCompact": (),
    "Stop": ("last_assistant_message", "background_tasks"),
    "StopFailure": ("error", "last_assistant_message"),
}
# What PostToolUse adds while AX follows edits.
EDIT_FIELDS = ("tool_input.file_path", "tool_input.notebook_path")

_EDITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_MOVING_TOOLS = ("EnterWorktree", "ExitWorktree")
_NOT_FOR_SUBAGENTS = {"hookEventName": "PreToolUse", **DENY_SUBAGENT}
_HIDE_PROMPT = {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True}
_LATE = (
    "Claude Code confirms a wake when its model takes it, after any running tool or open dialog. "
    "If it is idle, check that its crossSessionInbound setting does not hold or refuse messages."
)
_NO_INBOX = (
    "this Claude Code has no inbox socket (cross-session messaging is off), so it has to call get_message. "
    f"Where Channels are available, relaunch it with {ROUTE_VARIABLE}=channel."
)
_NO_HOOKS = (
    "Claude Code has not run AX's hooks (is disableAllHooks or allowManagedHooksOnly set?), "
    "so it has to call get_message."
)
_CHANNEL_NOTE = "A Channel gives AX no receipt, so call ack_message unless you reply."
_HOOK_SECONDS = 20
_BLOCKED_HOOK_SECONDS = 2


class ClaudeSession(BridgeSession):
    def __init__(self, launch: Launch, link: Link, dialogs: Dialogs | None = None) -> None:
        super().__init__(launch, link)
        self._by_channel = os.environ.get(ROUTE_VARIABLE) == "channel"
        self.capabilities = channel.CAPABILITIES if self._by_channel else {}
        self._inbox = Inbox(link)
        self._dialogs = Dialogs(link, launch.workspace) if dialogs is None else dialogs
        self._turns = Turns(link, self._dialogs, Meter(launch, link))
        self._posts = Posts(launch.name, link, self._inbox, self._turns)
        self._listener: hooks.Listener | None = None
        self._shown: str | None = None
        self._planned_in = ""  # the conversation whose last step was to show a plan
        self._continued = ""  # the conversation whose plan the one on screen carries out
        self._mode: str = launch.read(MODE_FILE) or ""
        self._obstacle = ""  # a setting that should keep AX's hooks from running

    def connect(self) -> None:
        self._listener = hooks.Listener(self.launch, self.link, self._take_command_hook)
        self.link.show(unconfirmed=channel.UNPROVEN if self._by_channel else _LATE, takes_warnings=True)
        self.link.show(permission_mode=self._mode, level=level_of(self._mode))
        managed = policy.organization_settings() or policy.managed_settings()
        self._obstacle = next(policy.hook_obstacles(managed, policy.own_settings(Path(self.launch.workspace))), "")
        self.link.later(_BLOCKED_HOOK_SECONDS if self._obstacle else _HOOK_SECONDS, self._miss_hooks)
        self.launch.write(BOUND_FILE, self.link.bound)
        self._session_started()
        self._inbox.keep_pace()
        self._turns.look()
        self._posts.await_stop()

    def disconnect(self) -> None:
        self._dialogs.close_all()
        if self._listener:
            self._listener.close()

    def _take_command_hook(self, hook: socket.socket, event: dict[str, Any]) -> None:
        if event.get("hook_event_name") == "PermissionRequest":
            if event["tool_name"] == PLAN_TOOL and "agent_id" not in event:
                self._planned_in = event["session_id"]
            self._dialogs.asked(event, hook)
            self._turns.look()
            return
        with hook, suppress(OSError):  # it may have given up waiting
            self._session_started()
            hook.sendall(self._continued.encode())

    def _session_started(self) -> None:
        if shown := self.launch.read(SHOWN_FILE):
            self._show(shown)

    def _show(self, conversation: str) -> None:
        if conversation == self._shown:
            return
        self._continued = self._planned_in if self._turns.is_moving else ""
        self._shown = conversation
        self._dialogs.close_all()
        if not self._continued:
            self._turns.cut_short()
        folder = self.launch.read(FOLDER_FILE) or ""
        problem = "" if self._inbox.path or self._by_channel else _NO_INBOX
        self.link.show(conversation=conversation, continues=self._continued, folder=folder, problem=problem)
        if self._continued:
            self._turns.move()
        self.link.later(0, self._turns.look)

    def _follow_plan(self, event: str) -> None:
        """Accepting a plan with "clear context" ends the conversation in mid-turn, and runs on in a new one."""
        if event == "SessionEnd" and self._planned_in and self._turns.prompts:
            self._turns.move()
        else:
            self._planned_in = ""

    def _follow_mode(self, mode: str) -> None:
        """No hook marks a change of mode. So the wakes on their way may have been let through for a lower level."""
        if level_of(mode).exceeds(level_of(self._mode)):
            self._posts.take_back()
        self._mode = mode
        self.launch.write(MODE_FILE, mode)
        self.link.show(permission_mode=mode, level=level_of(mode))

    def _miss_hooks(self) -> None:
        if not self._shown:
            self.link.show(problem=self._obstacle or _NO_HOOKS)

    def bound_changed(self) -> None:
        self.launch.write(BOUND_FILE, self.link.bound)
        if self._shown and self._shown == self.link.bound:
            retitle(self.launch, self._inbox, self._shown)

    def wake(self, wake: Wake) -> Outcome:
        if not self._by_channel:
            return self._posts.wake(wake)
        assert wake.letter
        note = " ".join(filter(None, [wake.letter.get("note"), _CHANNEL_NOTE]))
        return channel.push(self, wake._replace(letter=wake.letter | {"note": note}))

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        return self._dialogs.answer(dialog, denial)

    def recall(self, wake: Wake) -> Outcome:
        return Outcome.PENDING if wake.attempt in self._posts else super().recall(wake)

    def interrupt(self) -> Result | None:
        return self._posts.interrupt() if self._inbox.path else Result.UNSUPPORTED

    def named_by_model(self, attempt: str) -> None:
        if self._by_channel:
            channel.mark_proven(self.launch)

    def hook(self, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> str | None:
        event = arguments.get("hook_event_name")
        if "claudecode/toolUseId" in meta or event not in HOOKS:  # only the model's own calls carry that id
            return None
        self._show(conversation := arguments["session_id"])
        if not arguments["agent_id"]:
            self._follow_plan(event)
        if arguments["permission_mode"] not in ("", self._mode) and not arguments["agent_id"]:
            self._follow_mode(arguments["permission_mode"])
        if event != "UserPromptSubmit" or arguments["agent_id"]:
            self._turns.hook(event, arguments)
        elif objection := self._posts.take(arguments["prompt"], arguments["prompt_id"], conversation):
            return json.dumps({"decision": "block", "reason": objection, "hookSpecificOutput": _HIDE_PROMPT})
        if event == "PreToolUse" and arguments["agent_id"] and arguments["tool_name"].startswith(PREFIX):
            return json.dumps({"hookSpecificOutput": _NOT_FOR_SUBAGENTS})
        return self._tool_finished(arguments) if event == "PostToolUse" else ""

    def _tool_finished(self, arguments: Mapping[str, Any]) -> str:
        if arguments["tool_name"] in _EDITING_TOOLS:
            self.link.edited(arguments.get(field, "") for field in EDIT_FIELDS)
        if arguments["tool_name"] in _MOVING_TOOLS and not arguments["agent_id"]:
            self.launch.write(FOLDER_FILE, arguments["cwd"])
            self.link.show(folder=arguments["cwd"])
        if arguments["agent_id"] or not (warnings := self.link.take_warnings()):
            return ""
        return json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": warnings}})

    def close(self) -> None:
        self._posts.close()
