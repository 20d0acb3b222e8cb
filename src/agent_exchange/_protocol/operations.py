"""All that a client may ask of the broker. Each class gives the arguments, the result, and who may call.

Every command and bridge loads this, so the annotations are only text here. The broker checks each frame against them.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from . import links, results, sessions, states, work
    from .bounds import AttemptId, Count, LaunchId, Line, MailboxId, Names, PageSize, Paths, Pid, Span, Word
    from .phases import Phase

R = TypeVar("R")


class Who(Enum):
    STRANGER = auto()  # even before a hello, and from any version of AX
    ANYONE = auto()
    SPEAKER = auto()  # the person, or an agent from its bound conversation
    LAUNCH = auto()  # whoever has shown a launch's credential
    PERSON = auto()  # or a script of theirs


@dataclass_transform()
class Operation(Generic[R]):
    op: ClassVar[str]  # its name on the wire
    allowed: ClassVar[Who]
    repeatable: ClassVar[bool]  # made twice, it has the effect of one
    keyed_by: ClassVar[str]  # the argument that makes it so. The client fills it in
    needs_links: ClassVar[bool]  # the broker loads their code only for these

    # The client adds these to each one.
    conversation: Line | None = None  # where the call was made, if the harness says
    by_tool: bool = False  # a model made it, so the answer may carry `unread`, `briefing` and `warnings`

    def __init_subclass__(
        cls, allowed: Who, op: str = "", repeatable: bool = True, keyed_by: str = "", needs_links: bool = False
    ) -> None:
        cls.op, cls.allowed, cls.needs_links = op or cls.__name__.lower(), allowed, needs_links
        cls.repeatable, cls.keyed_by = repeatable, keyed_by

    def __init__(self, *values: object, **named: object) -> None:
        vars(self).update(zip(type(self).__annotations__, values, strict=False), **named)

    def but(self, **changes: object) -> Self:
        return type(self)(**vars(self) | changes)

    def __class_getitem__(cls, result: object) -> Any:
        """Only the type checker reads the result, and `Generic` would take a millisecond to record them all."""
        return cls


# The broker itself.


class About(Operation["results.BrokerInfo"], allowed=Who.STRANGER):
    pass


class Stop(Operation["results.BrokerInfo"], allowed=Who.STRANGER):
    pass


class Hello(Operation[None], allowed=Who.STRANGER):
    """With no `token` the client is the person, who may take a script's name as `alias`."""

    version: Line = ""
    wire: int = 0  # what AX 0.3 and earlier say in its place. They have to be told why they are refused
    token: Word | None = None
    alias: Word | None = None
    team: Line = ""  # the person's, from the nearest ax.toml


class Watch(Operation[None], allowed=Who.ANYONE):
    """From now on, push `Changed`."""


# Names and launches.


class Enroll(Operation["results.Enrolled"], allowed=Who.ANYONE):
    """An agent may take only a name that is new, or that it has started before."""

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
    options: results.Options | None = None
    earlier_paths: tuple[Line, ...] = ()  # of this very folder
    resumes_elsewhere: bool = False  # its harness can take a conversation to another folder
    needs_same_path: bool = False  # its harness does not find a conversation through a link
    headless: bool = False  # `process` is its keeper
    ends_with: tuple[Pid, Word] | None = None  # a headless agent is stopped and forgotten once this process has ended


class Leave(Operation[None], allowed=Who.LAUNCH):
    """End the caller's launch, though its process lives on."""

    failure: Line = ""  # why the harness could not be started


class Keep(Operation["results.Keeping"], allowed=Who.LAUNCH):
    """A keeper asks what to do. While its harness `is_running`, this is answered only once that is to end."""

    is_running: bool


class Dismiss(Operation[None], allowed=Who.ANYONE):
    """Stop and forget a headless agent that `ends_with` a process, now. Answered once it has gone."""

    name: Word


class Agents(Operation["results.Listing"], allowed=Who.ANYONE):
    detail: bool = False
    everyone: bool = False


class Sessions(Operation["list[results.SavedSession]"], allowed=Who.ANYONE):
    """Those of these names, or else all. An agent may name none, and gets those that it has started."""

    names: Names | None = None


class Approval(Operation["results.TeamApproval | None"], allowed=Who.PERSON):
    """What the person last agreed to run for this team. With `approve`, they agree to that."""

    team: Word
    approve: results.TeamApproval | None = None


