"""`ax log`: show the history, one message at a time. Looking moves no mail, and a pipe gets no padding or wrapping."""

import json
import re
import sys
import time
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.look.moments import moment
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import outcome_of, word_for
from agent_exchange._cli.work.words import word_work
from agent_exchange._client import Client
from agent_exchange._client.history import read_log, watch
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.operations import Log
from agent_exchange._protocol.results import LogEntry
from agent_exchange._protocol.states import Status
from agent_exchange._protocol.text import visible

_LIMIT = 20
_REMEMBERED = 10_000
_LINE_CHARACTERS = 120
_AROUND_A_MATCH = 30
_MOST_MATCHES = 5


def run(words: list[str]) -> int:
    options = _read_options(words)
    search = " ".join(options.words + options.search).encode(errors="replace").decode() or None
    times = {"since": options.since, "until": options.until}
    wanted = Log(
        None, options.agent, options.thread, tuple(options.statuses), search=search, team=options.team, **times
    )
    limit = None if options.all else options.limit or (None if options.thread else _LIMIT)
    printer = _printer(options, search or "")
    asked = wanted.but(characters=printer.characters)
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
        print("No messages match." if any(vars(wanted).values()) else "No messages yet.")
    return DONE


def _printer(options: Namespace, search: str) -> "Printer":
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
        type=moment,
        metavar="TIME",
        help="2h, yesterday, monday, 14:00, or 2026-03-01 with or without a time",
    )
    parser.add_argument("--until", type=moment, metavar="TIME")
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


def _follow(client: Client, limit: int | None, wanted: Log) -> Iterator[tuple[LogEntry, bool]]:
    """Each entry that is new or has a new status, and whether it is new."""
    shown: dict[str, str] = {}
    began, caught_up = time.time(), False
    with speaker() as listener:
        for changed in watch(listener):
            if changed is not None:
                found = (entry for one in changed for entry in client.call(wanted.but(message_id=one)))
                entries: Iterable[LogEntry] = sorted(found, key=lambda entry: entry["position"])
            elif caught_up:  # after a restart of the broker
                entries = read_log(client, wanted.but(since=max(began, wanted.since or 0)), _REMEMBERED)
            else:
                entries, caught_up = read_log(client, wanted, limit), True
            for entry in entries:
                if (before := shown.get(entry["message_id"])) != (now := f"{entry['status']} {entry.get('request')}"):
                    shown[entry["message_id"]] = now
                    yield entry, before is None
            while len(shown) > _REMEMBERED:
                del shown[next(iter(shown))]


class Printer:
    characters: int | None = None  # of each text, if it needs less than all

    def show(self, entry: LogEntry) -> None:
        raise NotImplementedError

    def show_change(self, entry: LogEntry) -> None:
        """For a message that has been shown, and has a new status."""
        _print_heading(entry)


class JsonPrinter(Printer):
    def show(self, entry: LogEntry) -> None:
        print(json.dumps(entry))

    show_change = show


class TextPrinter(Printer):
    """The text is indented, so that none can pass for a heading."""

    def show(self, entry: LogEntry) -> None:
        _print_heading(entry)
        if "reason" in entry:
            print(visible(entry["reason"]))
        if "work" in entry:
            print(visible(word_work(entry["work"])))
        text = visible(entry["text"]).rstrip("\n")
        if sys.stdout.isatty():
            import shutil  # here, so that output to a pipe starts sooner

            width = max(shutil.get_terminal_size().columns - 2, 20)
            text = re.sub(rf"(?=.{{{width + 1}}})(?:(.{{1,{width}}}) |(.{{{width}}}))|(.+)", _broken, text.expandtabs())
        print(re.sub(r"(?m)^(?=.)", "  ", text), end="\n\n")


def _broken(found: re.Match[str]) -> str:
    return found[3] or f"{found[1] or found[2]}\n"


class LinePrinter(Printer):
    def __init__(self, search: str) -> None:
        words = re.findall(r"[^\W_]+", search.translate(_without_accents()))
        self._starts = re.compile(rf"(?<![^\W_])(?:{'|'.join(words)})[^\W_]{{0,40}}", re.IGNORECASE) if words else None
        self.characters = None if words else 4 * _LINE_CHARACTERS

    def show(self, entry: LogEntry) -> None:
        _print_heading(entry, self._snippet(" ".join(entry["text"].split())))

    def _snippet(self, text: str) -> str:
        spans: list[tuple[int, int]] = []
        for found in self._starts.finditer(text.translate(_without_accents())) if self._starts else ():
            start, end = max(found.start() - _AROUND_A_MATCH, 0), found.end() + _AROUND_A_MATCH
            if spans and start <= spans[-1][1] and end - spans[-1][0] <= _LINE_CHARACTERS:
                start = spans.pop()[0]
            elif len(spans) == _MOST_MATCHES:
                break
            spans.append((max(start, spans[-1][1]) if spans else start, end))
        spans = spans or [(0, _LINE_CHARACTERS)]
        return (
            "…" * (spans[0][0] > 0)
            + "…".join(text[start:end] for start, end in spans)
            + "…" * (spans[-1][1] < len(text))
        )


@cache
def _without_accents() -> dict[int, str]:
    """As the search sees Latin letters. One stands for one, so positions stay."""
    return {code: unicodedata.normalize("NFD", chr(code))[0] for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))}


class MarkdownPrinter(Printer):
    """Each text is in a fence that it cannot close."""

    def __init__(self, *, is_thread: bool) -> None:
        self._title: str | None = "# Thread `{thread_id}`" if is_thread else "# Messages"

    def show(self, entry: LogEntry) -> None:
        if self._title:
            print(self._title.format(thread_id=entry["thread_id"]))
            self._title = None
        standing = ", ".join(filter(None, (word_for(entry), outcome_of(entry))))
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", entry["text"]))])
        print(f"\n## `{entry['sender']}` → `{entry['recipient']}`\n")
        print(f"{entry['sent_at']}, {standing}, `{entry['message_id']}`\n")
        print(f"{fence}text\n{visible(entry['text']).rstrip()}\n{fence}")

    def show_change(self, entry: LogEntry) -> None:
        """A document has each message once."""


def _print_heading(entry: LogEntry, snippet: str = "") -> None:
    time = f"{datetime.fromisoformat(entry['sent_at']).astimezone():%b %d %H:%M:%S}"
    ends, rest = f"{entry['sender']} → {entry['recipient']}", f"  {visible(snippet)}" if snippet else ""
    ends += f" ({outcome})" if (outcome := outcome_of(entry)) else ""
    if not sys.stdout.isatty():
        print(f"{time}  {ends}  {word_for(entry)}  {entry['message_id']}{rest}")
        return
    from rich.text import Text

    from agent_exchange._cli.display import coloured, console

    parts = (f"{time}  ", "dim"), (f"{ends}  ", "bold"), coloured(word_for(entry)), (f"  {entry['message_id']}", "dim")
    console().print(Text.assemble(*parts, rest), soft_wrap=True)
