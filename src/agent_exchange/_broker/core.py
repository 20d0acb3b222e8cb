"""What the broker's packages share. None of them touches the world directly: all waits in the outbox."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

from agent_exchange._mailbox import Mailbox
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.config import Config
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Operation
from agent_exchange._protocol.pushes import Push
from agent_exchange._protocol.sessions import Dialog
from agent_exchange._system.home import Home
from agent_exchange._system.process import Condition, Process

from .far import FarAgents
from .memory import K, Memory, Table, V

P = ParamSpec("P")
R = TypeVar("R")
Frame = Mapping[str, object]
# What a parked call can wait for: a message's id, an agent's id, or a phrase such as `SEARCH_INDEX`.
Topic = str | int
SEARCH_INDEX = "the search index"
# In place of an agent's id, for a script that has yet to send anything.
NAMELESS = 0


@dataclass(eq=False)
class Connection:
    lineage: Sequence[int] = ()  # the process at its other end, and that one's ancestors below the broker
    caller: "Caller | None" = None  # from its hello on
    is_open: bool = True


class Caller(NamedTuple):
    """Who has proved to be on a connection."""

    connection: Connection
    agent: int
    kind: Kind
    team: str
    launch: str | None = None  # the person and their scripts have none
    alias: str = ""  # a script's


class Need(StrEnum):
    """Why the person is alerted. `notify.command` gets it as `event`."""

    MAIL = "mail"
    WAITING = "waiting"
    DETACHED = "detached"
    HELD = "held"
    STUCK = "stuck"
    PROBLEM = "problem"
    FAILED = "failed"
    BUDGET = "budget"
    LOOP = "loop"
    COLLISION = "collision"
    UNLANDED = "unlanded"


class Alert(NamedTuple):
    event: Need
    agent: str
    text: str
    message_id: str | None = None
    launch: str | None = None  # whose terminal may show it
    dialog: Dialog | None = None


class World(Protocol):
    """All that the broker needs from outside. No method waits for long."""

    def alert(self, alert: Alert) -> None: ...

    def start_process(self, command: list[str]) -> None: ...

    def condition_of(self, process: Process) -> Condition: ...

    def look_into(self, folder: str, look: Callable[[str], R], otherwise: R) -> R:
        """For any folder but the state folder, as its mount may have stalled."""


@dataclass
class Outbox:
    """Nothing here leaves the broker before the commit that makes it true."""

    frames: list[tuple[Connection, Frame]] = field(default_factory=list)
    actions: list[Callable[[], object]] = field(default_factory=list)
    changed_messages: set[str] = field(default_factory=set)
    agents_changed: bool = False
    dirty: set[Topic] = field(default_factory=set)  # what has changed, and nobody has followed up yet

    def absorb(self, other: "Outbox") -> None:
        self.frames += other.frames
        self.actions += other.actions
        self.changed_messages |= other.changed_messages
        self.agents_changed |= other.agents_changed
        self.dirty |= other.dirty


class Broker:
    """The first argument of each of the broker's rules."""

    def __init__(self, home: Home, mailbox: Mailbox, config: Config, now: Callable[[], float], world: World) -> None:
        self.home, self.mailbox, self.config, self.now, self.world = home, mailbox, config, now, world
        self.agents, self.messages, self.machines = mailbox.agents, mailbox.messages, mailbox.machines
        self.tokens, self.work = mailbox.tokens, mailbox.work
        self.started_at = now()
        self.far = FarAgents()
        self.memory = Memory()
        self.out = Outbox()

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """The mailbox, the memory and the outbox change together, or not at all."""
        is_first = (database := self.mailbox.database).begin()
        outer, self.out, savepoint = self.out, Outbox(), len(self.memory.undo)
        try:
            yield
            if not is_first:
                database.keep()
            outer.absorb(self.out)
        except BaseException:
            self.memory.roll_back(savepoint)
            database.undo(is_first=is_first)
            raise
        finally:
            self.out = outer

    def answer(self, connection: Connection, result: object) -> None:
        self.out.frames.append((connection, {"ok": result}))

    def refuse(self, connection: Connection, error: AxError) -> None:
        self.out.frames.append((connection, error.as_json()))

    def push(self, connection: Connection, push: Push) -> None:
        self.out.frames.append((connection, push))

    def agent_changed(self, agent_id: int) -> None:
        self.out.agents_changed = True
        self.out.dirty.add(agent_id)

    def name_of(self, agent_id: int, reader_team: str = "") -> str:
        agent = self.agents[agent_id]
        may_be_hidden = reader_team and not agent.team and agent.kind not in (Kind.PERSON, Kind.AX)
        if may_be_hidden and self.agents.at(agent.address._replace(team=reader_team)):
            return f"/{agent.address}"
        return agent.address.seen_from(reader_team)

    def is_far(self, agent_id: int) -> bool:
        return self.agents[agent_id].kind is Kind.FAR

    def alert(
        self, need: Need, agent_id: int, text: str, message_id: str | None = None, dialog: Dialog | None = None
    ) -> None:
        """Tell the person that they are needed at this agent."""
        if self.config.notify.enabled:
            launch = self.agents.launch(agent_id)
            alert = Alert(need, self.name_of(agent_id), text, message_id, launch.id if launch else None, dialog)
            self.out.actions.append(lambda: self.world.alert(alert))

    def start_process(self, command: list[str]) -> None:
        self.out.actions.append(lambda: self.world.start_process(command))


class Remembered(Generic[K, V]):
    """A table that one module keeps in each broker's memory."""

    def of(self, broker: Broker) -> Table[K, V]:
        return broker.memory.tables[self]


class Signal(Generic[P]):
    """Something that has happened. Its listeners run at once, in the same transaction, lowest package first."""

    def __init__(self) -> None:
        self.listeners: list[Callable[P, object]] = []

    def listen(self, listener: Callable[P, R]) -> Callable[P, R]:
        self.listeners.append(listener)
        return listener

    def __call__(self, *facts: P.args, **named: P.kwargs) -> None:
        for listener in self.listeners:
            listener(*facts, **named)


class Parked(NamedTuple):
    """In place of an answer: make the call again when one of these has changed."""

    topics: frozenset[Topic]


class Deferred:
    """In place of an answer, from a handler that will give it later."""


Handler = Callable[[Broker, Caller, Any], R | Parked | Deferred]
HANDLERS: dict[object, Handler[Any]] = {}


def answers(operation: Callable[..., Operation[R]]) -> Callable[[Handler[R]], Handler[R]]:
    """Marks the function that answers this operation, and holds it to the operation's result."""
    assert operation not in HANDLERS
    return lambda handler: HANDLERS.setdefault(operation, handler)


tick = Signal[Broker]()  # about once a second, unless the broker rests
followed_up = Signal[Broker, set[int]]()  # all that is due to these agents' changes has been done
clock_set_back = Signal[Broker, float]()  # by so many seconds
hung_up = Signal[Broker, Caller]()
