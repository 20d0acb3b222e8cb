"""Warnings that wait for a model. They are in memory only, wake nobody, and go by one way at a time.

A busy agent's waker borrows them if its harness can add them to a running turn, and says whether it did. Otherwise they
go with the agent's next letter or tool result.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from agent_exchange._protocol import requests
from agent_exchange._protocol.pushes import Warn
from agent_exchange._protocol.states import State, Status

from .context import Connection, Context
from .memory import Remembered
from .presence import Presences
from .wording import MORE_WARNINGS

# A model pays for every one.
_MOST_WAITING = 10


class _Warning(NamedTuple):
    id: int
    text: str
    lease: Connection | None = None  # that has borrowed it
    attempt: str = ""  # the last wake whose letter held it


class Warnings:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._context = context
        self._presences = presences
        self._ids = itertools.count(1)
        self._waiting = Remembered[int, tuple[_Warning, ...]](context.memory)

    def add(self, agent_id: int, text: str) -> None:
        waiting = self._waiting.get(agent_id, ())
        text = text if len(waiting) < _MOST_WAITING else MORE_WARNINGS
        if all(warning.text != text for warning in waiting):
            self._waiting[agent_id] = (*waiting, _Warning(next(self._ids), text))
            self._context.dirty_topics.add(agent_id)

    def withdraw(self, agent_id: int, text: str) -> bool:
        """False if it is too late."""
        return bool(self._remove(agent_id, lambda warning: warning.text == text and self._is_free(agent_id, warning)))

    def forget(self, agent_id: int) -> None:
        self._waiting.discard(agent_id)

    def for_result(self, agent_id: int) -> list[str]:
        return self._remove(agent_id, lambda warning: self._is_free(agent_id, warning))

    def for_letter(self, agent_id: int, attempt: str) -> list[str]:
        """They go on waiting, as only the receipt says whether the harness gave its model the letter."""
        free = self._free(agent_id)
        self._replace(agent_id, [warning._replace(attempt=attempt) for warning in free])
        return [warning.text for warning in free]

    def letter_delivered(self, agent_id: int, attempt: str) -> None:
        self._remove(agent_id, lambda warning: warning.attempt == attempt)

    def lend(self, agent_id: int) -> None:
        if agent_id not in self._waiting:
            return
        presence, agent = self._presences[agent_id], self._context.mailbox.agents.get(agent_id)
        view = presence.view
        is_at_work = view.state is not State.IDLE and view.conversation == agent.conversation
        if presence.lease and view.takes_warnings and is_at_work and (free := self._free(agent_id)):
            self._replace(agent_id, [warning._replace(lease=presence.lease) for warning in free])
            self._context.push(presence.lease, Warn(push="warn", warnings=[(one.id, one.text) for one in free]))

    def settle(self, agent_id: int, request: requests.Warned) -> None:
        if request.given:
            self._remove(agent_id, lambda warning: warning.id in request.ids)
        else:
            returned = [warning for warning in self._waiting.get(agent_id, ()) if warning.id in request.ids]
            self._replace(agent_id, [warning._replace(lease=None) for warning in returned])
            self._context.dirty_topics.add(agent_id)

    def _free(self, agent_id: int) -> list[_Warning]:
        return [warning for warning in self._waiting.get(agent_id, ()) if self._is_free(agent_id, warning)]

    def _is_free(self, agent_id: int, warning: _Warning) -> bool:
        is_lent = warning.lease is not None and warning.lease is self._presences[agent_id].lease
        message = self._context.mailbox.messages.get(warning.attempt.partition(".")[0]) if warning.attempt else None
        is_in_letter = message and message.status is Status.OFFERED and message.attempt_id == warning.attempt
        return self._context.config.files.watch and not is_lent and not is_in_letter

    def _replace(self, agent_id: int, changed: list[_Warning]) -> None:
        if by_id := {warning.id: warning for warning in changed}:
            self._waiting[agent_id] = tuple(by_id.get(warning.id, warning) for warning in self._waiting[agent_id])

    def _remove(self, agent_id: int, is_done: Callable[[_Warning], bool]) -> list[str]:
        waiting = self._waiting.get(agent_id, ())
        done = [warning for warning in waiting if is_done(warning)]
        if len(done) == len(waiting):
            self._waiting.discard(agent_id)
        elif done:
            self._waiting[agent_id] = tuple(warning for warning in waiting if warning not in done)
        return [warning.text for warning in done]
