"""Taking new mail: who may send what to whom, once."""

from collections import defaultdict, deque

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.results import Sent
from agent_exchange._protocol.rules import Event
from agent_exchange._protocol.states import Policy, Status

from .context import Context, Peer
from .delivery import Delivery
from .mailbox import Mailbox
from .reading import Reading
from .roster import Roster
from .rows import NOTICES_ID, Agent, Hold, Message


class Sending:
    def __init__(
        self, context: Context, roster: Roster, mailbox: Mailbox, delivery: Delivery, reading: Reading
    ) -> None:
        self._context = context
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._roster = roster
        self._mailbox = mailbox
        self._delivery = delivery
        self._reading = reading
        self._recent_sends: defaultdict[int, deque[float]] = defaultdict(deque)

    def send(self, peer: Peer, request: requests.Send) -> Sent:
        if first := self._repeated(peer, request, request.target, None):
            return first
        recipient = self._roster.find(request.target)
        message = self._delivery.draft(peer.agent, recipient.id, request.client_message_id)
        message.awaited = request.awaited
        return self._post(peer, message, recipient, request.text, request.ttl_seconds)

    def reply(self, peer: Peer, request: requests.Reply) -> Sent:
        if first := self._repeated(peer, request, None, request.message_id):
            return first
        parent = self._mailbox.own_message(peer, request.message_id)
        if parent.sender == NOTICES_ID:
            raise AxError("reserved_name", "that is a delivery notice, and takes no reply.")
        answering = parent.recipient == peer.agent
        recipient = self._agents.get(parent.sender if answering else parent.recipient)
        if recipient.forgotten:
            raise AxError(
                "unknown_agent", f'the name "{recipient.name}" has been forgotten, so nobody would read this.'
            )
        message = self._delivery.draft(peer.agent, recipient.id, request.client_message_id)
        message.thread, message.in_reply_to = parent.thread, parent.id
        message.depth = self._messages.thread_tail(parent.thread, 1)[0].depth + 1
        if message.depth > self._context.config.limits.thread_depth and peer.launch:
            message.hold = Hold.DEPTH
        elif answering and parent.awaited and not self._messages.first_reply(parent):
            message.hold = Hold.CLAIM
        sent = self._post(peer, message, recipient, request.text, None)
        if answering:
            self._delivery.advance(parent, Event.ACKNOWLEDGED, by_id=True)
            self._context.out.changed_messages.add(parent.id)
        return sent

    def _repeated(
        self, peer: Peer, request: requests.Send | requests.Reply, target: str | None, parent: str | None
    ) -> Sent | None:
        if not (first := self._messages.sent_with(peer.agent, request.client_message_id)):
            return None
        recipient = self._agents.get(first.recipient)
        same_target = target is None or target.removeprefix("@").lower() == recipient.name.lower()
        if not same_target or first.in_reply_to != parent or self._messages.text(first) != request.text:
            raise AxError(
                "key_reused", f"that client_message_id was used for {first.id}, which differs. Use a new one."
            )
        return self._result(first, recipient)

    def _post(self, peer: Peer, message: Message, recipient: Agent, text: str, ttl: float | None) -> Sent:
        limits = self._context.config.limits
        if (size := len(text.encode())) > limits.message_bytes:
            raise too_large(size, limits.message_bytes)
        if not text.strip():
            raise AxError("bad_text", "the text is empty.")
        if "\0" in text:
            raise AxError("bad_text", "the text holds a NUL character. Send binary data as a file's path.")
        if ttl and ttl > limits.ttl_seconds:
            raise AxError("bad_request", f"ttl_seconds is over the limit of {limits.ttl_seconds:g}.")
        if recipient.policy is Policy.REFUSE:
            raise AxError("refused", f"{recipient.name}'s mail is refused until `ax policy {recipient.name} accept`.")
        if self._messages.backlog(recipient.id) >= limits.backlog:
            raise AxError(
                "backlog_full",
                f"{recipient.name} has {limits.backlog:,} messages waiting, which is the backlog limit. "
                f"{self._reading.obstacle(message, recipient) or 'Send again once it has caught up.'}",
            )
        if peer.launch and limits.sends_per_minute:
            self._count_send(peer.agent, limits.sends_per_minute)
        message.expires_at = message.sent_at + (ttl or limits.ttl_seconds)
        self._delivery.store(message, text)
        self._delivery.announce_arrival(message, recipient)
        return self._result(message, recipient)

    def _count_send(self, sender: int, limit: int) -> None:
        now, recent = self._context.now(), self._recent_sends[sender]
        while recent and not 0 <= now - recent[0] < 60:
            recent.popleft()
        if len(recent) >= limit:
            raise AxError(
                "rate_limited",
                f"you have sent {limit} messages in a minute, which is the sends_per_minute limit. "
                f"Send this again in {recent[0] + 61 - now:.0f} s, or combine messages.",
            )
        recent.append(now)

    def _result(self, message: Message, recipient: Agent) -> Sent:
        sent = Sent(message_id=message.id, status=Status.QUEUED)
        if message.status is Status.QUEUED and (note := self._reading.obstacle(message, recipient)):
            sent["note"] = note
        return sent
