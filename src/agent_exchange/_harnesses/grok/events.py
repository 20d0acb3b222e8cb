"""What is done on the receiving thread, whatever the waker is doing: until it is answered, a dialog takes the keys."""

from collections.abc import Container

from agent_exchange.adapter.rpc import Json

from .leader import Leader
from .subagents import Callers

_MODEL_OUTPUT = ("agent_message_chunk", "agent_thought_chunk", "tool_call")


class Events:
    def __init__(self, leader: Leader, approved: Container[str], callers: Callers) -> None:
        self._leader = leader
        self._approved = approved
        self._callers = callers
        self._responses: dict[str, object] = {}  # by session: when the model's latest response began

    def next(self) -> Json:
        """The next message for the waker, which gets only one `session/update` for each response of the model."""
        while True:
            message = self._leader.receive()
            method, params = message.get("method"), message.get("params", {})
            if method in ("session/update", "_x.ai/session_notification"):
                self._callers.observe(params["sessionId"], params["update"])
            if method == "session/request_permission" and self._is_ours(params):
                # Never by the option's kind: the first `allow_once` turns always-approve on.
                outcome = {"outcome": "selected", "optionId": "allow-once"}
                self._leader.send({"id": message["id"], "result": {"outcome": outcome}})
            elif method != "session/update" or self._begins_response(params):
                return message

    def _is_ours(self, request: Json) -> bool:
        """`_meta` is there when one of the person's hooks asked."""
        call = request["toolCall"].get("rawInput") or {}
        return call.get("variant") == "UseTool" and call.get("tool_name") in self._approved and not request.get("_meta")

    def _begins_response(self, event: Json) -> bool:
        began = event.get("_meta", {}).get("streamStartMs")
        if event["update"]["sessionUpdate"] not in _MODEL_OUTPUT or began == self._responses.get(event["sessionId"]):
            return False
        self._responses[event["sessionId"]] = began
        return True
