"""`ax log`: show the history. Looking moves no mail."""

import re
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from agent_exchange._client import Client
from agent_exchange._client.arguments import LogFilter
from agent_exchange._client.history import read_log, watch
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.results import LogEntry
from agent_exchange._protocol.states import Status
from agent_exchange._protocol.text import visible

from .catalog import DONE
from .parsing import Parser, seconds
from .text import print_json

_LIMIT = 20
_REMEMBERED = 10_000


def run(words: list[str]) -> int:
    options = _read_options(words)
    search = " ".join(options.words + options.search).encode(errors="replace").decode() or None
    wanted = LogFilter(None, options.agent, options.thread, options.statuses, options.since, options.until, search)
    limit = None if options.all else options.limit or (None if options.thread else _LIMIT)
    with speaker() as client:
        if options.follow:
            for entry, is_new in _follow(client, limit, wanted):
                _show(entry, options, whole=is_new)
        elif not (entries := read_log(client, wanted, limit)) and not options.json:
            print("No messages match." if any(wanted) else "No messages yet.")
        elif options.markdown:
            print(_as_markdown(entries))
        else:
            for entry in entries:
                _show(entry, options, whole=True)
    return DONE


def _read_options(words: list[str]) -> Namespace:
    parser = Parser(
        "log",
        "[WORD ...] [options]",
        "ax log --agent web --since 2h",
        "ax log deadlock --state acknowledged",
        "ax log --thread msg_19b5… --markdown > review.md",
        "ax log --follow --json | jq .text",
        about="With --json, it prints one message a line.",
    )
    parser.add_argument("words", metavar="WORD", nargs="*", help="each must begin a word of the message")
    parser.add_argument("--search", metavar="TEXT", action="append", default=[], help="the same, as an option")
    parser.add_argument("--agent", metavar="NAME", help="from or to this name")
    parser.add_argument("--thread", metavar="ID", help="the whole thread of this message")
    statuses = [status.value for status in Status]
    parser.add_argument(
        "--state", dest="statuses", action="append", default=[], choices=statuses, metavar="STATE", help="may repeat"
    )
    parser.add_argument("--since", type=_moment, metavar="TIME", help="such as 2h, 2026-03-01 or 2026-03-01T14:00")
    parser.add_argument("--until", type=_moment, metavar="TIME")
    parser.add_argument("-n", "--limit", type=int, metavar="N", help=f"the newest N (default {_LIMIT})")
    parser.add_argument("--all", action="store_true", help="no limit")
    parser.add_argument("-f", "--follow", action="store_true", help="go on to show new mail and changes")
    parser.add_argument("--markdown", action="store_true", help="print the thread as Markdown")
    options = parser.read(words)
    if options.markdown and (options.json or options.follow or not options.thread):
        parser.error("--markdown needs --thread, and goes with neither --json nor --follow")
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be 1 or more")
    return options


def _moment(text: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ArgumentTypeError):
        return time.time() - seconds(text)
    raise ArgumentTypeError(f"{text!r} is neither an age such as 2h nor a time such as 2026-03-01T14:00")


def _follow(client: Client, limit: int | None, wanted: LogFilter) -> Iterator[tuple[LogEntry, bool]]:
    """Each entry that is new or has a new status, and whether it is new."""
    shown: dict[str, str] = {}
    began, caught_up = time.time(), False
    with speaker() as listener:
        for changed in watch(listener):
            if changed is not None:
                entries = [entry for one in changed for entry in client.log(wanted._replace(message_id=one), 1)]
            elif caught_up:  # after a restart of the broker
                entries = read_log(client, wanted._replace(since=max(began, wanted.since or 0)), _REMEMBERED)
            else:
                entries, caught_up = read_log(client, wanted, limit), True
            for entry in sorted(entries, key=lambda entry: entry["sent_at"]):
                if (before := shown.get(entry["message_id"])) != entry["status"]:
                    shown[entry["message_id"]] = entry["status"]
                    yield entry, before is None
            while len(shown) > _REMEMBERED:
                del shown[next(iter(shown))]


def _show(entry: LogEntry, options: Namespace, *, whole: bool) -> None:
    if options.json:
        print_json(entry)
        return
    from .display import console, entry_heading, entry_view

    console().print(entry_view(entry) if whole else entry_heading(entry))


def _as_markdown(entries: list[LogEntry]) -> str:
    """Each text is in a fence that it cannot close."""
    parts = [f"# Thread `{entries[0]['thread_id']}`"]
    for entry in entries:
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", entry["text"]))])
        parts += [
            f"## `{entry['sender']}` → `{entry['recipient']}`",
            f"{entry['sent_at']}, {entry['status']}, `{entry['message_id']}`",
            f"{fence}text\n{visible(entry['text']).rstrip()}\n{fence}",
        ]
    return "\n\n".join(parts)
