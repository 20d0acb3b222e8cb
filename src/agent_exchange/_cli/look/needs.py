"""What needs the person."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from agent_exchange._cli.text import outcome_of
from agent_exchange._protocol.addresses import NOTICES
from agent_exchange._protocol.links import Route
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.sessions import Dialog
from agent_exchange._protocol.states import State, Status

from .snapshot import Snapshot, Thread

# A harness that takes longer to start is most likely asking whether to trust its folder.
_STARTING_SECONDS = 10
# It ends with a question, perhaps with one sentence after it. A mark inside a word, as in v1.2, ends no sentence.
_SENTENCE = r"(?:(?![.!?]\s).)*"
_QUESTION = re.compile(rf"{_SENTENCE}[?\uff1f][*_`\"')]*(?:\s{_SENTENCE})?\Z")


class Need(NamedTuple):
    label: str
    text: str
    agent: str | None = None
    thread: Thread | None = None
    dialog: Dialog | None = None

    @property
    def key(self) -> str:
        """The same for as long as it is the same need."""
        if self.dialog:
            return self.dialog["id"]
        return f"{self.label} {self.thread.id if self.thread else (self.agent, self.text)}"


def needs_in(seen: Snapshot) -> list[Need]:
    """The most pressing first. Each cause is listed once, however much mail it holds up."""
    troubled = sorted(filter(None, map(_trouble_of, seen.agents)), key=lambda need: need.label != "dialog")
    troubled += _absentees(seen)
    links = list(_links(seen))
    needy = {need.agent for need in troubled}
    told = {need.text for need in links} | {agent["note"] for agent in seen.agents if agent["name"] in needy}
    stuck = [need for need, reason in _stuck(seen) if reason not in told]
    return [*troubled, *_questions(seen), *_mail(seen), *stuck, *_collisions(seen), *links]


def _trouble_of(agent: AgentInfo) -> Need | None:
    name, state, note = agent["name"], agent["state"], agent.get("note")
    if not note or state == State.OFFLINE or "members" in agent:  # a pool's trouble is that of a member
        return None
    if state == State.STARTING:
        since = datetime.fromisoformat(agent["state_since"]).timestamp() if "state_since" in agent else time.time()
        text = f"{name} is still starting, so its terminal may show a dialog. See `ax focus {name}`."
        return Need("dialog", text, name) if time.time() - since >= _STARTING_SECONDS else None
    if dialog := agent.get("dialog"):
        asked = ": ".join(filter(None, (dialog["tool"], dialog["detail"])))
        return Need("dialog", f"{name} asks for {asked}" if asked else note, name, dialog=dialog)
    if "failure" in agent or state == State.FAILED:
        return Need("failed", note, name)
    if not agent["ready"]:
        return Need("blocked", note, name)
    return Need("dialog", note, name) if state == State.WAITING else None


def _absentees(seen: Snapshot) -> Iterator[Need]:
    """Those that have exited in the middle of a request. Mail that none has begun counts as stuck."""
    owing = {request["target"] for request in seen.requests if request["status"] != Status.QUEUED}
    for agent in seen.agents:
        if agent["state"] == State.OFFLINE and agent["name"] in owing and "note" in agent and not agent.get("stale"):
            yield Need("offline", f"a request is unfinished, as {agent['note']}", agent["name"])


def _questions(seen: Snapshot) -> Iterator[Need]:
    for agent in seen.agents:
        if question := _QUESTION.search(agent.get("last_words", "")):
            yield Need("question", f"{agent['name']}: {question[0].strip()}", agent["name"])


def _mail(seen: Snapshot) -> Iterator[Need]:
    for thread in seen.unfinished:
        if thread.unread:
            sender, text = (entry := thread.unread[-1])["sender"], entry["text"]
            remark = f" ({outcome})" if (outcome := outcome_of(entry)) not in ("", "done") else ""
            yield Need("mail", f"{sender}{remark}: {text}", None if sender == NOTICES else sender, thread)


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
