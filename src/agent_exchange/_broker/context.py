"""What the parts of the exchange share: the store, the clock, the config, and what waits for the next commit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from agent_exchange._protocol.config import Config
from agent_exchange._system.home import Home

from .rows import USER_ID
from .store import Store

Frame = dict[str, Any]


@dataclass(eq=False)
class Peer:
    """One connection, and who has proved to be on it."""

    greeted: bool = False
    agent: int = USER_ID
    launch: str | None = None  # set for an agent; the person and their scripts have none


class Effects(Protocol):
    """What the exchange does to the world besides answering."""

    def alert(self, alert: Frame) -> None: ...
    def start_waker(self, command: list[str]) -> None: ...
    def stop(self) -> None: ...


@dataclass
class Outbox:
    """Nothing here leaves the broker before the commit that makes it true."""

    frames: list[tuple[Peer, Frame | None]] = field(default_factory=list)  # None hangs up
    actions: list[Callable[[], object]] = field(default_factory=list)
    changed_messages: set[str] = field(default_factory=set)
    changed_agents: set[int] = field(default_factory=set)
    # Recipients whose next message may now be ready to go.
    stirred: set[int] = field(default_factory=set)

    def absorb(self, other: "Outbox") -> None:
        self.frames += other.frames
        self.actions += other.actions
        self.changed_messages |= other.changed_messages
        self.changed_agents |= other.changed_agents


@dataclass
class Context:
    home: Home
    store: Store
    config: Config
    now: Callable[[], float]
    effects: Effects
    out: Outbox = field(default_factory=Outbox)

    def send(self, peer: Peer, frame: Frame | None) -> None:
        self.out.frames.append((peer, frame))

    def agent_changed(self, agent_id: int) -> None:
        self.out.changed_agents.add(agent_id)
        self.out.stirred.add(agent_id)

    def alert(self, event: str, agent_id: int, text: str, message_id: str | None = None) -> None:
        """Tell the person that they are needed at this agent."""
        if not self.config.notify.enabled:
            return
        launch = self.store.agents.launch(agent_id)
        alert = {"event": event, "agent": self.store.agents.get(agent_id).name, "text": text}
        alert |= {"message_id": message_id} if message_id else {}
        alert |= {"launch": launch.id} if launch else {}
        self.out.actions.append(lambda: self.effects.alert(alert))


@dataclass(frozen=True)
class Parked:
    """In place of an answer: ask again when this message, or this agent's mail, changes."""

    topic: str | int
