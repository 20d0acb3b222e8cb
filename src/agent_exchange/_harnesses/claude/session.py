"""The waker's side of Claude Code. It runs in the bridge, as Claude trusts only posts from its own children."""

import errno
import json
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_exchange.adapter import BridgeSession, Launch, Link, Outcome, State, Wake, channel, poll

PREFIX = "mcp__ax__"
ROUTE_VARIABLE = "AX_CLAUDE_WAKE"
SHOWN_FILE = "shown.json"
BOUND_FILE = "bound.json"
BELL_SOCKET = "bell.sock"
# Esc fires no hook, so after one the state is stale until the next prompt. Delivery never waits on it.
STATES = {
    "UserPromptSubmit": State.BUSY,
    "PermissionRequest": State.WAITING,
    "PostToolUse": State.BUSY,
    "PostToolUseFailure": State.BUSY,
    "Stop": State.IDLE,
    "StopFailure": State.IDLE,
}

_HEADING = re.compile(r"AX message (msg_\w+) \(wake (\d+)\)\. ")
_ANSWER = f"Answer with {PREFIX}reply (not SendMessage), or else {PREFIX}ack_message."
# Claude drops posts, with no sign, past a burst of 30 and then one in 2 s.
_BURST = 25
_SECONDS_PER_POST = 2.2
_PACED = "Claude Code takes a message only every 2 s once it has had a burst. This one follows shortly."
_LATE = (
    "Claude Code confirms a wake when its model takes it, after any running tool or open dialog. "
    "If it is idle, check that its crossSessionInbound setting does not hold or refuse messages."
)
_NO_INBOX = (
    "this Claude Code has no inbox socket (cross-session messaging is off), so it has to call get_message. "
    f"Where Channels are available, relaunch it with {ROUTE_VARIABLE}=channel."
)
_NO_HOOKS = "Claude Code has not run AX's hooks (is disableAllHooks set?), so it has to call get_message."
_HOOK_SECONDS = 20
_EXIT_SECONDS = 0.3


class ClaudeSession(BridgeSession):
    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        self._by_channel = os.environ.get(ROUTE_VARIABLE) == "channel"
        self.capabilities = channel.CAPABILITIES if self._by_channel else {}
        self._inbox = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
        self._bell: socket.socket | None = None
        self._shown: str | None = None
        self._state = State.IDLE
        self._posted: set[str] = set()  # by this bridge, and with no receipt yet
        self._rested_at = 0.0  # when Claude's whole burst is available again

    def connect(self) -> None:
        path = self.launch.socket(BELL_SOCKET)
        path.unlink(missing_ok=True)
        self._bell = bell = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        bell.bind(str(path))
        path.chmod(0o600)
        self.link.listen(lambda: bell.recv(1), lambda _: self._session_started())
        self.link.show(unconfirmed=channel.UNPROVEN if self._by_channel else _LATE)
        self.link.later(_HOOK_SECONDS, self._miss_hooks)
        self._session_started()
        self._keep_pace()

    def disconnect(self) -> None:
        if self._bell:
            with self._bell, suppress(OSError):
                self._bell.shutdown(socket.SHUT_RDWR)

    def _session_started(self) -> None:
        if shown := self.launch.read(SHOWN_FILE):
            self._show(shown)

    def _show(self, conversation: str) -> None:
        if conversation != self._shown:
            self._shown, self._state = conversation, State.IDLE
            problem = "" if self._inbox or self._by_channel else _NO_INBOX
            self.link.show(conversation=conversation, state=self._state, problem=problem)

    def _miss_hooks(self) -> None:
        if not self._shown:
            self.link.show(problem=_NO_HOOKS)

    def bound_changed(self) -> None:
        self.launch.write(BOUND_FILE, self.link.bound)

    def wake(self, wake: Wake) -> Outcome:
        if self._by_channel:
            return channel.push(self, wake)
        text = f"{wake.heading}. {_ANSWER}\n{wake.letter_json()}"
        frames = (
            {"type": "auth", "token": os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN")},
            {"type": "user", "message": {"role": "user", "content": text}},
        )
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(30)
            if inbox.connect_ex(str(self._inbox)):
                return Outcome.DECLINED
            self._posted.add(wake.attempt)
            inbox.sendall("".join(json.dumps(frame) + "\n" for frame in frames).encode())
        self._rested_at = max(self._rested_at, self.link.now()) + _SECONDS_PER_POST
        self._keep_pace()
        return Outcome.PENDING

    def _keep_pace(self) -> None:
        wait = self._rested_at - self.link.now() - (_BURST - 1) * _SECONDS_PER_POST
        self.link.show(deferred=_PACED if wait > 0 else "")
        if wait > 0:
            self.link.later(wait, self._keep_pace)

    def recall(self, wake: Wake) -> Outcome:
        return Outcome.PENDING if wake.attempt in self._posted else super().recall(wake)

    def named_by_model(self, attempt: str) -> None:
        if self._by_channel:
            channel.mark_proven(self.launch)

    def hook(self, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> str | None:
        event = arguments.get("hook_event_name")
        if "claudecode/toolUseId" in meta or event not in STATES:  # only the model's own calls carry that id
            return None
        self._show(arguments["session_id"])
        if not arguments["agent_id"] or State.WAITING in (self._state, STATES[event]):
            heading = _HEADING.match(arguments.get("prompt", ""))
            if heading and (objection := self._take(".".join(heading.groups()))):
                return json.dumps({"decision": "block", "reason": objection})
            self._state = STATES[event]
            self.link.show(state=self._state)
        if mode := arguments["permission_mode"]:
            self.link.show(permission_mode=mode)
        return ""

    def _take(self, attempt: str) -> str:
        """Claude is about to give its model a wake. Returns why it must not, if so."""
        posted = attempt in self._posted
        self._posted.discard(attempt)
        if not (wake := self.link.wakes.get(attempt)):
            if posted:
                return "AX: this message has been read or withdrawn since it was posted."
        elif wake.conversation != self._shown:
            self.link.settle(attempt, Outcome.DECLINED)
            return f"AX: this message is for another conversation, and waits for `ax rebind {self.launch.name}`."
        self.link.settle(attempt, Outcome.DELIVERED)
        return ""

    def close(self) -> None:
        """Claude calls the hook before its model gets a wake, and its queue ends with it."""
        if not (unread := self._posted & self.link.wakes.keys()):
            return
        # The bridge also ends at `/mcp reconnect`. Claude then lives on, and may yet run these.
        if poll(self._inbox_closed, _EXIT_SECONDS):
            for attempt in unread:
                self.link.settle(attempt, Outcome.DECLINED)

    def _inbox_closed(self) -> bool:
        with socket.socket(socket.AF_UNIX) as inbox:
            return inbox.connect_ex(str(self._inbox)) in (errno.ENOENT, errno.ECONNREFUSED)
