"""A Codex thread's queue of prompts. Each wake in it has its attempt as client id."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agent_exchange.adapter import Outcome, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc

# The note of a wake whose letter went with it.
WITH_TEXT = "with text"

_ATTEMPT = re.compile(r"msg_\w+\.\d+")
_ITEMS_TO_SEARCH = 5000
_REORDER_TRIES = 3


class Queue:
    def __init__(self, rpc: Rpc, server_name: str) -> None:
        self._rpc = rpc
        self._prefix = f"mcp__{server_name}__"

    def add(self, wake: Wake) -> None:
        self._rpc.call("thread/queue/add", **self._submission(wake))

    def steer(self, wake: Wake, turn: str) -> None:
        """Past the queue, into the running turn. It waits behind a dialog, and an interrupt then loses it."""
        self._rpc.call("turn/steer", expectedTurnId=turn, **self._submission(wake))

    def start_with_text(self, wake: Wake) -> None:
        """Past the queue. The letter goes before the fixed line as a tool's output, in which nothing is expanded."""
        context = {wake.attempt: {"kind": "untrusted", "name": "ax_message", "value": wake.letter_json()}}
        line = f"{wake.heading} is the ax_message above. If that is missing, read it with {self._prefix}get_message."
        if wake.letter and wake.letter.get("expects_reply"):
            line += f" Answer with {self._prefix}reply."
        self._rpc.call("turn/start", additionalContext=context, **self._submission(wake, line))

    def _submission(self, wake: Wake, line: str = "") -> Json:
        text = {"type": "text", "text": line or wake.text(self._prefix)}
        return {"threadId": wake.conversation, "clientUserMessageId": wake.attempt, "input": [text]}

    def put_first(self, thread: str, attempts: Container[str]) -> None:
        for _ in range(_REORDER_TRIES):
            waiting = self.waiting(thread)
            if (order := sorted(waiting, key=lambda client_id: client_id not in attempts)) == list(waiting):
                return
            with suppress(Refused):  # the queue has changed meanwhile
                self._rpc.call("thread/queue/reorder", threadId=thread, queuedSubmissionIds=[waiting[c] for c in order])
                return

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
        entry = self.waiting(wake.conversation).get(wake.attempt)
        return entry is not None and self._delete(wake.conversation, entry)

    def drop_wakes(self, thread: str, keep: Container[str]) -> None:
        """Entries that are not AX's stay too."""
        for client_id, entry in self.waiting(thread).items():
            if _ATTEMPT.fullmatch(client_id) and client_id not in keep:
                self._delete(thread, entry)

    def _delete(self, thread: str, entry: str) -> bool:
        return bool(self._rpc.call("thread/queue/delete", threadId=thread, queuedSubmissionId=entry)["deleted"])

    def trace(self, wake: Wake) -> tuple[Outcome, str]:
        """For a wake that is not waiting: its outcome and its turn. DECLINED if the thread has no sign of it."""
        items = self._pages("thread/items/list", threadId=wake.conversation, sortDirection="desc", limit=100)
        for entry in islice(items, _ITEMS_TO_SEARCH):
            if entry["item"].get("clientId") == wake.attempt:
                if wake.note == WITH_TEXT:
                    return Outcome.DELIVERED, entry["turnId"]
                cut_short = self._was_cut_short(wake.conversation, entry["turnId"])
                return Outcome.CANCELLED if cut_short else Outcome.ACCEPTED, entry["turnId"]
        return Outcome.UNCERTAIN if next(items, None) else Outcome.DECLINED, ""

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
