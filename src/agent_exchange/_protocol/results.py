"""What the broker answers. The tools and `--json` print these keys as they are, so none is ever renamed."""

from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict

from .phases import Phase
from .sessions import Dialog, Tokens
from .states import Policy, ReplyOutcome, State, Status
from .work import Work, WorkSettings

if TYPE_CHECKING:
    from .links import LinkInfo

TEXT_GOES_ON = "The text goes on. Before you act, call get_message with this message_id and offset=next_offset."
TOO_LONG_TO_GATHER = "It is too long to come with the others. Read it with get_message."


class BrokerInfo(TypedDict):
    pid: int
    version: str
    rank: list[int]
    troubles: NotRequired[list[str]]  # what keeps failing in the background


class Options(TypedDict, total=False):
    """The harness's own arguments that a resume repeats."""

    kept: list[list[str]]  # each flag with its values
    secret: list[str]  # the flags that were not stored, as their values may hold a secret
    variables: list[str]  # the names of the variables that were set, of those that can restrict the harness
    exact: bool  # absent where a flag in `kept` may have lost its value


class SavedSession(TypedDict):
    """What it takes to resume, stop or find an agent."""

    address: str
    harness: str
    is_attached: bool
    is_headless: bool
    workspace: str
    folder: str  # where it really works
    options: Options
    role: str
    branch: str
    has_conversation: bool
    state: State
    ready: bool
    launch: str | None  # while it runs


class Terms(TypedDict):
    """What a team's file says of one member, for the broker to apply."""

    address: str
    fallback: NotRequired[str]  # an address
    tokens_per_day: NotRequired[int]
    pool: NotRequired[str]  # the address that stands for it and its like
    fresh: NotRequired[bool]
    work: NotRequired[WorkSettings]


class TeamApproval(TypedDict):
    file: str
    digest: str
    members: list[Terms]


class RoleSet(TypedDict):
    name: str
    role: str


class Enrolled(TypedDict):
    name: str
    conversation: str | None
    earlier: NotRequired[str | None]  # the id of the launch that this one replaces
    role: NotRequired[str]
    earlier_options: NotRequired[Options]  # with which this conversation was last launched
    held: NotRequired[str]  # what the person should know of mail that was for this name in another project
    moved: NotRequired[bool]  # the conversation is to be taken to the launch's folder


class Keeping(TypedDict):
    """What a keeper is to do."""

    step: Literal["run", "sleep", "leave"]
    conversation: NotRequired[str | None]  # to reopen
    branch: NotRequired[str]  # of a `fresh` member, from which each thread's branch has its name
    thread: NotRequired[str]
    base: NotRequired[str]  # from which that branch starts, if the person has approved a `[work]`
    failure: NotRequired[str]  # why it is to leave, if its harness is at fault


# `with` is the other agent. `kind` is "overwrite" in one checkout, and "merge_conflict" in two worktrees.
Collision = TypedDict("Collision", {"path": str, "with": str, "kind": str})


class AgentInfo(TypedDict):
    name: str
    harness: str
    state: State
    ready: bool
    workspace: str
    note: NotRequired[str]
    role: NotRequired[str]
    branch: NotRequired[str]
    files: NotRequired[list[str]]  # that it has edited lately
    collisions: NotRequired[list[Collision]]
    shares_checkout: NotRequired[list[str]]  # with these running agents
    # The rest is for people. A model is spared the tokens.
    team: NotRequired[str]
    headless: NotRequired[bool]
    members: NotRequired[list[str]]  # of a pool
    state_since: NotRequired[str]
    unused: NotRequired[bool]  # it has no conversation and no unfinished mail
    backlog: NotRequired[int]
    backlog_since: NotRequired[str]
    policy: NotRequired[Policy]
    permission_mode: NotRequired[str]
    failure: NotRequired[str]  # why its last turn failed, as a `Cause`
    resets_at: NotRequired[str]  # when the limit that it has met ends
    dialog: NotRequired[Dialog]
    last_words: NotRequired[str]
    running: NotRequired[str]  # `setup` or `check`, with the last line that it has printed
    tokens: NotRequired[Tokens]  # in the last 24 hours
    turn_tokens: NotRequired[Tokens]  # of its latest turn
    machine: NotRequired[str]  # if it is on another
    stale: NotRequired[bool]  # that machine is away, so the agent's state is not known


class Listing(TypedDict):
    you: str
    agents: list[AgentInfo]
    more: NotRequired[int]
    links: NotRequired[list["LinkInfo"]]


class PolicySet(TypedDict):
    name: str
    policy: Policy


class Allowed(TypedDict):
    sender: str
    recipient: str
    allowed: bool
    released: int  # messages


class Rebound(TypedDict):
    name: str
    moved: bool


class Forgotten(TypedDict):
    name: str
    refused: int


class Spawned(TypedDict):
    name: str
    phase: Phase
    ready: bool
    launches_left: int
    pane: NotRequired[str]
    note: NotRequired[str]
    created: NotRequired[bool]  # only from `reserve`: the caller is the one to open the pane


class Sent(TypedDict):
    message_id: str
    status: Status
    note: NotRequired[str]


