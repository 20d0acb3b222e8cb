"""Which running harnesses work in one git checkout. Each is warned of that once in a launch."""

from pathlib import Path
from typing import NamedTuple

from agent_exchange._protocol.addresses import Kind
from agent_exchange._system.checkout import checkout_of

from .context import Context
from .memory import Remembered
from .presence import Presences
from .warning import Warnings
from .wording import SHARED_CHECKOUT


class _Place(NamedTuple):
    folder: str
    root: Path | None  # of its checkout
    is_warned: bool = False


class Checkouts:
    def __init__(self, context: Context, presences: Presences, warnings: Warnings) -> None:
        self._context = context
        self._presences = presences
        self._warnings = warnings
        self._places = Remembered[int, _Place](context.memory)

    def locate(self, agent_id: int) -> None:
        """After each report. It reads git's files only when the agent's folder is new."""
        agent, before = self._context.mailbox.agents.get(agent_id), self._places.get(agent_id)
        if agent.kind is not Kind.HARNESS or not self._context.config.files.watch:
            return
        if before and before.folder == agent.folder:
            return
        root = checkout.root.resolve() if (checkout := checkout_of(agent.folder)) else None
        if before and before.root == root:
            self._places[agent_id] = before._replace(folder=agent.folder)
            return
        self.forget(agent_id)
        self._places[agent_id] = _Place(agent.folder, root)
        if others := self.shared_with(agent_id):
            for one in (agent_id, *others):
                if not self._places[one].is_warned:
                    self._places[one] = self._places[one]._replace(is_warned=True)
                    self._warnings.add(one, SHARED_CHECKOUT)

    def forget(self, agent_id: int) -> None:
        """A warning that is no longer true is taken back, if it still waits."""
        others = self.shared_with(agent_id)
        self._places.discard(agent_id)
        self._warnings.withdraw(agent_id, SHARED_CHECKOUT)
        if len(others) == 1 and self._warnings.withdraw(alone := others[0], SHARED_CHECKOUT):
            self._places[alone] = self._places[alone]._replace(is_warned=False)

    def root_of(self, agent_id: int) -> Path | None:
        return place.root if (place := self._places.get(agent_id)) else None

    def shared_with(self, agent_id: int) -> list[int]:
        if not (root := self.root_of(agent_id)):
            return []
        others = (other for other, place in self._places.items() if other != agent_id and place.root == root)
        return list(filter(self._presences.is_running, others))
