"""Input that is too large for a message goes to a private file, and the message's last line points to it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_exchange._protocol.errors import AxError

from .home import Home, write_private

MAX_INPUT_BYTES = 10 << 20
# Longer than a message can wait and then be kept, under the default limits.
_FILE_SECONDS = 40 * 86_400
_POINTER = "The input ({size} bytes) is too large for a message. Read it from this file: {path}"


def save_input(home: Home, text: str) -> str:
    """Returns the line that points to it. The same text gives the same line."""
    path = write_private(_path_for(home, text), text, durable=True)
    for old in os.scandir(home.files):
        if old.stat().st_mtime < time.time() - _FILE_SECONDS:
            os.unlink(old)
    return _POINTER.format(size=f"{len(text.encode()):,}", path=path)


@contextmanager
def input_on_file(home: Home, text: str) -> Iterator[str]:
    """As `save_input`, but a refused send leaves no file, unless another send has written the same one."""
    was_there = (path := _path_for(home, text)).exists()
    pointer, ours = save_input(home, text), path.stat().st_ino
    try:
        yield pointer
    except AxError as error:
        if error.code != "outcome_unknown" and not was_there and path.stat().st_ino == ours:
            path.unlink()
        raise


def _path_for(home: Home, text: str) -> Path:
    from hashlib import sha256

    return home.files / f"{sha256(text.encode()).hexdigest()[:24]}.txt"


def split_pointer(home: Home, text: str) -> tuple[str, Path | None]:
    """The text before its pointer, and the file. That can only be one which `save_input` wrote."""
    start, middle, _ = re.split(r"\{\w+\}", _POINTER)
    pointer = rf"{re.escape(start)}[\d,]+{re.escape(middle)}({re.escape(str(home.files))}/[0-9a-f]{{24}}\.txt)"
    before, line_end, last = text.rpartition("\n")
    found = re.fullmatch(pointer, last)
    return (before + line_end, Path(found[1])) if found else (text, None)
