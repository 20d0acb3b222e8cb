"""What the console shows at one moment, and what in it needs the person.

Taking it moves no mail, and reads only the start of each text.
"""

from collections.abc import Iterator
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._protocol.addresses import NOTICES, USER
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import LinkInfo, Route
from agent_exchange._protocol.operations import Agents, Log, Pending
from agent_exchange._protocol.results import AgentInfo, LogEntry, OpenRequest
from agent_exchange._protocol.states import FAILED, FINISHED, UNSEEN, State, Status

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
    threads: list[Thread]  # newest first


def take(client: Client, scope: Scope) -> Snapshot:
    """Unfinished mail is there however old it is."""
    listing = client.call(Agents(detail=True))
    agents = [agent for agent in listing["agents"] if not agent.get("unused")]
    unfinished = _unfinished(client, Log(characters=_ROW_CHARACTERS))
    unfinished += _unfinished(client, Log(agent=USER, characters=_ROW_CHARACTERS))
    wanted = Log(agent=scope.agent, team=scope.team, search=scope.search, characters=_ROW_CHARACTERS)
    try:
        listed = client.call(wanted.but(limit=_RECENT)) + (_unfinished(client, wanted) if any(scope) else unfinished)
    except AxError as error:
        if error.code != "unknown_agent":  # a far team that has had no mail yet
            raise
        listed = []
    return Snapshot(agents, listing.get("links", []), client.call(Pending()), _threads(unfinished), _threads(listed))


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


class Need(NamedTuple):
    label: str
    text: str
    agent: str | None = None
    thread: Thread | None = None

    @property
    def key(self) -> str:
        """The same for as long as it is the same need."""
        return f"{self.label} {self.thread.id if self.thread else (self.agent, self.text)}"


def needs_in(seen: Snapshot) -> list[Need]:
    """The most pressing first. Each cause is listed once, however much mail it holds up."""
    troubled = sorted(filter(None, map(_trouble_of, seen.agents)), key=lambda need: need.label != "dialog")
    links = list(_links(seen))
    told = {need.text for need in (*troubled, *links)}
    stuck = [need for need, reason in _stuck(seen) if reason not in told]
    return [*troubled, *_mail(seen), *stuck, *_collisions(seen), *links]


def _trouble_of(agent: AgentInfo) -> Need | None:
    state, note = agent["state"], agent.get("note")
    if not note or state in (State.OFFLINE, State.STARTING):
        return None
    if "failure" in agent:
        return Need("failed", note, agent["name"])
    if not agent["ready"]:
        return Need("blocked", note, agent["name"])
    return Need("dialog", note, agent["name"]) if state == State.WAITING else None


def _mail(seen: Snapshot) -> Iterator[Need]:
    for thread in seen.unfinished:
        if thread.unread:
            sender, text = thread.unread[-1]["sender"], thread.unread[-1]["text"]
            yield Need("mail", f"{sender}: {text}", None if sender == NOTICES else sender, thread)


def _stuck(seen: Snapshot) -> Iterator[tuple[Need, str]]:
    by_cause: dict[tuple[str, str], list[Thread]] = {}
    for thread in reversed(seen.unfinished):
        if entry := thread.stuck:
            by_cause.setdefault((entry["recipient"], entry.get("reason", "")), []).append(thread)
    for (recipient, reason), threads in by_cause.items():
        count = f"{len(threads)} messages" if threads[1:] else "a message"
        yield Need("stuck", f"{count} for {recipient}: {reason}", recipient, threads[0]), reason


def _collisions(seen: Snapshot) -> Iterator[Need]:
    listed = set()
    for agent in seen.agents:
        for collision in agent.get("collisions", ()):
            first, second = sorted((agent["name"], collision["with"]))
            where = " in two worktrees" if collision["kind"] == "merge_conflict" else ""
            if (text := f"{first} and {second} both edited {collision['path']}{where}.") not in listed:
                listed.add(text)
                yield Need("collision", text, agent["name"])


def _links(seen: Snapshot) -> Iterator[Need]:
    """Machines come and go on a hub, and one fault with the hub itself is behind all of them."""
    is_hub_listed = False
    for link in seen.links:
        is_member = link["route"] == Route.MEMBER
        if not link["connected"] and (not is_member or link["waiting"] or (link["cannot_dial"] and not is_hub_listed)):
            is_hub_listed |= is_member
            yield Need("link", link["reason"])
