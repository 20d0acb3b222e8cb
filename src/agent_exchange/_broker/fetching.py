"""A recipient reads and acknowledges its mail. Each message is new to it once, and a withheld one does not move."""

from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.results import Acknowledged, Letter, NoMail, Sent
from agent_exchange._protocol.states import IN_FLIGHT, UNSEEN, Policy, Status

from .access import Access
from .context import Caller, Context, Parked
from .delivery import Delivery
from .presenting import Presenter

_THREAD_MESSAGES = 20
_THREAD_CHARACTERS = 32_000


class Fetching:
    def __init__(self, context: Context, access: Access, delivery: Delivery, presenter: Presenter) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._delivery = delivery
        self._presenter = presenter

    def get(self, caller: Caller, request: requests.Get) -> Letter | Sent | NoMail | Parked:
        if request.message_id is None:
            return self._pull(caller, request)
        message = self._access.own_message(caller, request.message_id)
        message = self._delivery.expire_if_due(message) or message
        withheld = Sent(message_id=message.id, status=message.status, note="Do not act on this message.")
        return self._hand_over(caller, message, request) or withheld

    def _pull(self, caller: Caller, request: requests.Get) -> Letter | NoMail | Parked:
        unseen = IN_FLIGHT if self._agents.get(caller.agent).policy is Policy.HOLD else UNSEEN
        message = self._messages.fetched_with(caller.agent, request.key) or self._messages.next_to_read(
            caller.agent, unseen
        )
        while message and self._delivery.expire_if_due(message):
            message = self._messages.next_to_read(caller.agent, unseen)
        if message and not (message.hold and request.block) and (letter := self._hand_over(caller, message, request)):
            letter["remaining"] = self._messages.count(caller.agent, unseen)
            return letter
        if request.block:
            return Parked(frozenset({caller.agent}))
        message = self._messages.oldest(caller.agent, {Status.FETCHED})
        if message and (letter := self._hand_over(caller, message, request)):
            letter["remaining"] = self._messages.count(caller.agent, {Status.FETCHED}) - 1
            return letter
        return NoMail(remaining=0)

    def _hand_over(self, caller: Caller, message: Message, request: requests.Get) -> Letter | None:
        if not (letter := self._presenter.letter(message, caller.agent)):
            return None
        if message.recipient == caller.agent:
            fetched = lifecycle.fetch(message, request.key, self._context.now())
            self._delivery.record(message, Event.FETCHED, fetched, by_id=request.message_id is not None)
            if not fetched and message.fetch_key != request.key:
                letter["already_fetched"] = True
            if not fetched and (noted := lifecycle.fetch_after_delivery(message, request.key)):
                self._messages.save(noted)
        if request.thread:
            letter["thread"] = self._earlier_in_thread(caller, message)
        return letter

    def _earlier_in_thread(self, caller: Caller, message: Message) -> list[Letter]:
        letters: list[Letter] = []
        room = _THREAD_CHARACTERS
        for earlier in self._messages.thread_tail(message.thread, _THREAD_MESSAGES, message.seq):
            is_known = earlier.sender == caller.agent or earlier.status not in UNSEEN
            if room > 0 and is_known and (letter := self._presenter.letter(earlier, caller.agent)):
                letters.append(letter)
                room -= len(letter["text"])
        return letters[::-1]

    def ack(self, caller: Caller, request: requests.Ack) -> Acknowledged:
        message = self._access.own_message(caller, request.message_id)
        if message.recipient != caller.agent:
            raise AxError("not_recipient", "you sent that message. Only its recipient can acknowledge it.")
        if self._presenter.may_release(message):
            message = self._delivery.acknowledge(message)
        if message.is_open and message.is_read:
            return Acknowledged(status=message.status, note="Its sender still waits for your reply.")
        return Acknowledged(status=message.status)
