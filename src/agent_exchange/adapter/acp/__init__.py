"""For a harness that speaks the Agent Client Protocol on its standard input and output. Such a harness is headless."""

from collections.abc import Collection
from typing import ClassVar

from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.sessions import Command

from .._arguments import Arguments
from .._harness import Harness, Intent, Plan
from .._launch import Launch
from .._session import Link, Session

# For a hook, where the harness would take `ASK_TO_SPAWN` for a no, and tell its model that the person had said so.
DENY_SPAWN = {
    "permissionDecision": "deny",
    "permissionDecisionReason": "spawn_unapproved: a launch needs the person's approval, which cannot be asked for "
    "here. Ask the person to run `ax spawn` in a terminal of their own.",
}
_OPENING = "acp.json"


def word_denial(reason: str) -> str:
    return f"The person denied your last request for permission. {reason}".strip()


class AcpHarness(Harness):
    """Subclass this, and `acp.session.AcpSession` where the harness has ways of its own."""

    route = "the Agent Client Protocol"
    has_terminal = False
    instructed_at_launch = True  # see `AcpSession.needs_instructions`
    commands: ClassVar[Collection[Command]] = (Command.INTERRUPT,)
    # The arguments that make `command` speak the protocol.
    acp_arguments: ClassVar[tuple[str, ...]] = ()
    # The only options that it obeys in that mode, if it would pass over others in silence.
    obeyed: ClassVar[Collection[str] | None] = None

    def check(self, arguments: Arguments) -> Intent:
        if self.obeyed and (other := next((flag for flag in arguments.flags if flag not in self.obeyed), None)):
            raise UsageError(
                f"a headless {self.title} is not known to obey {other}. Put that in its own settings, or launch it "
                f"in a terminal. It takes: {' '.join(sorted(self.obeyed))}"
            )
        if sum(map(len, arguments.options())) < len(arguments.words):
            raise UsageError("a headless agent takes only options. Launch it in its folder, and send its task as mail.")
        return Intent(resumes=True)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        launch.write(_OPENING, {"conversation": conversation, "words": arguments.words})
        return self.plan_server(launch, arguments)

    def plan_server(self, launch: Launch, arguments: Arguments) -> Plan:
        """Like `plan`. The conversation is opened through the protocol."""
        return Plan([*self.acp_arguments, *arguments.words])

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import AcpSession

        return AcpSession(launch, link, self)

    def opening(self, launch: Launch) -> tuple[str | None, Arguments]:
        """The conversation and the arguments that `plan` was given."""
        saved = launch.read(_OPENING)
        arguments = Arguments(saved["words"], self.valued, self.optional, self.variadic, self.switches)
        return saved["conversation"], arguments
