"""Laying a newer mailbox over an older one. No message of either is lost, and the newer word on each one stands."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .salvaging import LOST_TEXT, open_scratch


def merge(older: Path, newer: Path, *, is_current: bool) -> None:
    """Changes `older`. Unless `newer` is current, a message that both have is taken from the one that got further."""
    with closing(open_scratch(older)) as both:
        both.execute("ATTACH ? AS newer", (str(newer),))
        both.execute("CREATE TEMP TABLE agent_ids (theirs INTEGER PRIMARY KEY, ours)")
        both.execute("CREATE TEMP TABLE seqs (theirs INTEGER PRIMARY KEY, ours)")
        _merge_agents(both)
        _merge_messages(both, is_current)
        for table in ("launches", "reservations"):
            _copy(both, table, agent=_agent("agent"))
        for table in ("budgets", "teams"):
            _copy(both, table)
        _merge_links(both)


def _merge_links(both: sqlite3.Connection) -> None:
    """A link that the person has ended stays ended. A mailbox that never had a link takes those of the older one."""
    if both.execute("SELECT 1 FROM newer.identity").fetchone():
        for table in ("identity", "machines", "envelopes", "parts", "rosters"):
            both.execute(f"DELETE FROM main.{table}")
            _copy(both, table)
    both.execute(
        "UPDATE main.agents SET forgotten = 1 WHERE machine NOT IN (SELECT name FROM main.machines UNION SELECT '')"
    )


def _merge_agents(both: sqlite3.Connection) -> None:
    """A name that was forgotten since comes back, unless it has been taken again."""
    columns = ", ".join(_columns(both, "agents")[1:])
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
        both.execute("INSERT INTO agent_ids VALUES (?, ?)", (theirs, ours))


def _merge_messages(both: sqlite3.Connection, is_current: bool) -> None:
    both.execute(
        "INSERT INTO seqs SELECT n.seq, coalesce(o.seq, n.seq + (SELECT coalesce(max(seq), 0) FROM main.messages))"
        " FROM newer.messages n LEFT JOIN main.messages o USING (id) WHERE o.seq IS NULL OR ? OR n.steps > o.steps",
        (is_current,),
    )
    # A text that only the older one can still read.
    both.execute(
        "UPDATE newer.texts SET text = coalesce((SELECT o.text FROM main.texts o JOIN seqs ON o.message = seqs.ours"
        " WHERE seqs.theirs = texts.message), text) WHERE text = ?",
        (LOST_TEXT,),
    )
    for table, key in (("messages", "seq"), ("texts", "message"), ("events", "message")):
        both.execute(f"DELETE FROM main.{table} WHERE {key} IN (SELECT ours FROM seqs)")
    # A key that was used again while the older message was missing now belongs to the newer one.
    keys = f"SELECT {_agent('sender')}, retry_key FROM newer.messages JOIN seqs ON seq = seqs.theirs"
    both.execute(f"UPDATE main.messages SET retry_key = id WHERE (sender, retry_key) IN ({keys})")
    agents = {column: _agent(column) for column in ("sender", "recipient", "forwarded_from")}
    _copy(both, "messages", "JOIN seqs ON seq = seqs.theirs", seq="seqs.ours", **agents)
    for table in ("texts", "events"):
        _copy(both, table, "JOIN seqs ON message = seqs.theirs", message="seqs.ours")


def _agent(column: str) -> str:
    return f"(SELECT agent_ids.ours FROM agent_ids WHERE agent_ids.theirs = {column})"


def _columns(both: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in both.execute(f"PRAGMA main.table_info({table})")]


def _copy(both: sqlite3.Connection, table: str, join: str = "", **translated: str) -> None:
    values = ", ".join(translated.get(column, column) for column in _columns(both, table))
    both.execute(f"REPLACE INTO main.{table} SELECT {values} FROM newer.{table} {join}")
