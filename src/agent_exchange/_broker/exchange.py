"""The broker without its sockets: frames in, one commit for many of them, frames out.

Each call gets exactly one answer, in order. One that has to wait is parked, and made again after each change that
could end its wait.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import About, Hello, Lease, Operation, Send, Stop, Watch
from agent_exchange._protocol.pushes import Changed
from agent_exchange._system.log import Complaints, log_failure
from agent_exchange._system.release import RANK, VERSION

from . import agents, files, listing, mail, requests, sleep  # noqa: F401 (`listing` only answers calls)
from .core import (
    HANDLERS,
    NAMELESS,
    Broker,
    Caller,
    Connection,
    Deferred,
    Frame,
    Parked,
    Remembered,
    Topic,
    answers,
    followed_up,
    hung_up,
)
from .decoding import decode
from .transactions import Transactions

# Of the connections that the system allows, these many are kept from those that stay. Waiters give way to wakers.
_KEPT_FROM_WAKERS = 8
_KEPT_FROM_WAITERS = 24
_FULL = (
    "the broker has as many open connections as the system allows it. Wait for some to end, "
    "or raise the limit (`ulimit -n`) and run `ax broker stop`, then any command, from that shell."
)


class _Waiting(NamedTuple):
    caller: Caller
    call: Operation[Any]
    topics: frozenset[Topic]


_PARKED = Remembered[Connection, _Waiting]()
_WATCHERS = Remembered[Connection, None]()


class Exchange:
    def __init__(self, broker: Broker, stop: Callable[[], None], capacity: int) -> None:
        self.broker = broker
        self.config_error: AxError | None = None
        self.complaints = Complaints()  # of what keeps failing in the background
        self._stop = stop
        self._capacity = capacity
        self._transactions = Transactions(broker, self._follow_up)
        self.run = self._transactions.run
        self._parked, self._watchers = _PARKED.of(broker), _WATCHERS.of(broker)
        self._greeted: set[Connection] = set()
        # For each call since the last commit: who made it, and its answer if that owes nothing to the commit.
        self._asked: list[tuple[Connection, Frame | None]] = []
        if broker.machines.count():
            self._open_links()

    def _open_links(self) -> None:
        """A broker with no link never loads their code."""
        from .links import open_links

        open_links(self.broker)

    def receive(self, connection: Connection, line: bytes) -> None:
        settled = self._take(connection, line)
        self._asked.append((connection, settled))
        if settled:
            self.broker.out.frames.append((connection, settled))

    def _take(self, connection: Connection, line: bytes) -> Frame | None:
        try:
            call = decode(line)
        except AxError as error:
            return error.as_json()
        if isinstance(call, Stop):
            self._stop()
        if isinstance(call, About | Stop):
            troubles = [f"{doing}: {cause}" for doing, cause in self.complaints.current.items()]
            return {"ok": {"pid": os.getpid(), "version": VERSION, "rank": RANK, "troubles": troubles}}
        failure = self.run(partial(self._begin, connection, call))
        return failure.as_json() if failure else None

    def hang_up(self, connection: Connection) -> None:
        connection.is_open = False
        self._greeted.discard(connection)
        self.run(partial(self._forget, connection))

    def _forget(self, connection: Connection) -> None:
        self._parked.discard(connection)
        self._watchers.discard(connection)
        if connection.caller:
            hung_up(self.broker, connection.caller)

    def holds_lease(self, connection: Connection) -> bool:
        return bool(connection.caller and agents.presence_of(self.broker, connection.caller.agent).lease is connection)

    def stays(self, connection: Connection) -> bool:
        """Whether it is open in order to hear something. A client opens any other again when it needs it."""
        return connection in self._parked or connection in self._watchers or self.holds_lease(connection)

    def commit(self) -> list[tuple[Connection, Frame]]:
        """Make the batch durable, and only then give out its frames."""
        (batch, failure), asked, self._asked = self._transactions.commit(), self._asked, []
        if failure:  # a waker that gets this says everything again on its next connection
            return [(connection, settled or failure.as_json()) for connection, settled in asked]
        for action in batch.actions:
            try:
                action()
            except Exception:
                log_failure("acting on a commit")
        if self._watchers and (batch.changed_messages or batch.agents_changed):
            news = Changed(push="changed", messages=sorted(batch.changed_messages), agents=batch.agents_changed)
            batch.frames += [(watcher, news) for watcher in self._watchers]
        return batch.frames

    def _begin(self, connection: Connection, call: Operation[Any]) -> None:
        self._parked.discard(connection)
        if isinstance(call, Hello):
            self._greet(connection, call)
            return
        if not (caller := connection.caller):
            raise AxError("bad_request", "a connection starts with a hello.")
        if caller.agent == NAMELESS:
            caller = agents.name_script(self.broker, caller, is_sending=isinstance(call, Send))
        self._answer(caller, call)
        if len(self._greeted) > self._capacity - _KEPT_FROM_WAITERS:
            self._check_room(connection, call)

    def _greet(self, connection: Connection, hello: Hello) -> None:
        if connection.caller:
            raise AxError("bad_request", "a connection has one hello.")
        # Agents carry on under the last good config. The person, who can mend it, is told.
        if self.config_error and not hello.token:
            raise self.config_error
        connection.caller = agents.authenticate(self.broker, connection, hello)
        self.broker.memory.undo.append(partial(setattr, connection, "caller", None))
        self._greeted.add(connection)
        self.broker.answer(connection, None)

    def _check_room(self, connection: Connection, call: Operation[Any]) -> None:
        kept = _KEPT_FROM_WAKERS if isinstance(call, Lease) else _KEPT_FROM_WAITERS
        begins_to_stay = connection in self._parked or isinstance(call, Lease | Watch)
        if begins_to_stay and sum(map(self.stays, self._greeted)) > self._capacity - kept:
            raise AxError("broker_full", _FULL)

    def _answer(self, caller: Caller, call: Operation[Any]) -> None:
        broker = self.broker
        agents.check_allowed(broker, caller, call)
        if call.needs_links:
            self._open_links()
        result = Parked(topics) if (topics := broker.far.must_ask(call)) else HANDLERS[type(call)](broker, caller, call)
        if isinstance(result, Parked):
            self._parked[caller.connection] = _Waiting(caller, call, result.topics)
        elif call.by_tool and isinstance(result, dict):
            news, warnings = requests.news_for(broker, caller.agent), files.take_warnings(broker, caller.agent)
            broker.answer(caller.connection, result | news | ({"warnings": warnings} if warnings else {}))
        elif not isinstance(result, Deferred):
            broker.answer(caller.connection, result)

    def _follow_up(self) -> None:
        """Waiting callers come first, so that a reply which one of them claims wakes nobody."""
        broker = self.broker
        while broker.out.dirty:
            requests.gather(broker)
            dirty, broker.out.dirty = broker.out.dirty, set()
            for connection, waiting in list(self._parked.items()):
                if not connection.is_open:
                    self._parked.discard(connection)
                elif not dirty.isdisjoint(waiting.topics):
                    self._ask_again(waiting)
            agent_ids = {topic for topic in dirty if type(topic) is int}
            requests.fall_back(broker, agent_ids)
            sleep.follow_up(broker, agent_ids)
            for agent_id in agent_ids:
                files.lend_warnings(broker, agent_id)  # first, as a letter may wait for the turn's end
                mail.offer_next(broker, agent_id)
                requests.put_off(broker, agent_id)
            followed_up(broker, agent_ids)

    def _ask_again(self, waiting: _Waiting) -> None:
        self._parked.discard(waiting.caller.connection)
        try:
            self._answer(waiting.caller, waiting.call)
        except AxError as error:
            self.broker.refuse(waiting.caller.connection, error)


@answers(Watch)
def watch(broker: Broker, caller: Caller, call: Watch) -> None:
    _WATCHERS.of(broker)[caller.connection] = None
