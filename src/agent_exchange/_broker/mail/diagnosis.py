"""Why a message is not moving. The answer is worked out when it is asked for, so it is never stale."""

import math

from agent_exchange._mailbox.rows import AX_ID, Agent
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.delivery_rules import Parties, is_spare_reply
from agent_exchange._protocol.messages import LASTING_FAILURES, Event, Hold, Message, Request, Standing
from agent_exchange._protocol.reasons import Explanation, Reason, Why, stored_reason, word_failure, word_reasons
from agent_exchange._protocol.request_rules import unmended_fault
from agent_exchange._protocol.states import FAILED, OPEN, Policy, Sleep, State, Status

from .. import agents
from ..core import Broker

_BY_STATUS = {
    Status.OFFERED: Why.UNCONFIRMED,
    Status.UNCERTAIN: Why.UNCERTAIN,
    Status.ACCEPTED: Why.UNREAD,
    Status.REFUSED: Why.REFUSED,
    Status.ABANDONED: Why.ABANDONED,
}
_BY_HOLD = {
    Hold.DEPTH: Why.TOO_DEEP,
    Hold.RESTORED: Why.RESTORED,
    Hold.MOVED: Why.MOVED,
    Hold.MACHINE: Why.MACHINE_ON_HOLD,
    Hold.CONSENT: Why.NEEDS_CONSENT,
}
_BY_SETBACK = {
    Event.INTERRUPTED: Why.INTERRUPTED,
    Event.IGNORED: Why.IGNORED,
    Event.MOVED: Why.NAME_MOVED,
    Event.ONLY_PROMISED: Why.ONLY_PROMISED,
}
_CAUSE_OF = {setback: cause for cause, setback in LASTING_FAILURES.items()}
_AT_WORK = (Why.BUSY, Why.IN_BACKGROUND, Why.AWAITS, Why.CHECKING, Why.CHECKED_AFTER_TURN)
_MOST_NAMES = 5


def parties(broker: Broker, message: Message) -> Parties:
    return Parties(broker.agents[message.sender].kind, broker.agents[message.recipient].kind)


def is_stuck(broker: Broker, message: Message) -> bool:
    """Whether it will stay as it is unless the person acts."""
    delivery = message.delivery
    if delivery.hold not in _BY_HOLD and is_spare_reply(message, parties(broker, message)):
        return False
    if delivery.status in (Status.UNCERTAIN, Status.EXPIRED):
        return message.sender != AX_ID
    if delivery.status is Status.QUEUED and obstacles(broker, message):
        return True
    is_ignored = message.request is not None and message.request.setback is Event.IGNORED and not message.is_read
    return not message.is_finished and (delivery.stalled or delivery.wake_cancelled or is_ignored)


def obstacles(broker: Broker, message: Message) -> Explanation:
    """What only the person can clear out of a queued message's way."""
    recipient, hold = broker.agents[message.recipient], message.delivery.hold
    if hold is Hold.CONSENT and not (message.crossing and recipient.machine):
        return (Reason(Why.NEEDS_CONSENT, str(recipient.address), detail=broker.name_of(message.sender)),)
    if hold in _BY_HOLD:
        # This machine does not know for certain what another calls it.
        origin = (sender := broker.agents[message.sender]).machine or "MACHINE"
        detail = str(sender.address.on(origin)) if hold is Hold.CONSENT else origin
        return (_about(recipient, _BY_HOLD[hold], message.id, detail),)
    if hold in (Hold.CLAIM, Hold.GATHER) and recipient.policy is Policy.ACCEPT:
        return ()
    barrier = broker.messages.barrier(message) if recipient.kind.is_woken else None
    is_barred = barrier and barrier.status is Status.UNCERTAIN
    behind = [Reason(Why.BEHIND_UNCERTAIN, message_id=barrier.id)] if barrier and is_barred else []
    return (*behind, *agents.troubles(broker, recipient))


