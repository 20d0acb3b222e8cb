"""The rows about agents. Each field is the column of the same name. They are frozen, so one can be kept in memory."""

from msgspec import Struct

from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.sessions import Cause, Level, Tokens
from agent_exchange._protocol.states import Policy, Sleep
from agent_exchange._system.process import Process

PERSON_ID = 1
AX_ID = 2


class Agent(Struct, frozen=True, array_like=True):
    id: int
    name: str
    team: str
    machine: str
    kind: Kind
    harness: str
    workspace: str
    conversation: str | None
    policy: Policy
    epoch: int  # of its newest lease
    forgotten: bool
    role: str
    branch: str  # that it was given a worktree for
    options: str  # an `Options`, as JSON
    working_folder: str
    offline_since: float | None
    moved_at: float  # when its name last went to another project
    needs_briefing: bool  # its conversation has lost what it knew of AX
    failure: Cause | None  # of its last turn
    failure_detail: str
    retry_at: float | None
    retry_pause: float
    resets_at: float | None  # when the limit that it has met ends, if its harness says
    level: Level | None  # as its latest launch last reported it
    started_by: int | None  # the agent that spawned it, or in whose shell it began
    is_headless: bool  # at its latest launch
    thread: str  # that the conversation of a `fresh` member is for
    ends_with: str | None  # as JSON, the `Process` at whose end it is stopped and forgotten

    @property
    def address(self) -> Address:
        return Address(self.name, self.team, self.machine)

    @property
    def sees_turns(self) -> bool:
        """AX hears when its turns end."""
        return self.kind is Kind.HARNESS

    @property
    def folder(self) -> str:
        return self.working_folder or self.workspace


class Launch(Struct, frozen=True, array_like=True):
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
    version: str  # of the AX that launched it
    showing: str | None = None  # the conversation on screen
    milestone: int = 0  # the number of the last that was applied
    meter: str = "null"  # its waker's last `Meter`, as JSON
    # The rest is for a headless agent. Its process is its keeper.
    sleep: Sleep | None = None
    is_tried: bool = False  # its harness is known to start
    is_blank: bool = False  # its conversation is new, and has been offered no mail

    @property
    def process(self) -> Process:
        return Process(self.pid, self.process_started)


class Reservation(Struct, frozen=True, array_like=True):
    agent: int
    id: str
    root: str
    depth: int
    request: str  # a digest of harness, directory and arguments
    phase: Phase
    reserved_at: float
    pane: str = ""
    remark: str = ""  # from the terminal, or from a launch that failed


class Team(Struct, frozen=True, array_like=True):
    name: str
    file: str
    approved: str  # a digest of that file, when the person last agreed to run it
    members: str  # the `Terms` of each member then, as JSON


class Job(Struct, frozen=True, array_like=True):
    """For a member's checker: an answer that waits for its facts, or with no `request` the setup of a worktree."""

    id: str  # that the answer will have, or the launch's
    agent: int
    request: str | None = None
    reply: str | None = None  # the member's `Reply`, as JSON
    is_begun: bool = False
    failure: str = ""  # of a setup: the end of its output


class Turn(Struct, frozen=True, array_like=True):
    agent: int
    at: float  # when its first tokens were reported
    is_over: bool
    input: int = 0
    cached: int = 0
    output: int = 0

    @property
    def tokens(self) -> Tokens:
        return Tokens(input=self.input, cached=self.cached, output=self.output)


class Consent(Struct, frozen=True, array_like=True):
    """The person's leave for one agent to start threads with another, while their levels stay within these."""

    sender: int
    recipient: int
    lowest: Level
    highest: Level
