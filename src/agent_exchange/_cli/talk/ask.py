"""`ax ask` and `ax wait` print nothing but a reply. Giving up says how to go on, and withdraws nothing."""

import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from agent_exchange._cli.catalog import ASKED_BACK, DONE, FAILED, INTERRUPTED, TIMED_OUT
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._cli.text import print_json, read_text
from agent_exchange._cli.work.words import word_work
from agent_exchange._client import Client, copies_in
from agent_exchange._client.asking import await_replies, await_reply
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol import results
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Cost, Send
from agent_exchange._protocol.results import Letter, Progress, SentCopy
from agent_exchange._protocol.text import visible

from .send import add_send_arguments, check_target

_TURN_END_SECONDS = 5


def ask(words: list[str]) -> int:
    parser = Parser(
        "ask",
        "NAME TEXT [options]",
        'ax ask api "which port do you listen on?"',
        'ax ask api,web "are you done?"',
        'git diff | ax ask reviewer "check the locking" - --from ci --timeout 10m',
        about="Exits 0 only if the work is done: 1 if it is not, 3 if the time is up, and 4 for a question.\n"
        "Piped input may have up to 10 MB.",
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
    choices = (
        f"\n  To go on waiting: ax wait {message_id}{_as_whom(options)}\n  To withdraw it:   ax cancel {message_id}"
    )
    try:
        with spinner() as watch:
            reply = await_reply(client, message_id, options.timeout, watch)
    except KeyboardInterrupt:
        print(f"ax: no longer waiting for a reply to {message_id}.{choices}", file=sys.stderr)
        return INTERRUPTED
    except AxError as error:
        if "text" not in error.details:
            error.message += choices if error.code in ("timeout", "broker_unavailable", "broker_full") else ""
            raise
        if options.json:
            print_json({**_as_json(error, options), **cost_of(client, message_id)})
        else:
            write_answer(error.details["text"])
            _say_work(error.details)
            print(f"ax: {_what_next(error, options)}", file=sys.stderr)
        return ASKED_BACK if error.code == "question" else FAILED
    if options.json:
        print_json({**reply, **cost_of(client, message_id)})
        return DONE
    if first := reply.get("in_place_of"):
        print(f"ax: {reply['sender']} has answered in place of {first}, which met a limit.", file=sys.stderr)
    write_answer(reply["text"])
    _say_work(reply)
    return DONE


def _say_work(answer: Mapping[str, Any]) -> None:
    if "work" in answer:
        print(f"ax: {visible(word_work(answer['work']))}", file=sys.stderr)


def cost_of(client: Client, message_id: str) -> results.Cost:
    """Part of a turn would be a wrong figure, so there is none if the turn goes on."""
    with suppress(AxError):  # the answer matters more
        return client.wait_for(Cost(message_id), _TURN_END_SECONDS) or {}
    return {}


def _as_whom(options: Namespace) -> str:
    return f" --from {options.alias}" if options.alias else ""


def _what_next(error: AxError, options: Namespace) -> str:
    """For a reply whose text is printed apart."""
    request, reply = error.details["message_id"], error.details["reply_id"]
    if error.code == "declined":
        return f"that answer says that {request} has not been done."
    return (
        f"that is a question, and {request} stays open.\n"
        f"  To answer it:     ax reply {reply} TEXT --outcome info{_as_whom(options)}\n"
        f"  To go on waiting: ax wait {request}{_as_whom(options)}"
    )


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
            **(_as_json(one, options) if isinstance(one, AxError) else _answer(one)),
        }
        for copy, one in zip(copies, outcomes, strict=True)
    ]
    if options.json:
        answered = ({**one, **cost_of(client, one["message_id"])} if "text" in one else one for one in replies)
        print_json({"replies": list(answered)})
    for reply in () if options.json else replies:
        if "text" in reply:
            by = f", answered by {reply['answered_by']}" if "answered_by" in reply else ""
            write_answer(f"{reply['target']}{by}:\n{textwrap.indent(reply['text'], '  ')}")
            _say_work(reply)
        if "error" in reply:
            print(f"ax: {reply['target']}: {visible(reply['message'])}", file=sys.stderr)
    errors = {reply["error"] for reply in replies if "error" in reply}
    if errors - {"timeout", "question"}:
        return FAILED
    return ASKED_BACK if "question" in errors else TIMED_OUT if errors else DONE


def _answer(reply: Letter) -> dict[str, Any]:
    facts = {key: value for key, value in reply.items() if key in ("text", "work")}
    return facts | ({"answered_by": reply["sender"]} if "in_place_of" in reply else {})


def _as_json(error: AxError, options: Namespace) -> dict[str, str]:
    return error.as_json() | ({"message": _what_next(error, options)} if "text" in error.details else {})


def write_answer(text: str) -> None:
    """A pipe gets the very bytes that were sent, whatever the locale."""
    text = text if text.endswith("\n") else text + "\n"
    if sys.stdout.isatty():
        sys.stdout.write(visible(text))
    else:
        sys.stdout.buffer.write(text.encode())


def word_remark(remark: Letter) -> str:
    return f"{remark['sender']} ({remark['outcome']}): " + remark["text"].replace("\n", "\n    ")


@contextmanager
def spinner() -> Iterator[Callable[[Progress], object]]:
    """Each remark is printed once. So is each reason why the reply will be late, unless a terminal shows it live."""
    said: set[str] = set()

    def say(key: str, line: str) -> None:
        if key not in said:
            said.add(key)
            print(f"ax: {visible(line)}", file=sys.stderr, flush=True)

    def say_remarks(step: Progress) -> None:
        for remark in step.get("remarks", ()):
            say(remark["message_id"], word_remark(remark))

    def log(step: Progress) -> None:
        say_remarks(step)
        if note := step.get("note"):
            say(note, f"still waiting: {note}")

    def show(step: Progress) -> None:
        say_remarks(step)
        status.update(Text.assemble((step["status"], "bold"), "  ", (visible(step.get("reason", "")), "dim")))

    if not sys.stderr.isatty():
        yield log
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("sent") as status:
        yield show
