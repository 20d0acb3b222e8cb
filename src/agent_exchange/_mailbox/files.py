"""The mailbox's files, and what happens when someone moves, removes or overwrites them under a running broker.

SQLite would go on writing to the file that it has open, and that mail would be lost. So the broker checks before each
commit. It then saves what it has as a rescue copy and ends, and no broker starts until `ax repair` has used that copy.
"""

import os
import sqlite3
import time
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path

from agent_exchange._protocol.errors import AxError


class Displacement(StrEnum):
    MOVED = "moved"  # or removed or replaced. The broker's open file is still whole
    OVERWRITTEN = "overwritten"  # what the broker can read is a mix of old and new


def log_of(mailbox: Path) -> Path:
    """SQLite's write-ahead log, which holds the newest commits."""
    return mailbox.with_name(f"{mailbox.name}-wal")


def companions_of(mailbox: Path) -> tuple[Path, Path]:
    return log_of(mailbox), mailbox.with_name(f"{mailbox.name}-shm")


def rescue_copy(mailbox: Path, displacement: Displacement) -> Path:
    return mailbox.with_suffix(f".{displacement}.db")


def kept_name(path: Path) -> Path:
    """A free name under which to keep a file that is being replaced."""
    stem = f"kept-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_name(f"{stem}{f'-{number}' if number else ''}-{path.name}") for number in range(10_000))
    return next(name for name in names if not name.exists())


def displaced_error(mailbox: Path, displacement: Displacement) -> AxError:
    deed = "moved, removed or replaced" if displacement is Displacement.MOVED else "changed by another program"
    return AxError(
        "storage",
        f"cannot use the mailbox {mailbox}: it was {deed} while the broker ran. Run `ax repair` to put back what the "
        "broker had, or `ax restore FILE` to add a backup too. To do without that mail, run `ax broker stop` and "
        f"remove {rescue_copy(mailbox, displacement)}.",
    )


def refuse_unrepaired(mailbox: Path) -> None:
    for displacement in Displacement:
        if rescue_copy(mailbox, displacement).exists():
            raise displaced_error(mailbox, displacement)


def prepare_companions(mailbox: Path) -> None:
    log, _ = companions = companions_of(mailbox)
    if not mailbox.exists() and log.exists() and log.stat().st_size:
        log.rename(kept_name(log))  # it belongs to the file that has gone, and SQLite would delete it
    for companion in companions:
        with suppress(OSError):  # SQLite gave them the mailbox's mode, and they stay read-only once that is mended
            companion.chmod(0o600)


class Placement:
    """Knows the files as the broker left them."""

    def __init__(self, mailbox: Path) -> None:
        self._mailbox, self._log = os.fspath(mailbox), os.fspath(log_of(mailbox))
        self._found: Displacement | None = None
        self._inodes = os.stat(self._mailbox).st_ino, os.stat(self._log).st_ino
        self.accept_own_write()

    def accept_own_write(self) -> None:
        with suppress(OSError):
            found = os.stat(self._mailbox)
            self._stamp = found.st_mtime_ns, found.st_size

    def check(self) -> Displacement | None:
        """Once it has found one, it stays found."""
        self._found = self._found or self._look()
        return self._found

    def _look(self) -> Displacement | None:
        try:
            found = os.stat(self._mailbox)
            if found.st_ino == self._inodes[0] and (found.st_mtime_ns, found.st_size) != self._stamp:
                return Displacement.OVERWRITTEN
            return None if (found.st_ino, os.stat(self._log).st_ino) == self._inodes else Displacement.MOVED
        except FileNotFoundError:
            return Displacement.MOVED


def rescue(connection: sqlite3.Connection, mailbox: Path, displacement: Displacement) -> None:
    """Raises sqlite3.OperationalError if the disk has no room for it.

    Afterwards the connection must not be closed: that would write its log into whatever file is now at the path.
    """
    connection.rollback()
    if displacement is Displacement.MOVED:
        with suppress(sqlite3.Error):
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")  # so that the moved file is whole too
    copy = rescue_copy(mailbox, displacement)
    draft = copy.with_name(f".{copy.name}")
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as saved:
            connection.backup(saved)
    except sqlite3.OperationalError:
        draft.unlink(missing_ok=True)
        raise
    except sqlite3.DatabaseError:  # nothing of it reads any more
        draft.write_bytes(b"")
    draft.replace(copy)
    for companion in companions_of(mailbox):
        companion.unlink(missing_ok=True)
