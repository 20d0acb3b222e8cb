"""Copying all that can be read of a mailbox into a new one. The source is never changed.

Indexes are made afresh. A row whose own page is lost is put together from the indexes that still have its fields.
The schema says which tables and indexes there are, so a new one needs nothing here.
"""

import re
import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from .database import columns_of
from .files import companions_of, log_of
from .messages import LOST_TEXT, RECORDS
from .migrations import FORMAT, format_of, migrate
from .rows import Agent, Launch, Reservation

# With this, SQLite reads on where the file has been cut short or its list of tables is damaged.
_TOLERANT = "PRAGMA writable_schema = ON"
_HEADER_BYTES, _PAGE_BYTES = 100, 4096
# For a row that is put together from indexes, which hold none of these. A number that they lack is 0.
_GUESSES = {"kind": "puller", "harness": "attach"}
_CHECKED: dict[str, type[msgspec.Struct]] = {
    "agents": Agent,
    "launches": Launch,
    "reservations": Reservation,
    **RECORDS,
}

_MEND = f"""
UPDATE agents SET kind = 'far', forgotten = forgotten OR machine NOT IN (SELECT name FROM machines) WHERE machine <> '';
DELETE FROM launches WHERE agent NOT IN (SELECT id FROM agents);
INSERT OR IGNORE INTO agents (id, name, kind, harness, forgotten)
    SELECT id, 'lost-' || id, 'puller', 'attach', 1 FROM (
        SELECT sender AS id FROM messages UNION SELECT recipient FROM deliveries
        UNION SELECT forwarded_from FROM deliveries UNION SELECT started_by FROM agents
    ) WHERE id IS NOT NULL;
UPDATE deliveries SET waiting_since = (SELECT sent_at FROM messages WHERE seq = deliveries.seq)
    WHERE NOT waiting_since AND seq IN (SELECT seq FROM messages);
UPDATE deliveries SET timeline = printf('queued 0 %.6f', waiting_since) || char(10), steps = 1 WHERE timeline = '';
UPDATE deliveries SET finished_at = waiting_since
    WHERE finished_at IS NULL AND status IN ('acknowledged', 'expired', 'refused', 'abandoned')
    AND seq NOT IN (SELECT seq FROM requests WHERE standing = 'open');
UPDATE messages SET rest = coalesce((SELECT length(text) FROM rests WHERE seq = messages.seq), 0);
INSERT OR IGNORE INTO texts SELECT seq, '{LOST_TEXT}' FROM messages;
"""


class Salvage(NamedTuple):
    readable: bool  # it is a mailbox, and its list of tables can be read
    lost_messages: int = 0  # of those that left some trace
    lost_texts: tuple[str, ...] = ()  # the ids of messages that were saved without theirs


def salvage(source: Path, target: Path) -> Salvage:
    """`target` gets today's format and no search index. It is empty if nothing reads."""
    copy = target.with_name(f"{target.name}.source")  # merely opening a file can change it
    for original, duplicate in ((source, copy), (log_of(source), log_of(copy))):
        with suppress(FileNotFoundError):
            shutil.copyfile(original, duplicate)
    try:
        with closing(open_scratch(target)) as new:
            if version := _readable_format(copy, source) or _replace_first_page(copy):
                migrate(new, target, to=version)
                new.execute(_TOLERANT)
                new.execute("ATTACH ? AS old", (str(copy),))
                _copy_tables(new)
                new.execute("DETACH old")
                new.execute("PRAGMA writable_schema = OFF")
            migrate(new, target)
            return _mend(new) if version else Salvage(readable=False)
    finally:
        for path in (copy, *companions_of(copy)):
            path.unlink(missing_ok=True)


def open_scratch(path: Path) -> sqlite3.Connection:
    """For a file that is thrown away if anything goes wrong."""
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def _readable_format(copy: Path, source: Path) -> int:
    with closing(sqlite3.connect(copy)) as old, suppress(sqlite3.DatabaseError):
        old.execute(_TOLERANT)
        version = format_of(old, source)
        return version if "texts" in _table_names(old) else 0
    return 0


def _table_names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _replace_first_page(copy: Path) -> int:
    """Nothing reads without it, but that of a new mailbox of the same format often fits. Returns that format."""
    donor = copy.with_name(f"{copy.name}.donor")
    for size, version in product((_HEADER_BYTES, _PAGE_BYTES), range(FORMAT, 0, -1)):
        donor.unlink(missing_ok=True)
        with closing(open_scratch(donor)) as fresh:
            migrate(fresh, donor, to=version)
            expected = _table_names(fresh)
        start = bytearray(donor.read_bytes()[:size])
        start[28:40] = bytes(12)  # the donor's own length and free pages
        with open(copy, "r+b") as file:
            file.write(start)
        with closing(sqlite3.connect(copy)) as old, suppress(sqlite3.DatabaseError):
            if _table_names(old) == expected:
                return version
    return 0


def stored_tables(connection: sqlite3.Connection) -> list[str]:
    """All but the search index, which is made afresh."""
    return sorted(name for name in _table_names(connection) if not name.startswith(("search", "sqlite")))


def columns_in(connection: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in connection.execute(f"PRAGMA main.table_info({table})")]


