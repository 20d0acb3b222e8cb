"""Copying all that can be read of a mailbox into a new one. The source is never changed.

Indexes are made afresh. A row whose own page is lost is put together from the indexes that still have its fields.
"""

import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agent_exchange._protocol.lifecycle import Message

from .database import columns_of
from .files import companions_of, log_of
from .migrations import FORMAT, format_of, migrate
from .rows import Agent, Launch, Reservation

LOST_TEXT = "[This text was lost when the mailbox was damaged.]"
# With this, SQLite reads on where the file has been cut short or its list of tables is damaged.
_TOLERANT = "PRAGMA writable_schema = ON"
_HEADER_BYTES, _PAGE_BYTES = 100, 4096
# For a message that is put together from its indexes. They hold none of these.
_UNKNOWN = dict.fromkeys(("depth", "awaited", "stalled", "epoch", "attempt", "steps"), 0)
_MESSAGE_INDEXES = {
    "sqlite_autoindex_messages_1": "id",
    "sqlite_autoindex_messages_2": "sender, retry_key",
    "messages_by_recipient": "recipient",
    "messages_by_thread": "thread",
    "messages_by_status": "status",
    "messages_by_time": "sent_at",
}
_MEND = f"""
DELETE FROM texts WHERE message NOT IN (SELECT seq FROM messages);
DELETE FROM events WHERE message NOT IN (SELECT seq FROM messages);
DELETE FROM launches WHERE agent NOT IN (SELECT id FROM agents);
DELETE FROM envelopes WHERE machine NOT IN (SELECT name FROM machines);
DELETE FROM parts WHERE machine NOT IN (SELECT name FROM machines);
DELETE FROM rosters WHERE machine NOT IN (SELECT name FROM machines);
UPDATE agents SET kind = 'far', forgotten = forgotten OR machine NOT IN (SELECT name FROM machines) WHERE machine <> '';
DELETE FROM reservations WHERE agent NOT IN (SELECT id FROM agents);
INSERT OR IGNORE INTO agents (id, name, kind, harness, forgotten)
    SELECT id, 'lost-' || id, 'puller', 'attach', 1
    FROM (SELECT sender AS id FROM messages UNION SELECT recipient FROM messages);
INSERT OR IGNORE INTO events SELECT seq, 1, 0, 'queued', sent_at FROM messages;
UPDATE messages SET (steps, attempt) = (SELECT max(step), max(attempt) FROM events WHERE message = seq) WHERE NOT steps;
UPDATE messages SET finished_at = sent_at
    WHERE finished_at IS NULL AND status IN ('acknowledged', 'expired', 'refused', 'abandoned');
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


def _copy_tables(new: sqlite3.Connection) -> None:
    query = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name NOT LIKE 'search%'"
    for (table,) in new.execute(f"{query} AND name NOT LIKE 'sqlite%'").fetchall():
        key = "message" if table == "events" else "rowid"
        if not _copy_rows(new, table, "1"):
            _copy_range(new, table, key, 0, _highest_key(new, table, key))
    _rebuild_agents(new)
    _rebuild_messages(new)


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


def _rebuild_agents(new: sqlite3.Connection) -> None:
    """With its name, an agent gets its waiting mail when it is launched again."""
    present = {row[1] for row in new.execute("PRAGMA main.table_info(agents)")}
    index, fields = ("agents_by_address", "name, team, machine") if "team" in present else ("agents_by_name", "name")
    columns, values = ("kind, harness", "'puller', 'attach'") if "kind" in present else ("harness", "'attach'")
    for row in _read(new, f"SELECT id, {fields} FROM old.agents INDEXED BY {index} WHERE NOT forgotten ORDER BY name"):
        new.execute(f"INSERT OR IGNORE INTO agents (id, {fields}, {columns}) VALUES ({'?, ' * len(row)}{values})", row)


def _rebuild_messages(new: sqlite3.Connection) -> None:
    found: dict[int, dict[str, object]] = {}
    for index, fields in _MESSAGE_INDEXES.items():
        missing = f"old.messages INDEXED BY {index} WHERE +seq NOT IN (SELECT seq FROM main.messages) ORDER BY {fields}"
        for seq, *values in _read(new, f"SELECT seq, {fields} FROM {missing}"):
            found.setdefault(seq, {"seq": seq}).update(zip(fields.split(", "), values, strict=True))
    present = {row[1] for row in new.execute("PRAGMA main.table_info(messages)")}
    cancelled = "wake_cancelled" if "wake_cancelled" in present else "cancelled"
    for known in found.values():
        row = _UNKNOWN | {cancelled: 0, "waiting_since": known.get("sent_at")} | known
        query = f"INSERT OR IGNORE INTO main.messages ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        new.execute(query, list(row.values()))


def _mend(new: sqlite3.Connection) -> Salvage:
    for table, kind in (("agents", Agent), ("launches", Launch), ("reservations", Reservation), ("messages", Message)):
        rows = new.execute(f"SELECT rowid, {columns_of(kind)} FROM {table}")
        senseless = [(rowid,) for rowid, *row in rows if not _makes_sense(row, kind)]
        new.executemany(f"DELETE FROM {table} WHERE rowid = ?", senseless)
    garbled = new.execute("SELECT text, message FROM texts WHERE typeof(text) = 'text'")
    new.executemany("UPDATE texts SET text = ? WHERE message = ?", [row for row in garbled if "\ufffd" in row[0]])
    new.execute("DELETE FROM texts WHERE typeof(text) <> 'text'")
    traces = "SELECT message FROM texts UNION SELECT message FROM events EXCEPT SELECT seq FROM messages"
    (lost,) = new.execute(f"SELECT count(*) FROM ({traces})").fetchone()
    textless = new.execute("SELECT id FROM messages WHERE seq NOT IN (SELECT message FROM texts)").fetchall()
    new.executescript(_MEND)
    return Salvage(True, lost, tuple(message_id for (message_id,) in textless))


def _makes_sense(row: list[object], kind: type[msgspec.Struct]) -> bool:
    try:
        msgspec.convert(row, kind, strict=False)
    except msgspec.ValidationError:
        return False
    return True