def delays(broker: Broker, agent: Agent) -> Explanation:
    """Why an agent with no trouble may be slow, for a machine that sees none of its other mail."""
    name, presence = str(agent.address), agents.presence_of(broker, agent.id)
    if agent.kind is Kind.POOL:
        return (Reason(Why.POOL_BUSY, name),)
    if not agent.kind.is_woken:
        return (Reason(Why.IN_INBOX if agent.kind is Kind.PERSON else Why.NOT_PULLED, name),)
    if uncertain := broker.messages.oldest(agent.id, {Status.UNCERTAIN}):
        return (Reason(Why.BEHIND_UNCERTAIN, message_id=uncertain.id),)
    if with_checker := _with_checker(broker, agent):
        return with_checker
    if deferred := presence.view.get("deferred"):
        return (Reason(Why.ADAPTER_SAYS, detail=deferred),)
    if presence.state is State.BUSY or presence.is_in_background:
        return (Reason(Why.IN_BACKGROUND if presence.is_in_background else Why.BUSY, name),)
    return (Reason(Why.AWAITS, name),) if broker.messages.awaited_by(agent.id, limit=1) else ()


def _with_checker(broker: Broker, agent: Agent) -> Explanation:
    if not (job := broker.work.next_job(agent.id)):
        return ()
    is_in_turn = agents.waits_for_turn_end(broker, job)
    why = Why.SETTING_UP if not job.request else Why.CHECKED_AFTER_TURN if is_in_turn else Why.CHECKING
    return (Reason(why, str(agent.address)),)


def reason(broker: Broker, message: Message, reader: Kind | None = None) -> str:
    return word_reasons(*explain(broker, message), for_person=reader is Kind.PERSON)


def explain(broker: Broker, message: Message) -> Explanation:
    recipient, status, request = broker.agents[message.recipient], message.status, message.request
    if message.crossing and message.crossing.rejection:
        return (stored_reason(message.crossing.rejection),)
    if status is Status.QUEUED:
        return obstacles(broker, message) or _turn_to_come(broker, message, recipient)
    if status is Status.EXPIRED:  # it can be sent again from either machine
        return (Reason(Why.EXPIRED, str(recipient.address), message.id),)
    if status is Status.ABANDONED and message.read_at < math.inf:
        return (_about(recipient, Why.WITHDRAWN_WHEN_READ),)
    if status is Status.ABANDONED and broker.messages.has_lost_text(message):
        return (Reason(Why.TEXT_LOST),)
    if status in FAILED or message.delivery.wake_cancelled:
        return (_about(recipient, _BY_STATUS[status] if status in FAILED else Why.WAKE_CANCELLED, message.id),)
    if request and request.setback is Event.GAVE_UP:
        return (Reason(Why.GAVE_UP, str(recipient.address), request.answer or ""),)
    if request and request.awaits_carrier and request.answer:
        return Reason(Why.BEING_CARRIED), Reason(Why.ANSWER_WAITS, message_id=request.answer)
    if request and request.standing is Standing.FAILED and request.setback:
        what_next = Why.MAY_BE_DONE if message.read_at < math.inf else Why.CAN_ASK_AGAIN
        advice = (_about(recipient, why, message.id) for why in (what_next, Why.CAN_FORWARD))
        return *_why_failed(recipient, request, _sent_back(message, recipient)), *advice
    if message.is_finished or (message.is_read and message.sender == AX_ID):
        return ()
    if broker.work.has_answer_to(message):
        return *_with_checker(broker, recipient), *agents.troubles(broker, recipient)
    first = _about(recipient, _BY_STATUS.get(status) or _why_unfinished(message, recipient), message.id)
    more = agents.troubles(broker, recipient) or _about_recipient(broker, message, recipient)
    return *(_sent_back(message, recipient) or [first]), *more


def _sent_back(message: Message, recipient: Agent) -> Explanation:
    return (_about(recipient, Why[fault.name]),) if (fault := unmended_fault(message)) else ()


