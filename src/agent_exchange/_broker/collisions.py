"""The files that running agents have edited lately, and where two of them meet. None of it is stored.

Two edits of one file are an overwrite, and both models are warned. Two edits of a file's twins, in two worktrees of one
repository, are a coming merge conflict. The person is alerted to both kinds. Each is announced once for a pair.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_exchange._system.checkout import checkout_of

from .checkouts import Checkouts
from .context import Context, Need
from .memory import Remembered
from .presence import Presences
from .warning import Warnings
from .wording import word_collision, word_overwrite

_KEPT_SECONDS = 1800
_KEPT_FOR_AN_AGENT = 200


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


class Collisions:
    def __init__(self, context: Context, presences: Presences, checkouts: Checkouts, warnings: Warnings) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._presences = presences
        self._checkouts = checkouts
        self._warnings = warnings
        self._edits = Remembered[int, Mapping[str, Edit]](context.memory)  # by agent, then by path, oldest first

    def record(self, agent_id: int, launch: str, paths: Sequence[str]) -> None:
        if not self._context.config.files.watch:
            return
        edits, by_identity = {edit.path: edit for edit in self.recent(agent_id)[::-1]}, self._by_identity()
        new: list[Meeting] = []
        for path in paths:
            edit = self._edit(agent_id, launch, path)
            announced = earlier.announced if (earlier := edits.pop(path, None)) else frozenset()
            others = [other for other in by_identity.get(edit.identity, ()) if other.agent != agent_id]
            new += [
                Meeting(edit, other)
                for other in others
                if (other.launch, other.path) not in announced and (launch, path) not in other.announced
            ]
            edits[path] = edit._replace(announced=announced | {(other.launch, other.path) for other in others})
        self._edits[agent_id] = dict(list(edits.items())[-_KEPT_FOR_AN_AGENT:])
        self._context.out.agents_changed = True
        self._announce(agent_id, new)

    def _edit(self, agent_id: int, launch: str, path: str) -> Edit:
        file, identity = Path(path), ("", path)
        if checkout := checkout_of(str(file.parent)):
            identity = (str(checkout.repository), str(file.relative_to(checkout.root)))
        base = self._checkouts.root_of(agent_id) or os.path.realpath(self._agents.get(agent_id).folder)
        short_path = str(file.relative_to(base)) if file.is_relative_to(base) else path
        return Edit(agent_id, launch, path, short_path, identity, self._context.now())

    def _announce(self, agent_id: int, meetings: list[Meeting]) -> None:
        # One patch can touch a hundred files, and that is one alert.
        paths: dict[tuple[int, bool], list[str]] = defaultdict(list)
        for meeting in meetings:
            own, other = meeting
            paths[other.agent, meeting.is_overwrite].append(own.short_path)
            self._mark(other, met=own)
            if meeting.is_overwrite:
                self._warn(own.agent, other, is_later=True)
                self._warn(other.agent, own, is_later=False)
        for (other_id, is_overwrite), shared in paths.items():
            names = self._context.name_of(agent_id), self._context.name_of(other_id)
            self._context.alert(Need.COLLISION, agent_id, word_collision(*names, shared, is_overwrite=is_overwrite))

    def _mark(self, edit: Edit, met: Edit) -> None:
        """Both edits remember it, as either may be the first to grow old."""
        edits = dict(self._edits[edit.agent])
        edits[edit.path] = edit._replace(announced=edits[edit.path].announced | {(met.launch, met.path)})
        self._edits[edit.agent] = edits

    def _warn(self, reader: int, other: Edit, *, is_later: bool) -> None:
        name = self._context.name_of(other.agent, self._agents.get(reader).team)
        self._warnings.add(reader, word_overwrite(name, other.path, reader_was_later=is_later))

    def recent(self, agent_id: int) -> list[Edit]:
        """Newest first."""
        since = self._context.now() - _KEPT_SECONDS
        return [edit for edit in self._edits.get(agent_id, {}).values() if edit.at > since][::-1]

    def meetings(self) -> Mapping[int, list[Meeting]]:
        """By agent: overwrites first, and then the newest."""
        found: dict[int, list[Meeting]] = defaultdict(list)
        for edits in self._by_identity().values():
            for own in edits:
                found[own.agent] += [Meeting(own, other) for other in edits if other.agent != own.agent]
        for meetings in found.values():
            meetings.sort(key=lambda one: (not one.is_overwrite, -max(one.own.at, one.other.at)))
        return found

    def _by_identity(self) -> Mapping[tuple[str, str], list[Edit]]:
        found = defaultdict(list)
        for agent_id in filter(self._presences.is_running, self._edits):
            for edit in self.recent(agent_id):
                found[edit.identity].append(edit)
        return found

    def drop_old(self) -> None:
        for agent_id, edits in self._edits.items():
            if len(recent := self.recent(agent_id)) < len(edits):
                self._edits[agent_id] = {edit.path: edit for edit in reversed(recent)}
                self._context.out.agents_changed = True

    def forget(self, agent_id: int) -> None:
        self._edits.discard(agent_id)
