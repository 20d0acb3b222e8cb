"""`ax status`, `ax pending` and `ax inbox`: where mail stands. Each loads what draws only once it has to draw."""

import sys

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client import Client
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.operations import About, Pending, Track


def status(words: list[str]) -> int:
    parser = Parser("status", "ID [--json]", "ax status msg_19b5…", about="If it is not moving, this says why.")
    parser.add_argument("message_id", metavar="ID")
    options = parser.read(words)
    with speaker() as client:
        timeline = client.call(Track(options.message_id))
    if options.json:
        print_json(timeline)
    else:
        from agent_exchange._cli.display import console, timeline_view

        console().print(timeline_view(timeline))
    return DONE


def pending(words: list[str]) -> int:
    parser = Parser("pending", "[NAME] [--json]", "ax pending", "ax pending reviewer", about="Oldest first.")
    parser.add_argument("name", metavar="NAME", nargs="?", help="only those from or to this name")
    options = parser.read(words)
    with speaker() as client:
        requests = client.call(Pending(options.name))
    if options.json:
        print_json(requests)
    elif not requests:
        print("No request awaits a reply.")
    else:
        from agent_exchange._cli.display import print_unpadded, request_view

        for request in requests:
            print_unpadded(request_view(request))
    return DONE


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
    from agent_exchange._cli.console.app import Inbox

    client.call(About())  # a problem is easier to read before the screen is taken over
    Inbox(client, client.twin()).run()
