"""Opening the mailbox, transactions, and turning rows into records."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agent_exchange._broker.rows import Row
from agent_exchange._protocol.errors import AxError

from .migrations import MIGRATIONS

R = TypeVar("R", bound=Row)

_REMEDIES = {
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_IOERR": "Check the disk and its free space.",
    "SQLITE_READONLY": "Make it writable, then run `ax broker stop`.",
    "SQLITE_CANTOPEN": "Make it readable and writable.",
    "SQLITE_BUSY": "Close the other program that is writing to it.",
    "SQLITE_CORRUPT": "Restore it from a backup, or move it away to start an empty one.",
    "SQLITE_NOTADB": "Restore it from a backup, or move it away to start an empty one.",
}


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        # Rows that nearly every request reads. The broker is the only writer, so only a rollback can outdate them.
        self.kept: dict[tuple[str, object], Any] = {}
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=1)
            self.run = self._connection.execute
            self._migrate()
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise AxError(
                "newer_mailbox",
                f"{self._path} was written by a newer AX (format {version}; this one reads up to {len(MIGRATIONS)}). "
                "It is untouched. Upgrade AX.",
            )
        # On macOS only fullfsync reaches the disk itself. Other systems ignore it.
        for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
            self.run(f"PRAGMA {setting}")
        self.run("PRAGMA temp_store = MEMORY")  # or savepoints spill to a file
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {step}; PRAGMA user_version = {number}; COMMIT;")

    def failure(self, error: sqlite3.Error) -> AxError:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return AxError("storage", f"cannot use the mailbox {self._path}: {error}. {_REMEDIES.get(kind, '')}".strip())

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """One request's changes. Many requests share one commit."""
        # A savepoint copies each page that it changes, and the first request has no need of one.
        first = not self._connection.in_transaction
        self.run("BEGIN" if first else "SAVEPOINT request")
        try:
            yield
        except BaseException:
            self.kept.clear()
            if self._connection.in_transaction:  # some errors of SQLite's own end the whole transaction
                self.run("ROLLBACK" if first else "ROLLBACK TO request")
            raise
        finally:
            if self._connection.in_transaction and not first:
                self.run("RELEASE request")

    def commit(self) -> None:
        self._connection.commit()

    def rollback(self) -> None:
        self.kept.clear()
        self._connection.rollback()

    def checkpoint(self) -> None:
        """Done between requests, so that no send pays for it."""
        self.run("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._connection.close()

    def value(self, query: str, *values: object) -> Any:
        row = self.run(query, values).fetchone()
        return row and row[0]

    def rows(self, kind: type[R], source: str, *values: object) -> list[R]:
        """`source` is what follows FROM."""
        found = self.run(f"SELECT {_columns(kind)} FROM {source}", values)
        return [msgspec.convert(row, kind, strict=False) for row in found]

    def row(self, kind: type[R], source: str, *values: object) -> R | None:
        found = self.rows(kind, source, *values)
        return found[0] if found else None

    def kept_row(self, kind: type[R], source: str, value: object) -> R | None:
        """A caller that changes the table clears `kept`."""
        if (row := self.kept.get((source, value))) is None and (row := self.row(kind, source, value)):
            self.kept[source, value] = row
        return row

    def put(self, table: str, row: Row) -> None:
        values = msgspec.structs.astuple(row)
        self.run(f"REPLACE INTO {table} ({_columns(type(row))}) VALUES ({', '.join('?' * len(values))})", values)


@cache
def _columns(kind: type[Row]) -> str:
    return ", ".join(kind.__struct_fields__)
