"""The parts that follow shared files, put together, and what they add to the list of agents."""

from collections.abc import Mapping

from agent_exchange._protocol.results import AgentInfo, Collision
from agent_exchange._protocol.states import State

from .checkouts import Checkouts
from .collisions import Collisions
from .context import Context
from .presence import Presences
from .warning import Warnings

# Of each list. A model pays for every line, and the person's list has to fit in one frame.
_MOST_FOR_A_MODEL = 10
_MOST_FOR_THE_PERSON = 50


class SharedFiles:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._context = context
        self.warnings = Warnings(context, presences)
        self.checkouts = Checkouts(context, presences, self.warnings)
        self.collisions = Collisions(context, presences, self.checkouts, self.warnings)

    def forget(self, agent_id: int) -> None:
        """Its launch is over."""
        for part in (self.checkouts, self.collisions, self.warnings):
            part.forget(agent_id)

    def add_to(self, infos: Mapping[int, AgentInfo], reader_team: str, *, detail: bool) -> None:
        if not self._context.config.files.watch:
            return
        most, meetings = _MOST_FOR_THE_PERSON if detail else _MOST_FOR_A_MODEL, self.collisions.meetings()
        for agent_id, info in infos.items():
            if info["state"] is State.OFFLINE:
                continue
            if edits := self.collisions.recent(agent_id)[:most]:
                info["files"] = [edit.short_path for edit in edits]
            for meeting in meetings.get(agent_id, [])[:most]:
                other = self._context.name_of(meeting.other.agent, reader_team)
                kind = "overwrite" if meeting.is_overwrite else "merge_conflict"
                collision: Collision = {"path": meeting.own.short_path, "with": other, "kind": kind}
                info.setdefault("collisions", []).append(collision)
            if others := self.checkouts.shared_with(agent_id)[:most]:
                info["shares_checkout"] = [self._context.name_of(other, reader_team) for other in others]
