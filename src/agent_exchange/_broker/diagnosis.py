"""Why a message is not moving. The answer is worked out when it is asked for, so it is never stale."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.lifecycle import Event, Hold, Message, Parties, Request
from agent_exchange._protocol.reasons import Explanation, Reason, Why
from agent_exchange._protocol.states import FAILED, OPEN, Policy, State, Status

from .context import Context
from .presence import Presences
from .wording import word_delay, word_failure

_BY_STATUS = {
    Status.OFFERED: Why.UNCONFIRMED,
    Status.UNCERTAIN: Why.UNCERTAIN,
    Status.ACCEPTED: Why.UNREAD,
    Status.EXPIRED: Why.EXPIRED,
    Status.REFUSED: Why.REFUSED,
    Status.ABANDONED: Why.ABANDONED,
}
_BY_HOLD = {
    Hold.DEPTH: Why.TOO_DEEP,
    Hold.RESTORED: Why.RESTORED,
    Hold.MOVED: Why.MOVED,
    Hold.MACHINE: Why.MACHINE_ON_HOLD,
}
_BY_SETBACK = {Event.INTERRUPTED: Why.INTERRUPTED, Event.IGNORED: Why.IGNORED, Event.MOVED: Why.NAME_MOVED}
_MOST_NAMES = 5


class Diagnosis:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences

    def parties(self, message: Message) -> Parties:
        return Parties(self._agents.get(message.sender).kind, self._agents.get(message.recipient).kind)

    def is_stuck(self, message: Message) -> bool:
        """Whether it will stay as it is unless the person acts."""
        parties = self.parties(message)
        if message.hold not in _BY_HOLD and lifecycle.is_spare_reply(message, parties):
            return False
        if message.status in (Status.UNCERTAIN, Status.EXPIRED):
            return parties.sender is not Kind.AX
        if message.status is Status.QUEUED and self.obstacles(message):
            return True
        is_ignored = message.setback is Event.IGNORED and not message.is_read
        return message.finished_at is None and (message.stalled or message.wake_cancelled or is_ignored)

    def obstacles(self, message: Message) -> Explanation:
        """What only the person can clear out of a queued message's way."""
        recipient = self._agents.get(message.recipient)
        if message.hold in _BY_HOLD:
            # This machine does not know for certain what another calls it.
            origin = self._agents.get(message.sender).machine or "MACHINE"
            return (_about(recipient, _BY_HOLD[message.hold], message.id, origin),)
        if message.hold in (Hold.CLAIM, Hold.GATHER) and recipient.policy is Policy.ACCEPT:
            return ()
        barrier = self._messages.barrier(message) if recipient.kind.is_woken else None
        is_barred = barrier and barrier.status is Status.UNCERTAIN
        behind = [Reason(Why.BEHIND_UNCERTAIN, message_id=barrier.id)] if barrier and is_barred else []
        return (*behind, *self.troubles(recipient))

    def troubles(self, agent: Agent) -> Explanation:
        """What is in the way of all of an agent's mail."""
        if agent.kind is Kind.FAR:
            return self._context.links.explaining.troubles(agent)
        _, ready, obstacle = self._presences.availability(agent)
        if obstacle or not (ready and agent.failure):
            return (obstacle,) if obstacle else ()
        name = str(agent.address)
        failure = Reason(Why.TURN_FAILED, name, detail=word_failure(agent.failure, agent.failure_detail))
        return failure, Reason(Why.WILL_RETRY, name, detail=word_delay(agent.retry_pause))

    def delays(self, agent: Agent) -> Explanation:
        """Why an agent with no trouble may be slow, for a machine that sees none of its other mail."""
        name, view = str(agent.address), self._presences[agent.id].view
        if not agent.kind.is_woken:
            return (Reason(Why.IN_INBOX if agent.kind is Kind.PERSON else Why.NOT_PULLED, name),)
        if uncertain := self._messages.oldest(agent.id, {Status.UNCERTAIN}):
            return (Reason(Why.BEHIND_UNCERTAIN, message_id=uncertain.id),)
        if view.deferred:
            return (Reason(Why.ADAPTER_SAYS, detail=view.deferred),)
        if view.state is State.BUSY:
            return (Reason(Why.BUSY, name),)
        return (Reason(Why.AWAITS, name),) if self._messages.awaited_by(agent.id) else ()

    def explain(self, message: Message) -> Explanation:
        recipient = self._agents.get(message.recipient)
        if message.rejection:
            return self._context.links.explaining.rejection(message)
        if message.status is Status.QUEUED:
            return self.obstacles(message) or self._turn_to_come(message, recipient)
        if message.status is Status.EXPIRED:  # it can be sent again from either machine
            return (Reason(Why.EXPIRED, str(recipient.address), message.id),)
        if message.status in FAILED or message.wake_cancelled:
            why = Why.WAKE_CANCELLED if message.wake_cancelled else _BY_STATUS[message.status]
            return (_about(recipient, why, message.id),)
        if message.request is Request.FAILED and message.setback:
            silent = Why.LEFT_UNANSWERED if message.reminded else Why.ONLY_ACKNOWLEDGED
            why = _BY_SETBACK.get(message.setback, silent)
            return _about(recipient, why), _about(recipient, Why.CAN_ASK_AGAIN, message.id)
        if message.finished_at is not None or (message.is_read and self.parties(message).sender is Kind.AX):
            return ()
        first = _about(recipient, _BY_STATUS.get(message.status) or _why_unfinished(message, recipient), message.id)
        return (first, *self._about_recipient(message, recipient))

    def _about_recipient(self, message: Message, recipient: Agent) -> Explanation:
        name, view = str(recipient.address), self._presences[recipient.id].view
        if troubles := self.troubles(recipient):
            return troubles
        if recipient.kind is Kind.FAR:
            passing = (Why.BUSY, Why.AWAITS)
            return tuple(one for one in self._context.links.explaining.delays(recipient) if one.why in passing)
        if message.status in OPEN and view.unconfirmed:
            return (Reason(Why.ADAPTER_SAYS, detail=view.unconfirmed),)
        if view.state is State.BUSY:
            return (Reason(Why.BUSY, name),)
        if message.is_read and (awaited := self._messages.awaited_by(recipient.id)):
            names = (f"{self._context.name_of(one.recipient)} ({one.id})" for one in awaited[:_MOST_NAMES])
            return (Reason(Why.AWAITS, name, detail=", ".join(names)),)
        # For an open request, AX sends a reminder by itself.
        if message.status in OPEN or not recipient.kind.is_woken or (message.is_open and recipient.sees_turns):
            return ()
        return (Reason(Why.CAN_RETRY, message_id=message.id),)

    def _turn_to_come(self, message: Message, recipient: Agent) -> Explanation:
        name = str(recipient.address)
        if recipient.kind is Kind.FAR:
            return self._context.links.explaining.whereabouts(message)
        if message.hold:
            return (Reason(Why.BEING_CLAIMED if message.hold is Hold.CLAIM else Why.BEING_GATHERED, name),)
        if not recipient.kind.is_woken:
            return (Reason(Why.IN_INBOX if recipient.kind is Kind.PERSON else Why.NOT_PULLED, name),)
        if ahead := self._messages.barrier(message):
            return (Reason(Why.BEHIND, message_id=ahead.id), *self.explain(ahead))
        deferred = self._presences[recipient.id].view.deferred
        return (Reason(Why.ADAPTER_SAYS, detail=deferred) if deferred else Reason(Why.DECLINED, name),)


def _about(agent: Agent, why: Why, message_id: str = "", detail: str = "") -> Reason:
    return Reason(why, str(agent.address.on("")), message_id, detail, agent.machine)


def _why_unfinished(message: Message, recipient: Agent) -> Why:
    if not recipient.sees_turns and not (recipient.kind is Kind.FAR and message.is_open):
        return Why.UNACKNOWLEDGED
    return Why.UNANSWERED if message.is_open else Why.IN_HAND