class SentCopy(Sent):
    target: str


class SentToSeveral(TypedDict):
    messages: list[SentCopy]


class Answer(TypedDict):
    target: str
    re: str  # the start of the request
    message_id: NotRequired[str]  # of the reply
    outcome: NotRequired[ReplyOutcome]
    text: NotRequired[str]
    work: NotRequired[Work]
    error: NotRequired[str]
    note: NotRequired[str]


class Acknowledged(TypedDict):
    status: Status
    note: NotRequired[str]


class Interrupted(TypedDict):
    name: str
    result: str  # a `Result`
    message_id: NotRequired[str]


class Answered(TypedDict):
    name: str
    dialog: str
    approved: bool


class Awaited(TypedDict):
    message_id: str
    target: str
    status: Status
    preview: str
    reason: NotRequired[str]
    progress: NotRequired[str]  # the text of the last reply with the outcome `working`


class Owed(TypedDict):
    message_id: str
    sender: str
    preview: str


class Outstanding(TypedDict):
    awaiting: list[Awaited]
    owed: list[Owed]


class Briefing(Outstanding):
    you: str
    role: NotRequired[str]


class OpenRequest(Awaited):
    sender: str
    sent_at: str
    step: NotRequired[Literal["checking", "mending"]]  # once its recipient has said `done` of work on a branch
    tokens: NotRequired[Tokens]


class EndedRequest(TypedDict):
    message_id: str
    sender: str
    target: str
    preview: str
    ended_at: str
    ending: str  # done, declined, cancelled or failed
    answer: NotRequired[str]  # its start
    work: NotRequired[Work]  # of that answer
    reason: NotRequired[str]  # if there is no answer
    tokens: NotRequired[Tokens]


class Spending(TypedDict, total=False):
    """Without what a harness does not report."""

    input: int
    cached: int
    output: int
    agents: dict[str, Tokens]
    teams: dict[str, Tokens]


class Recent(TypedDict):
    ended: list[EndedRequest]  # newest first
    more_ended: int
    tokens: Spending


class Cost(TypedDict, total=False):
    tokens: Tokens


class Said(TypedDict):
    sender: str
    text: str


class Handover(TypedDict):
    """What an agent is told of a request that it takes over."""

    name: str  # of the agent that had it
    folder: str
    branch: NotRequired[str]
    progress: NotRequired[str]
    thread: NotRequired[list[Said]]


class Step(TypedDict):
    event: str
    at: str


class Timeline(TypedDict):
    message_id: str
    status: Status
    events: list[Step]
    reason: NotRequired[str]
    request: NotRequired[str]  # open, answered, cancelled or failed
    progress: NotRequired[str]


class Letter(TypedDict):
    message_id: str
    sender: str
    text: str
    sent_at: str
    in_reply_to: NotRequired[str]
    re: NotRequired[str]  # the start of the message that this answers
    outcome: NotRequired[ReplyOutcome]
    work: NotRequired[Work]  # what AX itself has seen on the member's branch
    late: NotRequired[bool]  # the request that it answers had ended
    expects_reply: NotRequired[bool]
    urgent: NotRequired[bool]
    also_to: NotRequired[list[str]]
    also_to_more: NotRequired[int]  # how many of them are not named
    answers: NotRequired[list[Answer]]
    taken_over_from: NotRequired[Handover]
    in_place_of: NotRequired[str]  # the agent that was asked, whose fallback has written this reply
    briefing: NotRequired[Briefing]
    warnings: NotRequired[list[str]]  # from AX, about shared files
    note: NotRequired[str]
    thread: NotRequired[list["Letter"]]
    next_offset: NotRequired[int]  # the text goes on from this character
    already_fetched: NotRequired[bool]
    unread: NotRequired[int]  # other messages that wait for its reader
    remaining: NotRequired[int]


class NoMail(TypedDict):
    remaining: int


class Failure(TypedDict):
    error: str
    message: str


class Progress(Timeline):
    reply: NotRequired[Letter]  # that has ended it, or that asks a question
    remarks: NotRequired[list[Letter]]  # the latest replies with the outcome `working` or `info`
    failure: NotRequired[Failure]  # no reply is to come
    note: NotRequired[str]  # the part of the reason that a waiter should hear at once


class LogEntry(Timeline):
    sender: str
    recipient: str
    text: str
    sent_at: str
    thread_id: str
    position: int  # in this mailbox's history
    is_cut: NotRequired[bool]  # only the start of its text was asked for
    stuck: NotRequired[bool]  # it will not move unless the person acts
    needs_consent: NotRequired[bool]  # it is held until the person runs `ax allow`
    came_with_wake: NotRequired[bool]  # its reader had the text with no fetch
    outcome: NotRequired[ReplyOutcome]
    work: NotRequired[Work]
    late: NotRequired[bool]
    urgent: NotRequired[bool]
    in_reply_to: NotRequired[str]


class OpenWake(TypedDict):
    attempt: str
    conversation: str
    epoch: int  # of the lease that it was offered to
    status: Status


class Grant(TypedDict):
    epoch: int
    conversation: str | None
    unsettled: list[OpenWake]
