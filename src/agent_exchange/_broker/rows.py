"""The mailbox's rows. Each field is the column of the same name."""

from enum import StrEnum

from msgspec import Struct

from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.states import Policy, Status
from agent_exchange._system.process import Process

USER_ID = 1
NOTICES_ID = 2


class Row(Struct, array_like=True):
    pass


class Agent(Row):
    id: int
    name: str
    harness: str
    workspace: str
    conversation: str | None
    policy: Policy
    pulls: bool
    epoch: int
    forgotten: bool


class Launch(Row):
    """A name's running harness. The row goes when the harness and its backend have."""

    agent: int
    id: str
    token_hash: str
    pid: int
    process_started: str
    workspace: str
    waker: str | None  # its command, as JSON
    remedy: str
    started_at: float
    root: str  # whose budget its spawns draw on: a launch's id, or a pane of the person's
    depth: int  # how many spawns below that root
    showing: str | None = None  # the conversation on screen

    @property
    def process(self) -> Process:
        return Process(self.pid, self.process_started)


class Reservation(Row):
    agent: int
    id: str
    root: str
    depth: int
    request: str  # harness, directory and arguments, as JSON
    phase: Phase
    reserved_at: float
    pane: str = ""
    note: str = ""


class Hold(StrEnum):
    DEPTH = "depth"  # until the person lets the thread go on
    CLAIM = "claim"  # for a moment, so that a waiting `ax ask` can take its reply


class Message(Row):
    seq: int
    id: str
    sender: int
    recipient: int
    retry_key: str
    thread: str  # the id of its first message
    in_reply_to: str | None
    sent_at: float
    status: Status
    waiting_since: float  # for its text to be read, or after that for its acknowledgment
    expires_at: float | None = None
    due_at: float | None = None  # when the clock may next change something
    finished_at: float | None = None
    depth: int = 0  # replies in its thread since the person last let it go on
    hold: Hold | None = None
    awaited: bool = False
    stalled: bool = False  # its sender has been told that it is not moving
    cancelled: bool = False  # its wake was
    attempt: int = 0
    epoch: int = 0  # of the lease that got this attempt
    conversation: str | None = None  # that this attempt was to wake
    fetch_key: str | None = None
    steps: int = 0  # its number of events

    @property
    def attempt_id(self) -> str:
        return f"{self.id}.{self.attempt}"
