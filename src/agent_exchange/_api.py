"""The Python API. It is public only under the names that `agent_exchange` exports."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real

from agent_exchange._client import Client, copies_in, new_key
from agent_exchange._client.asking import await_replies, await_reply
from agent_exchange._client.history import read_log
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.addresses import NOTICES
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Ack, Agents, Leave, Log, Receive, Reply, Send
from agent_exchange._protocol.results import AgentInfo, Letter, LogEntry, Sent, SentToSeveral
from agent_exchange._protocol.states import FAILED, ReplyOutcome, Status
from agent_exchange._protocol.work import Work
from agent_exchange._system.home import Home


class Answer(str):
    """A reply's text. From an agent that has a branch, `work` has what AX itself has seen there."""

    work: Work | None = None


def _answer(reply: Letter) -> Answer:
    answer = Answer(reply["text"])
    answer.work = reply.get("work")
    return answer


def agents() -> list[AgentInfo]:
    """What `ax agents --json` prints."""
    with speaker() as client:
        return client.call(Agents(detail=True))["agents"]


def send(
    target: str,
    text: str,
    *,
    sender: str | None = None,
    key: str | None = None,
    ttl: float | None = None,
    urgent: bool = False,
) -> str:
    """Returns the message's id once it is on disk. `sender` is `--from`, and the rest are the flags of their names."""
    with speaker(sender) as client:
        return _id_of(client.call(Send(target, text, client_message_id=key, ttl_seconds=ttl, urgent=urgent)))


def ask(
    target: str,
    text: str,
    *,
    timeout: float | None = None,
    sender: str | None = None,
    key: str | None = None,
    ttl: float | None = None,
) -> Answer:
    """Returns the reply's text. After the error `timeout`, the same call with the same `key` goes on waiting."""
    with speaker(sender) as client:
        return _ask(client, target, text, timeout, key, ttl)


def ask_all(
    target: str,
    text: str,
    *,
    timeout: float | None = None,
    sender: str | None = None,
    key: str | None = None,
    ttl: float | None = None,
) -> dict[str, Answer | AxError]:
    """For a list or `all`. Returns each recipient's reply, or the error that `ask` would have raised for it."""
    _check_timeout(timeout)
    with speaker(sender) as client:
        return _replies(
            client,
            client.call(Send(target, text, client_message_id=key, ttl_seconds=ttl, awaited=True)),
            target,
            timeout,
        )


def reply(
    message_id: str, text: str, *, outcome: str | None = None, sender: str | None = None, key: str | None = None
) -> str:
    """As `ax reply`, for example to the `reply_id` in the details of the error `question`."""
    with speaker(sender) as client:
        return _reply(client, message_id, text, outcome, key)


def wait(message_id: str, *, timeout: float | None = None, sender: str | None = None) -> Answer:
    """Goes on waiting for the answer to an earlier message, and then does as `ask` does."""
    _check_timeout(timeout)
    with speaker(sender) as client:
        return _answer(await_reply(client, message_id, timeout))


def _reply(client: Client, message_id: str, text: str, outcome: str | None, key: str | None) -> str:
    if outcome is not None and outcome not in tuple(ReplyOutcome):
        raise AxError("bad_request", f"outcome must be one of: {', '.join(ReplyOutcome)}.")
    return _id_of(client.call(Reply(message_id, text, ReplyOutcome(outcome) if outcome else None, key)))


def _check_timeout(timeout: object) -> None:
    """Before anything is stored."""
    if timeout is not None and not (isinstance(timeout, Real) and not math.isnan(timeout)):
        raise AxError("bad_request", f"timeout must be a number of seconds or None, and not {timeout!r:.60}.")


def _replies(
    client: Client, sent: Sent | SentToSeveral, target: str, timeout: float | None
) -> dict[str, Answer | AxError]:
    copies = copies_in(sent, target)
    outcomes = await_replies(client, [copy["message_id"] for copy in copies], timeout)
    texts = [outcome if isinstance(outcome, AxError) else _answer(outcome) for outcome in outcomes]
    return {copy["target"]: text for copy, text in zip(copies, texts, strict=True)}


