"""Requests whose answers are to come together. All that an agent has open are one group, however it sent them.

Each answer is a message of its own, which is held. A *carrier* from AX brings them, with the reason for each request
that has failed, once every request has ended or is delayed.
"""

from itertools import islice

from msgspec.structs import replace

from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol import delivery_rules, request_rules
from agent_exchange._protocol.messages import Event, Group, Hold, Message
from agent_exchange._protocol.reasons import LASTING, News, Notice, word_notice
from agent_exchange._protocol.states import FINISHED, State, Status

from .. import agents, mail
from ..core import Broker

# Of those that are delayed. A model pays for every one.
_MOST_EXPLAINED = 10


def gather(broker: Broker) -> None:
    """An agent in the middle of a turn may have more to ask."""
    for asker in broker.messages.owed_a_carrier():
        presence = agents.presence_of(broker, asker)
        if presence.lease and presence.state is State.BUSY:
            continue
        if all(_is_delayed(broker, request) for request in broker.messages.gathered_by(asker, is_open=True)):
            _post_carrier(broker, asker)


def _is_delayed(broker: Broker, request: Message) -> bool:
    return request.delivery.stalled or any(reason.why in LASTING for reason in mail.explain(broker, request))


def _post_carrier(broker: Broker, asker: int) -> None:
    carrier, ended = mail.draft(broker, AX_ID, asker), list(broker.messages.gathered_by(asker, is_open=False))
    for message in ended:
        carried = message.request and request_rules.carried_by(message.request, carrier.id)
        mail.save(broker, message, delivery_rules.with_request(message, carried))
    if ended[-1].sent_at < broker.agents[asker].moved_at:
        return  # the answers are held for the person
    delays = [
        word_notice(Notice(News.DELAYED, one.id, broker.name_of(one.recipient), explanation=mail.explain(broker, one)))
        for one in islice(broker.messages.gathered_by(asker, is_open=True), _MOST_EXPLAINED)
    ]
    text = "\n".join([(News.GATHERED_SO_FAR if delays else News.GATHERED).value, *delays])
    mail.store(broker, replace(carrier, group=Group(carrier.id)), text)


@mail.changed.listen
def _follow_carrier(broker: Broker, before: Message, carrier: Message, event: Event | None) -> None:
    """If it ends unread, the answers come one by one after all."""
    if carrier.sender != AX_ID or not carrier.group or not event:
        return
    if carrier.status is not Status.FETCHED and carrier.status not in FINISHED:
        return
    was_read = carrier.has_event(Event.FETCHED, carrier.delivery.attempt)
    for answer in map(broker.messages.answer_to, broker.messages.carried_by(carrier)):
        if not answer or answer.delivery.hold is not Hold.GATHER:
            continue
        if was_read and (fetched := mail.advance(broker, answer, Event.FETCHED)):
            mail.advance(broker, fetched, Event.ACKNOWLEDGED)
        else:
            mail.save(broker, answer, delivery_rules.without_hold(answer))
