"""The mailbox's format. `formats/N.sql` leads from format N - 1 to N. Add steps, and never edit a released one."""

import sqlite3
from pathlib import Path

from agent_exchange._protocol.errors import AxError

FORMAT = 4


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """Refuses a newer one."""
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise AxError(
            "newer_mailbox",
            f"{path} was written by a newer AX (format {found}; this one reads up to {FORMAT}). "
            "It is untouched. Upgrade AX.",
        )
    return found


def migrate(connection: sqlite3.Connection, path: Path, to: int = FORMAT) -> None:
    """Each step is one transaction. Foreign keys must be off, as a step may replace a table."""
    for number in range(format_of(connection, path) + 1, to + 1):
        step = (Path(__file__).with_name("formats") / f"{number}.sql").read_text("utf-8")
        connection.executescript(f"BEGIN IMMEDIATE;\n{step}\nPRAGMA user_version = {number}; COMMIT;")
