"""What only the person may decide about a message: to wake for it again, or to withdraw it."""

from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.results import Sent

from .access import Access
from .context import Caller, Context
from .delivery import Delivery


class Resolving:
    def __init__(self, context: Context, access: Access, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._delivery = delivery

    def resolve(self, caller: Caller, request: requests.Resolve) -> Sent:
        message = self._access.visible_message(caller, request.message_id)
        if request.action == "abandon":
            resolved = self._delivery.advance(message, Event.ABANDONED)
        elif self._agents.get(message.recipient).forgotten:
            raise AxError("unknown_agent", f"{message.id} was for a name that has been forgotten.")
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
