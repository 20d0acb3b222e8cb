"""The waker's side of Qwen Code. Hooks and the inbox's receipts both arrive on one socket, a line for each connection.

The inbox queues a wake for the next turn. So an urgent one for a running turn waits here, for the next tool boundary.
"""

import json
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agent_exchange.adapter import Launch, Level, Link, Outcome, Session, State, Unavailable, Wake, hooks

from . import INBOX_FILE, PREFIX
from .background import Background
from .hook import LATEST_FILE
from .turns import Turns

_WAIT_SECONDS = 5
_TOOLS_SECONDS = 0.5  # from the bridge's start until Qwen Code has listed its tools
_HOOK_SECONDS = 20
_DROP_SECONDS = 10  # from a change of conversation until the inbox has reported the queued wakes that it drops
_MOST_REPEATS = 5  # of a post with no receipt. Well below the burst that the inbox takes
_BY_HOOK = "by hook"  # the note of a wake that went into a running turn. Any other has the inbox's path
_NO_HOOKS = "Qwen Code has not run AX's hooks (is disableAllHooks set?), so it has to call get_message."
_NO_INBOX = "this Qwen Code has no inbox (is agents.crossSessionMessaging off?), so it has to call get_message."
_REFUSES = "its setting agents.crossSessionInbound refuses wakes. Remove it, and launch the agent again."
_LATE = "If Qwen Code holds the wake for your review, release it with /peers."
_LEVELS = {"plan": Level.CONFINED, "yolo": Level.UNGUARDED}
_ABOUT_DIALOGS = ("PreToolUse", "PermissionRequest", "Notification")
_FETCH = f"{PREFIX}get_message"
_NOT_YET = {
    "permissionDecision": "deny",
    "permissionDecisionReason": "AX has put this mail back, as your approval mode has changed. End your turn.",
}
_UNSENT = ("refused", "expired", "misaddressed", "dropped")


