"""What time alone brings about: lost wakers, reminders, deadlines, retention and the search index.

Each job is a small transaction of its own. One that fails is logged, and stops no other.
"""

import math
from collections.abc import Callable
from functools import partial

from . import agents, errands, mail, requests, sleep, work
from .core import SEARCH_INDEX, clock_set_back, tick
from .exchange import Exchange

TICK_SECONDS = 1
_LONGEST_REST = 60
_POSTPONE_SECONDS = 10
_BATCH = 200
_DEADLINES = 50
_DAY = 86_400


class Upkeep:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._broker = exchange.broker
        self._retention_paused_until = 0.0

    def attempt(self, doing: str, job: Callable[[], object]) -> bool:
        if failure := self._exchange.run(job):
            self._exchange.complaints.add(doing, failure.message)
        else:
            self._exchange.complaints.clear(doing)
        return not failure

    def tick(self) -> None:
        broker, unattended = self._broker, list[int]()
        self.attempt("listing the launches", lambda: unattended.extend(agents.unattended(broker)))
        for agent_id in unattended:
            self.attempt(f"checking on agent number {agent_id}", partial(agents.supervise, broker, agent_id))
        self.attempt("looking at suspended agents", lambda: broker.out.dirty.update(mail.suspended_with_mail(broker)))
        for agent_id in requests.due_for_review(broker):
            self.attempt(
                f"reviewing the requests of agent number {agent_id}", partial(requests.review, broker, agent_id)
            )
        for job in tick.listeners:
            self.attempt(f"looking after {job.__module__.rpartition('.')[2]}", partial(job, broker))

    def chores(self) -> bool:
        """Do one small batch of each. True if there is more."""
        broker, due, more = self._broker, list[str](), list[bool]()
        self.attempt("doing errands", lambda: more.append(errands.carry_on(broker)))
        self.attempt("finding mail that is due", lambda: due.extend(broker.messages.due(broker.now(), _DEADLINES)))
        for message_id in due:
            if not self.attempt("meeting a deadline", partial(mail.meet_deadline, broker, message_id)):
                # Or it would stay at the head of the line, and in the way of the others.
                self._exchange.run(partial(broker.messages.postpone, message_id, broker.now() + _POSTPONE_SECONDS))
        self.attempt("removing old mail", lambda: more.append(self._remove_old_mail()))
        self.attempt("indexing mail for search", lambda: more.append(self._index()))
        return any(more) or len(due) == _DEADLINES

    def rest_seconds(self) -> float:
        """How long it is certain that no tick and no chore is needed, unless a client calls."""
        broker = self._broker
        if agents.unattended(broker) or agents.has_orders(broker) or mail.suspended_with_mail(broker):
            return 0
        due = min(broker.messages.next_due() or math.inf, requests.next_review(broker))
        needs_ticks = broker.far.needs_ticks() or sleep.needs_ticks(broker) or work.needs_ticks(broker)
        return 0 if needs_ticks else min(_LONGEST_REST, due - broker.now())

    def clock_jumped(self, seconds: float) -> None:
        """Time that nobody was awake for does not count against any mail."""
        self.attempt("moving the deadlines", partial(self._broker.messages.shift_deadlines, seconds))
        if seconds < 0:
            self.attempt("moving the timers", partial(clock_set_back, self._broker, -seconds))
        # A day for a wrong clock to be put right, before it decides what is old.
        self._retention_paused_until = self._broker.now() + _DAY if seconds > 7 * _DAY else 0

    def _remove_old_mail(self) -> bool:
        if (now := self._broker.now()) < self._retention_paused_until:
            return False
        oldest_kept = now - self._broker.config.limits.retention_days * _DAY
        turns = self._broker.tokens.delete_turns(min(oldest_kept, now - _DAY), _BATCH)  # a budget goes by that day
        return _BATCH in (turns, self._broker.messages.delete_finished(oldest_kept, _BATCH))

    def _index(self) -> bool:
        if (search := self._broker.mailbox.search).is_behind():
            search.index_slice()
        if not (is_behind := search.is_behind()):
            self._broker.out.dirty.add(SEARCH_INDEX)
        return is_behind
