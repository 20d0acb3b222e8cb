"""What is done on the receiving thread, whatever the waker is doing: until it is answered, a dialog takes the keys."""

import threading
from collections.abc import Callable

from agent_exchange.adapter.rpc import Json

from .dialogs import PERMISSION, send_answer
from .leader import Leader
from .subagents import Callers

LAST_WORDS = "ax_last_words"
_MODEL_OUTPUT = ("agent_message_chunk", "agent_thought_chunk", "tool_call")


def is_hook_denial(event: Json) -> bool:
    """Grok calls a turn whose prompt a hook has blocked cancelled. `event` is its end, or the prompt's answer."""
    return bool((event.get("_meta") or {}).get("cancellationCategory") == "HookDenied")


def edited_paths(update: Json) -> list[str]:
    """The files that a finished tool call has changed. Its `locations` would have them as the model wrote them."""
    if update["sessionUpdate"] != "tool_call_update" or update.get("status") != "completed":
        return []
    return [part["path"] for part in update.get("content") or () if part.get("type") == "diff"]


class Events:
    def __init__(self, leader: Leader, approves: Callable[[str], bool], callers: Callers) -> None:
        self._leader = leader
        self._approves = approves
        self._callers = callers
        self._responses: dict[str, object] = {}  # by session: when the model's latest response began
        self._words: dict[str, list[str]] = {}  # by session: what the model has said since its last call
        self._holding = threading.Lock()
        self._loading: str | None = None  # the session that is being given AX's server
        self._held: list[Json] = []  # its requests

    def hold(self, session: str) -> None:
        """A call that is approved before the server has started fails, as Grok finds no such tool."""
        self._loading = session

    def release(self) -> bool:
        """False if nothing was being held back."""
        with self._holding:
            was_loading, self._loading, held, self._held = self._loading, None, self._held, []
        for request in held:
            send_answer(self._leader, request)
        return was_loading is not None

    def next(self) -> Json:
        """The next message for the waker, which gets a `session/update` for each response, edit and mode."""
        while True:
            message = self._leader.receive()
            method, params = message.get("method"), message.get("params", {})
            if method in ("session/update", "_x.ai/session_notification"):
                self._callers.observe(params["sessionId"], params["update"])
                self._follow_words(params["sessionId"], params["update"])
                if params["update"]["sessionUpdate"] == "interaction_resolved":
                    self._leader.confirm(params["update"]["tool_call_id"])
            if method == PERMISSION and self._is_ours(params):
                with self._holding:
                    if params["sessionId"] == self._loading:
                        self._held.append(message)
                    else:
                        send_answer(self._leader, message)
            elif method != "session/update" or self._is_news(params):
                return message

    def _follow_words(self, session: str, update: Json) -> None:
        """The waker is spared the chunks, and gets the turn's last text with its end."""
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}:
                self._words.setdefault(session, []).append(text)
            case {"sessionUpdate": "tool_call"}:
                self._words.pop(session, None)
            case {"sessionUpdate": "turn_completed"}:
                update[LAST_WORDS] = "".join(self._words.pop(session, ()))

    def _is_ours(self, request: Json) -> bool:
        """`_meta` is there when one of the person's hooks asked."""
        call = request["toolCall"].get("rawInput") or {}
        return (
            call.get("variant") == "UseTool" and not request.get("_meta") and self._approves(call.get("tool_name", ""))
        )

    def _is_news(self, event: Json) -> bool:
        update = event["update"]
        return self._begins_response(event) or bool(edited_paths(update)) or "currentModeId" in update

    def _begins_response(self, event: Json) -> bool:
        began = event.get("_meta", {}).get("streamStartMs")
        if event["update"]["sessionUpdate"] not in _MODEL_OUTPUT or began == self._responses.get(event["sessionId"]):
            return False
        self._responses[event["sessionId"]] = began
        return True
