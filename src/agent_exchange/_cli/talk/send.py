"""`ax send` and `ax reply`. They print an id only once the message is on disk."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.text import print_json, read_text
from agent_exchange._client import copies_in
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol import states
from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.operations import Reply, Send
from agent_exchange._protocol.text import visible

if TYPE_CHECKING:
    from agent_exchange._protocol.results import Sent, SentToSeveral


def _add_text_arguments(parser: Parser) -> None:
    parser.add_argument("text", metavar="TEXT", nargs="+", help="the message; - stands for standard input")
    parser.add_argument("--from", dest="alias", metavar="NAME", help="speak as a script of this name, not as user")
    parser.add_argument("--key", help="a retry key: the same command again stores no second copy")
    parser.add_argument("--urgent", action="store_true", help="ahead of waiting mail, and into a running turn")


def add_send_arguments(parser: Parser) -> None:
    parser.add_argument("target", metavar="NAME", help="name, team/name, name@machine, a,b,c or all")
    _add_text_arguments(parser)
    parser.add_argument("--ttl", type=seconds, metavar="TIME", help="expire if it is not delivered by then")


def check_target(options: Namespace) -> None:
    """A second `@name` would become the text's first word, and its agent would get nothing."""
    first, *rest = options.text
    if not rest or not re.fullmatch(r"@[A-Za-z][\w/@-]*,?", first):
        return
    both = f"{options.target.rstrip(',')},{first.strip('@,')}"
    advice = f"To write to both, use {both}. To send the word {first}, quote the whole text."
    if options.target.startswith("@"):
        raise UsageError(f"nothing was sent. {advice}")
    print(f"ax: this goes to {visible(options.target)} alone. {visible(advice)}", file=sys.stderr)


def _report(sent: Sent | SentToSeveral, options: Namespace) -> int:
    """A repeated key can name a message that will never arrive, and the command then fails."""
    copies = copies_in(sent, "")
    if options.json:
        print_json(sent)
    else:
        for copy in copies:
            print(copy["message_id"])
            if note := copy.get("note"):
                print(f"ax: {visible(note)}", file=sys.stderr)
    return FAILED if any(copy["status"] in states.FAILED for copy in copies) else DONE


def send(words: list[str]) -> int:
    parser = Parser(
        "send",
        "NAME TEXT [options]",
        'ax send web "the API now returns 201"',
        'pytest | ax send api "fix these" -',
        about="Prints its id, one line for each recipient, once it is on disk.",
    )
    add_send_arguments(parser)
    options = parser.read_with_text(words)
    check_target(options)
    text, is_piped = read_text(options.text)
    with speaker(options.alias) as client:
        sent = client.call(
            Send(
                options.target,
                text,
                client_message_id=options.key,
                ttl_seconds=options.ttl,
                urgent=options.urgent,
                is_piped=is_piped,
            )
        )
    return _report(sent, options)


def reply(words: list[str]) -> int:
    parser = Parser(
        "reply",
        "ID TEXT [options]",
        'ax reply msg_19b5… "yes, drop the column"',
        about="On a message of your own, this sends a follow-up.",
    )
    parser.add_argument("message_id", metavar="ID")
    _add_text_arguments(parser)
    outcomes = [outcome.value for outcome in states.ReplyOutcome]
    parser.add_argument("--outcome", choices=outcomes, help="done and failed end a request (default: done)")
    options = parser.read_with_text(words)
    text, is_piped = read_text(options.text)
    with speaker(options.alias) as client:
        return _report(
            client.call(
                Reply(
                    options.message_id,
                    text,
                    options.outcome,
                    client_message_id=options.key,
                    urgent=options.urgent,
                    is_piped=is_piped,
                )
            ),
            options,
        )
