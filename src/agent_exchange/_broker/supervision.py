"""Launches that have no waker: end one whose harness has gone, and otherwise start its waker again."""

import json
import os

from agent_exchange._mailbox.rows import Launch
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._system.home import try_lock
from agent_exchange._system.log import log

from .context import Context, Need
from .launches import Launches
from .offering import Offering
from .presence import Presences
from .wording import word_reasons

# A waker that outlived the last broker gets this long to bring its receipts.
_GRACE_TICKS = 5
# When a missing waker is started again: at once, then less and less often.
_REVIVAL_TICKS = (1, 2, 4, 8, 16, 32)
_LAST_REVIVAL_TICKS = 64


class Supervision:
    def __init__(self, context: Context, presences: Presences, launches: Launches, offering: Offering) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._presences = presences
        self._launches = launches
        self._offering = offering

    def unattended(self) -> list[int]:
        """The agents whose end no closed connection would announce."""
        return [agent_id for agent_id in self._agents.launched_ids() if not self._is_attended(agent_id)]

    def _is_attended(self, agent_id: int) -> bool:
        presence = self._presences[agent_id]
        return bool(presence.lease) or (presence.is_connected and not self._agents.get(agent_id).kind.is_woken)

    def check_on(self, agent_id: int) -> None:
        if not (launch := self._agents.launch(agent_id)):
            return
        ticks = self._presences[agent_id].missed_ticks + 1
        self._presences.update(agent_id, missed_ticks=ticks)
        # A waker removes its launch's folder once it has ended the backend.
        needs_waker = launch.waker is not None and self._context.home.launch_folder(launch.id).exists()
        if self._presences.has_ended(launch) and (not needs_waker or ticks > _LAST_REVIVAL_TICKS):
            self._launches.end(launch)
            return
        if ticks == _GRACE_TICKS:
            self._offering.lose_lease(agent_id)
        # A look that starts nothing is cheap, so what was in the way is looked at again at each tick.
        last = self._presences[agent_id].revival
        is_due = ticks in _REVIVAL_TICKS or ticks % _LAST_REVIVAL_TICKS == 0
        if launch.waker and (is_due or (last and last.why is Why.WAKER_UNSTARTABLE)):
            self._show_revival(agent_id, self._revive(launch, json.loads(launch.waker)))

    def _revive(self, launch: Launch, command: list[str]) -> Reason:
        name, folder = self._context.name_of(launch.agent), self._context.home.launch_folder(launch.id)
        if not folder.exists():
            return Reason(Why.WAKER_UNSTARTABLE, name, detail=f"{folder} is gone. Exit the agent, and launch it again.")
        try:
            lock = try_lock(self._context.home.waker_lock(name))
        except (AxError, OSError) as error:
            return Reason(Why.WAKER_UNSTARTABLE, name, detail=str(error))
        if lock is None:  # a waker that is slow or stopped still holds its lock, and must have no successor
            return Reason(Why.WAKER_SILENT, name, detail=str(folder / "waker.log"))
        os.close(lock)
        self._context.out.actions.append(lambda: self._context.world.start_process(command))
        return Reason(Why.WAKER_RESTARTING, name, detail=f"{folder / 'waker.log'} and {self._context.home.log}")

    def _show_revival(self, agent_id: int, revival: Reason) -> None:
        if revival == self._presences[agent_id].revival:
            return
        self._presences.update(agent_id, revival=revival)
        self._context.agent_changed(agent_id)
        if revival.why is Why.WAKER_UNSTARTABLE:
            log(text := word_reasons(revival))
            self._context.alert(Need.PROBLEM, agent_id, text)
