"""What a client may ask. The broker alone imports these, and checks every frame against them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .phases import Phase
from .results import Options, TeamApproval
from .sessions import Cause, Ending, Level, Result
from .states import Outcome, Policy, State, Status
from .wire import MOST_EDITED_PATHS

Word = Annotated[str, Meta(min_length=1, max_length=200)]
Line = Annotated[str, Meta(max_length=4096)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Pid = Annotated[int, Meta(gt=1, lt=2**31)]
LaunchId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8,32}\Z")]


class Request(Struct, tag_field="op", tag=str.lower, kw_only=True):
    conversation: Line | None = None  # where the call was made, if the harness says
    by_tool: bool = False  # a model made it, so the answer may carry `unread`, `briefing` and `warnings`


class Hello(Request):
    """With no `token` the client is the person, who may take a script's name as `alias`."""

    wire: int
    token: Word | None = None
    alias: Word | None = None
    team: Line = ""  # the person's, from the nearest ax.toml


class About(Request):
    pass


class Stop(Request):
    pass


class Enroll(Request):
    name: Word
    harness: Word
    workspace: Line
    launch: LaunchId
    token: Word
    process: tuple[Pid, Word]
    new: bool = False
    resumes: bool = False  # the launch will reopen the name's own conversation
    pulls: bool = False  # nothing wakes it
    waker: list[Line] | None = None  # the command that restarts its waker
    remedy: Line = ""  # what the person can do when its waker is gone
    reservation: LaunchId | None = None
    role: Line | None = None  # None leaves it as it is
    branch: Line | None = None
    options: Options | None = None
    earlier_paths: list[Line] = []  # of this very folder
    resumes_elsewhere: bool = False  # its harness can take a conversation to another folder
    needs_same_path: bool = False  # its harness does not find a conversation through a link


class Leave(Request):
    """End the caller's launch, though its process lives on."""

    failure: Line = ""  # why the harness could not be started


class Agents(Request):
    detail: bool = False
    everyone: bool = False


class Sessions(Request):
    """Those of these names, or else all."""

    names: list[Word] = []


class Approval(Request):
    """What the person last agreed to run for this team. With `approve`, they agree to that."""

    team: Word
    approve: TeamApproval | None = None


class SetRole(Request, tag="role"):
    name: Word
    role: Line


class Send(Request):
    target: Line
    text: str
    client_message_id: Word
    ttl_seconds: Annotated[float, Meta(gt=0)] | None = None
    awaited: bool = False  # the caller is about to wait for the reply
    gather: bool = False
    joins: Word | None = None  # the person steps into the thread of this message
    expect_reply: bool = False
    urgent: bool = False


class Reply(Request):
    message_id: Word
    text: str
    client_message_id: Word
    expect_reply: bool = False
    urgent: bool = False


class Cancel(Request):
    message_id: Word


class Forward(Request):
    message_id: Word
    target: Word


class Interrupt(Request):
    name: Word
    client_message_id: Word
    text: str | None = None


class Outstanding(Request):
    """The caller's own open requests, both ways."""


class Pending(Request):
    name: Word | None = None


class Get(Request):
    key: Word  # the same when the call is repeated after a lost answer
    message_id: Word | None = None
    thread: bool = False
    block: bool = False  # with no id: wait for unseen mail


class Ack(Request):
    message_id: Word


class Track(Request):
    message_id: Word


class Wait(Request):
    """Answered once the message has a reply, is finished, or has more than `seen` events or a new reason."""

    message_id: Word
    seen: Count = 0
    reason: str | None = None


class Log(Request):
    """The newest `limit` matches, or with `after` the oldest. Either way they come oldest first."""

    message_id: Word | None = None
    agent: Word | None = None
    thread: Word | None = None
    statuses: list[Status] = []
    since: float | None = None
    until: float | None = None
    search: Line | None = None
    team: Word | None = None
    before: Word | Count | None = None  # a position, or from a client of AX 0.2 a message's id
    after: Count | None = None  # a position
    characters: Count | None = None  # of each text, if not all
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Watch(Request):
    """From now on, push `Changed`."""


class SetPolicy(Request, tag="policy"):
    name: Word
    policy: Policy


class Resolve(Request):
    message_id: Word
    action: Literal["retry", "abandon"]


class Rebind(Request):
    name: Word


class Forget(Request):
    name: Word


class Reserve(Request):
    id: LaunchId
    origin: Line  # the terminal's pane, which has the budget when no agent asks
    harness: Word
    name: Word
    cwd: Line
    args: list[str] = []
    own: bool = False  # the person's own launch: it may resume a conversation, and spends no budget


class Opened(Request):
    id: LaunchId
    phase: Phase
    pane: Line = ""
    note: Line = ""


class Reservations(Request):
    name: Word | None = None


class Lease(Request):
    commands: list[str] | None = None  # that its session supports. A waker of AX 0.1 does not say


class View(Struct, frozen=True):
    """`sessions.View`, checked and with its defaults."""

    conversation: Line | None = None
    state: State = State.IDLE
    tools: bool = False
    problem: Line = ""
    deferred: Line = ""
    steers: bool = False
    takes_warnings: bool = False
    unconfirmed: Line = ""
    permission_mode: Line = ""
    level: Level = Level.ORDINARY
    folder: Line = ""


class Milestone(Struct, frozen=True):
    number: Count
    ending: Ending | None = None
    cause: Cause = Cause.PROVIDER
    detail: Line = ""
    compacted: bool = False


class Report(Request):
    epoch: Count
    view: View
    process: tuple[Pid, Word] | None = None  # the harness itself, where a wrapper was launched
    milestones: Annotated[list[Milestone], Meta(max_length=64)] = []
    sees_turns: bool = False


class Receipt(Request):
    epoch: Count
    attempt: Annotated[str, Meta(pattern=r"\Amsg_\w{16,64}\.[0-9]{1,9}\Z")]
    outcome: Outcome


class Done(Request):
    """The result of a command."""

    epoch: Count
    id: Count
    result: Result


class Edited(Request):
    """The harness has changed these files. Each path is absolute, with no symbolic link in it."""

    epoch: Count
    paths: Annotated[list[Line], Meta(max_length=MOST_EDITED_PATHS)]


class Warned(Request):
    """What came of the warnings that a waker was lent."""

    epoch: Count
    ids: list[Count]
    given: bool  # to the model. If not, they go on waiting


class Link(Request):
    """Make or change a link. None leaves a thing as it is. With `only_check`, nothing is stored."""

    name: Word
    route: Literal["dialled", "accepted", "hub"] | None = None
    mailbox: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")] | None = None
    dialling: dict[str, Any] | None = None
    share: Line | None = None
    only_check: bool = False


class Unlink(Request):
    name: Word


class Links(Request):
    pass


class Route(Request):
    """How a link is reached. With `trouble`, it is answered once the link's stamp is no longer `stamp`."""

    name: Word
    trouble: Line = ""  # why its gateway cannot connect
    stamp: str = ""


class Carry(Request):
    """A gateway has connected. From now on, this connection alone may collect the link's packets."""

    name: Word
    members: Annotated[list[Word], Meta(max_length=10_000)] = []  # the machines that a hub knows


class Collect(Request):
    """Answered once there are packets to send."""

    name: Word


class Arrival(Struct, array_like=True):
    """`links.Arrival`, checked."""

    machine: Word
    packet: str
    waited: Annotated[float, Meta(ge=0, le=1e10)] = 0


class Relay(Request):
    """What a gateway has received. With no packets, it says that the link is alive."""

    name: Word
    packets: list[Arrival] = []
