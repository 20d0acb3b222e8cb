"""Telling a subagent's AX calls from its parent's. They share one bridge, and a call does not say who made it.

The leader announces each call before it is made, so the waker leaves word for the bridge. In doubt a call is the
main agent's: that is so while both have one under way.
"""

from agent_exchange.adapter import Launch
from agent_exchange.adapter.rpc import Json

from . import SUBAGENT_CALLING, SUBAGENT_RUNNING, TOOL_PREFIX


class Callers:
    """Used on the receiving thread alone, so that the word is there before a call is approved."""

    def __init__(self, launch: Launch) -> None:
        self._running, self._calling = launch.folder / SUBAGENT_RUNNING, launch.folder / SUBAGENT_CALLING
        self._running.unlink(missing_ok=True)
        self._calling.unlink(missing_ok=True)
        self._subagents: set[str] = set()
        self._calls: dict[str, str] = {}  # those under way, each with its session

    def observe(self, session: str, update: Json) -> None:
        match update:
            case {"sessionUpdate": "subagent_spawned", "child_session_id": child}:
                self._subagents.add(child)
                self._running.touch(0o600)
            case {"sessionUpdate": "tool_call", "rawInput": {"tool_name": str(tool)}} if tool.startswith(TOOL_PREFIX):
                self._set(self._calls | {update["toolCallId"]: session})
            case {"sessionUpdate": "tool_call_update", "status": "completed" | "failed", "toolCallId": ended}:
                self._set({call: caller for call, caller in self._calls.items() if call != ended})
            case {"sessionUpdate": "turn_completed"}:
                self._end(session)
            case {"sessionUpdate": "subagent_finished", "child_session_id": child}:
                self._end(child)
                self._subagents.discard(child)
                if not self._subagents:
                    self._running.unlink(missing_ok=True)

    def _end(self, session: str) -> None:
        self._set({call: caller for call, caller in self._calls.items() if caller != session})

    def _set(self, calls: dict[str, str]) -> None:
        if calls == self._calls:
            return
        self._calls = calls
        if calls and self._subagents.issuperset(calls.values()):
            self._calling.touch(0o600)
        else:
            self._calling.unlink(missing_ok=True)
