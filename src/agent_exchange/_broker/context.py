"""What the parts of the exchange share. None of them touches the world directly: all waits in the outbox."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agent_exchange._mailbox import Mailbox
from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.config import Config
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.pushes import Push
from agent_exchange._protocol.reasons import Notice
from agent_exchange._system.home import Home
from agent_exchange._system.process import Condition, Process

from .memory import Memory

if TYPE_CHECKING:
    from .links import Links

Frame = Mapping[str, object]


@dataclass(eq=False)
class Connection:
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


# In place of an agent's id, for a script that has yet to send anything.
NAMELESS = 0


class Need(StrEnum):
    """Why the person is alerted. `notify.command` gets it as `event`."""

    MAIL = "mail"
    WAITING = "waiting"
    DETACHED = "detached"
    HELD = "held"
    STUCK = "stuck"
    PROBLEM = "problem"
    FAILED = "failed"
    DEADLOCK = "deadlock"
    LOOP = "loop"
    COLLISION = "collision"


class Alert(NamedTuple):
    event: Need
    agent: str
    text: str
    message_id: str | None = None
    launch: str | None = None  # whose terminal may show it


class World(Protocol):
    """All that the exchange needs from outside. No method may wait."""

    def alert(self, alert: Alert) -> None: ...
    def start_process(self, command: list[str]) -> None: ...
    def condition_of(self, process: Process) -> Condition: ...


@dataclass
class Outbox:
    """Nothing here leaves the broker before the commit that makes it true."""

    frames: list[tuple[Connection, Frame]] = field(default_factory=list)
    actions: list[Callable[[], object]] = field(default_factory=list)
    changed_messages: set[str] = field(default_factory=set)
    agents_changed: bool = False

    def absorb(self, other: "Outbox") -> None:
        self.frames += other.frames
        self.actions += other.actions
        self.changed_messages |= other.changed_messages
        self.agents_changed |= other.agents_changed


# A message's id, an agent's id, a link's topic, or `SEARCH_INDEX`.
Topic = str | int
SEARCH_INDEX = "the search index"


class Parked(NamedTuple):
    """In place of an answer: make the request again when one of these has changed."""

    topics: frozenset[Topic]


class Deferred:
    """In place of an answer, from a handler that will give it later."""


class Unreported(NamedTuple):
    """What has happened to mail from another machine, which that machine has yet to be told."""

    message: Message
    steps: list[Event]
    notice: Notice | None  # for its sender


@dataclass
class Context:
    home: Home
    mailbox: Mailbox
    config: Config
    now: Callable[[], float]
    world: World
    memory: Memory = field(default_factory=Memory)
    out: Outbox = field(default_factory=Outbox)
    # What the present request has changed, and nobody has looked at yet.
    dirty_topics: set[Topic] = field(default_factory=set)
    dirty_groups: list[Message] = field(default_factory=list)  # a message of each, whose answers are being gathered
    dirty_machines: set[str] = field(default_factory=set)  # that have new envelopes
    unreported: dict[str, Unreported] = field(default_factory=dict)
    # The part that deals with other machines. It is loaded when it is first needed.
    load_links: "Callable[[], Links]" = field(init=False)
    loaded_links: "Links | None" = None

    @property
    def links(self) -> "Links":
        self.loaded_links = self.loaded_links or self.load_links()
        return self.loaded_links

    def begin(self) -> None:
        self.out, self.dirty_topics, self.dirty_groups = Outbox(), set(), []
        self.dirty_machines, self.unreported = set(), {}

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """For a part of a request that may fail by itself."""
        out, groups, unreported = self.out, list(self.dirty_groups), dict(self.unreported)
        self.out, savepoint, topics = Outbox(), self.memory.savepoint(), set(self.dirty_topics)
        try:
            with self.mailbox.database.all_or_nothing():
                yield
            out.absorb(self.out)
        except BaseException:
            self.memory.roll_back(savepoint)
            self.dirty_topics, self.dirty_groups, self.unreported = topics, groups, unreported
            raise
        finally:
            self.out = out

    def is_far(self, agent_id: int) -> bool:
        return self.mailbox.agents.get(agent_id).kind is Kind.FAR

    def answer(self, connection: Connection, result: object) -> None:
        self.out.frames.append((connection, {"ok": result}))

    def push(self, connection: Connection, push: Push) -> None:
        self.out.frames.append((connection, push))

    def agent_changed(self, agent_id: int) -> None:
        self.out.agents_changed = True
        self.dirty_topics.add(agent_id)

    def message_changed(self, message_id: str, recipient: int) -> None:
        self.out.changed_messages.add(message_id)
        self.dirty_topics |= {message_id, recipient}

    def name_of(self, agent_id: int, reader_team: str = "") -> str:
        return self.mailbox.agents.get(agent_id).address.seen_from(reader_team)

    def is_from_ax(self, message: Message) -> bool:
        return self.mailbox.agents.get(message.sender).kind is Kind.AX

    def alert(self, need: Need, agent_id: int, text: str, message_id: str | None = None) -> None:
        """Tell the person that they are needed at this agent."""
        if self.config.notify.enabled:
            launch = self.mailbox.agents.launch(agent_id)
            alert = Alert(need, self.name_of(agent_id), text, message_id, launch.id if launch else None)
            self.out.actions.append(lambda: self.world.alert(alert))