class QwenSession(Session):
    queues_wakes = False

    def __init__(self, launch: Launch, link: Link) -> None:
        super().__init__(launch, link)
        self._turns = Turns(link)
        self._background = Background()
        self._listener: hooks.Listener | None = None
        self._level = Level.UNGUARDED  # until a hook names the mode, none is a rise
        self._inbox = self._token = ""
        self._shown: str | None = None
        self._held: list[Wake] = []  # for the next tool boundary
        self._repeats = Counter[str]()  # by attempt
        self._in_turn: set[str] = set()  # the wakes that the latest turn has had
        self._left_behind: set[str] = set()  # the wakes that the conversation before this one had

    def connect(self) -> None:
        if not (inbox := self.launch.read(INBOX_FILE)):
            raise Unavailable
        self._inbox, self._token = inbox
        self._listener = hooks.Listener(self.launch, self.link, self._arrived)
        self.link.show(unconfirmed=_LATE, takes_warnings=True, steers=True, problem="" if self._inbox else _NO_INBOX)
        self.link.later(_TOOLS_SECONDS, self._show_tools)
        self.link.later(_HOOK_SECONDS, self._miss_hooks)
        if latest := self.launch.read(LATEST_FILE):
            self._follow(latest)

    def disconnect(self) -> None:
        if self._listener:
            self._listener.close()

    def _show_tools(self) -> None:
        self.link.show(tools=True)

    def _miss_hooks(self) -> None:
        if not self._shown:
            self.link.show(problem=_NO_HOOKS)

    def _arrived(self, connection: socket.socket, frame: dict[str, Any]) -> None:
        with connection:
            if frame.get("action") == "delivery_status":
                for native_id in (frame["origMsgId"], *frame.get("droppedMsgIds", ())):
                    self._take_receipt(".".join(native_id.rsplit("-", 1)), frame["status"])
            elif "hook_event_name" in frame:
                self._take_hook(frame, connection)

    def _take_hook(self, event: dict[str, Any], connection: socket.socket) -> None:
        level_before = self._level
        self._follow(event)
        name, is_main = event["hook_event_name"], "agent_id" not in event
        if self._level.exceeds(level_before) and self._put_back() and event.get("tool_name") == _FETCH:
            with suppress(OSError):
                connection.sendall(json.dumps(_NOT_YET).encode())
        elif name == "PostToolUse" and event["path"]:
            self.link.edited([event["path"]])
        elif name == "PostCompact" and is_main:
            self.link.compacted()
        elif name == "UserPromptSubmit" and is_main:
            self._join_turn(connection)

    def _put_back(self) -> bool:
        """No hook marks a change of mode. So the wakes that are out may have been let through for a lower level."""
        for attempt in (attempts := list(self.link.wakes)):
            self.link.settle(attempt, Outcome.DIED)
        return bool(attempts)

    def _follow(self, event: dict[str, Any]) -> None:
        if "agent_id" not in event:
            if event["session_id"] != self._shown:
                self._change_conversation(event["session_id"])
            if mode := event.get("permission_mode"):
                self._level = _LEVELS.get(mode, Level.ORDINARY)
                self.link.show(permission_mode=mode, level=self._level)
            self._background.take(event, self.link)
        elif event["hook_event_name"] not in _ABOUT_DIALOGS:  # a subagent's are shown too
            return
        self._turns.take(event)
        if self.link.turn is None or event.get("notification_type") == "idle_prompt":
            self.close()

    def _change_conversation(self, conversation: str) -> None:
        if self._inbox and (not self._shown or self._turns.is_looping):
            self.link.show(problem="")
        if self.link.turn is not None:
            self._left_behind |= self._in_turn
        self._shown, self._turns = conversation, Turns(self.link)
        self.link.show(conversation=conversation)
        self.link.later(_DROP_SECONDS, self._cancel_left_behind)

    def _cancel_left_behind(self) -> None:
        """The inbox has not said that it dropped these, so they may have run."""
        left_behind, self._left_behind = self._left_behind, set()
        for attempt in left_behind & self.link.wakes.keys():
            self.link.settle(attempt, Outcome.CANCELLED)

    def wake(self, wake: Wake) -> Outcome:
        self.link.settle(wake.attempt, Outcome.PENDING, self._inbox)
        if self.link.state is State.IDLE:
            return self._post(wake)
        self._held.append(wake)
        return Outcome.PENDING

    def recall(self, wake: Wake) -> Outcome:
        """Until Qwen Code exits, its inbox answers a repeated id with the first receipt, and starts no second turn."""
        if any(held.attempt == wake.attempt for held in self._held):
            return Outcome.PENDING
        if wake.outcome is not Outcome.ACCEPTED and wake.note == self._inbox:
            return self._post(wake)
        return super().recall(wake)

    def find(self, wakes: Sequence[Wake]) -> None:
        """On a busy machine the inbox can lose a receipt, which a repeated post brings again."""
        super().find(wakes)
        for wake in wakes:
            if wake.outcome is Outcome.PENDING and self._repeats[wake.attempt] < _MOST_REPEATS:
                self._repeats[wake.attempt] += 1
                self.recall(wake)

    def _post(self, wake: Wake) -> Outcome:
        auth = {"type": "auth", "token": self._token}
        post = {
            "type": "user",
            "msgId": wake.attempt.replace(".", "-"),
            "from": str(self.launch.socket(hooks.SOCKET)),
            "fromName": "AX",
            "toSessionId": wake.conversation,
            "message": {"role": "user", "content": wake.text(PREFIX)},
        }
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(_WAIT_SECONDS)
            if inbox.connect_ex(self._inbox):
                return Outcome.DECLINED if wake.letter else Outcome.UNCERTAIN
            inbox.sendall("".join(json.dumps({"msgV": 1, **frame}) + "\n" for frame in (auth, post)).encode())
        if wake.letter:  # a repeat may start no turn
            self._turns.begin(presumed=True)
            self._in_turn = set()
        return Outcome.PENDING

    def _take_receipt(self, attempt: str, status: str) -> None:
        if not (wake := self.link.wakes.get(attempt)):
            return
        if status == "delivered":
            self._joined(attempt)
            return
        if status == "denied":
            self.link.settle(attempt, Outcome.CANCELLED)
        elif status in _UNSENT:
            self.link.settle(attempt, Outcome.DIED if wake.outcome is Outcome.ACCEPTED else Outcome.DECLINED)
        if status == "refused":
            self.link.show(problem=_REFUSES)
        self._turns.never_began()

    def _joined(self, attempt: str) -> None:
        self._in_turn.add(attempt)
        self.link.taken(attempt)

    def _take_held(self) -> list[Wake]:
        held, self._held = self._held, []
        return [wake for wake in held if wake.attempt in self.link.wakes]

    def _join_turn(self, hook: socket.socket) -> None:
        """The hook's answer goes to the model with its next request."""
        wakes = self._take_held()
        for wake in wakes:
            self.link.settle(wake.attempt, Outcome.PENDING, _BY_HOOK)
        lines = [*(wake.text(PREFIX) for wake in wakes), self.link.take_warnings()]
        context = "\n".join(filter(None, lines))
        try:
            hook.sendall(json.dumps({"additionalContext": context} if context else {}).encode())
        except OSError:  # it has given up waiting
            for wake in wakes:
                self.link.settle(wake.attempt, Outcome.DECLINED)
        else:
            for wake in wakes:
                self._joined(wake.attempt)

    def close(self) -> None:
        for wake in self._take_held():
            self.link.settle(wake.attempt, Outcome.DECLINED)
