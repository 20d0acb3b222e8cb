"""Taking new mail. A retry key stores one copy, and no limit turns away a reply that someone is waiting for."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._protocol.results import Sent
from agent_exchange._protocol.states import FAILED, Policy, Status

from .access import Access
from .context import Caller, Context, Need
from .delivery import Delivery
from .diagnosis import Diagnosis
from .presence import Presences
from .presenting import Presenter
from .throttle import Throttle
from .wording import word_reasons


class Sending:
    def __init__(
        self,
        context: Context,
        access: Access,
        delivery: Delivery,
        diagnosis: Diagnosis,
        presenter: Presenter,
        presences: Presences,
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._delivery = delivery
        self._diagnosis = diagnosis
        self._presenter = presenter
        self._presences = presences
        self._throttle = Throttle(context)

    def send(self, caller: Caller, request: requests.Send) -> Sent:
        if first := self._repeated(caller, request, request.target, None):
            return first
        recipient = self._access.find(request.target)
        if request.by_tool and caller.kind is Kind.HARNESS:
            self._throttle.count_repeat(caller.agent, recipient.id, request.text)
        draft = self._draft(caller, recipient, request, awaited=request.awaited)
        return self._post(caller, draft, request.text, request.ttl_seconds)

    def _draft(
        self, caller: Caller, recipient: Agent, request: requests.Send | requests.Reply, *, awaited: bool = False
    ) -> Message:
        return lifecycle.as_sent(
            self._delivery.draft(caller.agent, recipient.id, request.client_message_id),
            expects_reply=request.expect_reply and recipient.kind is not Kind.SCRIPT,  # which would never give one
            awaited=awaited,
            urgent=request.urgent,
            chain=0 if caller.kind.acts_for_person else self._presences[caller.agent].chain,
        )

    def reply(self, caller: Caller, request: requests.Reply) -> Sent:
        if first := self._repeated(caller, request, None, request.message_id):
            return first
        parent = self._access.own_message(caller, request.message_id)
        answering = parent.recipient == caller.agent
        recipient = self._agents.get(parent.sender if answering else parent.recipient)
        self._check_can_reply(parent, recipient, answering=answering)
        depth = self._messages.thread_tail(parent.thread, 1)[0].depth + 1
        is_first_answer = answering and not self._messages.answers_to(parent)
        too_deep = depth > self._context.config.limits.thread_depth and not caller.kind.acts_for_person
        hold = Hold.DEPTH if too_deep else Hold.CLAIM if is_first_answer and parent.awaited else None
        draft = lifecycle.as_reply(self._draft(caller, recipient, request), parent, depth, hold)
        is_awaited = is_first_answer and (parent.awaited or parent.request is not None)
        sent = self._post(caller, draft, request.text, None, past_limits=is_awaited)
        if answering:
            parent = self._delivery.advance(parent, Event.ACKNOWLEDGED, by_id=True) or parent
            if parent.request:
                self._delivery.save(lifecycle.answered(parent, self._context.now()))
            self._context.message_changed(parent.id, parent.recipient)
        return sent

    def _check_can_reply(self, parent: Message, recipient: Agent, *, answering: bool) -> None:
        if recipient.kind is Kind.AX:
            raise AxError("reserved_name", "that is a delivery notice, and takes no reply.")
        if recipient.forgotten:
            text = f'the name "{recipient.address}" has been forgotten, so nobody would read this.'
            raise AxError("unknown_agent", text)
        if answering and parent.status is Status.QUEUED and not self._presenter.may_release(parent):
            raise AxError("held", f"{parent.id} has not been released to you: {self._presenter.reason(parent)}")

    def _repeated(
        self, caller: Caller, request: requests.Send | requests.Reply, target: str | None, parent: str | None
    ) -> Sent | None:
        if not (first := self._messages.sent_with(caller.agent, request.client_message_id)):
            return None
        recipients = [self._context.name_of(one).lower() for one in (first.recipient, first.forwarded_from) if one]
        same_target = target is None or target.removeprefix("@").lower() in recipients
        if not same_target or first.in_reply_to != parent or self._messages.text(first) != request.text:
            raise AxError(
                "key_reused", f"that client_message_id was used for {first.id}, which differs. Use a new one."
            )
        return self._result(self._delivery.expire_if_due(first) or first)

    def _post(self, caller: Caller, draft: Message, text: str, ttl: float | None, *, past_limits: bool = False) -> Sent:
        limits, recipient = self._context.config.limits, self._agents.get(draft.recipient)
        _check_text(text, limits.message_bytes)
        if ttl and ttl > limits.ttl_seconds:
            raise AxError("bad_request", f"ttl_seconds is over the limit of {limits.ttl_seconds:g}.")
        if recipient.policy is Policy.REFUSE:
            raise AxError("refused", word_reasons(Reason(Why.REFUSING, str(recipient.address))))
        if not self._make_room(recipient) and not past_limits:
            advice = word_reasons(*self._diagnosis.obstacles(draft)) or "Send again once it has caught up."
            full = f"{recipient.address} has {limits.backlog:,} messages waiting, which is the backlog limit."
            raise AxError("backlog_full", f"{full} {advice}")
        if not caller.kind.acts_for_person and not past_limits:
            self._throttle.count_send(caller.agent)
        message = self._delivery.store(lifecycle.expiring(draft, ttl or limits.ttl_seconds), text)
        self._delivery.announce_arrival(message)
        self._announce_loop(message)
        return self._result(message)

    def _announce_loop(self, message: Message) -> None:
        """It may be honest work, so nothing is held. A loop within one thread meets that thread's own limit."""
        if message.chain > message.depth and message.chain % self._context.config.limits.thread_depth == 0:
            name = self._context.name_of(message.sender)
            text = f"Agents have woken one another {message.chain} times in a row. `ax policy {name} hold` stops that."
            self._context.alert(Need.LOOP, message.sender, text, message.id)

    def _make_room(self, recipient: Agent) -> bool:
        """False if the backlog is full."""
        for _ in range(self._messages.backlog(recipient.id) + 1 - self._context.config.limits.backlog):
            spare = self._messages.oldest_reply(recipient.id) if recipient.kind.acts_for_person else None
            if not spare:
                return False
            self._delivery.advance(spare, Event.EXPIRED)
        return True

    def _result(self, message: Message) -> Sent:
        sent = Sent(message_id=message.id, status=message.status)
        if message.status in FAILED:
            sent["note"] = f"that key was used for {message.id}, which is {message.status}: "
            sent["note"] += self._presenter.reason(message)
        elif message.status is Status.QUEUED and (obstacles := self._diagnosis.obstacles(message)):
            sent["note"] = word_reasons(*obstacles)
        return sent


def _check_text(text: str, most_bytes: int) -> None:
    if (size := len(text.encode())) > most_bytes:
        raise too_large(size, most_bytes)
    if not text.strip():
        raise AxError("bad_text", "the text is empty.")
    if "\0" in text:
        raise AxError("bad_text", "the text holds a NUL character. Send binary data as a file's path.")
