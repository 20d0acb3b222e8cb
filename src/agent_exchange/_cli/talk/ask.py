"""`ax ask` and `ax wait` print nothing but a reply. Giving up says how to go on, and withdraws nothing."""

import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_exchange._cli.catalog import DONE, FAILED, INTERRUPTED, TIMED_OUT
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.text import print_json, read_text
from agent_exchange._client import Client, copies_in
from agent_exchange._client.asking import await_replies, await_reply
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Send
from agent_exchange._protocol.results import Progress, SentCopy
from agent_exchange._protocol.text import visible

from .send import add_send_arguments, check_target


def ask(words: list[str]) -> int:
    parser = Parser(
        "ask",
        "NAME TEXT [options]",
        'ax ask api "which port do you listen on?"',
        'ax ask api,web "are you done?"',
        'git diff | ax ask reviewer "check the locking" - --from ci --timeout 10m',
        about="Exits 1 if it will get none, and 3 if the time is up. Piped input may have up to 10 MB.",
    )
    add_send_arguments(parser)
    _add_timeout(parser)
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
                awaited=True,
                urgent=options.urgent,
                is_piped=is_piped,
            )
        )
        copies = copies_in(sent, options.target)
        if "messages" in sent:
            return _print_replies(client, copies, options)
        return _print_reply(client, copies[0]["message_id"], options)


def _add_timeout(parser: Parser) -> None:
    parser.add_argument("--timeout", type=seconds, metavar="TIME", help="stop waiting after this long")


def wait(words: list[str]) -> int:
    parser = Parser("wait", "ID [options]", "ax wait msg_19b5… --timeout 5m", about="Prints it, as `ax ask` does.")
    parser.add_argument("message_id", metavar="ID")
    parser.add_argument("--from", dest="alias", metavar="NAME", help="the script that sent it")
    _add_timeout(parser)
    options = parser.read(words)
    with speaker(options.alias) as client:
        return _print_reply(client, options.message_id, options)


def _print_reply(client: Client, message_id: str, options: Namespace) -> int:
    again = f"ax wait {message_id}" + (f" --from {options.alias}" if options.alias else "")
    choices = f"\n  To go on waiting: {again}\n  To withdraw it:   ax cancel {message_id}"
    try:
        with spinner() as watch:
            reply = await_reply(client, message_id, options.timeout, watch)
    except KeyboardInterrupt:
        print(f"ax: no longer waiting for a reply to {message_id}.{choices}", file=sys.stderr)
        return INTERRUPTED
    except AxError as error:
        error.message += choices if error.code in ("timeout", "broker_unavailable", "broker_full") else ""
        raise
    if options.json:
        print_json(reply)
    else:
        _write(reply["text"])
    return DONE


def _print_replies(client: Client, copies: list[SentCopy], options: Namespace) -> int:
    """Each under its sender, and indented, so that none can pass for another's."""
    try:
        with spinner() as watch:
            outcomes = await_replies(client, [copy["message_id"] for copy in copies], options.timeout, watch)
    except KeyboardInterrupt:
        print("ax: no longer waiting. `ax pending` lists what is open, for `ax wait` or `ax cancel`.", file=sys.stderr)
        return INTERRUPTED
    replies = [
        {
            "target": copy["target"],
            "message_id": copy["message_id"],
            **(one.as_json() if isinstance(one, AxError) else {"text": one["text"]}),
        }
        for copy, one in zip(copies, outcomes, strict=True)
    ]
    if options.json:
        print_json({"replies": replies})
    for reply in () if options.json else replies:
        if "text" in reply:
            _write(f"{reply['target']}:\n{textwrap.indent(reply['text'], '  ')}")
        else:
            print(f"ax: {reply['target']}: {visible(reply['message'])}", file=sys.stderr)
    errors = {reply["error"] for reply in replies if "error" in reply}
    return FAILED if errors - {"timeout"} else TIMED_OUT if errors else DONE


def _write(text: str) -> None:
    """A pipe gets the very bytes that were sent, whatever the locale."""
    text = text if text.endswith("\n") else text + "\n"
    if sys.stdout.isatty():
        sys.stdout.write(visible(text))
    else:
        sys.stdout.buffer.write(text.encode())


class _NotePrinter:
    """In a script's log, each reason why the reply will be late is said once."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, step: Progress) -> None:
        if (note := step.get("note")) and note not in self._said:
            self._said.add(note)
            print(f"ax: still waiting: {visible(note)}", file=sys.stderr, flush=True)


@contextmanager
def spinner() -> Iterator[Callable[[Progress], object]]:
    if not sys.stderr.isatty():
        yield _NotePrinter()
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("sent") as status:
        yield lambda step: status.update(
            Text.assemble((step["status"], "bold"), "  ", (visible(step.get("reason", "")), "dim"))
        )
