"""A pool's mail waits in its own queue, and each message goes from there to one member, in order."""

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol import delivery_rules
from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.states import State

from .. import agents, mail
from ..core import Broker
from . import fresh
from .work import is_free

_LONGEST_THREAD = 200


def hand_out(broker: Broker, team: str) -> None:
    for address in agents.pools_in(broker, team):
        if not (pool := broker.agents.at(Address.parse(address))):
            continue
        while not broker.messages.is_drained(pool.id) and (message := broker.messages.next_to_offer(pool.id)):
            if not mail.may_release(broker, message) or not (member := _member_for(broker, pool, message)):
                break
            _pass_on(broker, message, member)
            fresh.sort_mail(broker, member)


def _member_for(broker: Broker, pool: Agent, message: Message) -> Agent | None:
    """The one that has its thread, or else a free one. One that is awake has no start to wait for."""
    members = {one.id: one for one in agents.members_of(broker, pool) if one.id != message.sender}
    for earlier in broker.messages.last_in_thread(message.thread, _LONGEST_THREAD, message.seq):
        if earlier.recipient in members:
            return members[earlier.recipient]
    found = [(one, agents.availability(broker, one)) for one in members.values()]
    able = [(one, state) for one, (state, ready, obstacle) in found if ready and not obstacle]
    resting = (one for wanted in (State.IDLE, State.ASLEEP) for one, state in able if state is wanted)
    if member := next((one for one in resting if is_free(broker, one) and not fresh.next_waiting(broker, one)), None):
        return member
    # Only a turn shows that a failure has passed, so one whose last turn failed is tried when no other can be.
    is_hopeless = all(state is State.FAILED for _, state in able)
    return next((one for one, _ in able if is_free(broker, one)), None) if is_hopeless else None


def _pass_on(broker: Broker, message: Message, recipient: Agent) -> None:
    mail.record(broker, message, Event.FORWARDED, delivery_rules.pass_on(message, recipient.id, broker.now()))
    broker.agent_changed(message.recipient)


@agents.ending.listen
def _take_back(broker: Broker, launch: Launch) -> None:
    """What is still queued has certainly not run, so another member can have it."""
    for message in broker.messages.passed_to(launch.agent):
        pool = broker.agents[origin] if (origin := message.delivery.forwarded_from) else None
        if pool and pool.kind is Kind.POOL and not pool.forgotten:
            _pass_on(broker, message, pool)
