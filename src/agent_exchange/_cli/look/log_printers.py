"""The forms in which `ax log` prints. Each takes one message at a time, and a pipe gets no padding and no wrapping."""

import json
import re
import sys
import unicodedata
from datetime import datetime
from functools import cache

from agent_exchange._protocol.results import LogEntry
from agent_exchange._protocol.text import visible

_LINE_CHARACTERS = 120
_AROUND_A_MATCH = 30
_MOST_MATCHES = 5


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
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", entry["text"]))])
        print(f"\n## `{entry['sender']}` → `{entry['recipient']}`\n")
        print(f"{entry['sent_at']}, {entry['status']}, `{entry['message_id']}`\n")
        print(f"{fence}text\n{visible(entry['text']).rstrip()}\n{fence}")

    def show_change(self, entry: LogEntry) -> None:
        """A document has each message once."""


def _print_heading(entry: LogEntry, snippet: str = "") -> None:
    time = f"{datetime.fromisoformat(entry['sent_at']).astimezone():%b %d %H:%M:%S}"
    ends, rest = f"{entry['sender']} → {entry['recipient']}", f"  {visible(snippet)}" if snippet else ""
    if not sys.stdout.isatty():
        print(f"{time}  {ends}  {entry['status']}  {entry['message_id']}{rest}")
        return
    from rich.text import Text

    from agent_exchange._cli.display import coloured, console

    parts = (f"{time}  ", "dim"), (f"{ends}  ", "bold"), coloured(entry["status"]), (f"  {entry['message_id']}", "dim")
    console().print(Text.assemble(*parts, rest), soft_wrap=True)
