"""The posts in Claude's queue, from the inbox to the UserPromptSubmit hook, which can still keep one from the model.

Two facts shape this. An interrupt is a post that ends the turn, and is then blocked. And posts that waited together
are run together: if the first is blocked, the others enter the conversation, but no turn starts for them.
"""

import os

from agent_exchange.adapter import Command, Link, Outcome, Result, State, Wake, poll

from .framing import attempt_in, frame
from .inbox import Inbox
from .turns import Turns

# The model gets this only if the hook fails.
_STOP = "AX interrupt: the person has stopped this turn. Do nothing more."
_TOOL_SECONDS = 1  # a stop that takes longer is waiting for a tool
_EXIT_SECONDS = 0.3


class Posts:
    def __init__(self, name: str, link: Link, inbox: Inbox, turns: Turns) -> None:
        self._name = name
        self._link = link
        self._inbox = inbox
        self._turns = turns
        self._posted: dict[str, float] = {}  # when each wake with no receipt was posted
        self._taken_back: set[str] = set()  # those of them that are to be blocked, and offered again
        self._is_stopping = False  # an interrupt is in the queue
        self._held: list[Wake] = []  # until that interrupt has left the queue

    def __contains__(self, attempt: str) -> bool:
        return attempt in self._posted or any(wake.attempt == attempt for wake in self._held)

    def wake(self, wake: Wake) -> Outcome:
        if self._is_stopping:
            self._held.append(wake)
            return Outcome.PENDING
        self._posted[wake.attempt] = self._link.now()
        if self._inbox.post(frame(wake), on_failure=lambda: self._cut_short(wake.attempt)):
            return Outcome.PENDING
        del self._posted[wake.attempt]
        return Outcome.DECLINED

    def _cut_short(self, attempt: str) -> None:
        if self._posted.pop(attempt, None) is not None and attempt in self._link.wakes:
            self._link.settle(attempt, Outcome.UNCERTAIN)

    def take_back(self) -> None:
        self._taken_back.update(self._posted)

    def interrupt(self) -> Result | None:
        self._turns.look()
        if self._link.state is State.IDLE:
            return Result.NEEDLESS
        if not self._is_stopping:
            # Claude drops a post that is the same as the last.
            if not self._inbox.post(f"{_STOP} ({os.urandom(4).hex()})", "now"):
                return Result.FAILED
            self.take_back()
            self._is_stopping = True
        self._link.later(_TOOL_SECONDS, self.await_stop)
        return None

    def await_stop(self) -> None:
        """Once the waker has given the interrupt up, its post counts as lost."""
        if not self._is_stopping:
            return
        if self._turns.tools and self._link.state is State.BUSY:
            self._link.finish(Command.INTERRUPT, Result.DELAYED)
        elif not self._link.interrupting:
            self._post_held()
            return
        self._link.later(_TOOL_SECONDS, self.await_stop)

    def _post_held(self) -> None:
        held, self._held, self._is_stopping = self._held, [], False
        for wake in sorted(held, key=lambda wake: not wake.urgent):
            if wake.attempt in self._link.wakes and self.wake(wake) is Outcome.DECLINED:
                self._link.settle(wake.attempt, Outcome.DECLINED)

    def take(self, prompt: str, prompt_id: str, conversation: str) -> str:
        """Claude is about to give its model a prompt. Returns why it must not, if so."""
        if prompt.startswith(_STOP):
            self._turns.cut_short()
            self.take_back()
            self._post_held()
            self._link.finish(Command.INTERRUPT, Result.NEEDLESS)  # unless the end of a turn was its result
            return "AX: stopped by `ax interrupt`."
        attempt = attempt_in(prompt)
        posted_at = self._posted.pop(attempt or "", None)
        if attempt and (objection := self._objection(attempt, conversation, posted=posted_at is not None)):
            if prompt_id not in self._turns.prompts:
                self.take_back()
            return objection
        self._turns.prompted(prompt_id, posted_at)  # first, or the wake would count as read in the turn before
        if attempt:
            self._link.settle(attempt, Outcome.DELIVERED)
        return ""

    def _objection(self, attempt: str, conversation: str, *, posted: bool) -> str:
        taken_back = attempt in self._taken_back
        self._taken_back.discard(attempt)
        if not (wake := self._link.wakes.get(attempt)):
            return "AX: this message has been read or withdrawn since it was posted." if posted else ""
        if wake.conversation != conversation:
            self._link.settle(attempt, Outcome.DECLINED)
            return f"AX: this message is for another conversation, and waits for `ax rebind {self._name}`."
        if taken_back:
            self._link.settle(attempt, Outcome.DIED)
            return "AX: this message was put back, and will come again."
        return ""

    def close(self) -> None:
        """Claude calls the hook before its model gets a wake, and its queue ends with it."""
        unread = {wake.attempt for wake in self._held}
        # The bridge also ends at `/mcp reconnect`. Claude then lives on, and may yet run what was posted.
        if any(attempt in self._link.wakes for attempt in self._posted) and poll(self._inbox.closed, _EXIT_SECONDS):
            unread |= self._posted.keys()
        for attempt in unread & self._link.wakes.keys():
            self._link.settle(attempt, Outcome.DECLINED)
