"""`ax log`: show the history. Looking moves no mail."""

import re
import sys
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser, seconds
from agent_exchange._client import Client
from agent_exchange._client.arguments import LogFilter
from agent_exchange._client.history import read_log, watch
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.results import LogEntry
from agent_exchange._protocol.states import Status

from .log_printers import JsonPrinter, LinePrinter, MarkdownPrinter, Printer, TextPrinter

_LIMIT = 20
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_REMEMBERED = 10_000


def run(words: list[str]) -> int:
    options = _read_options(words)
    search = " ".join(options.words + options.search).encode(errors="replace").decode() or None
    times = {"since": options.since, "until": options.until}
    wanted = LogFilter(None, options.agent, options.thread, options.statuses, search=search, team=options.team, **times)
    limit = None if options.all else options.limit or (None if options.thread else _LIMIT)
    printer = _printer(options, search or "")
    asked = wanted._replace(characters=printer.characters)
    with speaker() as client:
        if options.follow:
            for entry, is_new in _follow(client, limit, asked):
                (printer.show if is_new else printer.show_change)(entry)
                sys.stdout.flush()
        is_empty = True
        for entry in read_log(client, asked, limit):
            printer.show(entry)
            is_empty = False
    if is_empty and not options.json:
        print("No messages match." if any(wanted) else "No messages yet.")
    return DONE


def _printer(options: Namespace, search: str) -> Printer:
    if options.json:
        return JsonPrinter()
    if options.markdown:
        return MarkdownPrinter(is_thread=options.thread is not None)
    return LinePrinter(search) if options.oneline else TextPrinter()


def _read_options(words: list[str]) -> Namespace:
    parser = Parser(
        "log",
        "[WORD ...] [options]",
        "ax log --team shop --since yesterday",
        "ax log deadlock --oneline",
        "ax log --thread msg_19b5… --markdown > review.md",
        "ax log --follow --json | jq .text",
        about="With --json, it prints one message a line.",
    )
    parser.add_argument("words", metavar="WORD", nargs="*", help="each must begin a word of the message")
    parser.add_argument("--search", metavar="TEXT", action="append", default=[], help="the same, as an option")
    parser.add_argument("--agent", metavar="NAME", help="from or to this name")
    parser.add_argument("--team", help="from or to a member of this team")
    parser.add_argument("--thread", metavar="ID", help="the whole thread of this message")
    statuses = [status.value for status in Status]
    parser.add_argument(
        "--state", dest="statuses", action="append", default=[], choices=statuses, metavar="STATE", help="may repeat"
    )
    parser.add_argument(
        "--since",
        type=_moment,
        metavar="TIME",
        help="2h, yesterday, monday, 14:00, or 2026-03-01 with or without a time",
    )
    parser.add_argument("--until", type=_moment, metavar="TIME")
    parser.add_argument("-n", "--limit", type=int, metavar="N", help=f"the newest N (default {_LIMIT})")
    parser.add_argument("--all", action="store_true", help="no limit")
    parser.add_argument("-f", "--follow", action="store_true", help="go on to show new mail and changes")
    parser.add_argument("--oneline", action="store_true", help="one line each, with the text around each match")
    parser.add_argument("--markdown", action="store_true", help="print them as Markdown")
    options = parser.read(words)
    if options.json + options.oneline + options.markdown > 1:
        parser.error("give only one of --json, --oneline and --markdown")
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be 1 or more")
    return options


def _moment(text: str) -> float:
    """A day means its start, in local time."""
    word, today = text.strip().lower(), datetime.combine(date.today(), datetime.min.time())
    days_ago = {day: (today.weekday() - number) % 7 for number, day in enumerate(_WEEKDAYS)} | {
        "today": 0,
        "yesterday": 1,
    }
    if word in days_ago:
        return (today - timedelta(days_ago[word])).timestamp()
    with suppress(ValueError, OverflowError):
        is_time_of_day = re.fullmatch(r"\d\d?:\d\d(:\d\d)?", word)
        return datetime.fromisoformat(f"{today.date()} {word.zfill(5)}" if is_time_of_day else text).timestamp()
    with suppress(ArgumentTypeError):
        return time.time() - seconds(
            re.sub(r" *(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)our|(d)ay)s?| ago$", r"\1\2\3\4", word)
        )
    raise ArgumentTypeError(f"{text!r} is neither an age such as 2h, nor a day such as yesterday or 2026-03-01")


def _follow(client: Client, limit: int | None, wanted: LogFilter) -> Iterator[tuple[LogEntry, bool]]:
    """Each entry that is new or has a new status, and whether it is new."""
    shown: dict[str, str] = {}
    began, caught_up = time.time(), False
    with speaker() as listener:
        for changed in watch(listener):
            if changed is not None:
                found = (entry for one in changed for entry in client.log(wanted._replace(message_id=one), 1))
                entries: Iterable[LogEntry] = sorted(found, key=lambda entry: entry["position"])
            elif caught_up:  # after a restart of the broker
                entries = read_log(client, wanted._replace(since=max(began, wanted.since or 0)), _REMEMBERED)
            else:
                entries, caught_up = read_log(client, wanted, limit), True
            for entry in entries:
                if (before := shown.get(entry["message_id"])) != entry["status"]:
                    shown[entry["message_id"]] = entry["status"]
                    yield entry, before is None
            while len(shown) > _REMEMBERED:
                del shown[next(iter(shown))]