class SetRole(Operation["results.RoleSet"], allowed=Who.PERSON, op="role"):
    name: Word
    role: Line


class SetPolicy(Operation["results.PolicySet"], allowed=Who.PERSON, op="policy"):
    name: Word
    policy: states.Policy


class Allow(Operation["results.Allowed"], allowed=Who.PERSON):
    sender: Word
    recipient: Word
    revoke: bool = False


class Rebind(Operation["results.Rebound"], allowed=Who.ANYONE):
    name: Word


class Forget(Operation["results.Forgotten"], allowed=Who.PERSON, repeatable=False):
    name: Word


class Reserve(Operation["results.Spawned"], allowed=Who.SPEAKER):
    id: LaunchId
    origin: Line  # the terminal's pane, which has the budget when no agent asks
    harness: Word
    name: Word
    cwd: Line
    args: tuple[str, ...] = ()
    own: bool = False  # the person's own launch: it may resume a conversation, and spends no budget


class Opened(Operation["results.Spawned"], allowed=Who.ANYONE):
    id: LaunchId
    phase: Phase
    pane: Line = ""
    note: Line = ""


class Reservations(Operation["list[results.Spawned]"], allowed=Who.ANYONE):
    name: Word | None = None


# Mail. A target is passed on as it was typed, as only the broker can say which names come near a wrong one.


class Send(Operation["results.Sent | results.SentToSeveral"], allowed=Who.SPEAKER, keyed_by="client_message_id"):
    target: Line
    text: str
    client_message_id: Word | None = None
    ttl_seconds: Span | None = None
    awaited: bool = False  # the caller is about to wait for the reply
    gather: bool = False
    joins: Word | None = None  # the person steps into the thread of this message
    expect_reply: bool = False
    urgent: bool = False
    is_piped: bool = False  # so the text may be over `message_bytes`


class Reply(Operation["results.Sent"], allowed=Who.SPEAKER, keyed_by="client_message_id"):
    message_id: Word
    text: str
    outcome: states.ReplyOutcome | None = None
    client_message_id: Word | None = None
    expect_reply: bool = False
    urgent: bool = False
    is_piped: bool = False  # so the text may be over `message_bytes`


class Get(Operation["results.Letter | results.Sent | results.NoMail"], allowed=Who.SPEAKER, keyed_by="key"):
    """`Sent` is for a message whose text is withheld. The same `key` gives the same message again."""

    message_id: Word | None = None
    thread: bool = False
    offset: Count = 0  # of the first character that is wanted
    key: Word = ""


class Receive(Operation["results.Letter"], allowed=Who.SPEAKER):
    """Answered once there is unseen mail. The same `key` gives the same message again."""

    key: Word


class Ack(Operation["results.Acknowledged"], allowed=Who.SPEAKER):
    message_id: Word


class Track(Operation["results.Timeline"], allowed=Who.SPEAKER):
    message_id: Word


class Wait(Operation["results.Progress"], allowed=Who.SPEAKER):
    """Answered once it has an answer or a question, is finished, or has other than `seen` events or a new reason."""

    message_id: Word
    seen: Count = 0
    reason: str | None = None
    takes_remarks: bool = False  # the caller shows the replies that do not end it, so they need not come as mail


class Log(Operation["list[results.LogEntry]"], allowed=Who.SPEAKER):
    """The newest `limit` matches, or with `after` the oldest. Either way they come oldest first."""

    message_id: Word | None = None
    agent: Word | None = None
    thread: Word | None = None
    statuses: tuple[states.Status, ...] = ()
    since: float | None = None
    until: float | None = None
    search: Line | None = None
    team: Word | None = None
    before: Count | None = None  # a position
    after: Count | None = None
    characters: Count | None = None  # of each text, if not all
    limit: PageSize = 50


class Outstanding(Operation["results.Outstanding"], allowed=Who.SPEAKER):
    """The caller's own open requests, both ways."""


class Pending(Operation["list[results.OpenRequest]"], allowed=Who.SPEAKER):
    """A page of them, oldest first. Each takes work to explain, and no other call may have to wait for thousands."""

    name: Word | None = None
    after: Word | None = None  # the last of the page before
    limit: PageSize = 100


class Recent(Operation["results.Recent"], allowed=Who.PERSON):
    """The requests that have ended, and the tokens that were used."""

    since: float
    limit: PageSize = 100


