"""Claude Code with no terminal: `claude -p`, with its input held open. Mail still goes in by the inbox."""

from pathlib import Path

from agent_exchange.adapter import Arguments, Intent, Launch, Link, Plan, Session, UsageError

from . import Claude
from .session import ROUTE_VARIABLE

_STREAMING = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-prompt-tool=stdio",
]
_REFUSED = {
    **dict.fromkeys(
        ("-p", "--print", "--input-format", "--output-format", "--json-schema", "--permission-prompt-tool"),
        "AX itself handles the input and output of a headless agent.",
    ),
    **dict.fromkeys(("--ide", "--remote-control"), "it needs a terminal, which a headless agent does not have."),
    "--no-session-persistence": "a headless agent goes on with its saved conversation each time that it wakes.",
}


class HeadlessClaude(Claude):
    has_terminal = False
    bridge_remedy = ""

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if arguments.has_prompt:
            raise UsageError("a headless agent takes no opening prompt. Send it its task with `ax ask` or `ax send`.")
        return super().check(arguments)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from .trust import restrictions

        options, warnings = restrictions(Path(launch.workspace), arguments)
        plan = super().plan(launch, arguments.with_options(options), conversation)
        environment = {**plan.environment, ROUTE_VARIABLE: "inbox"}  # a Channel has to be confirmed on the screen
        return Plan([*_STREAMING, *plan.arguments], environment, warnings=[*plan.warnings, *warnings])

    def session(self, launch: Launch, link: Link) -> Session:
        from .streamed import StreamedSession

        return StreamedSession(launch, link)

    def hold(self, launch: Launch) -> None:
        from .relay import hold

        hold(launch)
