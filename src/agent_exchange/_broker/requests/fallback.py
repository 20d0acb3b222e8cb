"""A member that cannot go on gives its open requests to its `fallback`. Each request moves once."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.messages import LASTING_HOLDS, Event, Message
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.sessions import Cause
from agent_exchange._protocol.states import Policy, ReplyOutcome, State

from .. import agents, mail
from ..core import Broker

_LIMITS = (Cause.USAGE_LIMIT, Cause.BILLING, Cause.SIGN_IN)


def fall_back(broker: Broker, changed: set[int]) -> None:
    for team in {broker.agents[agent_id].team for agent_id in changed} - {""}:
        for member, fallback in agents.fallbacks_in(broker, team):
            if _cannot_go_on(broker, member) and _can_take_over(broker, fallback):
                for request in broker.messages.owed_by(member.id):
                    if _may_move(broker, request, fallback) and not broker.work.has_answer_to(request):
                        _move(broker, request, fallback)


def _cannot_go_on(broker: Broker, agent: Agent) -> bool:
    """Once its next try is due, it gets the chance to show that its limit has ended."""
    if agent.policy is not Policy.ACCEPT:
        return False
    if agents.spent_budget(broker, agent):
        return agents.presence_of(broker, agent.id).state is State.IDLE
    has_lasted = agent.resets_at or agent.retry_pause > broker.config.limits.retry_seconds
    is_limited = agent.failure in _LIMITS or (agent.failure is Cause.RATE_LIMIT and has_lasted)
    is_still_trying = not agent.retry_pause
    return bool(is_limited) and (is_still_trying or broker.now() < (agent.retry_at or 0))


def _can_take_over(broker: Broker, agent: Agent) -> bool:
    state, ready, _ = agents.availability(broker, agent)
    is_able = ready and state is not State.FAILED and not agents.spent_budget(broker, agent)
    return is_able and agent.policy is Policy.ACCEPT


def _may_move(broker: Broker, request: Message, fallback: Agent) -> bool:
    """A question is for the one who set the task. Mail that the person has yet to release stays where it is."""
    if request.has_fallen_back or request.sender == fallback.id or request.outcome is ReplyOutcome.QUESTION:
        return False
    machine = broker.agents[request.sender].machine
    return request.delivery.hold not in LASTING_HOLDS and (not machine or broker.far.is_shared(fallback, machine))


def _move(broker: Broker, request: Message, fallback: Agent) -> None:
    step = delivery_rules.fall_back(request, fallback.id, broker.config.limits.ttl_seconds, broker.now())
    if mail.record(broker, request, Event.FORWARDED, step):
        broker.agent_changed(request.recipient)
        if request.is_read:
            mail.notify_recipient(broker, request, News.STOP)
