"""The files that running agents have edited lately, and where two of them meet. None of it is stored.

Two edits of one file are an overwrite, and both models are warned. Two edits of a file's twins, in two worktrees of one
repository, are a coming merge conflict. The person is alerted to both kinds. Each is announced once for a pair.
"""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agent_exchange._protocol.operations import Edited
from agent_exchange._protocol.results import AgentInfo, Collision
from agent_exchange._protocol.states import State

from .. import agents
from ..core import Broker, Caller, Need, Remembered, answers, tick
from .checkouts import root_of, shared_with
from .warnings import warn

_KEPT_SECONDS = 1800
_KEPT_FOR_AN_AGENT = 200
# Of each list. A model pays for every line, and the person's list has to fit in one frame.
_MOST_FOR_A_MODEL = 10
_MOST_FOR_THE_PERSON = 50
_PATH_CHARACTERS = 300
_OVERWRITE = (
    "AX warning: the agent {other} edited the file {path} {when} you did. Read it again before you change it, and "
    "agree with {other} on who edits it."
)


class Edit(NamedTuple):
    agent: int
    launch: str
    path: str  # absolute, with no symbolic link in it
    short_path: str  # from the agent's checkout, if it lies there
    identity: tuple[str, str]  # its repository and its path in that, which a file shares with its twins
    at: float
    announced: frozenset[tuple[str, str]] = frozenset()  # the launch and path of each edit that it has met


class Meeting(NamedTuple):
    own: Edit
    other: Edit

    @property
    def is_overwrite(self) -> bool:
        return self.own.path == self.other.path


_EDITS = Remembered[int, Mapping[str, Edit]]()  # by agent, then by path, oldest first
agents.vacated.listen(lambda broker, agent_id: _EDITS.of(broker).discard(agent_id))


@answers(Edited)
def record_edits(broker: Broker, caller: Caller, call: Edited) -> None:
    agent_id, launch = agents.holder(broker, caller, call.epoch).id, agents.current_launch(broker, caller).id
    if not broker.config.files.watch:
        return
    edits, by_identity = {edit.path: edit for edit in _recent(broker, agent_id)[::-1]}, _by_identity(broker)
    new: list[Meeting] = []
    for path in call.paths:
        edit = _edit(broker, agent_id, launch, path)
        announced = earlier.announced if (earlier := edits.pop(path, None)) else frozenset()
        others = [other for other in by_identity.get(edit.identity, ()) if _collide(broker, edit, other)]
        new += [
            Meeting(edit, other)
            for other in others
            if (other.launch, other.path) not in announced and (launch, path) not in other.announced
        ]
        edits[path] = edit._replace(announced=announced | {(other.launch, other.path) for other in others})
    _EDITS.of(broker)[agent_id] = dict(list(edits.items())[-_KEPT_FOR_AN_AGENT:])
    broker.out.agents_changed = True
    _announce(broker, agent_id, new)


def _collide(broker: Broker, one: Edit, other: Edit) -> bool:
    """Where AX lands the work of both, it has them resolve any conflict, so the person is left in peace."""
    if one.agent == other.agent or one.path == other.path:
        return one.agent != other.agent
    settings = (agents.work_settings(broker, broker.agents[edit.agent]) for edit in (one, other))
    return not all(each and each["land"] for each in settings)


def _edit(broker: Broker, agent_id: int, launch: str, path: str) -> Edit:
    file, identity = Path(path), ("", path)
    if checkout := agents.checkout_at(broker, str(file.parent)):
        identity = (str(checkout.repository), str(file.relative_to(checkout.root)))
    folder = broker.agents[agent_id].folder
    base = root_of(broker, agent_id) or broker.world.look_into(folder, os.path.realpath, folder)
    short_path = str(file.relative_to(base)) if file.is_relative_to(base) else path
    return Edit(agent_id, launch, path, short_path, identity, broker.now())


