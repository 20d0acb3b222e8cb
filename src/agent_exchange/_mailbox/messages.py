"""Messages and their texts. No query here reads more rows as finished or unacknowledged mail grows."""

from collections.abc import Iterator, Set
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from agent_exchange._protocol.messages import PASSED_OVER, Crossing, Delivery, Group, Hold, Message, Request
from agent_exchange._protocol.states import FAILED, OPEN, UNSEEN, ReplyOutcome, Status

from .database import Database, columns_of
from .rows import AX_ID
from .unseen import UnseenMail

LOST_TEXT = "[This text was lost when the mailbox was damaged.]"
_OWN_FIELDS = Message.__struct_fields__[: Message.__struct_fields__.index("delivery")]
_SAID = _OWN_FIELDS[1 : _OWN_FIELDS.index("recipient")]
# The table of each record, in the order of the fields of a `Message`.
RECORDS: dict[str, type[msgspec.Struct]] = {
    "deliveries": Delivery,
    "requests": Request,
    "copies": Group,
    "crossings": Crossing,
}
_COLUMNS = ", ".join([*_OWN_FIELDS, *map(columns_of, RECORDS.values())])
_ADD = f"INSERT INTO messages ({', '.join(_SAID)}) VALUES ({', '.join('?' * len(_SAID))})"
# SQLite revisits the index of each column that an update names, changed or not. So this leaves the recipient out.
_SAVE = f"UPDATE deliveries SET {' = ?, '.join(Delivery.__struct_fields__)} = ? WHERE seq = ?"
_said = attrgetter(*_SAID)

# Named, so that no plan can walk a recipient's whole history.
_UNFINISHED = "deliveries INDEXED BY deliveries_unfinished WHERE finished_at IS NULL AND recipient = ?1"
_URGENT = "deliveries INDEXED BY deliveries_urgent WHERE urgent AND finished_at IS NULL AND recipient = ?1"
_IN_THREAD = "messages INDEXED BY messages_by_thread WHERE thread = ?"
_OWED = "requests INDEXED BY requests_owed WHERE standing = 'open' AND answerer = ?1"
_READ = "status IN ('fetched', 'acknowledged')"
_GATHERED = "requests INDEXED BY requests_gathered WHERE gathered AND carrier IS NULL"
_NOT_HELD = " AND ".join(f"hold IS NOT '{hold}'" for hold in sorted(PASSED_OVER))
_MOST_COUNTED = 1000
_MOST_CACHED = 256
_PREVIEW_CHARACTERS = 80


@cache
def _query(source: str) -> str:
    """`source` is the table that leads and its conditions, which may name a column of any of the five tables."""
    leader, _, conditions = source.partition(" WHERE ")
    needed = [f"CROSS JOIN {table} USING (seq)" for table in ("messages", "deliveries") if table not in leader.split()]
    optional = [
        f"LEFT JOIN {one} USING (seq)" for one in ("requests", "copies", "crossings") if one not in leader.split()
    ]
    return f"SELECT {_COLUMNS} FROM {leader} {' '.join(needed + optional)} WHERE {conditions}"


def _message(row: tuple[Any, ...]) -> Message:
    fields, start = list(row[: len(_OWN_FIELDS)]), len(_OWN_FIELDS)
    for record in RECORDS.values():
        end = start + len(record.__struct_fields__)
        fields.append(None if row[start] is None else row[start:end])
        start = end
    return msgspec.convert(fields, Message, strict=False)


def _is_owed_a_carrier(message: Message) -> bool:
    return message.request is not None and message.request.awaits_carrier and not message.is_open


@cache
def _one_of(*statuses: Status) -> str:
    return f"status IN ({', '.join(repr(status.value) for status in sorted(statuses))})"


@cache
def _oldest_of(*statuses: Status) -> str:
    """The index is in order within each status, so the first of each is all that has to be read."""
    firsts = (
        f"(SELECT seq FROM {_UNFINISHED} AND status = '{status}' AND {_NOT_HELD} ORDER BY seq LIMIT 1)"
        for status in statuses
    )
    return f"messages WHERE seq IN ({', '.join(firsts)}) ORDER BY seq LIMIT 1"


def _barriers(lane: str) -> str:
    """A notice is no task, so its order does not matter, and it holds no mail up."""
    return f"{lane} AND {_one_of(*OPEN)} AND (SELECT sender FROM messages WHERE seq = deliveries.seq) <> {AX_ID}"