class Cost(Operation["results.Cost"], allowed=Who.SPEAKER):
    """Of a request that has ended. Answered once the turn that ended it has, too."""

    message_id: Word


class Cancel(Operation["results.Acknowledged"], allowed=Who.SPEAKER):
    message_id: Word


class Forward(Operation["results.Sent"], allowed=Who.PERSON, repeatable=False):
    message_id: Word
    target: Word


class Resolve(Operation["results.Sent"], allowed=Who.PERSON, repeatable=False):
    message_id: Word
    action: Literal["retry", "abandon"]


class Interrupt(Operation["results.Interrupted"], allowed=Who.PERSON, repeatable=False):
    name: Word
    text: str | None = None
    is_piped: bool = False


class AnswerDialog(Operation["results.Answered"], allowed=Who.PERSON, repeatable=False):
    """With "yes, once", or with "no" and the reason `denial`. No script may."""

    dialog: Word
    denial: Line | None = None


# A waker's. After `Lease`, it waits for no answer.


class Lease(Operation["results.Grant"], allowed=Who.LAUNCH):
    commands: tuple[sessions.Command, ...] = ()  # that its session obeys


class Report(Operation[None], allowed=Who.LAUNCH):
    epoch: Count
    view: sessions.View
    process: tuple[Pid, Word] | None = None  # the harness itself, where a wrapper was launched
    milestones: tuple[sessions.Milestone, ...] = ()


class Receipt(Operation[None], allowed=Who.LAUNCH):
    epoch: Count
    attempt: AttemptId
    outcome: states.Outcome


class Done(Operation[None], allowed=Who.LAUNCH):
    """The result of a command."""

    epoch: Count
    id: Count
    result: sessions.Result


class Edited(Operation[None], allowed=Who.LAUNCH):
    """The harness has changed these files. Each path is absolute, with no symbolic link in it."""

    epoch: Count
    paths: Paths


class Warned(Operation[None], allowed=Who.LAUNCH):
    """What came of the warnings that a waker was lent."""

    epoch: Count
    ids: list[Count]
    given: bool  # to the model. If not, they go on waiting


# Work on branches. A member's checker speaks as the person, so no agent can make up its facts.


class Workers(Operation["list[work.Worker]"], allowed=Who.ANYONE):
    pass


class SetUp(Operation[None], allowed=Who.PERSON):
    """Try a member's failed `setup` again."""

    name: Word


class NextJob(Operation["work.Job | None"], allowed=Who.PERSON):
    name: Word


class Checking(Operation[bool], allowed=Who.PERSON):
    """How far a job has got. False if its commands are no longer wanted."""

    name: Word
    job: Word
    line: Line


class HasRested(Operation[bool], allowed=Who.PERSON):
    """Whether the member has done nothing since its job was begun."""

    name: Word


class Checked(Operation[None], allowed=Who.PERSON):
    name: Word
    job: Word
    facts: work.Work
    is_sound: bool  # if not, an answer goes back to the member, and a setup has failed


# Other machines.


class Link(Operation[None], allowed=Who.PERSON, needs_links=True):
    """Make or change a link. None leaves a thing as it is. With `only_check`, nothing is stored."""

    name: Word
    route: links.Route | None = None
    mailbox: MailboxId | None = None
    dialling: links.Dialling | None = None
    share: Line | None = None
    only_check: bool = False


class Unlink(Operation["links.Unlinked"], allowed=Who.PERSON, repeatable=False, needs_links=True):
    name: Word


class Links(Operation["list[links.LinkInfo]"], allowed=Who.ANYONE):
    pass


class FindRoute(Operation["links.LinkFacts"], allowed=Who.PERSON, op="route", needs_links=True):
    """How a link is reached. With `trouble`, it is answered once the link's stamp is no longer `stamp`."""

    name: Word
    trouble: Line = ""  # why its gateway cannot connect
    stamp: str = ""


class Carry(Operation[None], allowed=Who.PERSON, needs_links=True):
    """A gateway has connected. From now on, this connection alone may collect the link's packets."""

    name: Word
    members: Names | None = None  # the machines that a hub knows


class Collect(Operation["list[links.Departure]"], allowed=Who.PERSON, needs_links=True):
    """Answered once there are packets to send."""

    name: Word


class Relay(Operation[None], allowed=Who.PERSON, needs_links=True):
    """What a gateway has received. With no packets, it says that the link is alive."""

    name: Word
    packets: tuple[links.Arrival, ...] = ()
