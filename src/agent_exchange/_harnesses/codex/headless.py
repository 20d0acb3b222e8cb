"""Codex with no terminal: its app server on standard input and output, with the waker as its only client."""

import atexit
import os
from contextlib import suppress

from agent_exchange.adapter import Arguments, Intent, Launch, Link, Plan, Session, UsageError

from . import KEY_VARIABLE, OPENING, Codex

_REFUSED = {
    **dict.fromkeys(("-i", "--image"), "a headless agent has no opening prompt. Name the file in its task."),
    **dict.fromkeys(
        ("--oss", "--local-provider"),
        "only Codex's TUI sets a local provider up. Pass `-c model_provider=ollama` or `lmstudio`, and --model.",
    ),
}


class HeadlessCodex(Codex):
    has_terminal = False

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if flag := next((flag for flag in arguments.flags if not arguments.knows(flag)), None):
            raise UsageError(f"AX cannot pass {flag} on to a headless Codex. Give that setting with -c KEY=VALUE.")
        if arguments.has_prompt:
            raise UsageError(
                "a headless agent takes no opening prompt or subcommand. Send it its task with `ax ask` or `ax send`."
            )
        return super().check(arguments)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from . import flags
        from .launching import backend_options

        # Never a folder for a new thread: Codex would take that for the person's trust, and save it in their settings.
        opening = flags.permissions(arguments) | {"model": arguments.value("-m", "--model")}
        if conversation:
            opening |= {"threadId": conversation, "excludeTurns": True, "cwd": launch.workspace}
        if arguments.find("--dangerously-bypass-hook-trust"):
            opening["config"] = {"bypass_hook_trust": True}
        launch.write(OPENING, opening)
        words = ["app-server", *backend_options(launch, arguments, needs_server=True)]
        if os.environ.get(KEY_VARIABLE):
            words += flags.override("cli_auth_credentials_store", "ephemeral")
        return Plan(words)

    def session(self, launch: Launch, link: Link) -> Session:
        from .piped import PipedSession

        return PipedSession(launch, link)

    def admit_bridge(self, launch: Launch) -> bool:
        atexit.register(_leave_process_group)
        return super().admit_bridge(launch)


def _leave_process_group() -> None:
    """As it ends, Codex waits 2 s for a server's group to be empty, and meanwhile does not reap the server."""
    with suppress(OSError):
        os.setpgid(0, os.getpgid(os.getppid()))
