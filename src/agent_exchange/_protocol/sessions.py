"""What a harness's session tells the broker, and what the broker may ask it to do."""

from enum import StrEnum
from typing import TypedDict

from .states import State

# A command that has had no result for this long has failed. Whoever waits for the waker has to wait longer.
COMMAND_SECONDS = 6


class Level(StrEnum):
    """How much a permission mode lets an agent do without the person. Mail towards a higher level needs consent."""

    CONFINED = "confined"  # read-only, or plan
    ORDINARY = "ordinary"  # the harness's default, and the modes that accept edits
    UNGUARDED = "unguarded"  # no dialogs and no sandbox

    def exceeds(self, other: "Level") -> bool:
        return list(Level).index(self) > list(Level).index(other)


class Shown(TypedDict, total=False):
    """What an adapter says of its session."""

    conversation: str | None  # the one on screen: None if unknown, and "" for a blank screen
    background: bool  # a command or a subagent of its own is running, which may outlive the turn
    tools: bool  # AX's MCP server is loaded
    problem: str  # why it cannot be woken, and the remedy
    deferred: str  # why a wake has to wait, as a sentence
    steers: bool  # an urgent wake can join the running turn, whatever `deferred` says
    takes_warnings: bool  # the session can add a warning to a running turn: see `Link.take_warnings`
    unconfirmed: str  # why a receipt may be late, as a sentence
    permission_mode: str
    level: Level  # of that mode. Without it, the agent counts as ordinary
    folder: str  # where the conversation on screen works, which may be a worktree that the harness made
    continues: str  # the conversation whose task the one on screen carries on with. A name on it follows


class Dialog(TypedDict):
    """What a harness asks the person."""

    id: str  # new each time that it asks
    tool: str  # empty where the harness does not say
    detail: str  # the whole command, path or question
    answerable: bool  # it is a request for permission that AX can answer


class Tokens(TypedDict):
    """As the harness reports them."""

    input: int  # all of it, with what came from the provider's cache
    cached: int
    output: int  # with the reasoning


class Meter(Tokens):
    """A waker's running total, so that a lost report loses nothing."""

    id: int


class View(Shown, total=False):
    state: State  # idle, busy or waiting. The waker works it out from the turns
    dialog: Dialog  # the first that is open
    last_words: str  # between turns
    meter: Meter


class Ending(StrEnum):
    """How a turn ended."""

    COMPLETED = "completed"
    FAILED = "failed"  # the model's provider gave no answer, and the harness has stopped trying
    INTERRUPTED = "interrupted"  # by the person


class Cause(StrEnum):
    """Why a turn failed."""

    RATE_LIMIT = "rate_limit"
    USAGE_LIMIT = "usage_limit"  # of a plan, for hours or days
    SIGN_IN = "sign_in"
    BILLING = "billing"
    PROVIDER = "provider"  # any other error
    SILENCE = "silence"  # a harness that does not report its retries has said nothing for a long time
    # The same turn would fail in the same way, however long AX waited.
    POLICY = "policy"  # the provider refuses this request
    CONTEXT = "context"  # the conversation is too long
    MODEL = "model"  # there is no such model
    HOOK = "hook"  # one of the person's hooks denies the turn

    @classmethod
    def of_status(cls, http_status: int | None) -> "Cause":
        return {429: cls.RATE_LIMIT, 401: cls.SIGN_IN, 403: cls.SIGN_IN, 402: cls.BILLING}.get(
            http_status or 0, cls.PROVIDER
        )


class Milestone(TypedDict, total=False):
    """The end of a turn, long retries or a compaction. A report repeats the latest, so no lost connection loses one."""

    number: int  # higher than that of any earlier one
    ending: Ending
    cause: Cause
    detail: str  # the harness's own words for the failure
    resets_at: float  # when a limit ends, in seconds since 1970
    retrying: bool  # with FAILED: the provider keeps failing, but the turn goes on, and its own ending will follow
    compacted: bool


class Command(StrEnum):
    TELL = "tell"  # show the person a line
    INTERRUPT = "interrupt"  # end the running turn
    APPROVE = "approve"  # answer a dialog with "yes, once"
    DENY = "deny"  # answer it with "no", and a reason


class Result(StrEnum):
    """What came of a command."""

    DONE = "done"
    DELAYED = "delayed"  # it takes effect once the running tool has ended
    NEEDLESS = "needless"  # no turn was running, or the dialog had closed
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
