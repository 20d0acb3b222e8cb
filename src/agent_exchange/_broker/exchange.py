"""The broker without its sockets: frames in, one commit for many of them, frames out.

Each request gets exactly one answer, in order. One that has to wait is parked, and made again after each change that
could end its wait.
"""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Union

import msgspec

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.pushes import Changed
from agent_exchange._protocol.results import About, Greeting
from agent_exchange._protocol.wire import WIRE_VERSION
from agent_exchange._system.log import log_failure
from agent_exchange._system.release import RANK, VERSION

from .context import NAMELESS, Caller, Connection, Context, Deferred, Frame, Parked, Topic
from .memory import Remembered
from .services import Allowed, Services
from .transactions import Transactions

# Of the connections that the system allows, these many are kept from those that stay. Waiters give way to wakers.
_KEPT_FROM_WAKERS = 8
_KEPT_FROM_WAITERS = 24
_FULL = (
    "the broker has as many open connections as the system allows it. Wait for some to end, "
    "or raise the limit (`ulimit -n`) and run `ax broker stop`, then any command, from that shell."
)
_FIELD_WORDS = {"names": "name", "alias": "name of --from", "client_message_id": "client_message_id (--key)"}


class _Waiting(NamedTuple):
    caller: Caller
    request: requests.Request
    topics: frozenset[Topic]


