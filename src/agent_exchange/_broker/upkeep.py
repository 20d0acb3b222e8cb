"""What time alone brings about: lost wakers, reminders, deadlines, retention and the search index.

Each job is a small transaction of its own. One that fails is logged, and stops no other.
"""

import math
from collections.abc import Callable
from functools import partial

from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Due, Event, Message
from agent_exchange._protocol.states import State, Status
from agent_exchange._system.log import Complaints

from .collisions import Collisions
from .context import SEARCH_INDEX, Context
from .delivery import Delivery
from .orders import Orders
from .presence import Presences
from .reminding import Reminding
from .supervision import Supervision

TICK_SECONDS = 1
_LONGEST_REST = 60
_POSTPONE_SECONDS = 10
_BATCH = 200
_DAY = 86_400

# Does some work in a transaction, and returns its failure.
Run = Callable[[Callable[[], object]], AxError | None]


class Upkeep:
    def __init__(
        self,
        context: Context,
        run: Run,
        presences: Presences,
        supervision: Supervision,
        delivery: Delivery,
        orders: Orders,
        reminding: Reminding,
        collisions: Collisions,
    ) -> None:
        self.complaints = Complaints()
        self._context = context
        self._run = run
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._search = context.mailbox.search
        self._presences = presences
        self._supervision = supervision
        self._delivery = delivery
        self._orders = orders
        self._reminding = reminding
        self._collisions = collisions
        self._retention_paused_until = 0.0

    def attempt(self, doing: str, job: Callable[[], object]) -> bool:
        if failure := self._run(job):
            self.complaints.add(doing, failure.message)
        else:
            self.complaints.clear(doing)
        return not failure

    def tick(self) -> None:
        unattended: list[int] = []
        self.attempt("listing the launches", lambda: unattended.extend(self._supervision.unattended()))
        for agent_id in unattended:
            self.attempt(f"checking on agent number {agent_id}", partial(self._supervision.check_on, agent_id))
        self.attempt("ending unanswered commands", self._orders.fail_unanswered)
        self.attempt("forgetting old edits", self._collisions.drop_old)
        for agent_id in self._presences.suspended_with_mail():
            self.attempt("looking at a suspended agent", partial(self._look_again, agent_id))
        for agent_id in self._reminding.due():
            self.attempt(
                f"reviewing the requests of agent number {agent_id}", partial(self._reminding.review, agent_id)
            )
        if links := self._context.loaded_links:
            self.attempt("looking after the links", links.tick)

    def _look_again(self, agent_id: int) -> None:
        self._context.dirty_topics.add(agent_id)

    def chores(self) -> bool:
        """Do one small batch of each. True if there is more."""
        due: list[str] = []
        more: list[bool] = []
        self.attempt("finding mail that is due", lambda: due.extend(self._messages.due(self._context.now(), _BATCH)))
        for message_id in due:
            if not self.attempt("meeting a deadline", partial(self._meet_deadline, message_id)):
                # Or it would stay at the head of the line, and in the way of the others.
                self._run(partial(self._messages.postpone, message_id, self._context.now() + _POSTPONE_SECONDS))
        self.attempt("removing old mail", lambda: more.append(self._remove_old_mail()))
        self.attempt("indexing mail for search", lambda: more.append(self._index()))
        return any(more) or len(due) == _BATCH

    def rest_seconds(self) -> float:
        """How long it is certain that no tick and no chore is needed, unless a client calls."""
        if self._supervision.unattended() or self._orders.any_unanswered() or self._presences.suspended_with_mail():
            return 0
        if (links := self._context.loaded_links) and links.is_restless():
            return 0
        due = min(self._messages.next_due() or math.inf, self._reminding.next_due())
        return min(_LONGEST_REST, due - self._context.now())

    def clock_jumped(self, seconds: float) -> None:
        """Time that nobody was awake for does not count against any mail."""
        self.attempt("moving the deadlines", partial(self._messages.shift_deadlines, seconds))
        # A day for a wrong clock to be put right, before it decides what is old.
        self._retention_paused_until = self._context.now() + _DAY if seconds > 7 * _DAY else 0

    def _remove_old_mail(self) -> bool:
        if (now := self._context.now()) < self._retention_paused_until:
            return False
        return self._messages.delete_finished(now - self._context.config.limits.retention_days * _DAY, _BATCH) == _BATCH

    def _index(self) -> bool:
        if self._search.is_behind():
            self._search.index_slice()
        if not (is_behind := self._search.is_behind()):
            self._context.dirty_topics.add(SEARCH_INDEX)
        return is_behind

    def _meet_deadline(self, message_id: str) -> None:
        if not (message := self._messages.get(message_id)) or self._delivery.expire_if_due(message):
            return
        deadline = self._delivery.deadline(message)
        if deadline and deadline.kind is Due.STALL:
            message = lifecycle.waiting_since(message, self._neglected_since(message))
            deadline = self._delivery.deadline(message)
        if not deadline or deadline.at > self._context.now():
            self._delivery.save(message)
        elif deadline.kind is Due.CLAIM_ENDS:
            self._delivery.announce_arrival(self._delivery.save(lifecycle.without_hold(message)))
        elif deadline.kind is Due.NOTICE_READ:
            self._delivery.advance(message, Event.ACKNOWLEDGED)
        elif deadline.kind is Due.NOTICE_UNCERTAIN:
            self._delivery.advance(message, Event.REQUEUED)
        else:
            self._delivery.report_stall(message)

    def _neglected_since(self, message: Message) -> float:
        """Time offline does not count against unread mail, nor time at work or waiting for an agent against a task."""
        if self._context.is_far(message.recipient):
            return self._context.links.mirroring.neglected_since(message)
        now = self._context.now()
        state = self._presences.availability(self._agents.get(message.recipient)).state
        if message.status is Status.UNCERTAIN:
            return message.waiting_since
        if message.is_read:
            awaited = self._messages.awaited_by(message.recipient)
            working = state in (State.BUSY, State.WAITING) or any(map(self._is_under_way, awaited))
            return now if working else max(message.waiting_since, self._presences[message.recipient].state_since)
        launch = self._agents.launch(message.recipient)
        return max(message.waiting_since, launch.started_at) if launch and state is not State.OFFLINE else now

    def _is_under_way(self, request: Message) -> bool:
        """Not if it is with the person, with an agent that has exited, or overdue itself."""
        agent = self._agents.get(request.recipient)
        state = self._presences.availability(agent).state
        # A far agent that rests may be part of a cycle which no one machine can see.
        at_work = state is not State.OFFLINE and not (agent.kind is Kind.FAR and state is State.IDLE)
        return at_work and agent.kind is not Kind.PERSON and not request.stalled
