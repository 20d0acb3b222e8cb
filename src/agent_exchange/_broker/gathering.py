"""A request to several whose answers are to come together. Its sender is woken once, when the last one has ended.

Each answer is a message of its own, which is held. One more message, from AX, carries them all.
"""

from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.reasons import News, Notice
from agent_exchange._protocol.states import FINISHED, Status

from .context import Context
from .delivery import Delivery
from .wording import word_notice


class Gathering:
    def __init__(self, context: Context, delivery: Delivery) -> None:
        self._context = context
        self._messages = context.mailbox.messages
        self._delivery = delivery

    def review(self, member: Message) -> None:
        """After any change to one of the requests, or to the message that carries their answers."""
        *questions, last = copies = self._messages.copies_of(member)
        if self._context.is_from_ax(last):
            self._follow_carrier(last, questions)
        elif not any(copy.is_open for copy in copies):
            self._post_carrier(copies)

    def _post_carrier(self, questions: list[Message]) -> None:
        first = questions[0]
        if first.sent_at < (asker := self._context.mailbox.agents.get(first.sender)).moved_at:
            return  # the answers are held for the person
        names = ", ".join(self._context.name_of(question.recipient, asker.team) for question in questions)
        draft = lifecycle.as_copy(self._delivery.draft(AX_ID, first.sender), first.first_copy or first.id, gather=True)
        self._delivery.store(draft, word_notice(Notice(News.GATHERED, first.id, names)))

    def _follow_carrier(self, carrier: Message, questions: list[Message]) -> None:
        """If it ends unread, the answers come one by one after all."""
        if carrier.status is not Status.FETCHED and carrier.status not in FINISHED:
            return
        was_read = self._messages.has_event(carrier, carrier.attempt, Event.FETCHED)
        for answer in (answer for question in questions for answer in self._messages.answers_to(question)):
            if answer.hold is not Hold.GATHER:
                continue
            if was_read and (fetched := self._delivery.advance(answer, Event.FETCHED)):
                self._delivery.advance(fetched, Event.ACKNOWLEDGED)
            else:
                self._delivery.save(lifecycle.without_hold(answer))
