"""Which running harnesses work in one git checkout. Each is warned of that once in a launch."""

import os
from pathlib import Path
from typing import NamedTuple

from agent_exchange._protocol.addresses import Kind

from .. import agents
from ..core import Broker, Remembered
from .warnings import warn, withdraw

SHARED_CHECKOUT = (
    "AX warning: another running agent works in your git checkout. Changes that you did not make may be its work, so "
    "do not revert, stash or commit them. list_agents shows who it is, and the files that it has edited."
)


class _Place(NamedTuple):
    folder: str
    root: Path | None  # of its checkout
    is_warned: bool = False


_PLACES = Remembered[int, _Place]()


@agents.reported.listen
def _locate(broker: Broker, agent_id: int, milestones: object) -> None:
    """It reads git's files only when the agent's folder is new."""
    agent, places = broker.agents[agent_id], _PLACES.of(broker)
    before = places.get(agent_id)
    if agent.kind is not Kind.HARNESS or not broker.config.files.watch or (before and before.folder == agent.folder):
        return
    checkout = agents.checkout_at(broker, agent.folder)
    root = checkout and Path(broker.world.look_into(str(checkout.root), os.path.realpath, str(checkout.root)))
    if before and before.root == root:
        places[agent_id] = before._replace(folder=agent.folder)
        return
    _forget(broker, agent_id)
    places[agent_id] = _Place(agent.folder, root)
    if others := shared_with(broker, agent_id):
        for one in (one for one in (agent_id, *others) if not places[one].is_warned):
            places[one] = places[one]._replace(is_warned=True)
            warn(broker, one, SHARED_CHECKOUT)


@agents.vacated.listen
def _forget(broker: Broker, agent_id: int) -> None:
    """A warning that is no longer true is taken back, if it still waits."""
    others, places = shared_with(broker, agent_id), _PLACES.of(broker)
    places.discard(agent_id)
    withdraw(broker, agent_id, SHARED_CHECKOUT)
    if len(others) == 1 and withdraw(broker, alone := others[0], SHARED_CHECKOUT):
        places[alone] = places[alone]._replace(is_warned=False)


def root_of(broker: Broker, agent_id: int) -> Path | None:
    return place.root if (place := _PLACES.of(broker).get(agent_id)) else None


def shared_with(broker: Broker, agent_id: int) -> list[int]:
    if not (root := root_of(broker, agent_id)):
        return []
    others = (other for other, place in _PLACES.of(broker).items() if other != agent_id and place.root == root)
    return [other for other in others if agents.is_running(broker, other)]
