"""Mail is no way around a restriction: towards an agent with wider permissions, it waits for the person's consent.

A message keeps the level that its sender had when it was sent. It is judged against its recipient's level whenever it
is queued, and again when that level changes, so an agent that comes back with fewer guards gets no old mail unasked.
"""

from agent_exchange._mailbox.rows import Agent, Consent
from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import USER, Address, Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message
from agent_exchange._protocol.operations import Allow
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.results import Allowed
from agent_exchange._protocol.sessions import Level
from agent_exchange._protocol.states import Status

from .. import agents
from ..core import Broker, Caller, answers
from .delivery import advance, announce_arrival, changed, notify_sender, save

_RANK = {level: rank for rank, level in enumerate(Level)}
_RECALLABLE = {Status.QUEUED, Status.ACCEPTED}


def _level_of(agent: Agent) -> Level | None:
    """None for the person, their scripts and attached clients, which have no permission mode."""
    if agent.kind is Kind.FAR:
        return None if agent.name == USER else Level.ORDINARY
    return (agent.level or Level.ORDINARY) if agent.kind is Kind.HARNESS else None


def level_of_sender(broker: Broker, agent: Agent) -> Level | None:
    """A program that an agent has started is no freer than that agent, nor a launch that has yet to report its mode."""
    if agent.kind.is_attached and agent.started_by:
        agent = broker.agents[agent.started_by]
    return (agent.level or Level.CONFINED) if agent.kind is Kind.HARNESS else None


def with_consent_hold(broker: Broker, draft: Message) -> Message:
    return rules.held(draft, Hold.CONSENT) if _lacks_consent(broker, draft) else draft


def _lacks_consent(broker: Broker, message: Message) -> bool:
    if not (level := message.delivery.sender_level) or level is Level.UNGUARDED:
        return False
    sender, recipient = broker.agents[message.sender], broker.agents[message.recipient]
    if not (higher := _level_of(recipient)) or _RANK[higher] <= _RANK[level]:
        return False
    if sender.id == recipient.started_by or recipient.id == sender.started_by:
        return False
    consent = broker.agents.consent(sender.id, recipient.id)
    return not (consent and _covers(consent, level, higher)) and not _are_approved_together(broker, sender, recipient)


def _covers(consent: Consent, sender_level: Level, recipient_level: Level) -> bool:
    return _RANK[sender_level] >= _RANK[consent.lowest] and _RANK[recipient_level] <= _RANK[consent.highest]


def _are_approved_together(broker: Broker, *both: Agent) -> bool:
    """An agent cannot join by starting another under a member's name."""
    members = agents.approved_members(broker, both[0].team)
    return all(str(agent.address).lower() in members and not agent.started_by for agent in both)


def review(broker: Broker, message: Message) -> Message:
    """Hold or release a message on this machine whose text no model has had."""
    if message.status not in _RECALLABLE or (message.crossing and broker.is_far(message.recipient)):
        return message
    if message.status is Status.ACCEPTED:  # once it is queued again, it comes back here
        is_recalled = _lacks_consent(broker, message) and not message.delivery.wake_cancelled
        return (advance(broker, message, Event.REQUEUED) if is_recalled else None) or message
    if message.delivery.hold is Hold.CONSENT:
        return message if _lacks_consent(broker, message) else save(broker, message, rules.without_hold(message))
    if (held := with_consent_hold(broker, message)) is message:
        return message
    announce_arrival(broker, held := save(broker, message, held))
    tell_of_hold(broker, held)
    return held


def tell_of_hold(broker: Broker, message: Message) -> None:
    """For a hold that the result of the send could not mention. A command hears of it by waiting."""
    if message.delivery.hold is Hold.CONSENT and message.is_open and not message.is_awaited:
        notify_sender(broker, message, News.DELAYED)


@changed.listen
def _review_when_queued(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    if after.delivery.sender_level and not after.delivery.hold:
        review(broker, after)


@agents.level_changed.listen
def _follow_level(broker: Broker, agent: Agent, was_known: bool) -> None:
    for consent in broker.agents.consents_of(agent.id):
        ends = broker.agents[consent.sender], broker.agents[consent.recipient]
        if not _covers(consent, *(end.level or Level.ORDINARY for end in ends)):
            broker.agents.delete_consent(consent.sender, consent.recipient)
    if not was_known and (launch := broker.agents.launch(agent.id)):
        for early in broker.messages.queued_from(agent.id, launch.started_at):
            if early.delivery.sender_level:
                review(broker, save(broker, early, rules.sent_at_level(early, agent.level)))
    review_queue(broker, agent.id)


@agents.team_approved.listen
def review_queue(broker: Broker, agent_id: int) -> None:
    """A long queue is read only if some of it has to change."""
    samples = broker.messages.samples(agent_id, _RECALLABLE)
    if any(_lacks_consent(broker, one) != (one.delivery.hold is Hold.CONSENT) for one in samples):
        for message in broker.messages.waiting(agent_id, _RECALLABLE):
            review(broker, message)


@answers(Allow)
def allow(broker: Broker, caller: Caller, call: Allow) -> Allowed:
    sender, recipient = _known(broker, caller, call.sender), _known(broker, caller, call.recipient)
    if sender.id == recipient.id:
        raise AxError("bad_request", f"{sender.address} is at both ends. Name the sender, and then the recipient.")

    def held() -> list[Message]:
        queued = broker.messages.waiting(recipient.id, {Status.QUEUED})
        return [one for one in queued if one.sender == sender.id and one.delivery.hold is Hold.CONSENT]

    before = held()
    if call.revoke:
        broker.agents.delete_consent(sender.id, recipient.id)
    else:
        levels = [sender.level or Level.ORDINARY, *filter(None, (one.delivery.sender_level for one in before))]
        lowest, highest = min(levels, key=_RANK.__getitem__), _level_of(recipient) or Level.ORDINARY
        broker.agents.save_consent(Consent(sender.id, recipient.id, lowest, highest))
    review_queue(broker, recipient.id)
    names = broker.name_of(sender.id, caller.team), broker.name_of(recipient.id, caller.team)
    return Allowed(
        sender=names[0], recipient=names[1], allowed=not call.revoke, released=max(len(before) - len(held()), 0)
    )


def _known(broker: Broker, caller: Caller, name: str) -> Agent:
    """A far agent that has written here counts, whether or not its machine shares it."""
    address = Address.parse(name)
    return (broker.agents.at(address) if address.machine else None) or agents.find(broker, caller, name)
