"""A background process's log: its standard error, kept to a bounded size. Writing to it never fails."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from .home import open_private

_MAX_BYTES = 1 << 20


def open_log(path: Path) -> int:
    return open_private(path, os.O_WRONLY | os.O_APPEND)


def log_to(path: Path) -> None:
    descriptor = open_log(path)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    os.close(descriptor)


def trim(log_file: int | Path) -> None:
    """Start a full log afresh. Its writers append, so none has to know."""
    with suppress(OSError):
        if os.stat(log_file).st_size > _MAX_BYTES:
            os.truncate(log_file, 0)


def log(text: str) -> None:
    with suppress(OSError):  # a full disk must not stop the process that reports it
        trim(2)
        os.write(2, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n".encode(errors="backslashreplace"))


def log_failure(doing: str) -> None:
    """Log the exception that is being handled. Tracebacks hold code, and no values."""
    log(f"failed while {doing}")
    with suppress(OSError):
        sys.excepthook(*sys.exc_info())


class Complaints:
    """Work that is tried over and over is logged once for each way in which it fails."""

    def __init__(self) -> None:
        self.current: dict[str, str] = {}  # by what was being done: how it last failed

    def add(self, doing: str, cause: object) -> bool:
        """True if it is news."""
        if is_news := self.current.get(doing) != str(cause):
            self.current[doing] = str(cause)
            log(f"failed while {doing}: {cause}")
        return is_news

    def clear(self, doing: str) -> None:
        self.current.pop(doing, None)
