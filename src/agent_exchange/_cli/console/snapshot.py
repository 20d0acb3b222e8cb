"""What the console shows at one moment. Taking it moves no mail."""

from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._client.arguments import LogFilter
from agent_exchange._protocol.addresses import USER
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.results import AgentInfo, LogEntry
from agent_exchange._protocol.states import FINISHED, UNSEEN, Status

_RECENT = 200
_RESOLVABLE = UNSEEN | {Status.FETCHED, Status.EXPIRED}


class Thread(NamedTuple):
    entries: list[LogEntry]  # oldest first

    @property
    def id(self) -> str:
        return self.entries[0]["thread_id"]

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
    def to_answer(self) -> LogEntry | None:
        """The newest message to the person, or else from them."""
        return next(
            (entry for end in ("recipient", "sender") for entry in self.entries[::-1] if entry.get(end) == USER), None
        )


class Snapshot(NamedTuple):
    agents: list[AgentInfo]
    links: list[LinkInfo]
    threads: list[Thread]  # newest first


def take(client: Client, search: str) -> Snapshot:
    """Unfinished mail is there however old it is."""
    entries = client.log(LogFilter(search=search), _RECENT)
    entries += client.log(LogFilter(search=search, statuses=list(_RESOLVABLE)), _RECENT)
    threads: dict[str, Thread] = {}
    for entry in sorted({entry["message_id"]: entry for entry in entries}.values(), key=lambda entry: entry["sent_at"]):
        thread = threads[entry["thread_id"]] = threads.pop(entry["thread_id"], Thread([]))
        thread.entries.append(entry)
    listing = client.agents(detail=True)
    return Snapshot(listing["agents"], listing.get("links", []), list(reversed(threads.values())))


def whole_thread(client: Client, thread_id: str) -> Thread:
    return Thread(client.log(LogFilter(thread=thread_id), _RECENT))
