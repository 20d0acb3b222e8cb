"""A request to several whose answers are to come together. Its sender is woken once, when the last one has ended.

Each answer is a message of its own, which is held. One more message, from AX, carries them all.
"""

from msgspec.structs import replace

from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.messages import Event, Hold, Message
from agent_exchange._protocol.reasons import News, Notice, word_notice
from agent_exchange._protocol.states import FINISHED, Status

from .. import mail
from ..core import Broker, Remembered

# A message of each group that has changed, by the group's first copy.
_CHANGED = Remembered[str, Message]()


@mail.changed.listen
def _note_change(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    if after.group and after.group.gather:
        _CHANGED.of(broker)[after.group.first_copy] = after


def gather(broker: Broker) -> None:
    """After any change to one of the requests, or to the message that carries their answers."""
    for group, member in list(_CHANGED.of(broker).items()):
        _CHANGED.of(broker).discard(group)
        *questions, last = copies = broker.messages.copies_of(member)
        if last.sender == AX_ID:
            _follow_carrier(broker, last, questions)
        elif not any(copy.is_open for copy in copies):
            _post_carrier(broker, copies)


def _post_carrier(broker: Broker, questions: list[Message]) -> None:
    first = questions[0]
    if first.sent_at < (asker := broker.agents[first.sender]).moved_at:
        return  # the answers are held for the person
    names = ", ".join(broker.name_of(question.recipient, asker.team) for question in questions)
    carrier = replace(mail.draft(broker, AX_ID, asker.id), group=first.group)
    mail.store(broker, carrier, word_notice(Notice(News.GATHERED, first.id, names)))


def _follow_carrier(broker: Broker, carrier: Message, questions: list[Message]) -> None:
    """If it ends unread, the answers come one by one after all."""
    if carrier.status is not Status.FETCHED and carrier.status not in FINISHED:
        return
    was_read = carrier.has_event(Event.FETCHED, carrier.delivery.attempt)
    for answer in (answer for question in questions for answer in broker.messages.answers_to(question)):
        if answer.delivery.hold is not Hold.GATHER:
            continue
        if was_read and (fetched := mail.advance(broker, answer, Event.FETCHED)):
            mail.advance(broker, fetched, Event.ACKNOWLEDGED)
        else:
            mail.save(broker, answer, delivery_rules.without_hold(answer))
