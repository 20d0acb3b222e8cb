"""`ax inbox`: open the console, once the broker is known to answer."""

import sys

from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.errors import UsageError

from .catalog import DONE
from .parsing import Parser


def run(words: list[str]) -> int:
    Parser("inbox", "", "ax inbox", about="Looking moves no mail. Its keys are on its last line.", reports=False).read(
        words
    )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the console needs a terminal. In a script, use `ax log --json`.")
    from .console.app import Inbox

    with speaker(in_team=False) as client:
        client.greeting()  # a problem is easier to read before the screen is taken over
        Inbox(client, speaker(in_team=False)).run()
    return DONE
