"""The wakes of the thread on screen. Each waits in Codex's queue, or is steered into a turn, until its item appears.

A wake has its attempt as client id. Its note is `WITH_TEXT`, or the id of the turn that it was steered into.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from agent_exchange.adapter import Link, Outcome, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc

WITH_TEXT = "with text"
_ATTEMPT = re.compile(r"msg_\w+\.\d+")
_ITEMS_TO_SEARCH = 5000
_REORDER_TRIES = 3
# Esc pauses the queue. Whoever pressed it is probably typing, so mail gives them a moment.
_GRACE_SECONDS = 3
_SELF_START_SECONDS = 0.5  # a queue that is not paused has started by then


class Queue:
    def __init__(self, link: Link, rpc: Rpc, thread: str, server_name: str) -> None:
        self._link = link
        self._rpc = rpc
        self._thread = thread
        self._prefix = f"mcp__{server_name}__"
        self._urgent: set[str] = set()
        self._interrupted = ""  # the id of the last turn, if it was interrupted
        self._paused_until = 0.0

    def add(self, wake: Wake) -> None:
        self._rpc.call("thread/queue/add", **self._submission(wake))
        if wake.urgent:
            self._urgent = self._urgent & self._link.wakes.keys() | {wake.attempt}
            self._put_urgent_first()
        self._link.later(0 if wake.urgent else _SELF_START_SECONDS, self._start_if_paused)

    def steer(self, wake: Wake, turn: str) -> bool:
        """False if the turn has ended or takes no input. It waits behind a dialog, and an interrupt then loses it."""
        return self._pass_queue(wake, turn, "turn/steer", expectedTurnId=turn, **self._submission(wake))

    def start_with_text(self, wake: Wake) -> bool:
        """False unless it can have a turn of its own at once, and so overtakes nothing.

        The letter goes before the fixed line as a tool's output, in which nothing is expanded.
        """
        is_free = self._link.turn is None and self._link.now() >= self._paused_until
        if not is_free or any(other.attempt != wake.attempt for other in self._link.untaken) or self._waiting():
            return False
        context = {wake.attempt: {"kind": "untrusted", "name": "ax_message", "value": wake.letter_json()}}
        line = f"{wake.heading} is the ax_message above. If that is missing, read it with {self._prefix}get_message."
        if wake.letter and wake.letter.get("expects_reply"):
            line += f" Answer with {self._prefix}reply."
        submission = self._submission(wake, line)
        return self._pass_queue(wake, WITH_TEXT, "turn/start", additionalContext=context, **submission)

    def _pass_queue(self, wake: Wake, note: str, method: str, **params: Any) -> bool:
        self._link.settle(wake.attempt, Outcome.PENDING, note)
        with suppress(Refused):
            self._rpc.call(method, **params)
            return True
        self._link.settle(wake.attempt, Outcome.PENDING, "queued")
        return False

    def _submission(self, wake: Wake, line: str = "") -> Json:
        text = {"type": "text", "text": line or wake.text(self._prefix)}
        return {"threadId": wake.conversation, "clientUserMessageId": wake.attempt, "input": [text]}

    def _put_urgent_first(self) -> None:
        for _ in range(_REORDER_TRIES):
            waiting = self._waiting()
            if (order := sorted(waiting, key=lambda client_id: client_id not in self._urgent)) == list(waiting):
                return
            with suppress(Refused):  # the queue has changed meanwhile
                entries = [waiting[client_id] for client_id in order]
                self._rpc.call("thread/queue/reorder", threadId=self._thread, queuedSubmissionIds=entries)
                return

    def notified(self, method: str, event: Json) -> None:
        if method == "item/started" and (wake := self._link.wakes.get(event["item"].get("clientId"))):
            if wake.note == WITH_TEXT:
                self._link.settle(wake.attempt, Outcome.DELIVERED)
            else:
                self._link.taken(wake.attempt, event["turnId"])
        elif method == "turn/completed":
            self._interrupted = event["turn"]["id"] if event["turn"]["status"] == "interrupted" else ""
            grace = _GRACE_SECONDS if self._interrupted and not self._link.interrupting else 0
            self._paused_until = self._link.now() + grace
            self._link.later(grace or _SELF_START_SECONDS, self._start_if_paused)

    def _start_if_paused(self) -> None:
        """This cannot run a wake twice: Codex refuses if a turn is under way or the entry has gone."""
        if not self._link.untaken or self._link.turn:
            return
        if (grace := self._paused_until - self._link.now()) > 0:
            self._link.later(grace, self._start_if_paused)
            return
        head, entry = next(iter(self._waiting().items()), ("", ""))
        if head in self._link.wakes:
            with suppress(Refused):
                self._rpc.call("thread/queue/start", threadId=self._thread, queuedSubmissionId=entry)

    def find(self, wakes: Sequence[Wake]) -> None:
        waiting = self._waiting()
        for wake in wakes:
            if wake.attempt in waiting:
                self._link.settle(wake.attempt, Outcome.ACCEPTED)
            self._link.found(wake.attempt, Outcome.PENDING if wake.attempt in waiting else self._trace(wake))
        self._link.later(_SELF_START_SECONDS, self._start_if_paused)

    def _trace(self, wake: Wake) -> Outcome:
        items = self._pages("thread/items/list", threadId=wake.conversation, sortDirection="desc", limit=100)
        for entry in islice(items, _ITEMS_TO_SEARCH):
            if entry["item"].get("clientId") == wake.attempt:
                if wake.note == WITH_TEXT:
                    return Outcome.DELIVERED
                if entry["turnId"] == self._link.turn:
                    self._link.taken(wake.attempt)
                return Outcome.CANCELLED if self._was_cut_short(wake, entry["turnId"]) else Outcome.ACCEPTED
        if next(items, None):
            return Outcome.UNCERTAIN
        # One with its text joins a turn that began at the same moment.
        if self._link.turn and wake.note in (self._link.turn, WITH_TEXT):
            return Outcome.PENDING
        return Outcome.DIED if self._interrupted and wake.note == self._interrupted else Outcome.DECLINED

    def _was_cut_short(self, wake: Wake, turn_id: str) -> bool:
        turns = self._pages("thread/turns/list", threadId=wake.conversation, itemsView="notLoaded")
        return next((turn["status"] for turn in turns if turn["id"] == turn_id), None) == "interrupted"

    def withdraw(self, unwanted: Callable[[Wake], bool]) -> None:
        """Take waiting wakes back, so that they are offered again. The last goes first, or it might start meanwhile."""
        for wake in reversed([wake for wake in self._link.wakes.values() if unwanted(wake)]):
            entry = self._waiting(wake.conversation).get(wake.attempt)
            if entry and self._delete(wake.conversation, entry):
                self._link.settle(wake.attempt, Outcome.DIED)

    def drop_stale(self) -> None:
        """Such a wake would cost a turn, or block a paused queue. Entries that are not AX's stay."""
        for client_id, entry in self._waiting().items():
            if _ATTEMPT.fullmatch(client_id) and client_id not in self._link.wakes:
                self._delete(self._thread, entry)

    def _delete(self, thread: str, entry: str) -> bool:
        return bool(self._rpc.call("thread/queue/delete", threadId=thread, queuedSubmissionId=entry)["deleted"])

    def _waiting(self, thread: str = "") -> dict[str, str]:
        """Client ids in order, each with the id of its entry."""
        entries = self._pages("thread/queue/list", threadId=thread or self._thread)
        return {entry["clientUserMessageId"]: entry["id"] for entry in entries}

    def _pages(self, method: str, **params: Any) -> Iterator[Json]:
        cursor = None
        while True:
            page = self._rpc.call(method, cursor=cursor, **params)
            yield from page["data"]
            if not (cursor := page.get("nextCursor")):
                return
