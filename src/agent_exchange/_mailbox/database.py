"""Opening the mailbox, transactions, and turning rows into records.

A commit is on the disk when it returns, and is refused if the file at the mailbox's path is no longer the broker's own.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agent_exchange._protocol.errors import AxError

from .files import Placement, displaced_error, prepare_companions
from .migrations import FORMAT, format_of, migrate

R = TypeVar("R", bound=msgspec.Struct)

_CHANGES_PER_CHECKPOINT = 1000
_DAMAGED = "Run `ax repair` to salvage what can be read, or `ax restore FILE` if you have a backup."
_REMEDIES = {
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_IOERR": "Check the disk and its free space.",
    "SQLITE_READONLY": "Make it writable (`chmod 600`), then run `ax broker stop`. If it is, run `ax repair`.",
    "SQLITE_CANTOPEN": "Make it readable and writable (`chmod 600`).",
    "SQLITE_BUSY": "Close the other program that is writing to it.",
}


def storage_error(path: Path, error: Exception) -> AxError:
    kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    return AxError("storage", f"cannot use the mailbox {path}: {error}. {_REMEDIES.get(kind, _DAMAGED)}")


class Database:
    def __init__(self, path: Path, before_upgrade: Callable[[], object] = lambda: None) -> None:
        self.path = path
        self._caches: list[dict[Any, Any]] = []
        prepare_companions(path)
        try:
            self.connection = sqlite3.connect(path, isolation_level=None, timeout=1)
            self.run = self.connection.execute
            if is_outdated := 0 < format_of(self.connection, path) < FORMAT:
                before_upgrade()
            self._set_up()
            if is_outdated:  # the log has grown as large as the mailbox
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise storage_error(path, error) from error
        self._checkpointed_at = -1
        self._settled_at = self.connection.total_changes  # as of the last commit or rollback
        self.placement = Placement(path, self.value("PRAGMA application_id"))

    def _set_up(self) -> None:
        # On macOS only fullfsync reaches the disk itself. Other systems ignore it.
        for setting in ("synchronous = FULL", "fullfsync = ON"):
            self.run(f"PRAGMA {setting}")
        migrate(self.connection, self.path)
        self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA foreign_keys = ON")
        self.run("PRAGMA temp_store = MEMORY")  # or savepoints spill to a file
        self.run("PRAGMA wal_autocheckpoint = 0")  # `placement` has to know of each write to the main file
        self.run("SELECT count(*) FROM sqlite_master")  # which opens the log

    def new_cache(self) -> dict[Any, Any]:
        """There is one writer, so only a rollback can outdate it unseen."""
        self._caches.append({})
        return self._caches[-1]

    def _clear_caches(self) -> None:
        for one in self._caches:
            one.clear()

    # Many requests share one commit, and each has its own changes between `begin` and `keep` or `undo`.

    def begin(self) -> bool:
        """True for the first request, which is spared a savepoint: that copies each page that is changed."""
        is_first = not self.connection.in_transaction
        self.run("BEGIN" if is_first else "SAVEPOINT request")
        return is_first

    def keep(self) -> None:
        """Not for the first request."""
        self.run("RELEASE request")

    def undo(self, *, is_first: bool) -> None:
        self._clear_caches()
        if is_first:
            self.connection.rollback()
        elif self.connection.in_transaction:  # some errors of SQLite's own end the whole transaction
            self.run("ROLLBACK TO request")
            self.keep()

    def commit(self) -> None:
        if (is_open := self.connection.in_transaction) and (displacement := self.placement.check()):
            raise displaced_error(self.path, displacement)
        if self.placement.needs_seal and is_open and self.connection.total_changes != self._settled_at:
            self._commit_with_seal()
        else:
            self.connection.commit()
        self._settled_at = self.connection.total_changes

    def _commit_with_seal(self) -> None:
        seal = int.from_bytes(os.urandom(4), signed=True)
        self.run(f"PRAGMA application_id = {seal}")
        self.connection.commit()
        self.placement.accept_seal(seal)

    def rollback(self) -> None:
        self._clear_caches()
        self.connection.rollback()
        self._settled_at = self.connection.total_changes

    def checkpoint(self, *, only_if_due: bool = False) -> None:
        """Done between requests, so that no send pays for it. A commit to a log that has to grow is slower."""
        changes = self.connection.total_changes
        if changes - self._checkpointed_at < (_CHANGES_PER_CHECKPOINT if only_if_due else 1) or self.placement.check():
            return
        self._checkpointed_at = changes
        with suppress(sqlite3.Error):  # the next commit reports a bad disk
            self.run("PRAGMA wal_checkpoint(PASSIVE)")
        self.placement.accept_own_write()
        if not self.connection.in_transaction and not self.placement.check():
            with suppress(sqlite3.Error):  # the next change then brings the seal
                self._commit_with_seal()

    def close(self) -> None:
        self.connection.close()
        self.placement.close()

    def value(self, query: str, *values: object) -> Any:
        row = self.run(query, values).fetchone()
        return row and row[0]

    def rows(self, kind: type[R], source: str, *values: object) -> list[R]:
        """`source` is what follows FROM."""
        found = self.run(f"SELECT {columns_of(kind)} FROM {source}", values)
        return [msgspec.convert(row, kind, strict=False) for row in found]

    def row(self, kind: type[R], source: str, *values: object) -> R | None:
        found = self.rows(kind, source, *values)
        return found[0] if found else None

    def put(self, table: str, row: msgspec.Struct, **more_columns: object) -> None:
        columns = ", ".join([columns_of(type(row)), *more_columns])
        values = (*msgspec.structs.astuple(row), *more_columns.values())
        self.run(f"REPLACE INTO {table} ({columns}) VALUES ({', '.join('?' * len(values))})", values)


@cache
def columns_of(kind: type[msgspec.Struct]) -> str:
    return ", ".join(kind.__struct_fields__)
