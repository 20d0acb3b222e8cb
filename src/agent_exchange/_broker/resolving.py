"""Taking a message out of its course: waking for it again, withdrawing it, or handing it to another agent.

Whoever is affected and did not ask for it is told: a recipient that has read it, and a sender that waits for it.
"""

from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Hold, Message, Request
from agent_exchange._protocol.reasons import News, Reason, Why
from agent_exchange._protocol.results import Acknowledged, Sent
from agent_exchange._protocol.states import FAILED, Policy, Status

from .access import Access
from .context import Caller, Context
from .delivery import Delivery
from .diagnosis import Diagnosis
from .wording import word_reasons


class Resolving:
    def __init__(self, context: Context, access: Access, delivery: Delivery, diagnosis: Diagnosis) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._delivery = delivery
        self._diagnosis = diagnosis

    def resolve(self, caller: Caller, request: requests.Resolve) -> Sent:
        message = self._access.visible_message(caller, request.message_id)
        if request.action == "abandon":
            resolved = self._delivery.advance(message, Event.ABANDONED)
        elif self._agents.get(message.recipient).forgotten:
            raise AxError("unknown_agent", f"{message.id} was for a name that has been forgotten.")
        elif (machine := self._agents.get(message.recipient).machine) and message.status not in FAILED:
            text = f"{message.id} is for an agent on {machine}, so only that machine can wake it again. Run this there."
            raise AxError("far_agent", text)
        elif message.hold is Hold.DEPTH:
            resolved = self._let_thread_go_on(message)
        else:
            resolved = self._retry(message)
        if not resolved:
            raise AxError("finished", f"{message.id} is {message.status}, so there is nothing to resolve.")
        return Sent(message_id=message.id, status=resolved.status)

    def _retry(self, message: Message) -> Message | None:
        retried = lifecycle.retry(message, self._context.config.limits.ttl_seconds, self._context.now())
        return self._delivery.record(message, Event.RETRIED, retried)

    def _let_thread_go_on(self, message: Message) -> Message:
        held = self._messages.held_in(message.thread)
        for waiting in held:
            self._retry(waiting)
        (newest,) = self._messages.thread_tail(message.thread, 1)
        self._delivery.save(lifecycle.at_depth(newest, len(held)))
        return message

    def cancel(self, caller: Caller, request: requests.Cancel) -> Acknowledged:
        message = self._access.visible_message(caller, request.message_id)
        if message.sender != caller.agent and not caller.kind.acts_for_person:
            raise AxError("not_sender", "that message was sent to you. To decline it, say so with reply.")
        result = self.withdraw(message, by=caller.agent)
        recipient = self._agents.get(message.recipient)
        if recipient.machine and result["status"] is not message.status:
            away = [one for one in self._diagnosis.troubles(recipient) if one.why is Why.AWAY]
            result["note"] = (
                f"If {recipient.address} has read it, it will be told to stop. {word_reasons(*away)}".strip()
            )
        return result

    def withdraw(self, message: Message, by: int) -> Acknowledged:
        if message.status is Status.ACKNOWLEDGED and self._messages.answers_to(message):
            return Acknowledged(status=message.status, note="It has been answered, so there is nothing to stop.")
        if not (cancelled := self._delivery.advance(message, Event.CANCELLED)):
            return Acknowledged(status=message.status)
        if message.is_open and message.sender != by and not self._diagnosis.parties(message).sender.acts_for_person:
            self._delivery.notify_sender(cancelled, News.FAILED)
        if not message.is_read:
            return Acknowledged(status=cancelled.status)
        self._delivery.notify_recipient(message, News.STOP)
        name = self._context.name_of(message.recipient)
        return Acknowledged(status=cancelled.status, note=f"{name} had read it, and is being told to stop.")

    def forward(self, caller: Caller, request: requests.Forward) -> Sent:
        message = self._access.visible_message(caller, request.message_id)
        agent = self._access.directory.find(caller, request.target)
        if agent.id in (message.sender, message.recipient):
            raise AxError("bad_request", f"{agent.address} is at one end of {message.id} already. Name another agent.")
        if agent.machine and (origin := self._agents.get(message.sender).machine):
            text = f"{message.id} came from {origin}, and nothing is relayed. Run `ax forward` on {origin}."
            raise AxError("far_agent", text)
        if agent.policy is Policy.REFUSE:
            raise AxError("refused", word_reasons(Reason(Why.REFUSING, str(agent.address))))
        moved = lifecycle.forward(message, agent.id, self._context.config.limits.ttl_seconds, self._context.now())
        if not moved or message.request not in (Request.OPEN, Request.FAILED):
            text = f"{message.id} is not a request that awaits a reply. `ax pending` lists those."
            raise AxError("finished" if message.request else "bad_request", text)
        self._messages.save_recipient(moved)
        self._delivery.record(message, Event.FORWARDED, moved)
        self._context.agent_changed(message.recipient)
        if message.is_read:
            self._delivery.notify_recipient(message, News.STOP)
        if not message.is_open and not message.awaited:  # its sender was told that no reply would come
            self._delivery.notify_sender(moved, News.FORWARDED, alerts=False)
        self._delivery.announce_arrival(moved)
        sent = Sent(message_id=moved.id, status=moved.status)
        return {**sent, "note": word_reasons(*obstacles)} if (obstacles := self._diagnosis.obstacles(moved)) else sent
