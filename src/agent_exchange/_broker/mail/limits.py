"""The limits on what may be sent: its size, its recipient's backlog, and how fast and how often the same.

Only a send that is stored counts.
"""

from bisect import bisect_right
from collections.abc import Sequence

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.errors import AxError, too_large
from agent_exchange._protocol.messages import Event, Message
from agent_exchange._protocol.sessions import Milestone
from agent_exchange._protocol.wire import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES

from .. import agents
from ..core import Broker, Need, Remembered
from .delivery import advance, changed

_START_CHARACTERS = 16_000
_MOST_REPEATS = 4
_REPEAT_SECONDS = 600
_SEND_TIMES = Remembered[int, tuple[float, ...]]()
# By sender: the time of each send, and a hash of its recipient and text.
_SENDS = Remembered[int, tuple[tuple[float, int], ...]]()
# How many wakes in a row have led to an agent's present turn.
_CHAINS = Remembered[int, int]()


def check_text(broker: Broker, text: str, *, is_piped: bool) -> int:
    """Returns how many characters of a large input are to be kept apart from its start."""
    size, most_bytes = len(text.encode()), broker.config.limits.message_bytes
    if size > (MAX_INPUT_BYTES + MAX_MESSAGE_BYTES if is_piped else most_bytes):
        raise too_large(size, most_bytes)
    if not text.strip():
        raise AxError("bad_text", "the text is empty.")
    if "\0" in text:
        raise AxError("bad_text", "the text holds a NUL character. Send binary data as a file's path.")
    # A character has up to four bytes.
    return len(text) - min(_START_CHARACTERS, most_bytes // 4) if size > most_bytes else 0


def make_room(broker: Broker, recipient: Agent) -> bool:
    """False if the backlog is full."""
    for _ in range(broker.messages.backlog(recipient.id) + 1 - broker.config.limits.backlog):
        if not (recipient.kind.acts_for_person and (spare := broker.messages.oldest_reply(recipient.id))):
            return False
        advance(broker, spare, Event.EXPIRED)
    return True


def count_repeat(broker: Broker, sender: int, recipient: int, text: str) -> None:
    now, digest = broker.now(), hash((recipient, text))
    recent = [send for send in _SENDS.of(broker).get(sender, ()) if 0 <= now - send[0] < _REPEAT_SECONDS]
    if [earlier for _, earlier in recent].count(digest) >= _MOST_REPEATS:
        raise AxError(
            "repeated",
            f"you have sent {broker.name_of(recipient)} this same text {_MOST_REPEATS} times in ten "
            "minutes, which looks like a loop. Do not send it again, and do not answer thanks. End your turn.",
        )
    _SENDS.of(broker)[sender] = (*recent, (now, digest))


def count_send(broker: Broker, sender: int) -> None:
    if not (limit := broker.config.limits.sends_per_minute):
        return
    now, times = broker.now(), _SEND_TIMES.of(broker).get(sender, ())
    recent = times[bisect_right(times, now - 60) : bisect_right(times, now)]  # the clock may have been set back
    if len(recent) >= limit:
        raise AxError(
            "rate_limited",
            f"you have sent {limit} messages in a minute, which is the sends_per_minute limit. "
            f"Send this again in {recent[0] + 61 - now:.0f} s, or combine messages.",
        )
    _SEND_TIMES.of(broker)[sender] = (*recent, now)


# Agents that keep waking one another.


def chain_of(broker: Broker, agent_id: int) -> int:
    return 0 if broker.agents[agent_id].kind.acts_for_person else _CHAINS.of(broker).get(agent_id, 0)


@changed.listen
def _lengthen_chain(broker: Broker, before: Message, after: Message, event: Event | None) -> None:
    if event in (Event.FETCHED, Event.ACKNOWLEDGED) and not before.is_read:
        _CHAINS.of(broker)[after.recipient] = after.chain + 1


@agents.reported.listen
def _end_chain(broker: Broker, agent_id: int, milestones: Sequence[Milestone]) -> None:
    if any("ending" in milestone for milestone in milestones):
        _CHAINS.of(broker).discard(agent_id)


agents.vacated.listen(lambda broker, agent_id: _CHAINS.of(broker).discard(agent_id))


def announce_loop(broker: Broker, message: Message) -> None:
    """It may be honest work, so nothing is held. A loop within one thread meets that thread's own limit."""
    if message.chain > message.delivery.depth and message.chain % broker.config.limits.thread_depth == 0:
        sender = broker.agents[message.sender]
        name = f"@{sender.machine}" if sender.machine else sender.address
        text = f"Agents have woken one another {message.chain} times in a row. `ax policy {name} hold` stops that."
        broker.alert(Need.LOOP, message.sender, text, message.id)
