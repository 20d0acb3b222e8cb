"""Why a message is not moving. The answer is worked out when it is asked for, so it is never stale."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.lifecycle import Hold, Message, Parties
from agent_exchange._protocol.reasons import Explanation, Reason, Why
from agent_exchange._protocol.states import FINISHED, OPEN, State, Status

from .context import Context
from .presence import Presences

_BY_STATUS = {
    Status.OFFERED: Why.UNCONFIRMED,
    Status.UNCERTAIN: Why.UNCERTAIN,
    Status.ACCEPTED: Why.UNREAD,
    Status.FETCHED: Why.UNANSWERED,
    Status.EXPIRED: Why.EXPIRED,
    Status.REFUSED: Why.REFUSED,
    Status.ABANDONED: Why.ABANDONED,
}
_BY_HOLD = {Hold.DEPTH: Why.TOO_DEEP, Hold.RESTORED: Why.RESTORED}


class Diagnosis:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences

    def parties(self, message: Message) -> Parties:
        return Parties(self._agents.get(message.sender).kind, self._agents.get(message.recipient).kind)

    def is_stuck(self, message: Message) -> bool:
        """Whether it will stay as it is unless the person acts."""
        if message.hold not in _BY_HOLD and lifecycle.is_spare_reply(message, self.parties(message)):
            return False
        if message.status in (Status.UNCERTAIN, Status.EXPIRED):
            return True
        if message.status is Status.QUEUED and self.obstacles(message):
            return True
        return message.finished_at is None and (message.stalled or message.wake_cancelled)

    def obstacles(self, message: Message) -> Explanation:
        """What only the person can clear out of a queued message's way."""
        recipient = self._agents.get(message.recipient)
        if message.hold in _BY_HOLD:
            return (Reason(_BY_HOLD[message.hold], str(recipient.address), message.id),)
        barrier = self._messages.oldest(recipient.id, {Status.UNCERTAIN}) if recipient.kind.is_woken else None
        behind = [Reason(Why.BEHIND_UNCERTAIN, message_id=barrier.id)] if barrier else []
        obstacle = self._presences.availability(recipient).obstacle
        return (*behind, obstacle) if obstacle else (*behind,)

    def explain(self, message: Message) -> Explanation:
        is_read_notice = message.status is Status.FETCHED and self.parties(message).sender is Kind.AX
        if message.status is Status.ACKNOWLEDGED or is_read_notice:
            return ()
        recipient = self._agents.get(message.recipient)
        if message.status is Status.QUEUED:
            return self.obstacles(message) or self._turn_to_come(recipient)
        why = Why.WAKE_CANCELLED if message.wake_cancelled else _BY_STATUS[message.status]
        first = Reason(why, str(recipient.address), message.id)
        if message.status in FINISHED or message.wake_cancelled:
            return (first,)
        return (first, *self._about_recipient(message, recipient))

    def _about_recipient(self, message: Message, recipient: Agent) -> Explanation:
        state, _, obstacle = self._presences.availability(recipient)
        if obstacle:
            return (obstacle,)
        if message.status in OPEN and (unconfirmed := self._presences[recipient.id].view.unconfirmed):
            return (Reason(Why.ADAPTER_SAYS, detail=unconfirmed),)
        if state is State.BUSY:
            return (Reason(Why.BUSY, str(recipient.address)),)
        if message.status in OPEN or not recipient.kind.is_woken:
            return ()
        return (Reason(Why.CAN_RETRY, message_id=message.id),)

    def _turn_to_come(self, recipient: Agent) -> Explanation:
        name = str(recipient.address)
        if not recipient.kind.is_woken:
            return (Reason(Why.IN_INBOX if recipient.kind is Kind.PERSON else Why.NOT_PULLED, name),)
        if ahead := self._messages.oldest(recipient.id, OPEN):
            return (Reason(Why.BEHIND, message_id=ahead.id), *self.explain(ahead))
        deferred = self._presences[recipient.id].view.deferred
        return (Reason(Why.ADAPTER_SAYS, detail=deferred) if deferred else Reason(Why.DECLINED, name),)