def _announce(broker: Broker, agent_id: int, meetings: list[Meeting]) -> None:
    # One patch can touch a hundred files, and that is one alert.
    paths: dict[tuple[int, bool], list[str]] = defaultdict(list)
    for meeting in meetings:
        own, other = meeting
        paths[other.agent, meeting.is_overwrite].append(own.short_path)
        # Both edits remember it, as either may be the first to grow old.
        theirs = _EDITS.of(broker)[other.agent]
        marked = other._replace(announced=theirs[other.path].announced | {(own.launch, own.path)})
        _EDITS.of(broker)[other.agent] = {**theirs, other.path: marked}
        if meeting.is_overwrite:
            _warn_of(broker, other, reader=own.agent, when="before")
            _warn_of(broker, own, reader=other.agent, when="after")
    for (other_id, is_overwrite), shared in paths.items():
        files = _quoted(shared[0]) + (f" and {len(shared) - 1} more" if shared[1:] else "")
        risk = ", so one may overwrite the other" if is_overwrite else " in two worktrees, so a merge may conflict"
        text = f"{broker.name_of(agent_id)} and {broker.name_of(other_id)} have both edited {files}{risk}."
        broker.alert(Need.COLLISION, agent_id, text)


def _warn_of(broker: Broker, edit: Edit, reader: int, when: str) -> None:
    name = broker.name_of(edit.agent, broker.agents[reader].team)
    warn(broker, reader, _OVERWRITE.format(other=name, path=_quoted(edit.path), when=when))


def _quoted(path: str) -> str:
    """As a JSON string on one line, in which nothing can open or close a harness's tags."""
    text = json.dumps(path if len(path) <= _PATH_CHARACTERS else f"…{path[-_PATH_CHARACTERS:]}", ensure_ascii=False)
    text = text.replace("<", "\\u003c").replace(">", "\\u003e")
    return "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in text)


def _recent(broker: Broker, agent_id: int) -> list[Edit]:
    """Newest first."""
    since = broker.now() - _KEPT_SECONDS
    return [edit for edit in _EDITS.of(broker).get(agent_id, {}).values() if edit.at > since][::-1]


def _by_identity(broker: Broker) -> Mapping[tuple[str, str], list[Edit]]:
    found = defaultdict(list)
    for agent_id in _EDITS.of(broker):
        for edit in _recent(broker, agent_id) if agents.is_running(broker, agent_id) else ():
            found[edit.identity].append(edit)
    return found


@tick.listen
def _drop_old(broker: Broker) -> None:
    for agent_id, edits in list(_EDITS.of(broker).items()):
        if len(recent := _recent(broker, agent_id)) < len(edits):
            _EDITS.of(broker)[agent_id] = {edit.path: edit for edit in reversed(recent)}
            broker.out.agents_changed = True


def add_to_listing(broker: Broker, infos: Mapping[int, AgentInfo], reader_team: str, *, detail: bool) -> None:
    most, by_identity = _MOST_FOR_THE_PERSON if detail else _MOST_FOR_A_MODEL, _by_identity(broker)
    for agent_id, info in infos.items():
        if info["state"] is State.OFFLINE or not broker.config.files.watch:
            continue
        if edits := _recent(broker, agent_id):
            info["files"] = [edit.short_path for edit in edits[:most]]
        met = [
            Meeting(own, other)
            for own in edits
            for other in by_identity.get(own.identity, ())
            if _collide(broker, own, other)
        ]
        met.sort(key=lambda one: (not one.is_overwrite, -max(one.own.at, one.other.at)))
        for meeting in met[:most]:
            other = broker.name_of(meeting.other.agent, reader_team)
            kind = "overwrite" if meeting.is_overwrite else "merge_conflict"
            collision: Collision = {"path": meeting.own.short_path, "with": other, "kind": kind}
            info.setdefault("collisions", []).append(collision)
        if others := shared_with(broker, agent_id)[:most]:
            info["shares_checkout"] = [broker.name_of(other, reader_team) for other in others]