def _head_of(lane: str) -> str:
    """As a condition of the same query, a barrier would have SQLite try every queued row."""
    first = f"SELECT seq FROM {lane} AND status = 'queued' AND {_NOT_HELD} ORDER BY seq LIMIT 1"
    return f"CASE WHEN NOT EXISTS (SELECT 1 FROM {_barriers(lane)}) THEN ({first}) END"


_NEXT_TO_OFFER = f"messages WHERE seq = coalesce({_head_of(_URGENT)}, {_head_of(_UNFINISHED)})"


class MessageTable:
    def __init__(self, database: Database) -> None:
        self._db = database
        # What was last written, by id, as the next steps of a message soon ask for it.
        self._written: dict[str, Message] = database.new_cache()
        self._unseen = UnseenMail(database)
        # Under None: the answer of `owed_a_carrier`, which each change would otherwise have to look up.
        self._gatherers: dict[None, set[int]] = database.new_cache()

    def find(self, source: str, *values: object) -> list[Message]:
        return [_message(row) for row in self._db.run(_query(source), values)]

    def _each(self, source: str, *values: object) -> Iterator[Message]:
        """For a reader that may stop early, and changes nothing meanwhile."""
        return map(_message, self._db.run(_query(source), values))

    def _first(self, source: str, *values: object) -> Message | None:
        row = self._db.run(_query(source), values).fetchone()
        return row and _message(row)

    def add(self, draft: Message, text: str) -> Message:
        message = replace(draft, seq=self._db.run(_ADD, _said(draft)).lastrowid)
        self._db.run("INSERT INTO texts VALUES (?, ?)", (message.seq, text[: len(text) - message.rest]))
        if message.rest:
            self._db.run("INSERT INTO rests VALUES (?, ?)", (message.seq, text[-message.rest :]))
        self._db.put(
            "deliveries", message.delivery, seq=message.seq, recipient=message.recipient, urgent=message.urgent
        )
        if message.group:
            self._db.put("copies", message.group, seq=message.seq)
        self._save_extras(replace(message, request=None, crossing=None), message)
        return message

    def save(self, before: Message, after: Message) -> None:
        """Writes only the records that differ."""
        self._db.run(_SAVE, (*astuple(after.delivery), after.seq))
        if after.recipient != before.recipient:
            self._db.run("UPDATE deliveries SET recipient = ? WHERE seq = ?", (after.recipient, after.seq))
        self._save_extras(self._written.get(before.id, before), after)

    def _save_extras(self, before: Message, after: Message) -> None:
        if after.request and (after.request != before.request or after.recipient != before.recipient):
            self._db.put("requests", after.request, seq=after.seq, asker=after.sender, answerer=after.recipient)
        elif before.request and not after.request:
            self._db.run("DELETE FROM requests WHERE seq = ?", (after.seq,))
        if self._gatherers and _is_owed_a_carrier(after):
            self._gatherers[None].add(after.sender)
        elif _is_owed_a_carrier(before):
            self._gatherers.clear()
        if after.crossing and after.crossing != before.crossing:
            self._db.put("crossings", after.crossing, seq=after.seq)
        if len(self._written) > _MOST_CACHED:
            self._written.clear()
        self._written[after.id] = after
        self._unseen.follow(before, after)

    def get(self, message_id: str) -> Message | None:
        return self._written.get(message_id) or self._first("messages WHERE id = ?", message_id)

    def __getitem__(self, message_id: str) -> Message:
        """As it is now, for one that certainly exists."""
        return self._written.get(message_id) or self.find("messages WHERE id = ?", message_id)[0]

    def sent_with(self, sender: int, retry_key: str | None) -> Message | None:
        return self._first("messages WHERE sender = ? AND retry_key = ?", sender, retry_key)

    # Texts.

    def text(self, message: Message) -> str:
        """Of a large input, only the start."""
        return str(self._db.value("SELECT text FROM texts WHERE message = ?", message.seq))

    def has_lost_text(self, message: Message) -> bool:
        return self.start_of_text(message, len(LOST_TEXT) + 1) == LOST_TEXT

    def rest(self, message: Message, skipped: int = 0, characters: int = 2**30) -> str:
        query = "SELECT substr(text, ?, ?) FROM rests WHERE seq = ?"
        return str(self._db.value(query, skipped + 1, characters, message.seq)) if message.rest else ""

    def whole_text(self, message: Message) -> str:
        return self.text(message) + self.rest(message)

    def size_of_rests(self) -> int:
        """In characters."""
        return int(self._db.value("SELECT total(rest) FROM rests CROSS JOIN messages USING (seq)"))

    def start_of_text(self, message: Message, characters: int) -> str:
        return str(self._db.value("SELECT substr(text, 1, ?) FROM texts WHERE message = ?", characters, message.seq))

    def preview(self, message: Message) -> str:
        line = " ".join(self.start_of_text(message, 400).split())
        return line if len(line) <= _PREVIEW_CHARACTERS else line[: _PREVIEW_CHARACTERS - 1] + "…"

    def set_text(self, message: Message, text: str) -> None:
        self._db.run("UPDATE texts SET text = ? WHERE message = ?", (text, message.seq))

    # A recipient's queue.

    def waiting(self, recipient: int, statuses: Set[Status]) -> list[Message]:
        return self.find(f"{_UNFINISHED} AND {_one_of(*statuses)} ORDER BY seq", recipient)

    def queued_with(self, recipient: int, hold: Hold | None, limit: int = -1) -> list[Message]:
        if hold is None and self.is_drained(recipient):
            return []
        source = f"{_UNFINISHED} AND status = 'queued' AND hold IS ? ORDER BY seq LIMIT ?"
        return self.find(source, recipient, hold, limit)

    def passed_to(self, recipient: int) -> list[Message]:
        """Its queued mail that was first for another."""
        return self.find(f"{_UNFINISHED} AND status = 'queued' AND forwarded_from IS NOT NULL ORDER BY seq", recipient)

    def samples(self, recipient: int, statuses: Set[Status]) -> list[Message]:
        """One for each sender, level and hold."""
        joined = _UNFINISHED.replace(" WHERE ", " CROSS JOIN messages USING (seq) WHERE ")
        kinds = f"SELECT min(seq) FROM {joined} AND {_one_of(*statuses)} GROUP BY sender, sender_level, hold"
        return self.find(f"messages WHERE seq IN ({kinds})", recipient)

    def in_hand(self, recipient: int) -> list[Message]:
        """What its harness has taken, and is not done with."""
        return self.waiting(recipient, {Status.ACCEPTED, Status.FETCHED, Status.ACKNOWLEDGED})

    def oldest(self, recipient: int, statuses: Set[Status]) -> Message | None:
        """Passes over mail that is held for long."""
        if statuses <= UNSEEN and not self.count(recipient, UNSEEN):
            return None
        return self._first(_oldest_of(*statuses), recipient)

    def next_to_read(self, recipient: int, statuses: Set[Status]) -> Message | None:
        urgent = f"{_URGENT} AND {_one_of(*statuses)} AND {_NOT_HELD} ORDER BY seq LIMIT 1"
        return self._first(urgent, recipient) or self.oldest(recipient, statuses)

    def is_drained(self, recipient: int) -> bool:
        """It has no queued mail, apart from what is held for long."""
        return not self._unseen[recipient].due

    def next_to_offer(self, recipient: int) -> Message | None:
        """Urgent mail waits only for an open attempt of other urgent mail, and the rest for any."""
        return self._first(_NEXT_TO_OFFER, recipient)

    def barrier(self, message: Message) -> Message | None:
        """The open attempt that it waits for."""
        if not self._unseen[message.recipient].in_flight:
            return None
        source = f"{_barriers(_URGENT if message.urgent else _UNFINISHED)} ORDER BY seq LIMIT 1"
        return self._first(source, message.recipient)

    def oldest_reply(self, recipient: int) -> Message | None:
        source = f"{_UNFINISHED} AND status = 'queued' AND in_reply_to IS NOT NULL AND hold IS NULL"
        return self._first(f"{source} ORDER BY seq LIMIT 1", recipient)

    def count(self, recipient: int, statuses: Set[Status]) -> int:
        """Up to a thousand. Leaves out mail that is held for long."""
        if statuses == UNSEEN:
            due, _, in_flight = self._unseen[recipient]
            return min(len(due) + len(in_flight), _MOST_COUNTED)
        found = f"SELECT 1 FROM {_UNFINISHED} AND {_one_of(*statuses)} AND {_NOT_HELD} LIMIT {_MOST_COUNTED}"
        return int(self._db.value(f"SELECT count(*) FROM ({found})", recipient))

    def backlog(self, recipient: int) -> int:
        return sum(map(len, self._unseen[recipient]))

    def fetched_with(self, recipient: int, fetch_key: str) -> Message | None:
        source = "deliveries INDEXED BY deliveries_fetched WHERE status = 'fetched' AND recipient = ? AND fetch_key = ?"
        return self._first(source, recipient, fetch_key)

    def waiting_notice(self, recipient: int, *, urgent: bool) -> Message | None:
        source = (
            f"{_UNFINISHED} AND status = 'queued' AND sender = ? AND urgent = ? AND hold IS NULL AND first_copy IS NULL"
        )
        return self._first(f"{source} ORDER BY seq DESC LIMIT 1", recipient, AX_ID, urgent)

    def queued_from(self, sender: int, since: float) -> list[Message]:
        source = "messages INDEXED BY messages_by_time WHERE sent_at >= ? AND sender = ? AND status = 'queued'"
        return self.find(source, since, sender)

    def has_any(self, agent: int) -> bool:
        query = "SELECT 1 FROM messages WHERE sender = ?1 UNION ALL SELECT 1 FROM deliveries WHERE recipient = ?1"
        return bool(self._db.value(query, agent))

    def unfinished_with(self, machine: str, end: str) -> list[Message]:
        """Those whose `end`, the sender or the recipient, is on that machine."""
        agents = "SELECT id FROM agents WHERE machine = ? AND NOT forgotten"
        source = f"deliveries INDEXED BY deliveries_unfinished WHERE finished_at IS NULL AND {end} IN ({agents})"
        return sorted(self.find(source, machine), key=attrgetter("seq"))

    # Requests, groups and threads.

    def owed_by(self, recipient: int) -> list[Message]:
        return list(self.each_owed_by(recipient))

    def each_owed_by(self, recipient: int) -> Iterator[Message]:
        return self._each(f"{_OWED} ORDER BY seq", recipient)

    def read_and_owed_by(self, recipient: int) -> set[int]:
        """Their positions."""
        query = f"SELECT seq FROM {_OWED} AND (SELECT {_READ} FROM deliveries WHERE seq = requests.seq)"
        return {seq for (seq,) in self._db.run(query, (recipient,))}

    def awaited_by(self, sender: int, limit: int = -1) -> list[Message]:
        source = "requests INDEXED BY requests_awaited WHERE standing = 'open' AND asker = ? ORDER BY seq LIMIT ?"
        return self.find(source, sender, limit)

    def open_requests(self, ends: list[int], after: str | None, limit: int) -> list[Message]:
        """The oldest that have each of `ends` at one end, and are newer than the message `after`."""
        source = "requests INDEXED BY requests_open WHERE standing = 'open'"
        newer = "seq > coalesce((SELECT seq FROM messages WHERE id = ?), 0)"
        between = " AND ? IN (asker, answerer)" * len(ends)
        return self.find(f"{source} AND {newer}{between} ORDER BY seq LIMIT ?", after, *ends, limit)

    def ended_since(self, since: float, limit: int) -> tuple[list[Message], int]:
        """The newest requests, with the number of the rest."""
        source = "requests INDEXED BY requests_ended WHERE ended_at >= ?"
        newest = self.find(f"{source} ORDER BY ended_at DESC LIMIT ?", since, limit)
        return newest, self._db.value(f"SELECT count(*) FROM {source}", since) - len(newest)

    def requests_in(self, thread: str, asker: int) -> list[Message]:
        return self.find(f"{_IN_THREAD} AND sender = ? AND standing IS NOT NULL ORDER BY seq", thread, asker)

    def replies_to(self, message: Message) -> list[Message]:
        """From its recipient, oldest first. The sender's own follow-ups are none."""
        source = f"{_IN_THREAD} AND seq > ? AND in_reply_to = ? AND sender = ? ORDER BY seq"
        return self.find(source, message.thread, message.seq, message.id, message.recipient)

    def answer_to(self, message: Message) -> Message | None:
        """The reply that ended it, or else the first that would have. One that was withdrawn gives way to a later."""
        ending = self.get(message.request.answer) if message.request and message.request.answer else None
        if message.is_open or (ending and ending.status not in FAILED):
            return ending
        final = [reply for reply in self.replies_to(message) if reply.is_final]
        return next((reply for reply in final if reply.status not in FAILED), final[-1] if final else ending)

    def remarks_on(self, request: Message, outcomes: Set[ReplyOutcome], limit: int) -> list[Message]:
        """What its recipient has since said to its sender in its thread, newest first."""
        wanted = ", ".join(repr(outcome.value) for outcome in sorted(outcomes))
        source = f"{_IN_THREAD} AND seq > ? AND sender = ? AND recipient = ? AND outcome IN ({wanted})"
        ends = request.recipient, request.sender
        return self.find(f"{source} ORDER BY seq DESC LIMIT ?", request.thread, request.seq, *ends, limit)

    def copies_of(self, message: Message) -> list[Message]:
        """Of a send to several, with itself."""
        if not message.group:
            return [message]
        return self.find("copies WHERE first_copy = ? ORDER BY seq", message.group.first_copy)

    def other_recipients(self, message: Message, limit: int) -> tuple[list[int], int]:
        """The first of them, with the number of the rest."""
        if not message.group:
            return [], 0
        others, values = "WHERE first_copy = ? AND seq <> ?", (message.group.first_copy, message.seq)
        query = f"SELECT recipient FROM copies CROSS JOIN deliveries USING (seq) {others} ORDER BY seq LIMIT ?"
        first = [recipient for (recipient,) in self._db.run(query, (*values, limit))]
        return first, self._db.value(f"SELECT count(*) FROM copies {others}", *values) - len(first)

    def owed_a_carrier(self) -> list[int]:
        """The agents that have yet to hear of the end of some gathered request."""
        if None not in self._gatherers:
            found = self._db.run(f"SELECT DISTINCT asker FROM {_GATHERED} AND standing <> 'open'")
            self._gatherers[None] = {asker for (asker,) in found}
        return list(self._gatherers[None])

    def gathered_by(self, asker: int, *, is_open: bool) -> Iterator[Message]:
        """Those that no carrier has told of."""
        source = f"{_GATHERED} AND asker = ? AND standing {'=' if is_open else '<>'} 'open' ORDER BY seq"
        return self._each(source, asker)

    def carried_by(self, carrier: Message) -> list[Message]:
        return self.find("requests INDEXED BY requests_carried WHERE carrier = ? ORDER BY seq", carrier.id)

    def last_in_thread(self, thread: str, limit: int = 1, before: int = 2**62) -> list[Message]:
        """Newest first."""
        return self.find("messages WHERE thread = ? AND seq < ? ORDER BY seq DESC LIMIT ?", thread, before, limit)

    def held_in(self, thread: str, hold: Hold = Hold.DEPTH) -> list[Message]:
        return self.find("messages WHERE thread = ? AND hold = ? ORDER BY seq", thread, hold)

    # Time.

    def due(self, now: float, limit: int) -> list[str]:
        query = "SELECT id FROM deliveries CROSS JOIN messages USING (seq) WHERE due_at <= ? ORDER BY due_at LIMIT ?"
        return [message_id for (message_id,) in self._db.run(query, (now, limit))]

    def next_due(self) -> float | None:
        due: float | None = self._db.value("SELECT min(due_at) FROM deliveries WHERE due_at IS NOT NULL")
        return due

    def postpone(self, message_id: str, until: float) -> None:
        self._written.clear()
        query = "UPDATE deliveries SET due_at = ? WHERE seq = (SELECT seq FROM messages WHERE id = ?)"
        self._db.run(query, (until, message_id))

    def shift_deadlines(self, seconds: float) -> None:
        """A time to live that its sender chose runs on while the machine sleeps."""
        self._written.clear()
        expiry_by = "CASE WHEN has_own_ttl THEN min(:by, 0) ELSE :by END"
        self._db.run(
            "UPDATE deliveries INDEXED BY deliveries_unfinished SET waiting_since = waiting_since + :by,"
            f" expires_at = expires_at + {expiry_by}, due_at = due_at + {expiry_by} WHERE finished_at IS NULL",
            {"by": seconds},
        )
        self._db.run("UPDATE requests SET stage_since = stage_since + ? WHERE standing = 'open'", (seconds,))
        self._db.run("UPDATE envelopes SET created_at = created_at + ?", (seconds,))

    def delete_finished(self, before: float, limit: int) -> int:
        """A gathered request stays until its carrier is finished, as its answer is found through it."""
        self._written.clear()
        unfinished = "SELECT 1 FROM messages JOIN deliveries USING (seq) WHERE id = carrier AND finished_at IS NULL"
        is_needed = (
            f"SELECT 1 FROM requests WHERE seq = old.seq AND gathered AND (carrier IS NULL OR EXISTS ({unfinished}))"
        )
        old = f"SELECT seq FROM deliveries old WHERE finished_at < ? AND NOT EXISTS ({is_needed}) LIMIT ?"
        return self._db.run(f"DELETE FROM messages WHERE seq IN ({old})", (before, limit)).rowcount
