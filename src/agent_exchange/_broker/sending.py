"""Taking new mail. A retry key stores one copy, and no limit turns away a reply that someone is waiting for."""

from typing import cast

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.addresses import EVERYONE, Kind
from agent_exchange._protocol.errors import AxError, person_only, too_large
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._protocol.results import Sent, SentCopy, SentToSeveral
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

    def send(self, caller: Caller, request: requests.Send) -> Sent | SentToSeveral:
        """To several, it is all or nothing, as one failure rolls the others back."""
        if first := self._messages.sent_with(caller.agent, request.client_message_id):
            self._check_repeat(first, request, request.joins)
            copies = [self._delivery.expire_if_due(copy) or copy for copy in self._own_copies(first)]
        else:
            copies = self._send_anew(caller, request)
        if not copies[0].first_copy:
            return self._result(copies[0])
        results = [{"target": self._context.name_of(one.recipient, caller.team), **self._result(one)} for one in copies]
        return SentToSeveral(messages=cast(list[SentCopy], results))

    def _send_anew(self, caller: Caller, request: requests.Send) -> list[Message]:
        recipients, is_group = self._access.directory.recipients(caller, request.target)
        gathers = request.gather and len(recipients) > 1
        copies: list[Message] = []
        for recipient in recipients:
            if request.by_tool and caller.kind is Kind.HARNESS:
                self._throttle.count_repeat(caller.agent, recipient.id, request.text)
            draft = self._draft(caller, recipient, request, None if copies else request.client_message_id)
            if request.joins:
                draft = self._stepping_in(caller, draft, request.joins)
            if is_group:
                draft = lifecycle.as_copy(draft, copies[0].id if copies else draft.id, gather=gathers)
            copies.append(self._post(caller, draft, request.text, request.ttl_seconds, counts=not copies))
        self._export(copies)
        return copies

    def _stepping_in(self, caller: Caller, draft: Message, message_id: str) -> Message:
        """It answers nothing, so the agents' own requests stay open."""
        if not caller.kind.acts_for_person:
            raise person_only()
        parent = self._access.visible_message(caller, message_id)
        if parent.recipient == caller.agent:
            raise AxError("bad_request", f"{parent.id} is to you, so answer it with a reply.")
        return lifecycle.as_reply(draft, parent, self._messages.thread_tail(parent.thread, 1)[0].depth, None)

    def _own_copies(self, first: Message) -> list[Message]:
        return [copy for copy in self._messages.copies_of(first) if copy.sender == first.sender]

    def _draft(
        self, caller: Caller, recipient: Agent, request: requests.Send | requests.Reply, key: str | None
    ) -> Message:
        awaited, gathers = (request.awaited, request.gather) if isinstance(request, requests.Send) else (False, False)
        return lifecycle.as_sent(
            self._delivery.draft(caller.agent, recipient.id, key),
            # A script would never give one.
            expects_reply=(request.expect_reply or gathers) and recipient.kind is not Kind.SCRIPT,
            awaited=awaited,
            urgent=request.urgent,
            chain=0 if caller.kind.acts_for_person else self._presences[caller.agent].chain,
        )

    def reply(self, caller: Caller, request: requests.Reply) -> Sent:
        if first := self._messages.sent_with(caller.agent, request.client_message_id):
            self._check_repeat(first, request, request.message_id)
            return self._result(self._delivery.expire_if_due(first) or first)
        parent = self._access.own_message(caller, request.message_id)
        answering = parent.recipient == caller.agent
        recipient = self._agents.get(parent.sender if answering else parent.recipient)
        self._check_can_reply(parent, recipient, answering=answering)
        draft = self.as_reply(self._draft(caller, recipient, request, request.client_message_id), parent)
        is_awaited = self.is_awaited_answer(draft, parent)
        # Its asker's own limit has paid for a first answer, so a server can keep up with any number of clients.
        is_first_answer = answering and not self._messages.answers_to(parent)
        answer = self._post(caller, draft, request.text, None, counts=not is_first_answer, must_fit=not is_awaited)
        self._export([answer])
        sent = self._result(answer)
        self.settle(answer, parent)
        return sent

    def as_reply(self, draft: Message, parent: Message) -> Message:
        depth = self._messages.thread_tail(parent.thread, 1)[0].depth + 1
        return lifecycle.as_reply(draft, parent, depth, self._hold_for(draft, parent, depth))

    def _hold_for(self, draft: Message, parent: Message, depth: int) -> Hold | None:
        sender, recipient = self._agents.get(draft.sender), self._agents.get(draft.recipient)
        if recipient.kind is Kind.FAR:  # its own machine decides that
            return None
        if parent.sent_at < recipient.moved_at:
            return Hold.MOVED
        if depth > self._context.config.limits.thread_depth and not sender.kind.acts_for_person:
            return Hold.DEPTH
        if not self.is_awaited_answer(draft, parent):
            return None
        if parent.awaited:
            return Hold.CLAIM
        return Hold.GATHER if not draft.request and self._delivery.is_being_gathered(parent) else None

    def is_awaited_answer(self, draft: Message, parent: Message) -> bool:
        is_awaited = parent.awaited or parent.request is not None
        return is_awaited and parent.recipient == draft.sender and not self._messages.answers_to(parent)

    def settle(self, answer: Message, parent: Message) -> None:
        """What a stored reply means for the message that it is to. A far message's status comes from its machine."""
        if parent.recipient == answer.sender:
            if not self._context.is_far(parent.recipient):
                parent = self._delivery.advance(parent, Event.ACKNOWLEDGED, by_id=True) or parent
            if parent.request:
                self._delivery.save(lifecycle.answered(parent, self._context.now()))
            self._context.message_changed(parent.id, parent.recipient)
        if answer.hold is Hold.DEPTH:
            self._delivery.tell_asker(answer)

    def _export(self, copies: list[Message]) -> None:
        """Once all are stored, as each names the others."""
        for copy in copies:
            if self._context.is_far(copy.recipient):
                self._context.links.exporting.export_mail(copy)

    def _check_can_reply(self, parent: Message, recipient: Agent, *, answering: bool) -> None:
        if recipient.kind is Kind.AX:
            raise AxError("reserved_name", "that is a delivery notice, and takes no reply.")
        if recipient.forgotten:
            text = f'the name "{recipient.address}" has been forgotten, so nobody would read this.'
            raise AxError("unknown_agent", text)
        if answering and parent.status is Status.QUEUED and not self._presenter.may_release(parent):
            raise AxError("held", f"{parent.id} has not been released to you: {self._presenter.reason(parent)}")

    def _check_repeat(self, first: Message, request: requests.Send | requests.Reply, parent: str | None) -> None:
        same_target = isinstance(request, requests.Reply) or self._went_to(first, request.target)
        if not same_target or first.in_reply_to != parent or self._messages.text(first) != request.text:
            raise AxError(
                "key_reused", f"that client_message_id was used for {first.id}, which differs. Use a new one."
            )

    def _went_to(self, first: Message, target: str) -> bool:
        """By name, as the agents that a name or `all` stands for may have changed since."""
        copies = self._own_copies(first)
        ends = [self._agents.get(one) for copy in copies for one in (copy.recipient, copy.forwarded_from) if one]
        known = {str(form).lower() for agent in ends for form in (agent.address._replace(team=""), agent.address)}
        parts = {part.strip().removeprefix("@").lower() for part in target.split(",")}
        names = {part for part in parts if part.rpartition("/")[2].partition("@")[0] != EVERYONE or part in known}
        return names <= known and (len(parts) >= len(copies) if names == parts else first.first_copy is not None)

    def _post(
        self, caller: Caller, draft: Message, text: str, ttl: float | None, *, counts: bool, must_fit: bool = True
    ) -> Message:
        """`counts` against the rate limit, and `must_fit` into the backlog."""
        limits, recipient = self._context.config.limits, self._agents.get(draft.recipient)
        check_text(text, limits.message_bytes)
        if ttl and ttl > limits.ttl_seconds:
            raise AxError("bad_request", f"ttl_seconds is over the limit of {limits.ttl_seconds:g}.")
        if recipient.policy is Policy.REFUSE:
            raise AxError("refused", word_reasons(Reason(Why.REFUSING, str(recipient.address))))
        if not self.make_room(recipient) and must_fit:
            advice = word_reasons(*self._diagnosis.obstacles(draft)) or "Send again once it has caught up."
            full = f"{recipient.address} has {limits.backlog:,} messages waiting, which is the backlog limit."
            raise AxError("backlog_full", f"{full} {advice}")
        if not caller.kind.acts_for_person and counts:
            self._throttle.count_send(caller.agent)
        return self.store(lifecycle.expiring(draft, ttl or limits.ttl_seconds), text)

    def store(self, draft: Message, text: str) -> Message:
        message = self._delivery.store(draft, text)
        self._delivery.announce_arrival(message)
        self._announce_loop(message)
        return message

    def _announce_loop(self, message: Message) -> None:
        """It may be honest work, so nothing is held. A loop within one thread meets that thread's own limit."""
        if message.chain > message.depth and message.chain % self._context.config.limits.thread_depth == 0:
            name = self._context.name_of(message.sender)
            name = f"@{name.partition('@')[2]}" if self._context.is_far(message.sender) else name
            text = f"Agents have woken one another {message.chain} times in a row. `ax policy {name} hold` stops that."
            self._context.alert(Need.LOOP, message.sender, text, message.id)

    def make_room(self, recipient: Agent) -> bool:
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


def check_text(text: str, most_bytes: int) -> None:
    if (size := len(text.encode())) > most_bytes:
        raise too_large(size, most_bytes)
    if not text.strip():
        raise AxError("bad_text", "the text is empty.")
    if "\0" in text:
        raise AxError("bad_text", "the text holds a NUL character. Send binary data as a file's path.")
