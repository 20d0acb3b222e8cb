"""What time alone brings about: ended launches, lost wakers, expiry, overdue mail and retention."""

import json
import math
import os

from agent_exchange._protocol.rules import Event
from agent_exchange._protocol.states import State, Status
from agent_exchange._system.home import try_lock

from .context import Context
from .delivery import Delivery
from .presence import Presences
from .roster import Roster
from .rows import NOTICES_ID, Hold, Launch, Message

TICK_SECONDS = 1
# A waker that outlived the last broker gets this long to bring its receipts.
_GRACE_TICKS = 5
# When a missing waker is started again: at once, then less and less often.
_REVIVAL_TICKS = (1, 2, 4, 8, 16, 32)
_LAST_REVIVAL_TICKS = 64
_LONGEST_REST = 60
_BATCH = 200
_DAY = 86_400


class Upkeep:
    def __init__(self, context: Context, presences: Presences, roster: Roster, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._presences = presences
        self._roster = roster
        self._delivery = delivery
        self._retention_paused_until = 0.0

    def tick(self) -> None:
        for agent_id in self._unattended():
            if launch := self._agents.launch(agent_id):
                self._check_on(launch)

    def rest_seconds(self) -> float:
        """How long it is certain that no tick and no chore is needed, unless a client stirs."""
        due = self._messages.next_due()
        return 0 if self._unattended() else min(_LONGEST_REST, math.inf if due is None else due - self._context.now())

    def _unattended(self) -> list[int]:
        """The agents whose end no closed connection would announce."""
        presences = {agent_id: self._presences[agent_id] for agent_id in self._agents.launched_ids()}
        return [
            agent_id
            for agent_id, presence in presences.items()
            if not presence.lease and not (presence.connections and self._agents.get(agent_id).pulls)
        ]

    def _check_on(self, launch: Launch) -> None:
        presence = self._presences[launch.agent]
        presence.missed_ticks += 1
        ticks = presence.missed_ticks
        # A waker removes its launch's folder once it has ended the backend.
        unswept = launch.waker and self._context.home.launch_folder(launch.id).exists()
        if not self._presences.is_live(launch) and (not unswept or ticks > _LAST_REVIVAL_TICKS):
            self._roster.end_launch(launch)
            return
        if ticks == _GRACE_TICKS:
            self._delivery.lose_lease(launch.agent)
        if launch.waker and unswept and (ticks in _REVIVAL_TICKS or ticks % _LAST_REVIVAL_TICKS == 0):
            self._revive(launch.agent, json.loads(launch.waker))

    def _revive(self, agent_id: int, command: list[str]) -> None:
        # A waker that is slow or stopped still holds its lock, and must have no successor.
        lock = try_lock(self._context.home.waker_lock(self._agents.get(agent_id).name))
        if lock is not None:
            os.close(lock)
            self._context.out.actions.append(lambda: self._context.effects.start_waker(command))

    def chores(self) -> bool:
        """Do one small batch of each. True if there may be more."""
        now = self._context.now()
        due = self._messages.due(now, _BATCH)
        for message_id in due:
            if message := self._messages.get(message_id):
                self._look_at(message)
        deleted = 0
        if now >= self._retention_paused_until:
            deleted = self._messages.delete_finished(now - self._context.config.limits.retention_days * _DAY, _BATCH)
        return self._context.store.search.index_some(_BATCH // 4) or _BATCH in (len(due), deleted)

    def clock_jumped(self, seconds: float) -> None:
        """Time that nobody was awake for does not count against any mail."""
        self._messages.shift_deadlines(seconds)
        # A day for a wrong clock to be put right, before it decides what is old.
        self._retention_paused_until = self._context.now() + _DAY if seconds > 7 * _DAY else 0

    def _look_at(self, message: Message) -> None:
        if self._delivery.expire_if_due(message):
            return
        if message.hold is Hold.CLAIM:
            message.hold = None
            self._delivery.save(message)
            self._delivery.announce_arrival(message, self._agents.get(message.recipient))
        elif message.sender == NOTICES_ID:
            self._delivery.advance(message, Event.ACKNOWLEDGED)  # it has been read, and asks for nothing
        elif (since := self._neglected_since(message)) + self._delivery.patience(message) <= self._context.now():
            self._delivery.report_stall(message)
        else:
            message.waiting_since = since
            self._delivery.save(message)

    def _neglected_since(self, message: Message) -> float:
        """Time offline does not count against unread mail, nor time at work against a task."""
        now = self._context.now()
        state = self._presences.standing(self._agents.get(message.recipient)).state
        if message.status is Status.UNCERTAIN:
            return message.waiting_since
        if message.status is Status.FETCHED:
            working = state in (State.BUSY, State.WAITING)
            return now if working else max(message.waiting_since, self._presences[message.recipient].rested_at)
        launch = self._agents.launch(message.recipient)
        return max(message.waiting_since, launch.started_at) if launch and state is not State.OFFLINE else now
