"""`ax inbox`. What draws the console is loaded only once it has to."""

import sys

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._client import Client
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.operations import About


def inbox(words: list[str]) -> int:
    Parser("inbox", "", "ax inbox", about="Looking moves no mail. Press ? for its keys.", reports=False).read(words)
    check_terminal()
    with speaker(in_team=False) as client:
        open_console(client)
    return DONE


def check_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the console needs a terminal. In a script, use `ax log --json`.")


def open_console(client: Client) -> None:
    from .app import Inbox

    client.call(About())  # a problem is easier to read before the screen is taken over
    Inbox(client, client.twin()).run()
