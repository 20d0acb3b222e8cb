"""A command's text, on its way in and out. Input that is too large or not UTF-8 is refused whole."""

import json
import os
import stat
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import MAX_INPUT_BYTES

from .catalog import DONE

if TYPE_CHECKING:
    from agent_exchange._protocol.results import LogEntry, Timeline


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_result(options: Namespace, result: object, *lines: str) -> int:
    """How most commands end: with the result as JSON if that was asked for, and otherwise with lines for a person."""
    if options.json:
        print_json(result)
    else:
        from agent_exchange._protocol.text import visible

        print(visible("\n".join(lines)))
    return DONE


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def word_for(message: "Timeline") -> str:
    """Where it stands. Once a request has been read, its delivery says nothing of whether the work was done."""
    status, standing = message["status"], message.get("request")
    has_ended_unread = status == "accepted" and standing == "failed"
    return standing if standing and (status in ("fetched", "acknowledged") or has_ended_unread) else status


def outcome_of(entry: "LogEntry") -> str:
    """Empty for a message that is no reply, or says none."""
    return ", ".join(filter(None, (entry.get("outcome"), "late" if entry.get("late") else "")))


def read_text(words: list[str]) -> tuple[str, bool]:
    """The text, and whether a `-` added piped input to it. Between two words it does so only if there is some."""
    is_at_an_end = "-" in (words[0], words[-1])
    piped = _read_stdin() if is_at_an_end or ("-" in words and _is_redirected()) else ""
    if is_at_an_end and not piped.strip():
        advice = "If - is a word of the text, put the whole text in quotes."
        raise AxError("bad_text", f"- stands for standard input, which was empty, so nothing was done. {advice}")
    if piped and "-" in words[1:-1]:
        _warn("each - stands for standard input, and is left out of the text. To keep one, quote the whole text.")
    elif "-" not in words and _is_redirected() and _has_input():
        _warn("what is piped in is not being sent. To send it too, add - after the text.")
    kept = [word for word in words if word != "-"] if piped else words
    # Under an ASCII locale, Python leaves the bytes of other letters undecoded.
    typed = " ".join(kept).encode(errors="surrogateescape").decode(errors="surrogateescape")
    return "\n\n".join(filter(None, (typed, piped))), bool(piped)


def _warn(text: str) -> None:
    print(f"ax: {text}", file=sys.stderr)


def _is_redirected() -> bool:
    return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFREG)


def _has_input() -> bool:
    """Nothing is read or waited for. A program may leave a pipe open and empty, but a person has something coming."""
    import fcntl
    import select
    import termios

    is_coming = not select.select([0], [], [], 0)[0]
    return sys.stderr.isatty() if is_coming else any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))


def _read_stdin() -> str:
    if sys.stdin.isatty():
        _warn("- stands for standard input. Type the text and press Ctrl-D, or press Ctrl-C and quote the whole text.")
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise AxError("too_large", f"the input is over {MAX_INPUT_BYTES >> 20} MB. Save it, and send the file's path.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AxError("bad_text", f"the input is not UTF-8: see byte {error.start}. Convert it first.") from None