def _ask(client: Client, target: str, text: str, timeout: float | None, key: str | None, ttl: float | None) -> Answer:
    _check_timeout(timeout)
    sent = client.call(Send(target, text, client_message_id=key, ttl_seconds=ttl, awaited=True))
    if "messages" not in sent:
        return _answer(await_reply(client, _id_of(sent, checked=False), timeout))
    replies = _replies(client, sent, target, timeout)
    if failure := next((reply for reply in replies.values() if isinstance(reply, AxError)), None):
        raise failure
    return Answer("\n\n".join(f"{name}:\n{reply}" for name, reply in replies.items()))


def _id_of(sent: Sent | SentToSeveral, *, checked: bool = True) -> str:
    """For a group, the ids with commas between. A repeated key can name a message that will never arrive."""
    copies = copies_in(sent, "")
    if checked and (failed := next((copy for copy in copies if copy["status"] in FAILED), None)):
        raise AxError(failed["status"], failed["note"], message_id=failed["message_id"])
    return ",".join(copy["message_id"] for copy in copies)


@dataclass(frozen=True)
class Message:
    """Mail for an `Agent`. Finish with it by `reply` or `ack`, or its sender is told that it is overdue."""

    id: str
    sender: str
    text: str
    in_reply_to: str | None
    _client: Client = field(repr=False, compare=False)
    outcome: str | None = None
    is_late: bool = False
    work: Work | None = field(default=None, compare=False)

    @property
    def is_notice(self) -> bool:
        """It is from AX itself, and tells what has become of other mail."""
        return self.sender == NOTICES

    def reply(self, text: str, *, outcome: str | None = None, key: str | None = None) -> str:
        """Returns the reply's id. A notice takes no reply, so it is acknowledged, and the id is empty."""
        if self.is_notice:
            self.ack()
            return ""
        return _reply(self._client, self.id, text, outcome, key)

    def ack(self) -> None:
        self._client.call(Ack(self.id))


class Agent:
    """This program under a name, until `close`. Iterating gives each message once, in order. For one thread."""

    def __init__(self, name: str) -> None:
        from agent_exchange._launch.attaching import attach

        folder = attach(Home.locate(), name, pulls=True)
        self.name = folder.record.name
        self._client = Client(folder.home, folder.record.token)
        # It changes only once a message has arrived, so one that is handed over just as a wait ends is not lost.
        self._fetch_key = new_key()

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None if `timeout` seconds pass first."""
        _check_timeout(timeout)
        if not (letter := self._client.wait_for(Receive(self._fetch_key), timeout)):
            return None
        self._fetch_key = new_key()
        return self._message(letter)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.receive, None)

    def unfinished(self) -> list[Message]:
        """What this name received and neither answered nor acknowledged, as before a crash. It never comes again."""
        entries = read_log(self._client, Log(statuses=(Status.FETCHED,)), None)
        return [self._message(entry) for entry in entries if entry["recipient"] == self.name]

    def _message(self, letter: Letter | LogEntry) -> Message:
        return Message(
            letter["message_id"],
            letter["sender"],
            letter["text"],
            letter.get("in_reply_to"),
            self._client,
            letter.get("outcome"),
            letter.get("late", False),
            letter.get("work"),
        )

    def send(
        self, target: str, text: str, *, key: str | None = None, ttl: float | None = None, urgent: bool = False
    ) -> str:
        return _id_of(self._client.call(Send(target, text, client_message_id=key, ttl_seconds=ttl, urgent=urgent)))

    def ask(self, target: str, text: str, *, timeout: float | None = None, key: str | None = None) -> Answer:
        return _ask(self._client, target, text, timeout, key, None)

    def wait(self, message_id: str, *, timeout: float | None = None) -> Answer:
        _check_timeout(timeout)
        return _answer(await_reply(self._client, message_id, timeout))

    def close(self) -> None:
        with self._client, suppress(AxError):  # the name is also free once this process has ended
            self._client.call(Leave())

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