def parents_of(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """By column, the table that it refers to."""
    return {row[3]: row[2] for row in connection.execute(f"PRAGMA main.foreign_key_list({table})")}


def _copy_tables(new: sqlite3.Connection) -> None:
    for table in stored_tables(new):
        key = "message" if table == "events" else "rowid"  # before format 4, this table had no rowid
        if not _copy_rows(new, table, "1"):
            _copy_range(new, table, key, 0, _highest_key(new, table, key))
        _rebuild_from_indexes(new, table)


def _copy_rows(new: sqlite3.Connection, table: str, condition: str) -> bool:
    with suppress(sqlite3.DatabaseError):
        new.execute(f"INSERT OR REPLACE INTO main.{table} SELECT * FROM old.{table} NOT INDEXED WHERE {condition}")
        return True
    return False


def _copy_range(new: sqlite3.Connection, table: str, key: str, low: int, high: int) -> None:
    """Halving the range narrows each failure down to the rows on the damaged page."""
    if low == high:
        _copy_rows(new, table, f"{key} = {low}")
    elif not _copy_rows(new, table, f"{key} BETWEEN {low} AND {high}"):
        _copy_range(new, table, key, low, middle := (low + high) // 2)
        _copy_range(new, table, key, middle + 1, high)


def _highest_key(new: sqlite3.Connection, table: str, key: str) -> int:
    for query in (f"SELECT max({key}) FROM old.{table}", "SELECT max(seq) FROM old.sqlite_sequence"):
        if (found := _read(new, query)) and isinstance(found[0][0], int):
            return max(found[0][0], 1000)
    return 100_000


def _read(new: sqlite3.Connection, query: str) -> list[Any]:
    """The rows before the first that cannot be read."""
    rows: list[Any] = []
    with suppress(sqlite3.DatabaseError):
        rows.extend(new.execute(query))
    return rows


def _rebuild_from_indexes(new: sqlite3.Connection, table: str) -> None:
    """A row is kept only if each text that it needs is in some index. So an agent keeps its name, and its mail."""
    found: dict[int, dict[str, object]] = {}
    query = "SELECT name, coalesce(sql, '') FROM main.sqlite_master WHERE type = 'index' AND tbl_name = ?"
    for index, definition in new.execute(query, (table,)).fetchall():
        fields = [row[2] for row in new.execute(f"PRAGMA main.index_info({index})")]
        condition = definition.partition(" WHERE ")[2] or "1"
        if fixed := re.fullmatch(r"(\w+) = ('\w+')", condition):  # the index itself says this much of each row
            fields.append(fixed[1])
        is_missing = f"{condition} AND +rowid NOT IN (SELECT rowid FROM main.{table}) ORDER BY {fields[0]}"
        selected = ", ".join(fixed[2] if fixed and field == fixed[1] else field for field in fields)
        for rowid, *values in _read(
            new, f"SELECT rowid, {selected} FROM old.{table} INDEXED BY {index} WHERE {is_missing}"
        ):
            found.setdefault(rowid, {"rowid": rowid}).update(zip(fields, values, strict=True))
    described = new.execute(f"PRAGMA main.table_info({table})")
    needed = {name: kind for _, name, kind, is_needed, default, _ in described if is_needed and default is None}
    guesses = {name: _GUESSES.get(name) if kind == "TEXT" else 0 for name, kind in needed.items()}
    for row in (guesses | known for known in found.values()):
        query = f"INSERT OR IGNORE INTO main.{table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        new.execute(query, list(row.values()))


def _mend(new: sqlite3.Connection) -> Salvage:
    for table, kind in _CHECKED.items():
        rows = new.execute(f"SELECT rowid, {columns_of(kind)} FROM {table}")
        senseless = [(rowid,) for rowid, *row in rows if not _makes_sense(row, kind)]
        new.executemany(f"DELETE FROM {table} WHERE rowid = ?", senseless)
    garbled = new.execute("SELECT text, message FROM texts WHERE typeof(text) = 'text'")
    new.executemany("UPDATE texts SET text = ? WHERE message = ?", [row for row in garbled if "\ufffd" in row[0]])
    new.execute("DELETE FROM texts WHERE typeof(text) <> 'text'")
    traces = "SELECT message FROM texts UNION SELECT seq FROM messages UNION SELECT seq FROM deliveries"
    whole = "SELECT seq FROM messages JOIN deliveries USING (seq) WHERE typeof(sent_at) = 'real'"
    (lost,) = new.execute(f"SELECT count(*) FROM ({traces} EXCEPT {whole})").fetchone()
    new.execute(f"DELETE FROM messages WHERE seq NOT IN ({whole})")
    new.execute("DELETE FROM texts WHERE message IN (SELECT seq FROM messages WHERE rest EXCEPT SELECT seq FROM rests)")
    textless = new.execute("SELECT id FROM messages WHERE seq NOT IN (SELECT message FROM texts)").fetchall()
    new.executescript(_MEND)
    for table, rowid, *_ in new.execute("PRAGMA foreign_key_check").fetchall():
        new.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
    return Salvage(True, lost, tuple(message_id for (message_id,) in textless))


def _makes_sense(row: list[object], kind: type[msgspec.Struct]) -> bool:
    try:
        msgspec.convert(row, kind, strict=False)
    except msgspec.ValidationError:
        return False
    return True
