"""Looking through old mail. No query reads more of the history than it returns, where an index can help."""

from typing import NamedTuple

from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.states import Status

from .database import Database
from .search import Search


class Filter(NamedTuple):
    limit: int
    message_id: str | None = None
    agents: list[int] | None = None  # at either end
    reader: int | None = None  # likewise
    thread: str | None = None
    statuses: list[Status] | None = None
    since: float | None = None
    until: float | None = None
    search: str | None = None
    before: int | None = None
    after: int | None = None  # with this, the oldest matches are wanted
    team: list[int] | None = None  # its members, at either end


class History:
    def __init__(self, database: Database, search: Search) -> None:
        self._db = database
        self._search = search

    def find(self, wanted: Filter) -> list[Message]:
        """From the end that is wanted. Each query walks one index and stops at the limit, however long the history."""
        if wanted.after == 0 and wanted.since is not None:
            query = "SELECT min(seq) FROM messages INDEXED BY messages_by_time WHERE sent_at >= ?"
            wanted = wanted._replace(after=(self._db.value(query, wanted.since) or 2**62) - 1)
        if wanted.search:
            wanted = wanted._replace(search=self._search.query_for(wanted.search))
        found = {
            message.seq: message
            for source, order, values in self._walks(wanted)
            for message in self._walk(wanted, source, order, values)
        }
        return [found[seq] for seq in sorted(found, reverse=wanted.after is None)[: wanted.limit]]

    def _walks(self, wanted: Filter) -> list[tuple[str, str, list[object]]]:
        if wanted.message_id:
            return [("messages WHERE id = ?", "seq", [wanted.message_id])]
        if wanted.thread:
            return [("messages INDEXED BY messages_by_thread WHERE thread = ?", "seq", [wanted.thread])]
        if wanted.search:
            return [("search CROSS JOIN messages ON seq = search.rowid WHERE 1", "search.rowid", [])]
        if wanted.statuses and Status.ACKNOWLEDGED not in wanted.statuses:
            return [("messages INDEXED BY messages_by_status WHERE status = ?", "seq", [s]) for s in wanted.statuses]
        if agents := wanted.agents or wanted.team or ([wanted.reader] if wanted.reader else []):
            return [
                (f"messages INDEXED BY messages_by_{end} WHERE {end} = ?", "seq", [agent])
                for agent in agents
                for end in ("sender", "recipient")
            ]
        if wanted.after is None and (wanted.since is not None or wanted.until is not None):
            return [("messages INDEXED BY messages_by_time WHERE 1", "sent_at", [])]
        return [("messages NOT INDEXED WHERE 1", "seq", [])]

    def _walk(self, wanted: Filter, source: str, order: str, values: list[object]) -> list[Message]:
        searched = "search MATCH ?" if order == "search.rowid" else "(SELECT 1 FROM search(?) WHERE rowid = seq)"
        position = order if order == "search.rowid" else "seq"
        conditions = {
            "thread = ?": wanted.thread,
            "? IN (sender, recipient)": wanted.reader,
            "sent_at >= ?": wanted.since,
            "sent_at < ?": wanted.until,
            f"{position} < ?": wanted.before,
            f"{position} > ?": wanted.after,
            searched: wanted.search,
        }
        for condition, value in conditions.items():
            if value is not None:
                source += f" AND {condition}"
                values.append(value)
        for ids in (", ".join(map(str, agents)) for agents in (wanted.agents, wanted.team) if agents):
            source += f" AND (sender IN ({ids}) OR recipient IN ({ids}))"
        if wanted.statuses:
            source += f" AND status IN ({', '.join('?' * len(wanted.statuses))})"
            values += wanted.statuses
        direction = "DESC" if wanted.after is None else "ASC"
        return self._db.rows(Message, f"{source} ORDER BY {order} {direction} LIMIT ?", *values, wanted.limit)
