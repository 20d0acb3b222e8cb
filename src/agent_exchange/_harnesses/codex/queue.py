"""A Codex thread's queue of prompts. Each wake in it has its attempt as client id."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agent_exchange.adapter import Outcome, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc

_PREFIX = "mcp__ax__"
_ITEMS_TO_SEARCH = 5000


class Queue:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc

    def add(self, wake: Wake) -> None:
        text = {"type": "text", "text": wake.text(_PREFIX)}
        self._rpc.call("thread/queue/add", threadId=wake.conversation, clientUserMessageId=wake.attempt, input=[text])

    def waiting(self, thread: str) -> dict[str, str]:
        """Client ids in order, each with the id of its entry."""
        return {
            entry["clientUserMessageId"]: entry["id"] for entry in self._pages("thread/queue/list", threadId=thread)
        }

    def start(self, thread: str, entry: str) -> None:
        """This cannot run a wake twice: Codex refuses if a turn is under way or the entry has gone."""
        with suppress(Refused):
            self._rpc.call("thread/queue/start", threadId=thread, queuedSubmissionId=entry)

    def withdraw(self, wake: Wake) -> bool:
        """True if the wake was still waiting, and now never will run."""
        if not (entry := self.waiting(wake.conversation).get(wake.attempt)):
            return False
        return bool(
            self._rpc.call("thread/queue/delete", threadId=wake.conversation, queuedSubmissionId=entry)["deleted"]
        )

    def trace(self, wake: Wake) -> Outcome:
        """For a wake that is not waiting. DECLINED if the thread has no sign of it."""
        items = self._pages("thread/items/list", threadId=wake.conversation, sortDirection="desc", limit=100)
        for entry in islice(items, _ITEMS_TO_SEARCH):
            if entry["item"].get("clientId") == wake.attempt:
                return (
                    Outcome.CANCELLED if self._was_cut_short(wake.conversation, entry["turnId"]) else Outcome.ACCEPTED
                )
        return Outcome.UNCERTAIN if next(items, None) else Outcome.DECLINED

    def _was_cut_short(self, thread: str, turn_id: str) -> bool:
        turns = self._pages("thread/turns/list", threadId=thread, itemsView="notLoaded")
        return next((turn["status"] for turn in turns if turn["id"] == turn_id), None) == "interrupted"

    def _pages(self, method: str, **params: Any) -> Iterator[Json]:
        cursor = None
        while True:
            page = self._rpc.call(method, cursor=cursor, **params)
            yield from page["data"]
            if not (cursor := page.get("nextCursor")):
                return
