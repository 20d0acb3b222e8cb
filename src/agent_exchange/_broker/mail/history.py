"""Looking at mail, which moves none of it. The person may read anything, as they decide what is released."""

from typing import cast

from agent_exchange._mailbox import history
from agent_exchange._mailbox.history import Scope
from agent_exchange._mailbox.rows import AX_ID
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Message
from agent_exchange._protocol.operations import Log, Track
from agent_exchange._protocol.results import LogEntry, Timeline
from agent_exchange._protocol.states import Policy

from .. import agents
from ..core import SEARCH_INDEX, Broker, Caller, Parked, answers
from .diagnosis import is_stuck
from .letters import may_read, timeline, timestamp, visible_message

_LOG_CHARACTERS = 4_000_000
_PAGE_CHARACTERS = 500_000  # for a client that pages on


@answers(Track)
def track(broker: Broker, caller: Caller, call: Track) -> Timeline:
    return timeline(broker, visible_message(broker, caller, call.message_id), caller)


@answers(Log)
def log(broker: Broker, caller: Caller, call: Log) -> list[LogEntry] | Parked:
    if call.search and call.search.strip():
        broker.mailbox.search.index_slice()
        if broker.mailbox.search.is_behind():
            return Parked(frozenset({SEARCH_INDEX}))
    entries: list[LogEntry] = []
    room = _LOG_CHARACTERS if call.after is None else _PAGE_CHARACTERS
    for message in history.find(broker.mailbox, call, _scope(broker, caller, call)):
        if room > 0:
            entries.append(_entry(broker, message, caller, call.characters))
            room -= len(entries[-1]["text"])
    return entries[::-1] if call.after is None else entries


def _scope(broker: Broker, caller: Caller, call: Log) -> Scope:
    scope = Scope(reader=None if caller.kind.acts_for_person else caller.agent, thread=call.thread)
    scope = scope._replace(is_on_hold=broker.agents[caller.agent].policy is Policy.HOLD)
    # A thread keeps the id of its first message after retention has removed that.
    if call.thread and not history.find(broker.mailbox, Log(limit=1), scope):
        scope = scope._replace(thread=visible_message(broker, caller, call.thread).thread)
    if call.agent:
        scope = scope._replace(agents=[agent.id for agent in agents.ever_named(broker, caller, call.agent)])
    if call.team:
        scope = scope._replace(team=[member.id for member in broker.agents.ever_in(call.team)])
        if not scope.team:
            raise AxError("unknown_agent", f"no agent has ever been in a team {call.team!r}. See `ax agents`.")
    return scope


def _entry(broker: Broker, message: Message, reader: Caller, characters: int | None) -> LogEntry:
    text = ""
    if reader.kind.acts_for_person or may_read(broker, message, reader.agent):
        is_whole = characters is None
        text = (
            broker.messages.whole_text(message)
            if is_whole
            else broker.messages.start_of_text(message, (characters or 0) + 1)
        )
    entry = cast(LogEntry, timeline(broker, message, reader))
    entry |= {
        "sender": broker.name_of(message.sender),
        "recipient": broker.name_of(message.recipient),
        "text": text[:characters],
        "position": message.seq,
        "sent_at": timestamp(message.sent_at),
        "thread_id": message.thread,
    }
    if len(entry["text"]) < len(text) or (text and message.rest and characters is not None):
        entry["is_cut"] = True
    if message.in_reply_to:
        entry["in_reply_to"] = message.in_reply_to
    if message.outcome:
        entry["outcome"] = message.outcome
    if text and (message.in_reply_to or message.sender == AX_ID) and (work := broker.work.facts(message)):
        entry["work"] = work
    if message.is_late:
        entry["late"] = True
    if message.urgent:
        entry["urgent"] = True
    was_read = any(step["event"] == Event.FETCHED for step in entry["events"])
    if was_read and not message.delivery.fetch_key and broker.agents[message.recipient].kind is Kind.HARNESS:
        entry["came_with_wake"] = True
    if message.delivery.hold is Hold.CONSENT and not (message.crossing and broker.is_far(message.recipient)):
        entry["needs_consent"] = True
    if is_stuck(broker, message):
        entry["stuck"] = True
    return entry
