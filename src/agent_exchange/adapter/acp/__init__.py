"""For a harness that speaks the Agent Client Protocol on its standard input and output. Such a harness is headless."""

from typing import ClassVar

from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.sessions import Command

from .._arguments import Arguments
from .._harness import Harness, Intent, Plan
from .._launch import Launch
from .._session import Link, Session

_OPENING = "acp.json"


class AcpHarness(Harness):
    """Subclass this, and `acp.session.AcpSession` where the harness has ways of its own."""

    route = "the Agent Client Protocol"
    has_terminal = False
    instructed_at_launch = True  # with the first prompt, as many agents drop a server's instructions
    commands = (Command.INTERRUPT,)
    # The arguments that make `command` speak the protocol.
    acp_arguments: ClassVar[tuple[str, ...]] = ()

    def check(self, arguments: Arguments) -> Intent:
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
