"""What needs the person, most pressing first. Each cause is listed once, however much mail it holds up."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_exchange._protocol.addresses import NOTICES
from agent_exchange._protocol.links import Route
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import State

from .snapshot import Snapshot, Thread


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
