"""Looking through old mail. No query reads more of the history than it returns, where an index can help."""

from typing import NamedTuple

from agent_exchange._protocol.messages import Message
from agent_exchange._protocol.operations import Log
from agent_exchange._protocol.states import FAILED, Status

from . import Mailbox

_BY_END = {
    "sender": "messages INDEXED BY messages_by_sender",
    "recipient": "deliveries INDEXED BY deliveries_by_recipient",
}


class Scope(NamedTuple):
    """The names in a `Log`, looked up. A message must have each of these at either end."""

    agents: list[int] | None = None
    team: list[int] | None = None
    reader: int | None = None
    thread: str | None = None
    is_on_hold: bool = False  # the reader's policy keeps all of its queued mail from it


def find(mailbox: Mailbox, wanted: Log, scope: Scope) -> list[Message]:
    """From the end that is wanted. Each query walks one index and stops at the limit, however long the history."""
    search = mailbox.search.query_for(typed) if (typed := (wanted.search or "").strip()) else None
    after = wanted.after
    if after == 0 and wanted.since is not None:
        query = "SELECT min(seq) FROM messages INDEXED BY messages_by_time WHERE sent_at >= ?"
        after = (mailbox.database.value(query, wanted.since) or 2**62) - 1
    found: dict[int, Message] = {}
    for source, order, values in _walks(wanted, scope, is_search=search is not None):
        is_led_by_search = order == "search.rowid"
        position = order if is_led_by_search else "seq"
        conditions = {
            "thread = ?": scope.thread,
            "? IN (sender, recipient)": scope.reader,
            "sent_at >= ?": wanted.since,
            "sent_at < ?": wanted.until,
            f"{position} < ?": wanted.before,
            f"{position} > ?": after,
            "search MATCH ?" if is_led_by_search else "(SELECT 1 FROM search(?) WHERE rowid = seq)": search,
        }
        clauses = [condition for condition, value in conditions.items() if value is not None]
        values += [value for value in conditions.values() if value is not None]
        for ids in (", ".join(map(str, agents)) for agents in (scope.agents, scope.team) if agents):
            clauses.append(f"(sender IN ({ids}) OR recipient IN ({ids}))")
        if search and scope.reader:  # or its hits would spell out a text that the reader may not have
            is_free = "0" if scope.is_on_hold else "hold IS NULL"
            is_released = f"CASE status WHEN 'queued' THEN {is_free} ELSE status NOT IN {tuple(map(str, FAILED))} END"
            clauses.append(f"(sender = {scope.reader} OR {is_released})")
        if wanted.statuses:
            clauses.append(f"status IN ({', '.join('?' * len(wanted.statuses))})")
            values += wanted.statuses
        ending = f"ORDER BY {order} {'DESC' if after is None else 'ASC'} LIMIT {wanted.limit}"
        walk = f"{' AND '.join([source, *clauses])} {ending}"
        found |= {message.seq: message for message in mailbox.messages.find(walk, *values)}
    return [found[seq] for seq in sorted(found, reverse=after is None)[: wanted.limit]]


def _walks(wanted: Log, scope: Scope, *, is_search: bool) -> list[tuple[str, str, list[object]]]:
    """For each: the index that leads with its condition, the order, and the condition's values."""
    if wanted.message_id:
        return [("messages WHERE id = ?", "seq", [wanted.message_id])]
    if scope.thread:
        return [("messages INDEXED BY messages_by_thread WHERE thread = ?", "seq", [scope.thread])]
    if is_search:
        return [("search CROSS JOIN messages ON messages.seq = search.rowid WHERE 1", "search.rowid", [])]
    if wanted.statuses and Status.ACKNOWLEDGED not in wanted.statuses:
        return [("deliveries INDEXED BY deliveries_by_status WHERE status = ?", "seq", [s]) for s in wanted.statuses]
    if agents := scope.agents or scope.team or ([scope.reader] if scope.reader else []):
        return [(f"{index} WHERE {end} = ?", "seq", [agent]) for agent in agents for end, index in _BY_END.items()]
    if wanted.after is None and (wanted.since is not None or wanted.until is not None):
        return [("messages INDEXED BY messages_by_time WHERE 1", "sent_at", [])]
    return [("messages NOT INDEXED WHERE 1", "seq", [])]
