"""What becomes of each wake in Grok. It is a prompt in the queue, or an interjection in the running turn.

A wake's note names the leader that was given it, since both go with their leader. A missing note proves nothing.
"""

import re
from contextlib import suppress

from agent_exchange.adapter import Link, Outcome, Wake
from agent_exchange.adapter.rpc import Json, Refused, Rpc, check

from . import TOOL_PREFIX
from .events import is_hook_denial

_ATTEMPT = re.compile(r"msg_\w+\.\d+")
# In place of a leader's name in a wake's note: its turn ran to the end.
_RAN = "ran"
# After a leader's name: the wake is an interjection, of which Grok keeps no history.
_INTERJECTED = " interjected"
# No event says that the model has an interjection. One response may have been asked for before it, but not two.
_RESPONSES_TO_BE_SURE = 2


class Deliveries:
    def __init__(self, link: Link, rpc: Rpc, leader: str) -> None:
        self._link = link
        self._rpc = rpc
        self._leader = leader
        self._session = ""
        self._waiting: dict[str, int] = {}  # the queue's entries in order, each with its version
        self._urgent: set[str] = set()
        self._to_promote: set[str] = set()  # urgent, and not yet seen in the queue
        self._removing: set[str] = set()
        self._left_behind: set[str] = set()  # being removed from the last session, whose queue is not followed
        self._interjected: dict[str, int] = {}  # in the running turn, each with the model's responses since

    def open(self, session: str) -> None:
        """A wake that stayed in the last session would run off screen, with its dialogs hidden."""
        if session != self._session:
            self.withdraw()
            self._left_behind, self._removing = self._removing, set()
        self._session, self._waiting, self._interjected = session, {}, {}

    def ask_for_queue(self) -> None:
        """No call lists the queue, but Grok announces it after a reordering, even one that moves nothing."""
        self._notify("_x.ai/queue/reorder", orderedIds=[])

    def enqueue(self, wake: Wake) -> Outcome:
        self._link.settle(wake.attempt, Outcome.PENDING, self._leader)
        line = wake.text(TOOL_PREFIX)
        # Grok draws `displayText` in place of the text, and gives none of it to the model.
        block = {"type": "text", "text": line, "_meta": {"displayText": f"{line}\n{wake.preview()}".strip()}}
        meta = {"promptId": wake.attempt, "verbatim": True}
        params = {"sessionId": wake.conversation, "prompt": [block], "_meta": meta}
        if wake.urgent:
            self._to_promote.add(wake.attempt)
        # The answer comes only when the turn has ended.
        self._rpc.send({"id": wake.attempt, "method": "session/prompt", "params": params})
        return Outcome.PENDING

    def interject(self, wake: Wake) -> Outcome:
        """It follows the running tool or response, and waits behind a dialog. After the turn it starts another."""
        self._link.settle(wake.attempt, Outcome.PENDING, self._leader + _INTERJECTED)
        text = wake.text(TOOL_PREFIX)
        self._rpc.call("_x.ai/interject", sessionId=wake.conversation, text=text, interjectionId=wake.attempt)
        return Outcome.ACCEPTED

    def interjection_taken(self, event: Json) -> None:
        """Counted from Grok's echo, as the events before it belong to the time before the interjection."""
        if (attempt := event.get("interjectionId", "")) in self._link.wakes:
            self._interjected[attempt] = 0

    def model_answered(self) -> None:
        self._interjected = {attempt: responses + 1 for attempt, responses in self._interjected.items()}

    def queue_changed(self, event: Json) -> None:
        running = event.get("runningPromptId") or ""
        self._waiting = {entry["id"]: entry["version"] for entry in event["entries"]}
        for prompt in (running, *self._waiting):
            if prompt in self._link.wakes:
                self._link.settle(prompt, Outcome.ACCEPTED)
        self._take_if_whole(running)
        for attempt in self._removing - self._waiting.keys():
            if attempt in self._link.wakes and attempt != running:
                self._link.settle(attempt, Outcome.DIED)
        self._removing &= self._waiting.keys()
        if arrived := self._to_promote & {running, *self._waiting}:
            self._to_promote -= arrived
            self._urgent = (self._urgent | arrived) & self._waiting.keys()
            if (order := sorted(self._waiting, key=lambda prompt: prompt not in self._urgent)) != list(self._waiting):
                self._notify("_x.ai/queue/reorder", orderedIds=order)

    def _take_if_whole(self, attempt: str) -> None:
        """No fetch will show that the model has it."""
        if (wake := self._link.wakes.get(attempt)) and wake.is_whole:
            self._link.taken(attempt)

    def turn_completed(self, event: Json) -> None:
        """Unlike the answer to a prompt, this also reaches a waker that did not send it."""
        update = event["update"]
        cancelled = update["stop_reason"] == "cancelled" and not is_hook_denial(event)
        interjected, self._interjected = self._interjected, {}
        for attempt, responses in (interjected | {update["prompt_id"]: _RESPONSES_TO_BE_SURE}).items():
            if attempt not in self._link.wakes:
                continue
            if not cancelled:
                self._link.settle(attempt, Outcome.ACCEPTED, _RAN)
                self._take_if_whole(attempt)
            elif responses >= _RESPONSES_TO_BE_SURE:
                self._link.taken(attempt, update["prompt_id"])
            else:  # an interjection that was still waiting is lost
                self._link.settle(attempt, Outcome.DIED)

    def prompt_answered(self, answer: Json) -> None:
        if not (wake := self._link.wakes.get(answer.get("id", ""))):
            return
        if "error" in answer and wake.outcome is not Outcome.ACCEPTED:
            self._link.settle(wake.attempt, Outcome.DECLINED)
            with suppress(Refused):
                check("session/prompt", answer)
        elif answer.get("result", {}).get("stopReason") == "cancelled" and not is_hook_denial(answer["result"]):
            withdrawn = wake.attempt in self._removing | self._left_behind
            self._link.settle(wake.attempt, Outcome.DIED if withdrawn else Outcome.CANCELLED)
        else:
            self._link.settle(wake.attempt, Outcome.ACCEPTED, _RAN)

    def withdraw(self) -> None:
        """Take the waiting wakes back. Each is settled once the queue is seen without it."""
        for prompt in reversed(self._waiting):
            if prompt in self._link.wakes:
                self._remove(prompt)

    def drop_stale(self) -> None:
        """A wake whose message has been read, cancelled or offered again would cost a turn."""
        for prompt in self._waiting.keys() - self._link.wakes.keys() - self._removing:
            if _ATTEMPT.fullmatch(prompt):
                self._remove(prompt)

    def _remove(self, attempt: str) -> None:
        self._removing.add(attempt)
        self._notify("_x.ai/queue/remove", id=attempt, expectedVersion=self._waiting[attempt])

    def _notify(self, method: str, **params: object) -> None:
        self._rpc.send({"method": method, "params": {"sessionId": self._session, **params}})

    def find(self, wake: Wake) -> Outcome:
        return Outcome.PENDING if wake.attempt in self._waiting else self.recall(wake, working=False)

    def recall(self, wake: Wake, *, working: bool) -> Outcome:
        # The queue goes with its leader, though the history still lists it.
        if wake.note.removesuffix(_INTERJECTED) not in ("", self._leader, _RAN):
            return Outcome.DIED
        if wake.note.endswith(_INTERJECTED) and working:
            self._interjected.setdefault(wake.attempt, 0)
        if wake.outcome is Outcome.ACCEPTED:
            return Outcome.ACCEPTED
        # The history lists only prompts, and with no note this may have been an interjection.
        if not wake.note or wake.note.endswith(_INTERJECTED):
            return Outcome.UNCERTAIN
        rows = self._rpc.call("_x.ai/sessions/list")["result"]["sessions"]
        if not (cwd := next((row["cwd"] for row in rows if row["sessionId"] == wake.conversation), None)):
            return Outcome.UNCERTAIN
        prompts = self._rpc.call("_x.ai/prompt_history", cwd=cwd, sessionId=wake.conversation)["prompts"]
        return Outcome.ACCEPTED if any(wake.heading in prompt for prompt in prompts) else Outcome.DECLINED


def settle_at_exit(link: Link) -> None:
    for wake in list(link.wakes.values()):
        if wake.note not in ("", _RAN):
            link.settle(wake.attempt, Outcome.DIED)
