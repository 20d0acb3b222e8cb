"""Laying a newer mailbox over an older one. No message of either is lost, and the newer word on each one stands.

A table's foreign keys say how it is merged, so a new table needs nothing here.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from .messages import LOST_TEXT
from .salvaging import columns_in, open_scratch, parents_of, stored_tables


def merge(older: Path, newer: Path, *, is_current: bool) -> None:
    """Changes `older`. Unless `newer` is current, a message that both have is taken from the one that got further."""
    with closing(open_scratch(older)) as both:
        both.execute("ATTACH ? AS newer", (str(newer),))
        _merge_agents(both)
        _choose_messages(both, is_current)
        # A link that the person has ended stays ended. A mailbox that never had a link takes those of the older one.
        has_had_links = both.execute("SELECT 1 FROM newer.identity").fetchone()
        for table in set(stored_tables(both)) - {"agents"}:
            parents = parents_of(both, table) | ({"seq": "messages"} if table == "messages" else {})
            if table in ("consents", "jobs"):  # one that has been revoked or done since must not come back
                both.execute(f"DELETE FROM main.{table}")
            if table not in ("identity", "machines") and "machines" not in parents.values():
                _copy(both, table, parents)
            elif has_had_links:
                both.execute(f"DELETE FROM main.{table}")
                _copy(both, table, parents)
        linked = "SELECT name FROM main.machines UNION SELECT ''"
        both.execute(f"UPDATE main.agents SET forgotten = 1 WHERE machine NOT IN ({linked})")


def _merge_agents(both: sqlite3.Connection) -> None:
    """A name that was forgotten since comes back, unless it has been taken again."""
    both.execute("CREATE TEMP TABLE agents_ids (theirs INTEGER PRIMARY KEY, ours)")
    columns = ", ".join(columns_in(both, "agents")[1:])
    same = "name = ? AND team = ? AND machine = ?"
    for theirs, forgotten, *address in both.execute(
        "SELECT id, forgotten, name, team, machine FROM newer.agents ORDER BY id"
    ).fetchall():
        which = f"id = {theirs}" if forgotten else "NOT forgotten"
        (ours,) = both.execute(f"SELECT max(id) FROM main.agents WHERE {same} AND {which}", address).fetchone()
        is_taken = both.execute(f"SELECT 1 FROM newer.agents WHERE {same} AND NOT forgotten", address).fetchone()
        if is_taken or ours is None:
            query = f"REPLACE INTO main.agents (id, {columns}) SELECT ?, {columns} FROM newer.agents WHERE id = ?"
            ours = both.execute(query, (ours, theirs)).lastrowid
        both.execute("INSERT INTO agents_ids VALUES (?, ?)", (theirs, ours))
    for column in parents_of(both, "agents"):
        theirs = f"SELECT {_ours('agents', f'n.{column}')} FROM newer.agents n JOIN agents_ids ON n.id = theirs"
        merged = "id IN (SELECT ours FROM agents_ids)"
        both.execute(f"UPDATE main.agents SET {column} = ({theirs} WHERE ours = agents.id) WHERE {merged}")


def _choose_messages(both: sqlite3.Connection, is_current: bool) -> None:
    both.execute("CREATE TEMP TABLE messages_ids (theirs INTEGER PRIMARY KEY, ours)")
    both.execute(
        "INSERT INTO messages_ids"
        " SELECT n.seq, coalesce(o.seq, n.seq + (SELECT coalesce(max(seq), 0) FROM main.messages))"
        " FROM newer.messages n LEFT JOIN main.messages o USING (id) WHERE o.seq IS NULL OR ?"
        " OR (SELECT steps FROM newer.deliveries WHERE seq = n.seq)"
        " > (SELECT steps FROM main.deliveries WHERE seq = o.seq)",
        (is_current,),
    )
    # A text that only the older one can still read.
    older_text = f"SELECT o.text FROM main.texts o WHERE o.message = {_ours('messages', 'texts.message')}"
    both.execute(f"UPDATE newer.texts SET text = coalesce(({older_text}), text) WHERE text = ?", (LOST_TEXT,))
    # A key that was used again while the older message was missing now belongs to the newer one.
    keys = f"SELECT {_ours('agents', 'sender')}, retry_key FROM newer.messages JOIN messages_ids ON seq = theirs"
    both.execute(f"UPDATE main.messages SET retry_key = id WHERE (sender, retry_key) IN ({keys})")


def _ours(parent: str, column: str) -> str:
    """The older mailbox's number for the agent or message that the newer one has in this column."""
    return f"(SELECT ids.ours FROM {parent}_ids ids WHERE ids.theirs = {column})"


def _copy(both: sqlite3.Connection, table: str, parents: dict[str, str]) -> None:
    renumbered = {column: _ours(parent, column) for column, parent in parents.items() if parent != "machines"}
    chosen = "1"
    for column in (column for column, parent in parents.items() if parent == "messages"):
        both.execute(f"DELETE FROM main.{table} WHERE {column} IN (SELECT ours FROM messages_ids)")
        chosen = f"{column} IN (SELECT theirs FROM messages_ids)"
    values = ", ".join(renumbered.get(column, column) for column in columns_in(both, table))
    both.execute(f"REPLACE INTO main.{table} SELECT {values} FROM newer.{table} WHERE {chosen}")
