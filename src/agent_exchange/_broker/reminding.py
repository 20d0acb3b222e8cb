"""An agent has come to rest with mail in hand. It is reminded of a request once, and then the sender is told.

At rest means idle for a moment, with nothing on its way that would wake it. An agent that waits for another is left
alone, unless all whom it waits for are at rest and waiting too.
"""

import math

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.sessions import Ending
from agent_exchange._protocol.states import OPEN, State, Status

from .context import Context, Need
from .delivery import Delivery
from .memory import Remembered
from .presence import Presences

# Longer than a harness takes from one turn to the next in its queue.
REST_SECONDS = 2


class Reminding:
    def __init__(self, context: Context, presences: Presences, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._delivery = delivery
        self._review_at = Remembered[int, float](context.memory)

    def put_off(self, agent_id: int) -> None:
        """Something has changed for this agent, so its rest begins again."""
        if (agent := self._agents.get(agent_id)).sees_turns:
            self._review_at[agent_id] = max(self._context.now() + REST_SECONDS, agent.retry_at or 0)

    def review_soon(self, agent_id: int) -> None:
        """Something has changed for one whom it waits for. Its own rest goes on."""
        if agent_id not in self._review_at and (agent := self._agents.get(agent_id)).sees_turns:
            self._review_at[agent_id] = max(self._context.now(), agent.retry_at or 0)

    def due(self) -> list[int]:
        return [agent_id for agent_id, at in self._review_at.items() if at <= self._context.now()]

    def next_due(self) -> float:
        return min(self._review_at.values(), default=math.inf)

    def review(self, agent_id: int) -> None:
        self._review_at.discard(agent_id)
        if not self._is_at_rest(agent := self._agents.get(agent_id)):
            return
        if agent.retry_at is not None:
            self._agents.update(agent_id, retry_at=None)
        in_hand, waits = self._messages.in_hand(agent_id), bool(self._messages.awaited_by(agent_id))
        if cut_short := [message for message in in_hand if message.last_turn is Ending.FAILED]:
            # Notices first, so that a new reminder joins the one that failed.
            for message in sorted(cut_short, key=lambda one: not self._context.is_from_ax(one)):
                self._try_again(message)
            return
        for message in in_hand:
            is_ignored = not message.is_read and message.last_turn is Ending.COMPLETED
            if is_ignored and self._context.is_from_ax(message):
                self._delivery.advance(message, Event.FINISHED)
            elif message.is_open and is_ignored:
                self._remind_or_give_up(message, News.REMINDER_UNREAD)
            elif message.is_open and message.is_read and not waits:
                self._remind_or_give_up(message, News.REMINDER)
        if waits:
            self._break_deadlock(agent_id)

    def _is_at_rest(self, agent: Agent) -> bool:
        if not agent.sees_turns or self._review_at.get(agent.id, 0) > self._context.now():
            return False
        state, ready, obstacle = self._presences.availability(agent)
        is_idle = state is State.IDLE and ready and not obstacle
        return is_idle and not self._messages.oldest(agent.id, OPEN | {Status.QUEUED})

    def _try_again(self, message: Message) -> None:
        """Text that was read is never given as new again. A notice may be, as it is no task."""
        # Not the message's own time to live, which is only for getting it read.
        too_old = self._context.now() > message.sent_at + self._context.config.limits.ttl_seconds
        is_notice = self._context.is_from_ax(message)
        if too_old and (is_notice or (message.is_read and message.reminded)):
            self._give_up(message)
        elif message.is_read and not is_notice:
            self._remind(message, News.REMINDER_CUT_SHORT)
        else:
            self._delivery.advance(message, Event.REQUEUED)

    def _remind_or_give_up(self, message: Message, reminder: News) -> None:
        if not message.reminded:
            self._remind(message, reminder)
        elif message.last_turn is Ending.COMPLETED:
            self._give_up(message)

    def _remind(self, message: Message, reminder: News) -> None:
        self._delivery.record(message, Event.REMINDED, lifecycle.remind(message))
        self._delivery.notify_recipient(message, reminder)

    def _give_up(self, message: Message) -> None:
        is_ignored = message.is_open and not message.is_read
        message = self._delivery.set_back(message, Event.IGNORED if is_ignored else Event.UNANSWERED) or message
        if not is_ignored:
            self._delivery.advance(message, Event.FINISHED)

    def _break_deadlock(self, agent_id: int) -> None:
        """The newest request in the cycle is the one that closed it, and usually a question about an older one."""
        if not (cycle := self._deadlock_ahead_of(agent_id)):
            return
        newest = max(cycle, key=lambda message: message.seq)
        if self._context.is_far(newest.recipient):
            return  # its machine sees the same cycle
        if not newest.reminded:
            names = ", ".join(dict.fromkeys(self._context.name_of(message.sender) for message in cycle))
            reminded = self._context.name_of(newest.recipient)
            text = f"{names} are idle, and wait for one another. AX is reminding {reminded}. See `ax pending`."
            self._context.alert(Need.DEADLOCK, newest.recipient, text, newest.id)
        self._remind_or_give_up(newest, News.REMINDER_DEADLOCK)

    def _deadlock_ahead_of(self, agent_id: int) -> list[Message]:
        """The requests of a cycle that the agent waits for, if nobody whom it waits for, at any remove, will move."""
        if not (awaited := self._standstill(agent_id, beyond=True)):
            return []
        # Each of them waits, so following any request of each must come round.
        path: dict[int, Message] = {}
        while agent_id not in path:
            path[agent_id] = awaited[agent_id][-1]
            agent_id = path[agent_id].recipient
        return list(path.values())[list(path).index(agent_id) :]

    def far_requests_ahead_of(self, agent: Agent) -> list[Message]:
        """If only an answer from another machine could get this agent moving: the requests for one."""
        awaited = self._standstill(agent.id, beyond=False) if agent.sees_turns else {}
        return [one for requests in awaited.values() for one in requests if self._context.is_far(one.recipient)]

    def _standstill(self, agent_id: int, *, beyond: bool) -> dict[int, list[Message]]:
        """What the agent awaits, and all whom it waits for, if each is at rest and waits. `beyond` this machine too."""
        awaited: dict[int, list[Message]] = {}
        to_visit = [agent_id]
        while to_visit:
            if (next_id := to_visit.pop()) not in awaited:
                awaited[next_id] = self._awaited_at_rest(self._agents.get(next_id))
                far = [one for one in awaited[next_id] if self._context.is_far(one.recipient)]
                if not awaited[next_id] or not all(one.is_read for one in far):
                    return {}
                to_visit += [one.recipient for one in awaited[next_id] if beyond or one not in far]
        return awaited

    def _awaited_at_rest(self, agent: Agent) -> list[Message]:
        if agent.machine:
            return self._context.links.rosters.awaited_at_rest(agent)
        awaited = self._messages.awaited_by(agent.id)
        return awaited if awaited and self._is_at_rest(agent) else []
