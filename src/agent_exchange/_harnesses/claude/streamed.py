"""The waker's side of a headless Claude Code. Its output tells what no hook does, and its input takes the answers."""

import os
from collections.abc import Mapping
from typing import Any

from agent_exchange.adapter import MESSAGING_TOOLS, Cause, Launch, Link, Result

from .dialogs import QUESTION_TOOL, Dialogs
from .failures import cause_of
from .framing import PREFIX
from .relay import Frame, Stream
from .session import ClaudeSession

_NO_SCREEN = (
    "You run with no terminal, so nobody can see this. Go on without it, or put your question to whoever gave you "
    f"the task, with {PREFIX}reply and the outcome question."
)
_FIRST_REQUEST = "ax-has-started"
_MESSAGING = {PREFIX + tool for tool in MESSAGING_TOOLS}


class Requests(Dialogs):
    """In place of dialogs. Each is open until AX answers it or Claude takes it back, whatever else happens."""

    def __init__(self, link: Link, workspace: str, stream: Stream) -> None:
        super().__init__(link, workspace)
        self.folders: dict[str, str] = {}  # where each call that is under way runs, which its request does not say
        self._stream = stream
        self._asked: dict[str, Frame] = {}

    def __len__(self) -> int:
        return len(self._asked)

    def add(self, request: str, asked: Frame) -> None:
        if asked["subtype"] == "elicitation":
            self._stream.respond(request, {"action": "decline"})
        elif asked["subtype"] != "can_use_tool":
            self._stream.refuse(request, _NO_SCREEN)
        elif asked["tool_name"] == QUESTION_TOOL:
            self._decide(request, asked, _NO_SCREEN)
        elif asked["tool_name"] in _MESSAGING and asked.get("decision_reason_type") == "mode":
            self._decide(request, asked, None)  # Plan mode asks for allowed tools too, and it could never answer
        else:
            self._asked[request] = asked
            self.follow({})

    def answer(self, dialog: str, denial: str | None) -> Result | None:
        if dialog not in self._asked:
            return Result.NEEDLESS
        self._decide(dialog, self._asked[dialog], denial)
        self.remove(dialog)
        return None

    def _decide(self, request: str, asked: Frame, denial: str | None) -> None:
        yes, no = (
            {"behavior": "allow", "updatedInput": asked["input"]},
            {"behavior": "deny", "message": denial or "No."},
        )
        self._stream.respond(request, yes if denial is None else no)

    def remove(self, request: str) -> None:
        self._asked.pop(request, None)
        self._link.dialog(request, is_open=False)

    def call_ended(self, fields: Mapping[str, Any]) -> None:
        self.folders.pop(fields["tool_use_id"], None)

    def follow(self, status: Mapping[str, Any]) -> None:
        for request, asked in self._asked.items():
            folder = self.folders.get(asked.get("tool_use_id", ""), self._workspace)
            detail = self._detail(asked["tool_name"], asked["input"], folder)
            self._link.dialog(request, True, asked["tool_name"], detail, answerable=True)


class StreamedSession(ClaudeSession):
    def __init__(self, launch: Launch, link: Link) -> None:
        self._stream = Stream(launch, link, self._handle)
        self._requests = Requests(link, launch.workspace, self._stream)
        super().__init__(launch, link, self._requests)
        self._has_listed_tools = self._has_started = False

    def connect(self) -> None:
        self._stream.open()
        super().connect()
        if not self._has_started:
            self._stream.ask(_FIRST_REQUEST, "mcp_status")

    def tools_listed(self) -> None:
        self._has_listed_tools = True
        self._show_if_ready()

    def _show_if_ready(self) -> None:
        """Claude holds a post for good if it comes before Claude knows its own mode. It reads its input only then."""
        if self._has_listed_tools and self._has_started:
            self.link.show(tools=True)

    def hook(self, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> str | None:
        answer = super().hook(arguments, meta)
        if answer is not None and arguments["hook_event_name"] == "PreToolUse":
            self._requests.folders[arguments["tool_use_id"]] = arguments["cwd"]
        return answer

    def _handle(self, frame: Frame) -> None:
        match frame:
            case {"type": "control_request"}:
                self._requests.add(frame["request_id"], frame["request"])
            case {"type": "control_response", "response": {"request_id": request}} if request == _FIRST_REQUEST:
                self._has_started = True
                self._show_if_ready()
            case {"type": "control_cancel_request"}:
                self._requests.remove(frame["request_id"])
            case {"type": "system", "subtype": "api_retry"}:
                words = f"{frame.get('error_status') or ''} {frame['error']}"
                self.link.turn_retrying(cause_of(frame["error"], ""), words)
            case {"type": "system", "subtype": "background_tasks_changed"}:
                self._turns.background_changed(bool(frame["tasks"]))
            case {"type": "assistant"}:
                self.link.model_answered()
            case {"type": "result", "terminal_reason": str(reason)} if reason.startswith("aborted"):
                if self.link.interrupting:  # or the next turn may have begun
                    self._turns.cut_short()
            case {"type": "result", "errors": [*errors]} if self._turns.prompts:  # no hook marks these ends
                cause = Cause.BILLING if "budget" in frame["subtype"] else Cause.PROVIDER
                self._turns.fail(cause, " ".join(errors))

    def interrupt(self) -> Result | None:
        """Unlike a post, this ends a running command."""
        if self.link.turn is None:
            return Result.NEEDLESS
        self._posts.take_back()
        self._stream.ask(os.urandom(8).hex(), "interrupt")
        return None
