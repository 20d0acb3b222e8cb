"""Warnings that wait for a model. They are in memory only, wake nobody, and go by one way at a time.

A busy agent's waker borrows them if its harness can add them to a running turn, and says whether it did. Otherwise they
go with the agent's next letter or tool result.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from agent_exchange._protocol.operations import Warned
from agent_exchange._protocol.pushes import Warn
from agent_exchange._protocol.results import Letter
from agent_exchange._protocol.states import State, Status

from .. import agents, mail
from ..core import Broker, Caller, Connection, Remembered, answers

# A model pays for every one.
_MOST_WAITING = 10
MORE_WARNINGS = "AX warning: other agents have edited more of the files that you edited. list_agents shows the latest."


class _Warning(NamedTuple):
    id: int
    text: str
    lease: Connection | None = None  # that has borrowed it
    attempt: str = ""  # the last wake whose letter held it


_WAITING = Remembered[int, tuple[_Warning, ...]]()
_ids = itertools.count(1)
agents.vacated.listen(lambda broker, agent_id: _WAITING.of(broker).discard(agent_id))


def warn(broker: Broker, agent_id: int, text: str) -> None:
    waiting = _WAITING.of(broker).get(agent_id, ())
    text = text if len(waiting) < _MOST_WAITING else MORE_WARNINGS
    if all(warning.text != text for warning in waiting):
        _WAITING.of(broker)[agent_id] = (*waiting, _Warning(next(_ids), text))
        broker.out.dirty.add(agent_id)


def withdraw(broker: Broker, agent_id: int, text: str) -> bool:
    """False if it is too late."""
    return bool(_remove(broker, agent_id, lambda one: one.text == text and _is_free(broker, agent_id, one)))


def take_warnings(broker: Broker, agent_id: int) -> list[str]:
    return _remove(broker, agent_id, lambda warning: _is_free(broker, agent_id, warning))


@mail.offering.listen
def _add_to_letter(broker: Broker, agent_id: int, attempt: str, letter: Letter) -> None:
    """They go on waiting, as only the receipt says whether the harness gave its model the letter."""
    if free := _free(broker, agent_id):
        _replace(broker, agent_id, [warning._replace(attempt=attempt) for warning in free])
        letter["warnings"] = [warning.text for warning in free]


@mail.delivered.listen
def _settle_letter(broker: Broker, agent_id: int, attempt: str) -> None:
    _remove(broker, agent_id, lambda warning: warning.attempt == attempt)


def lend_warnings(broker: Broker, agent_id: int) -> None:
    if agent_id not in _WAITING.of(broker):
        return
    presence = agents.presence_of(broker, agent_id)
    is_at_work = (
        presence.state is not State.IDLE and presence.view.get("conversation") == broker.agents[agent_id].conversation
    )
    takes_them = presence.has_reported and presence.view.get("takes_warnings")
    if presence.lease and takes_them and is_at_work and (free := _free(broker, agent_id)):
        _replace(broker, agent_id, [warning._replace(lease=presence.lease) for warning in free])
        broker.push(presence.lease, Warn(push="warn", warnings=[(one.id, one.text) for one in free]))


@answers(Warned)
def settle_loan(broker: Broker, caller: Caller, call: Warned) -> None:
    agent_id = agents.holder(broker, caller, call.epoch).id
    if call.given:
        _remove(broker, agent_id, lambda warning: warning.id in call.ids)
    elif returned := [warning for warning in _WAITING.of(broker).get(agent_id, ()) if warning.id in call.ids]:
        _replace(broker, agent_id, [warning._replace(lease=None) for warning in returned])
        broker.out.dirty.add(agent_id)


def _free(broker: Broker, agent_id: int) -> list[_Warning]:
    return [warning for warning in _WAITING.of(broker).get(agent_id, ()) if _is_free(broker, agent_id, warning)]


def _is_free(broker: Broker, agent_id: int, warning: _Warning) -> bool:
    is_lent = warning.lease is not None and warning.lease is agents.presence_of(broker, agent_id).lease
    message = broker.messages.get(warning.attempt.partition(".")[0]) if warning.attempt else None
    is_in_letter = message and message.status is Status.OFFERED and message.attempt_id == warning.attempt
    return broker.config.files.watch and not is_lent and not is_in_letter


def _replace(broker: Broker, agent_id: int, changed: list[_Warning]) -> None:
    by_id, waiting = {warning.id: warning for warning in changed}, _WAITING.of(broker)
    waiting[agent_id] = tuple(by_id.get(warning.id, warning) for warning in waiting[agent_id])


def _remove(broker: Broker, agent_id: int, is_done: Callable[[_Warning], bool]) -> list[str]:
    if not (waiting := _WAITING.of(broker).get(agent_id)):
        return []
    done = [warning for warning in waiting if is_done(warning)]
    if len(done) == len(waiting):
        _WAITING.of(broker).discard(agent_id)
    elif done:
        _WAITING.of(broker)[agent_id] = tuple(warning for warning in waiting if warning not in done)
    return [warning.text for warning in done]
