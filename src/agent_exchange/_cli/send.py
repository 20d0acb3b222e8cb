"""`ax send`: prints an id only once the message is on disk."""

import sys
from argparse import Namespace

from agent_exchange._client.speaker import speaker
from agent_exchange._protocol import states
from agent_exchange._protocol.results import Sent
from agent_exchange._protocol.text import visible

from .catalog import DONE, FAILED
from .parsing import Parser, seconds
from .text import join_input, print_json, split_input


def add_text_arguments(parser: Parser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="+", help="the message; - stands for standard input")
    parser.add_argument("--from", dest="alias", metavar="NAME", help="speak as a script of this name, not as user")
    parser.add_argument("--key", help="a retry key: the same command again stores no second copy")
    parser.add_argument("--urgent", action="store_true", help="ahead of waiting mail, and into a running turn")


def add_send_arguments(parser: Parser) -> None:
    parser.add_argument("target", metavar="NAME", help="the recipient")
    add_text_arguments(parser)
    parser.add_argument("--ttl", type=seconds, metavar="TIME", help="expire if it is not delivered by then")


def report(sent: Sent, options: Namespace) -> int:
    """A repeated key can name a message that will never arrive, and the command then fails."""
    if options.json:
        print_json(sent)
    else:
        print(sent["message_id"])
        if note := sent.get("note"):
            print(f"ax: {visible(note)}", file=sys.stderr)
    return FAILED if sent["status"] in states.FAILED else DONE


def run(words: list[str]) -> int:
    parser = Parser(
        "send",
        "NAME TEXT [options]",
        'ax send web "the API now returns 201"',
        'pytest | ax send api "fix these" -',
        about="Prints its id, once it is on disk.",
    )
    add_send_arguments(parser)
    options = parser.read(words)
    text = join_input(*split_input(options.text))
    with speaker(options.alias) as client:
        sent = client.send(options.target, text, key=options.key, ttl=options.ttl, urgent=options.urgent)
    return report(sent, options)
