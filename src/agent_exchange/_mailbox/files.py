"""The mailbox's files, and what happens when someone moves, removes or overwrites them under a running broker.

SQLite would go on writing to the file that it has open, and that mail would be lost. So the broker checks before each
commit. It then saves what it has as a rescue copy and ends, and no broker starts until `ax repair` has used that copy.
"""

import os
import sqlite3
import struct
import time
import weakref
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path

from agent_exchange._protocol.errors import AxError

# Of SQLite's header: the file format (2 with a write-ahead log), the schema cookie and the application id.
_HEADER = struct.Struct(">19xB20xI24xi")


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
    """Knows the files as the broker left them, and tells an overwrite from a touch, a checkpoint or a VACUUM.

    A seal is a random number in SQLite's application id, which those three keep. Whenever the main file has changed, a
    new seal goes into the log before any more mail. So an older copy either has a seal that the main file has left
    behind, or lacks the newest one when it is read together with the log.
    """

    def __init__(self, mailbox: Path, seal: int) -> None:
        self._mailbox, self._log = os.fspath(mailbox), os.fspath(log_of(mailbox))
        # Closing any descriptor of a file drops the locks that SQLite has on it, so this outlives the connection.
        self._descriptor = os.open(mailbox, os.O_RDONLY)
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self._found: Displacement | None = None
        self._inodes = os.stat(self._mailbox).st_ino, os.stat(self._log).st_ino
        self._stamp, self._log_size = _stamp_of(os.fstat(self._descriptor)), 0
        _, self._schema_cookie, stored_seal = self._read_header()
        self._seals = [stored_seal, seal]  # from the one in the main file to the newest
        self.needs_seal = True

    def accept_seal(self, seal: int) -> None:
        self._seals.append(seal)
        self.needs_seal = False

    def accept_own_write(self) -> None:
        if not self._accept_main_file():
            self._found = Displacement.OVERWRITTEN

    def check(self) -> Displacement | None:
        """Once it has found one, it stays found."""
        self._found = self._found or self._look()
        return self._found

    def _look(self) -> Displacement | None:
        try:
            main, log = os.stat(self._mailbox), os.stat(self._log)
            is_in_place = (main.st_ino, log.st_ino) == self._inodes
        except FileNotFoundError:
            is_in_place = False
        if not is_in_place:
            is_whole = _stamp_of(os.fstat(self._descriptor)) == self._stamp
            return Displacement.MOVED if is_whole else Displacement.OVERWRITTEN
        is_untouched = _stamp_of(main) == self._stamp and log.st_size >= self._log_size
        self._log_size = log.st_size
        if is_untouched or (self._accept_main_file() and self._reads_whole()):
            return None
        return Displacement.OVERWRITTEN

    def _accept_main_file(self) -> bool:
        """False unless it follows from the last one. SQLite's own copies have no log, or count their schemas afresh."""
        self._stamp, self.needs_seal = _stamp_of(os.fstat(self._descriptor)), True
        file_format, schema_cookie, seal = self._read_header()
        if file_format != 2 or schema_cookie < self._schema_cookie or seal not in self._seals:
            return False
        del self._seals[: self._seals.index(seal)]
        return True

    def _read_header(self) -> tuple[int, ...]:
        return _HEADER.unpack(os.pread(self._descriptor, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))

    def _reads_whole(self) -> bool:
        """On a new connection, as the broker's own would answer from its cache."""
        with suppress(sqlite3.Error), closing(open_to_read(Path(self._mailbox))) as reader:
            found = reader.execute("SELECT * FROM pragma_application_id, pragma_quick_check").fetchone()
            return bool(found == (self._seals[-1], "ok"))
        return False


def _stamp_of(found: os.stat_result) -> tuple[int, int]:
    return found.st_mtime_ns, found.st_size


def open_to_read(path: Path, options: str = "mode=ro") -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)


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
