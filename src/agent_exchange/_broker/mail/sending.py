"""Taking new mail. A retry key stores one copy."""

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import delivery_rules as rules
from agent_exchange._protocol.addresses import EVERYONE, Kind
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.messages import Group, Message, Request
from agent_exchange._protocol.operations import Reply, Send
from agent_exchange._protocol.reasons import Reason, Why, word_reasons
from agent_exchange._protocol.results import Sent, SentCopy, SentToSeveral
from agent_exchange._protocol.states import FAILED, Policy, State, Status

from .. import agents
from ..core import Broker, Caller, Signal, answers
from . import consent, limits
from .delivery import announce_arrival, draft, expire_if_due, store
from .diagnosis import obstacles, reason
from .letters import visible_message

posted = Signal[Broker, Message]()  # on this machine, once all of its copies are stored


@answers(Send)
def send(broker: Broker, caller: Caller, call: Send) -> Sent | SentToSeveral:
    """To several, it is all or nothing, as one failure rolls the others back."""
    copies = repeated(broker, caller, call, call.joins) or send_anew(broker, caller, call)
    if not copies[0].group:
        return result_of(broker, copies[0])
    results: list[SentCopy] = [
        {"target": broker.name_of(copy.recipient, caller.team), **result_of(broker, copy)} for copy in copies
    ]
    return SentToSeveral(messages=results)


def send_anew(broker: Broker, caller: Caller, call: Send) -> list[Message]:
    recipients, is_group = agents.recipients(broker, caller, call.target)
    copies: list[Message] = []
    for recipient in recipients:
        if call.by_tool and caller.kind is Kind.HARNESS:
            limits.count_repeat(broker, caller.agent, recipient.id, call.text)
        copy = compose(broker, caller, recipient, call, is_request=call.expect_reply or call.gather)
        if call.awaited or (call.gather and copy.request):
            copy = rules.with_request(copy, Request(awaited=call.awaited, gathered=not call.awaited))
        if call.joins:
            copy = _stepping_in(broker, caller, copy, call.joins)
        if is_group:
            group = Group(copies[0].id if copies else copy.id)
            copy = replace(copy, group=group, retry_key=copy.id if copies else copy.retry_key)
        copies.append(post(broker, caller, copy, call, counts=not copies))
    for copy in copies:
        posted(broker, copy)
    return copies


def compose(broker: Broker, caller: Caller, recipient: Agent, call: Send | Reply, *, is_request: bool) -> Message:
    blank = draft(broker, caller.agent, recipient.id, urgent=call.urgent, chain=limits.chain_of(broker, caller.agent))
    request = Request() if is_request and recipient.kind is not Kind.SCRIPT else None  # a script would never answer
    blank = rules.sent_at_level(blank, consent.level_of_sender(broker, broker.agents[caller.agent]))
    return replace(blank, retry_key=call.client_message_id or blank.id, request=request)


def _stepping_in(broker: Broker, caller: Caller, draft: Message, message_id: str) -> Message:
    """It answers nothing, so the agents' own requests stay open."""
    if not caller.kind.acts_for_person:
        raise person_only()
    parent = visible_message(broker, caller, message_id)
    if parent.recipient == caller.agent:
        raise AxError("bad_request", f"{parent.id} is to you, so answer it with a reply.")
    return rules.in_thread_of(draft, parent, broker.messages.last_in_thread(parent.thread)[0].delivery.depth, None)


def repeated(broker: Broker, caller: Caller, call: Send | Reply, parent: str | None) -> list[Message]:
    """The copies that were stored when this very call was first made."""
    if not (first := broker.messages.sent_with(caller.agent, call.client_message_id)):
        return []
    copies = broker.messages.copies_of(first)
    is_same_target = isinstance(call, Reply) or _went_to(broker, copies, call.target)
    if not is_same_target or first.in_reply_to != parent or broker.messages.whole_text(first) != call.text:
        raise AxError("key_reused", f"that client_message_id was used for {first.id}, which differs. Use a new one.")
    return [expire_if_due(broker, copy) or copy for copy in copies]


def _went_to(broker: Broker, copies: list[Message], target: str) -> bool:
    """By name, as the agents that a name or `all` stands for may have changed since."""
    ends = [broker.agents[one] for copy in copies for one in (copy.recipient, copy.delivery.forwarded_from) if one]
    known = {str(form).lower() for agent in ends for form in (agent.address._replace(team=""), agent.address)}
    known |= {f"/{agent.address}".lower() for agent in ends if not agent.team}
    parts = {part.strip().removeprefix("@").lower() for part in target.split(",")}
    names = {part for part in parts if part.rpartition("/")[2].partition("@")[0] != EVERYONE or part in known}
    return names <= known and (len(parts) >= len(copies) if names == parts else copies[0].group is not None)


def post(
    broker: Broker, caller: Caller, draft: Message, call: Send | Reply, *, counts: bool, must_fit: bool = True
) -> Message:
    """`counts` against the rate limit, and `must_fit` into the backlog."""
    config, recipient = broker.config.limits, broker.agents[draft.recipient]
    draft = replace(draft, rest=limits.check_text(broker, call.text, is_piped=call.is_piped))
    ttl = call.ttl_seconds if isinstance(call, Send) else None
    if ttl and ttl > config.ttl_seconds:
        raise AxError("bad_request", f"ttl_seconds is over the limit of {config.ttl_seconds:g}.")
    check_not_refusing(recipient)
    if not limits.make_room(broker, recipient) and must_fit:
        advice = word_reasons(*obstacles(broker, draft)) or "Send again once it has caught up."
        full = f"{recipient.address} has {config.backlog:,} messages waiting, which is the backlog limit."
        raise AxError("backlog_full", f"{full} {advice}")
    if counts and not caller.kind.acts_for_person:
        limits.count_send(broker, caller.agent)
    return accept(broker, rules.expiring(draft, ttl or config.ttl_seconds, is_own=bool(ttl)), call.text)


def check_not_refusing(recipient: Agent) -> None:
    if recipient.policy is Policy.REFUSE:
        raise AxError("refused", word_reasons(Reason(Why.REFUSING, str(recipient.address))))


def accept(broker: Broker, draft: Message, text: str) -> Message:
    """Mail from any machine, once it has passed the limits."""
    message = store(broker, consent.with_consent_hold(broker, draft), text)
    announce_arrival(broker, message)
    limits.announce_loop(broker, message)
    return message


def result_of(broker: Broker, message: Message, *, may_hurry: bool = True) -> Sent:
    """`may_hurry`: its sender might wish to know that it could be urgent."""
    sent = Sent(message_id=message.id, status=(status := message.status))
    if status in FAILED:
        sent["note"] = f"that key was used for {message.id}, which is {status}: {reason(broker, message)}"
    elif status is Status.QUEUED and (found := obstacles(broker, message)):
        sent["note"] = word_reasons(*found)
    elif status is Status.QUEUED and may_hurry and not message.urgent and _is_in_turn(broker, message.recipient):
        sent["note"] = word_reasons(Reason(Why.AFTER_TURN, broker.name_of(message.recipient)))
    return sent


def _is_in_turn(broker: Broker, agent_id: int) -> bool:
    if broker.is_far(agent_id):
        sighting = broker.far.sighting(broker.agents[agent_id])
        return sighting.state is State.BUSY and all(one.why is not Why.IN_BACKGROUND for one in sighting.delays)
    return agents.presence_of(broker, agent_id).state is State.BUSY