class Exchange:
    def __init__(self, context: Context, stop: Callable[[], None], capacity: int) -> None:
        self.context = context
        self.config_error: AxError | None = None
        self._stop = stop
        self._capacity = capacity
        self._transactions = Transactions(context, self._follow_up)
        self.run = self._transactions.run
        self.services = Services(context, self.run)
        self.services.route(requests.Watch, Allowed.ANYONE, self._watch)
        kinds = (requests.Hello, requests.About, requests.Stop, *self.services.routes)
        self._decoder = msgspec.json.Decoder(Union[kinds])  # noqa: UP007
        self._parked = Remembered[Connection, _Waiting](context.memory)
        self._watchers = Remembered[Connection, None](context.memory)
        self._greeted: set[Connection] = set()
        # For each request since the last commit: who made it, and its answer if that owes nothing to the commit.
        self._asked: list[tuple[Connection, Frame | None]] = []

    def receive(self, connection: Connection, line: bytes) -> None:
        settled = self._take(connection, line)
        self._asked.append((connection, settled))
        if settled:
            self._transactions.batch.frames.append((connection, settled))

    def _take(self, connection: Connection, line: bytes) -> Frame | None:
        try:
            request = self._decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return AxError("bad_request", _word_fault(str(error))).as_json()
        if isinstance(request, requests.Stop):
            self._stop()
        if isinstance(request, requests.About | requests.Stop):
            return {"ok": self._about()}
        failure = self.run(partial(self._begin, connection, request))
        return failure.as_json() if failure else None

    def hang_up(self, connection: Connection) -> None:
        connection.is_open = False
        self._greeted.discard(connection)
        self.run(partial(self._forget, connection))

    def holds_lease(self, connection: Connection) -> bool:
        return connection.caller is not None and self.services.presences[connection.caller.agent].lease is connection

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

    def _begin(self, connection: Connection, request: requests.Request) -> None:
        self._parked.discard(connection)
        if isinstance(request, requests.Hello):
            self.context.answer(connection, self._hello(connection, request))
            return
        if not connection.caller:
            raise AxError("bad_request", "a connection starts with a hello.")
        if (caller := connection.caller).agent == NAMELESS:
            caller = self.services.access.name_script(caller, is_sending=isinstance(request, requests.Send))
        self._answer(caller, request)
        if len(self._greeted) > self._capacity - _KEPT_FROM_WAITERS:
            self._check_room(connection, request)

    def _check_room(self, connection: Connection, request: requests.Request) -> None:
        kept = _KEPT_FROM_WAKERS if isinstance(request, requests.Lease) else _KEPT_FROM_WAITERS
        begins_to_stay = connection in self._parked or isinstance(request, requests.Lease | requests.Watch)
        if begins_to_stay and sum(map(self.stays, self._greeted)) > self._capacity - kept:
            raise AxError("broker_full", _FULL)

    def _answer(self, caller: Caller, request: requests.Request) -> None:
        route = self.services.routes[type(request)]
        if route.allowed is Allowed.SPEAKER:
            self.services.access.check_speaker(caller, request.conversation)
        if route.allowed is Allowed.PERSON and not caller.kind.acts_for_person:
            raise person_only()
        result = route.answer(caller, request)
        if isinstance(result, Parked):
            self._parked[caller.connection] = _Waiting(caller, request, result.topics)
        elif request.by_tool and isinstance(result, dict):
            self.context.answer(caller.connection, result | self.services.outstanding.news_for(caller.agent))
        elif not isinstance(result, Deferred):
            self.context.answer(caller.connection, result)

    def _follow_up(self) -> None:
        """Waiting callers come first, so that a reply which one of them claims wakes nobody."""
        context = self.context
        while context.dirty_topics or context.dirty_machines or context.unreported:
            while context.dirty_groups:
                self.services.gathering.review(context.dirty_groups.pop())
            dirty, context.dirty_topics = context.dirty_topics, set()
            for connection in self._parked:
                waiting = self._parked[connection]
                if not connection.is_open:
                    self._parked.discard(connection)
                elif not dirty.isdisjoint(waiting.topics):
                    self._ask_again(waiting)
            for agent_id in (topic for topic in dirty if isinstance(topic, int)):
                self.services.files.warnings.lend(agent_id)  # first, as a letter may wait for the turn's end
                self.services.offering.offer_next(agent_id)
                self.services.reminding.put_off(agent_id)
            if context.loaded_links:
                context.loaded_links.follow_up(dirty)

    def _ask_again(self, waiting: _Waiting) -> None:
        self._parked.discard(waiting.caller.connection)
        try:
            self._answer(waiting.caller, waiting.request)
        except AxError as error:
            self.context.out.frames.append((waiting.caller.connection, error.as_json()))

    def _forget(self, connection: Connection) -> None:
        self._parked.discard(connection)
        self._watchers.discard(connection)
        if connection.caller:
            self.services.leases.hang_up(connection.caller)
        if self.context.loaded_links:
            self.context.loaded_links.hang_up(connection)

    def _hello(self, connection: Connection, request: requests.Hello) -> Greeting:
        if connection.caller:
            raise AxError("bad_request", "a connection has one hello.")
        if request.wire > WIRE_VERSION:
            raise AxError("old_broker", f"the broker (AX {VERSION}) is older than this client. Run `ax broker stop`.")
        # Agents carry on under the last good config. The person, who can mend it, is told.
        if self.config_error and not request.token:
            raise self.config_error
        connection.caller = self.services.access.authenticate(connection, request)
        self.context.memory.on_rollback(partial(setattr, connection, "caller", None))
        self._greeted.add(connection)
        you = connection.caller.alias or self.context.name_of(connection.caller.agent, connection.caller.team)
        return Greeting(you=you, rank=RANK, message_bytes=self.context.config.limits.message_bytes)

    def _about(self) -> About:
        troubles = [f"{doing}: {cause}" for doing, cause in self.services.upkeep.complaints.current.items()]
        return About(pid=os.getpid(), version=VERSION, rank=RANK, wire=WIRE_VERSION, troubles=troubles)

    def _watch(self, caller: Caller, request: requests.Watch) -> None:
        self._watchers[caller.connection] = None


def _word_fault(cause: str) -> str:
    """A length is the one fault that a person can make, as the commands see to the rest."""
    if not (found := re.fullmatch(r"Expected `str` of length ([<>])= (\d+) - at `\$\.([a-z_]+).*`", cause)):
        return "the request is malformed: " + cause.replace("`$.", "`")[:300]
    field = _FIELD_WORDS.get(found[3], found[3])
    return f"the {field} is empty. Give one." if found[1] == ">" else f"the {field} has over {found[2]} characters."
