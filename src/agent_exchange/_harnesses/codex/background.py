"""The commands and subagents of the thread on screen that outlive its turn. Their end starts no turn."""

from contextlib import suppress

from agent_exchange.adapter import Link
from agent_exchange.adapter.rpc import Json, Refused, Rpc

# A command's end has an event, but the list may lag behind it.
_LOOK_SECONDS = 5


class Background:
    def __init__(self, link: Link, rpc: Rpc, thread: str) -> None:
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self._commands: set[str] = set()  # their item ids
        self._subagents: set[str] = set()
        self._report()

    def list_commands(self) -> None:
        self._commands = set()
        with suppress(Refused):
            terminals = self._rpc.call("thread/backgroundTerminals/list", threadId=self._thread)["data"]
            self._commands = {terminal["itemId"] for terminal in terminals}
        self._link.later(_LOOK_SECONDS, self._look_again)
        self._report()

    def _look_again(self) -> None:
        if self._commands:
            self.list_commands()

    def notified(self, method: str, event: Json) -> None:
        if method == "turn/completed":
            self.list_commands()
        elif method == "item/completed":
            self._commands.discard(event["item"]["id"])
            self._report()

    def subagent_changed(self, thread: str, status: Json) -> None:
        self._subagents = self._subagents | {thread} if status["type"] == "active" else self._subagents - {thread}
        self._report()

    def leave(self) -> None:
        """Another thread has come on screen."""
        self._commands.clear()

    def _report(self) -> None:
        self._link.show(background=bool(self._commands or self._subagents))
