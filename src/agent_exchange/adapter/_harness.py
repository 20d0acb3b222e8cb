"""The part of an adapter that runs at launch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from agent_exchange._protocol.instructions import NOT_FOR_SUBAGENTS
from agent_exchange._protocol.sessions import Command

from ._arguments import Arguments
from ._launch import Launch
from ._session import Link, Session

# An adapter pre-approves these, and never the spawn tool.
MESSAGING_TOOLS = (
    "list_agents",
    "send_message",
    "reply",
    "get_message",
    "ack_message",
    "delivery_status",
    "cancel_message",
)
SPAWN_TOOL = "spawn_agent"
# What a hook answers before an AX tool runs, in the form that several harnesses share.
DENY_SUBAGENT = {"permissionDecision": "deny", "permissionDecisionReason": NOT_FOR_SUBAGENTS}
ASK_TO_SPAWN = {"permissionDecision": "ask", "permissionDecisionReason": "AX opens a new agent only if you approve."}


class Intent(NamedTuple):
    """What a command line asks for, as far as AX needs to know."""

    resumes: bool  # it chooses no conversation, so the name's own is reopened
    workspace: str = "."


class Plan(NamedTuple):
    """The arguments that the harness is run with, and what is added to its environment."""

    arguments: list[str]
    environment: Mapping[str, str] = {}
    executable: str = ""  # in place of the one on the PATH
    warnings: Sequence[str] = ()  # for the person, before the harness starts


class Harness:
    """Subclass this, and name the class in the entry-point group `agent_exchange.harnesses`.

    Every bridge loads the class, so its module should import little. `session` can import the rest.
    """

    title: ClassVar[str]
    command: ClassVar[str]
    install: ClassVar[str]  # the command that installs or upgrades it
    oldest: ClassVar[str]  # an older version is refused
    tested: ClassVar[str]  # a newer one is tried
    route: ClassVar[str]  # how it is woken, in a few words

    valued: ClassVar[Collection[str]] = ()
    optional: ClassVar[Collection[str]] = ()
    variadic: ClassVar[Collection[str]] = ()
    # AX cannot tell whether the word after a flag that is in none of these is its value, and does not resume by itself.
    switches: ClassVar[Collection[str]] = ()
    # Options whose values may hold a secret, and are not stored. None stands for all.
    confidential: ClassVar[Collection[str] | None] = None
    # A relaunch by hand keeps each earlier option but these, which cannot restrict it: `--flag` or `--flag=value`.
    unrestricting: ClassVar[Collection[str]] = ()
    # Groups of flags that set the same thing, so that to type one is to replace the others.
    rivals: ClassVar[Collection[Collection[str]]] = ()
    # Variables that can restrict it. An agent that had one is not resumed without it.
    restricting_variables: ClassVar[Collection[str]] = ()
    # Options that a resume must not repeat, such as an opening prompt. `check` shows which choose a conversation.
    once_only: ClassVar[Collection[str]] = ()
    # A signal ends it with its terminal still raw, so `ax stop` has to put that back.
    leaves_terminal_raw: ClassVar[bool] = False
    # It can resume a conversation in another folder than the one where that began. See `Launch.has_moved`.
    resumes_elsewhere: ClassVar[bool] = False
    # It files a conversation under its folder's real path, so after a rename not even a link leads to it.
    needs_same_path: ClassVar[bool] = False
    # With one of these flags or subcommands the harness runs as if AX were not there.
    passthrough: ClassVar[Collection[str]] = ("-h", "--help", "--version")
    # The variables that locate its login and settings. A spawned peer gets them, so none may hold a secret.
    settings_variables: ClassVar[Collection[str]] = ()
    # The prefixes of the variables that can choose its provider or account. With none, any provider's can.
    providers: ClassVar[Collection[str]] = ()
    # In these permission modes nothing can make it ask the person, so its model may not spawn.
    unasking_modes: ClassVar[Collection[str]] = ()
    # False if AX cannot tell whether it asks in any mode.
    asks_before_spawn: ClassVar[bool] = True
    # The harness cuts a longer tool result short, so `get_message` gives a long text in parts.
    result_bytes: ClassVar[int | None] = None
    # Its plan gives the model `Launch.instructions`, and it would pass the server's on as well.
    instructed_at_launch: ClassVar[bool] = False
    # For a harness that takes a wake only from its own MCP server. Its session is a `BridgeSession`.
    wakes_from_bridge: ClassVar[bool] = False
    # What the person can do when that bridge has died.
    bridge_remedy: ClassVar[str] = ""
    # What its session can be told to do. Each is the `Session` method of the same name.
    commands: ClassVar[Collection[Command]] = (Command.TELL,)
    # It obeys `Launch.wants_text_with_wake`, so `ax doctor` reports a text that was fetched all the same.
    offers_text_with_wake: ClassVar[bool] = False
    # The adapter that runs it with no terminal, as `module:class`. Its plan is started with `Launch.pipes`.
    headless: ClassVar[str] = ""
    # False in such an adapter, and in that of a harness which AX can only run headless.
    has_terminal: ClassVar[bool] = True

    def check(self, arguments: Arguments) -> Intent:
        """Raise `UsageError` for what cannot work. Nothing has been started or stored yet."""
        raise NotImplementedError

    def may_store(self, option: Arguments) -> bool:
        """Whether this one option's values are free of secrets."""
        return self.confidential is not None and not option.find(*self.confidential)

    def subject(self, option: Arguments) -> str:
        """What this one option sets: its flag, or as in `-c KEY=` for a flag that sets many things. It is stored."""
        return option.flags[0]

    def should_replace(self, conversation: str) -> bool:
        """True to give the name a fresh conversation in place of this one, which must be known to be empty."""
        return False

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        """Write files, start a backend, and say how to run the harness. `conversation` is to be reopened."""
        raise NotImplementedError

    def session(self, launch: Launch, link: Link) -> Session:
        raise NotImplementedError

    def hold(self, launch: Launch) -> None:
        """For a headless harness that `wakes_from_bridge`: serve `launch.pipes` in the keeper, until they close."""
        raise NotImplementedError

    def sandbox(self, launch: Launch, arguments: Arguments) -> list[str]:
        """The words that run a command in its sandbox, with leave to write the working folder. Empty if it has none."""
        return []

    def diagnose(self) -> Iterable[str]:
        """For `ax doctor`: what in the person's settings would keep mail from it here, each with its remedy."""
        return ()

    def result_limit(self, launch: Launch) -> int | None:
        """`result_bytes`, or less if the person's settings say so."""
        return self.result_bytes

    def admit_bridge(self, launch: Launch) -> bool:
        """Called as each bridge starts. False if a nested copy of the harness started it: it then has no tools."""
        return True

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        """The conversation that made a tool call, if the call's `_meta` says."""
        return None

    def is_subagent(self, launch: Launch, meta: Mapping[str, Any]) -> bool:
        """Whether a tool call comes from a subagent. Mail is for the main agent, so such a call is refused."""
        return False

    def run_hook(self, launch: Launch) -> int:
        """What `launch.hook_command` does, for a harness that runs commands as hooks. Returns the exit code."""
        raise NotImplementedError
