"""Input that is too large for a message goes to a private file, and the message's last line points to it."""

import os
import re
import time
from pathlib import Path

from .home import Home, write_private

MAX_INPUT_BYTES = 10 << 20
# Longer than a message can wait and then be kept, under the default limits.
_FILE_SECONDS = 40 * 86_400
_POINTER = "The input ({size} bytes) is too large for a message. Read it from this file: {path}"


def save_input(home: Home, text: str) -> str:
    """Returns the line that points to it. The same text gives the same line."""
    from hashlib import sha256

    data = text.encode()
    path = write_private(home.files / f"{sha256(data).hexdigest()[:24]}.txt", text, durable=True)
    for old in os.scandir(home.files):
        if old.stat().st_mtime < time.time() - _FILE_SECONDS:
            os.unlink(old)
    return _POINTER.format(size=f"{len(data):,}", path=path)


def split_pointer(home: Home, text: str) -> tuple[str, Path | None]:
    """The text before its pointer, and the file. That can only be one which `save_input` wrote."""
    start, middle, _ = re.split(r"\{\w+\}", _POINTER)
    pointer = rf"{re.escape(start)}[\d,]+{re.escape(middle)}({re.escape(str(home.files))}/[0-9a-f]{{24}}\.txt)"
    before, line_end, last = text.rpartition("\n")
    found = re.fullmatch(pointer, last)
    return (before + line_end, Path(found[1])) if found else (text, None)
