"""An agent has come to rest with mail in hand. It is reminded of a request once, and then the sender is told.

At rest means idle for a moment, with nothing on its way that would wake it. An agent that waits for another is left
alone, unless all whom it waits for are at rest and waiting too.
"""

import math

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.request_rules import Action
from agent_exchange._protocol.sessions import Ending
from agent_exchange._protocol.states import OPEN, State, Status

from .. import agents, mail
from ..core import Broker, Need, Remembered, clock_set_back
from .standing import set_back

# Longer than a harness takes from one turn to the next in its queue.
REST_SECONDS = 2
_REMINDERS = {
    Action.REMIND: News.REMINDER,
    Action.REMIND_UNREAD: News.REMINDER_UNREAD,
    Action.REMIND_CUT_SHORT: News.REMINDER_CUT_SHORT,
    Action.REMIND_DEADLOCK: News.REMINDER_DEADLOCK,
}
_REVIEW_AT = Remembered[int, float]()


def put_off(broker: Broker, agent_id: int) -> None:
    """Something has changed for this agent, so its rest begins again."""
    if (agent := broker.agents[agent_id]).sees_turns:
        _REVIEW_AT.of(broker)[agent_id] = max(broker.now() + REST_SECONDS, agent.retry_at or 0)


def review_soon(broker: Broker, agent_id: int) -> None:
    """Something has changed for one whom it waits for. Its own rest goes on."""
    if agent_id not in _REVIEW_AT.of(broker) and (agent := broker.agents[agent_id]).sees_turns:
        _REVIEW_AT.of(broker)[agent_id] = max(broker.now(), agent.retry_at or 0)


@clock_set_back.listen
def _move_reviews_back(broker: Broker, seconds: float) -> None:
    for agent_id, at in list(_REVIEW_AT.of(broker).items()):
        _REVIEW_AT.of(broker)[agent_id] = at - seconds


def due_for_review(broker: Broker) -> list[int]:
    return [agent_id for agent_id, at in _REVIEW_AT.of(broker).items() if at <= broker.now()]


def next_review(broker: Broker) -> float:
    return min(_REVIEW_AT.of(broker).values(), default=math.inf)


def review(broker: Broker, agent_id: int) -> None:
    _REVIEW_AT.of(broker).discard(agent_id)
    if not _is_at_rest(broker, agent := broker.agents[agent_id]):
        return
    broker.agents.plan_retry(agent_id, None, agent.retry_pause)
    in_hand, waits = broker.messages.in_hand(agent_id), bool(broker.messages.awaited_by(agent_id))
    if cut_short := [message for message in in_hand if message.delivery.last_turn is Ending.FAILED]:
        # Notices first, so that a new reminder joins the one that failed.
        for message in sorted(cut_short, key=lambda one: one.sender != AX_ID):
            # Not the message's own time to live, which is only for getting it read.
            is_old = broker.now() > message.sent_at + broker.config.limits.ttl_seconds
            action = request_rules.after_failed_turn(message, is_notice=message.sender == AX_ID, is_too_old=is_old)
            _act(broker, message, action)
        return
    for message in in_hand:
        _act(broker, message, request_rules.at_rest(message, is_notice=message.sender == AX_ID, is_excused=waits))
    if waits:
        _break_deadlock(broker, agent_id)


def _is_at_rest(broker: Broker, agent: Agent) -> bool:
    if not agent.sees_turns or _REVIEW_AT.of(broker).get(agent.id, 0) > broker.now():
        return False
    state, ready, obstacle = agents.availability(broker, agent)
    is_idle = state is State.IDLE and ready and not obstacle
    return is_idle and not broker.messages.oldest(agent.id, OPEN | {Status.QUEUED})


def _act(broker: Broker, message: Message, action: Action | None) -> None:
    if action in _REMINDERS:
        mail.record(broker, message, Event.REMINDED, delivery_rules.remind(message, broker.now()))
        mail.notify_recipient(broker, message, _REMINDERS[action])
    elif action is Action.OFFER_AGAIN:
        mail.advance(broker, message, Event.REQUEUED)
    elif action is Action.GIVE_UP and message.is_open and not message.is_read:
        set_back(broker, message, Event.IGNORED)
    elif action is Action.GIVE_UP:
        mail.advance(broker, set_back(broker, message, Event.UNANSWERED), Event.FINISHED)


# Deadlocks.


def _break_deadlock(broker: Broker, agent_id: int) -> None:
    """The newest request in the cycle is the one that closed it, and usually a question about an older one."""
    if not (cycle := _deadlock_ahead_of(broker, agent_id)):
        return
    newest = max(cycle, key=lambda message: message.seq)
    if broker.is_far(newest.recipient):
        return  # its machine sees the same cycle
    if not request_rules.was_reminded(newest):
        names = ", ".join(dict.fromkeys(broker.name_of(message.sender) for message in cycle))
        reminded = broker.name_of(newest.recipient)
        text = f"{names} are idle, and wait for one another. AX is reminding {reminded}. See `ax pending`."
        broker.alert(Need.DEADLOCK, newest.recipient, text, newest.id)
    _act(broker, newest, request_rules.remind_once(newest, Action.REMIND_DEADLOCK))


def _deadlock_ahead_of(broker: Broker, agent_id: int) -> list[Message]:
    """The requests of a cycle that the agent waits for, if nobody whom it waits for, at any remove, will move."""
    if not (awaited := _standstill(broker, agent_id, beyond=True)):
        return []
    # Each of them waits, so following any request of each must come round.
    path: dict[int, Message] = {}
    while agent_id not in path:
        path[agent_id] = awaited[agent_id][-1]
        agent_id = path[agent_id].recipient
    return list(path.values())[list(path).index(agent_id) :]


def far_requests_ahead_of(broker: Broker, agent: Agent) -> list[Message]:
    """If only an answer from another machine could get this agent moving: the requests for one."""
    awaited = _standstill(broker, agent.id, beyond=False) if agent.sees_turns else {}
    return [one for requests in awaited.values() for one in requests if broker.is_far(one.recipient)]


def _standstill(broker: Broker, agent_id: int, *, beyond: bool) -> dict[int, list[Message]]:
    """What the agent awaits, and all whom it waits for, if each is at rest and waits. `beyond` this machine too."""
    awaited: dict[int, list[Message]] = {}
    to_visit = [agent_id]
    while to_visit:
        if (next_id := to_visit.pop()) not in awaited:
            awaited[next_id] = _awaited_at_rest(broker, broker.agents[next_id])
            far = [one for one in awaited[next_id] if broker.is_far(one.recipient)]
            if not awaited[next_id] or not all(one.is_read for one in far):
                return {}
            to_visit += [one.recipient for one in awaited[next_id] if beyond or one not in far]
    return awaited


def _awaited_at_rest(broker: Broker, agent: Agent) -> list[Message]:
    if not agent.machine:
        awaited = broker.messages.awaited_by(agent.id)
        return awaited if awaited and _is_at_rest(broker, agent) else []
    found = list(map(broker.messages.get, broker.far.sighting(agent).waits_for))
    awaited = [one for one in found if one and one.is_open and broker.agents[one.sender].machine == agent.machine]
    return awaited if len(awaited) == len(found) else []