def _why_failed(recipient: Agent, request: Request, sent_back: Explanation) -> Explanation:
    if request.setback in _CAUSE_OF:
        return *sent_back, _about(recipient, Why.CANNOT_RUN, detail=word_failure(_CAUSE_OF[request.setback]))
    if request.setback in _BY_SETBACK:
        return *sent_back, _about(recipient, _BY_SETBACK[request.setback])
    if sent_back:
        return *sent_back, _about(recipient, Why.LEFT_UNMENDED)
    if not request.reminded:
        return (_about(recipient, Why.ONLY_ACKNOWLEDGED),)
    whys = [Why.LEFT_UNANSWERED] if recipient.is_headless else [Why.LEFT_UNANSWERED, Why.ON_SCREEN]
    return tuple(_about(recipient, why) for why in whys)


def _about_recipient(broker: Broker, message: Message, recipient: Agent) -> Explanation:
    name, presence = str(recipient.address), agents.presence_of(broker, recipient.id)
    if recipient.kind is Kind.FAR:
        return tuple(one for one in broker.far.sighting(recipient).delays if one.why in _AT_WORK)
    if message.status in OPEN and (unconfirmed := presence.view.get("unconfirmed")):
        return (Reason(Why.ADAPTER_SAYS, detail=unconfirmed),)
    if presence.state is State.BUSY or presence.is_in_background:
        return (Reason(Why.IN_BACKGROUND if presence.is_in_background else Why.BUSY, name),)
    if message.is_read and (awaited := broker.messages.awaited_by(recipient.id, _MOST_NAMES)):
        names = (f"{broker.name_of(one.recipient)} ({one.id})" for one in awaited)
        return (Reason(Why.AWAITS, name, detail=", ".join(names)),)
    # For an open request, AX sends a reminder by itself.
    if message.status in OPEN or not recipient.kind.is_woken or (message.is_open and recipient.sees_turns):
        return ()
    return (Reason(Why.CAN_RETRY, message_id=message.id),)


def _turn_to_come(broker: Broker, message: Message, recipient: Agent) -> Explanation:
    name, hold = str(recipient.address), message.delivery.hold
    if recipient.kind is Kind.FAR and message.delivery.expires_at:  # it loses that when its machine first speaks of it
        return (Reason(Why.IN_TRANSIT, recipient.machine),)
    if recipient.kind is Kind.FAR:
        return Reason(Why.ARRIVED, recipient.machine), *broker.far.sighting(recipient).delays
    if hold is Hold.CONVERSATION or recipient.kind is Kind.POOL:
        return (Reason(Why.AFTER_TASK if hold else Why.POOL_BUSY, name),)
    if hold:
        return (Reason(Why.BEING_CLAIMED if hold is Hold.CLAIM else Why.BEING_GATHERED, name),)
    if not recipient.kind.is_woken:
        return delays(broker, recipient)
    if ahead := broker.messages.barrier(message):
        return (Reason(Why.BEHIND, message_id=ahead.id), *explain(broker, ahead))
    if with_checker := _with_checker(broker, recipient):
        return with_checker
    if launch := broker.agents.launch(recipient.id):
        if launch.sleep is Sleep.ASLEEP:
            return (Reason(Why.NO_PLACE, name, detail=str(broker.config.limits.running)),)
        if launch.sleep is Sleep.FALLING or (launch.sleep and not agents.availability(broker, recipient).ready):
            return (Reason(Why.WAKING, name),)
    deferred = agents.presence_of(broker, recipient.id).view.get("deferred")
    return (Reason(Why.ADAPTER_SAYS, detail=deferred) if deferred else Reason(Why.DECLINED, name),)


def _about(agent: Agent, why: Why, message_id: str = "", detail: str = "") -> Reason:
    return Reason(why, str(agent.address.on("")), message_id, detail, agent.machine)


def _why_unfinished(message: Message, recipient: Agent) -> Why:
    if not recipient.sees_turns and not (recipient.kind is Kind.FAR and message.is_open):
        return Why.UNACKNOWLEDGED
    return Why.UNANSWERED if message.is_open else Why.IN_HAND
