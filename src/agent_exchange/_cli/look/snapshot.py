"""What `ax status` and the console show at one moment.

Taking it moves no mail, and reads only the start of each text.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._client.history import read_pending
from agent_exchange._protocol.addresses import NOTICES, USER
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.operations import Agents, Log, Recent
from agent_exchange._protocol.results import AgentInfo, EndedRequest, LogEntry, OpenRequest, Spending
from agent_exchange._protocol.states import FAILED, FINISHED, UNSEEN, Status

DAY = 86_400
_RECENT = 200
_ROW_CHARACTERS = 200
_READER_MESSAGES, _READER_CHARACTERS = 30, 1500
_RESOLVABLE = UNSEEN | {Status.FETCHED, Status.EXPIRED}


class Thread(NamedTuple):
    entries: list[LogEntry]  # oldest first

    @property
    def id(self) -> str:
        return self.entries[0]["thread_id"]

    @property
    def agents(self) -> list[str]:
        """Those of the newest message first, and its recipient before its sender."""
        ends = (name for entry in reversed(self.entries) for name in (entry["recipient"], entry["sender"]))
        return [name for name in dict.fromkeys(ends) if name not in (USER, NOTICES)]

    @property
    def is_notice(self) -> bool:
        """From AX to an agent."""
        return self.entries[0]["sender"] == NOTICES and self.entries[0]["recipient"] != USER

    @property
    def stuck(self) -> LogEntry | None:
        return next((entry for entry in self.entries if entry.get("stuck")), None)

    @property
    def unread(self) -> list[LogEntry]:
        """The person's own mail."""
        return [entry for entry in self.entries if entry["recipient"] == USER and entry["status"] not in FINISHED]

    @property
    def to_resolve(self) -> LogEntry | None:
        return self.stuck or next((entry for entry in self.entries if entry["status"] in _RESOLVABLE), None)

    @property
    def to_forward(self) -> LogEntry | None:
        return next((entry for entry in self.entries[::-1] if entry.get("request") in ("open", "failed")), None)

    @property
    def to_cancel(self) -> LogEntry | None:
        request = self.to_forward
        return request if request and request["status"] not in FAILED else self.to_resolve

    @property
    def to_answer(self) -> LogEntry | None:
        """The person's unread mail, or else the newest message if it is theirs. Otherwise they would step in."""
        newest = self.entries[-1]
        return self.unread[-1] if self.unread else newest if USER in (newest["sender"], newest["recipient"]) else None


class Scope(NamedTuple):
    """Which threads are listed."""

    agent: str | None = None
    team: str | None = None
    search: str = ""


class Snapshot(NamedTuple):
    agents: list[AgentInfo]
    links: list[LinkInfo]
    requests: list[OpenRequest]
    unfinished: list[Thread]  # whatever the scope
    ended: list[EndedRequest]  # newest first
    more_ended: int
    tokens: Spending
    threads: Sequence[Thread] = ()  # of the scope, newest first


def take(client: Client, since: float) -> Snapshot:
    """Unfinished mail is there however old it is."""
    listing, recent = client.call(Agents(detail=True)), client.call(Recent(since))
    unfinished = _unfinished(client, Log(characters=_ROW_CHARACTERS))
    if len(unfinished) == _RECENT:
        unfinished += _unfinished(client, Log(agent=USER, characters=_ROW_CHARACTERS))
    return Snapshot(
        [agent for agent in listing["agents"] if not agent.get("unused")],
        listing.get("links", []),
        read_pending(client),
        _threads(unfinished),
        recent["ended"],
        recent["more_ended"],
        recent["tokens"],
    )


def take_with_threads(client: Client, scope: Scope) -> Snapshot:
    seen = take(client, time.time() - DAY)
    wanted = Log(agent=scope.agent, team=scope.team, search=scope.search, characters=_ROW_CHARACTERS)
    try:
        listed = client.call(wanted.but(limit=_RECENT))
        listed += (
            _unfinished(client, wanted) if any(scope) else [entry for one in seen.unfinished for entry in one.entries]
        )
    except AxError as error:
        if error.code != "unknown_agent":  # a far team that has had no mail yet
            raise
        listed = []
    return seen._replace(threads=_threads(listed))


def _unfinished(client: Client, wanted: Log) -> list[LogEntry]:
    return client.call(wanted.but(statuses=tuple(_RESOLVABLE), limit=_RECENT))


def _threads(entries: list[LogEntry]) -> list[Thread]:
    threads: dict[str, Thread] = {}
    for _, entry in sorted({entry["position"]: entry for entry in entries}.items()):
        thread = threads[entry["thread_id"]] = threads.pop(entry["thread_id"], Thread([]))
        thread.entries.append(entry)
    return list(reversed(threads.values()))


def end_of_thread(client: Client, thread_id: str) -> Thread | None:
    entries = client.call(Log(thread=thread_id, characters=_READER_CHARACTERS, limit=_READER_MESSAGES))
    return Thread(entries) if entries else None


def neighbour(client: Client, entry: LogEntry, step: int) -> LogEntry | None:
    """The whole of the message before (-1) or after (1) this one in its thread, or of this one (0)."""
    wanted, position = Log(thread=entry["thread_id"], limit=1), entry["position"]
    found = client.call(wanted.but(after=position) if step > 0 else wanted.but(before=position + 1 + step))
    return found[0] if found else None
