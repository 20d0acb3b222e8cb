"""Edits and warnings in the thread on screen.

An injected item starts no turn, but a running turn does not end before the model has had it. So a warning goes in only
while a tool runs, when another request of the model is due anyway.
"""

from agent_exchange.adapter import Link, Missing
from agent_exchange.adapter.rpc import Json, Refused, Rpc

_TOOLS = ("commandExecution", "fileChange", "mcpToolCall")


class Files:
    def __init__(self, link: Link, rpc: Rpc, thread: str) -> None:
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self._tool: str | None = None  # the id of the newest item, while that is a running tool

    def item_started(self, item: Json) -> None:
        self._tool = item["id"] if item["type"] in _TOOLS and item.get("source") != "userShell" else None
        self.warn()

    def item_completed(self, item: Json) -> None:
        if item["id"] == self._tool:
            self._tool = None
        if item["type"] == "fileChange" and item["status"] == "completed":
            changes = item["changes"]
            moves = (change["kind"].get("move_path") for change in changes)
            self._link.edited([*(change["path"] for change in changes), *filter(None, moves)])

    def turn_completed(self) -> None:
        self._tool = None

    def warn(self) -> None:
        if self._tool and (text := self._link.take_warnings()):
            # What Codex itself makes of a hook's added context.
            item = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": text}]}
            try:
                self._rpc.call("thread/inject_items", threadId=self._thread, items=[item])
            except (Missing, Refused):  # mail still works, and later warnings go with it
                self._link.show(takes_warnings=False)
