"""Messages, their texts and their events. No query here reads more rows as finished or unacknowledged mail grows."""

from collections.abc import Set
from functools import cache
from operator import attrgetter

from msgspec.structs import replace

from agent_exchange._protocol.lifecycle import PASSED_OVER, Event, Hold, Message
from agent_exchange._protocol.states import OPEN, UNSEEN, Status

from .database import Database
from .rows import AX_ID

_FIELDS = Message.__struct_fields__[1:]
# SQLite revisits the index of each column that an update names, changed or not.
_FIXED = (*_FIELDS[: _FIELDS.index("status")], "urgent", "chain", "first_copy", "gather", "also_to")
_CHANGING = [field for field in _FIELDS if field not in _FIXED]
_INSERT = f"INSERT INTO messages ({', '.join(_FIELDS)}) VALUES ({', '.join('?' * len(_FIELDS))})"
_UPDATE = f"UPDATE messages SET {', '.join(f'{name} = ?' for name in _CHANGING)} WHERE seq = ?"
_insert_values = attrgetter(*_FIELDS)
_update_values = attrgetter(*_CHANGING, "seq")

# Named, so that no plan can walk a recipient's whole history.
_UNFINISHED = "messages INDEXED BY messages_unfinished WHERE finished_at IS NULL AND recipient = ?1"
_NOT_HELD = " AND ".join(f"hold IS NOT '{hold}'" for hold in sorted(PASSED_OVER))
_URGENT = "messages INDEXED BY messages_urgent WHERE urgent AND finished_at IS NULL AND recipient = ?1"
_MOST_COUNTED = 1000
_PREVIEW_CHARACTERS = 80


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
    return f"{lane} AND {_one_of(*OPEN)} AND sender <> {AX_ID}"


def _head_of(lane: str) -> str:
    unbarred = f"NOT EXISTS (SELECT 1 FROM {_barriers(lane)})"
    return f"(SELECT seq FROM {lane} AND status = 'queued' AND {_NOT_HELD} AND {unbarred} ORDER BY seq LIMIT 1)"


_NEXT_TO_OFFER = f"messages WHERE seq = coalesce({_head_of(_URGENT)}, {_head_of(_UNFINISHED)})"


class MessageTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, message: Message, text: str) -> Message:
        seq = self._db.run(_INSERT, _insert_values(message)).lastrowid
        self._db.run("INSERT INTO texts VALUES (?, ?)", (seq, text))
        return replace(message, seq=seq)

    def save(self, message: Message) -> None:
        self._db.run(_UPDATE, _update_values(message))

    def save_recipient(self, message: Message) -> None:
        """Apart from `save`, which would otherwise rewrite each index that has the recipient."""
        self._db.run("UPDATE messages SET recipient = ? WHERE seq = ?", (message.recipient, message.seq))

    def get(self, message_id: str) -> Message | None:
        return self._db.row(Message, "messages WHERE id = ?", message_id)

    def sent_with(self, sender: int, retry_key: str) -> Message | None:
        return self._db.row(Message, "messages WHERE sender = ? AND retry_key = ?", sender, retry_key)

    def text(self, message: Message) -> str:
        return str(self._db.value("SELECT text FROM texts WHERE message = ?", message.seq))

    def start_of_text(self, message: Message, characters: int) -> str:
        return str(self._db.value("SELECT substr(text, 1, ?) FROM texts WHERE message = ?", characters, message.seq))

    def preview(self, message: Message) -> str:
        line = " ".join(self.start_of_text(message, 400).split())
        return line if len(line) <= _PREVIEW_CHARACTERS else line[: _PREVIEW_CHARACTERS - 1] + "…"

    def set_text(self, message: Message, text: str) -> None:
        self._db.run("UPDATE texts SET text = ? WHERE message = ?", (text, message.seq))

    def add_event(self, message: Message, attempt: int, event: Event, at: float) -> None:
        self._db.run("INSERT INTO events VALUES (?, ?, ?, ?, ?)", (message.seq, message.steps, attempt, event, at))

    def has_event(self, message: Message, attempt: int, event: Event) -> bool:
        query = "SELECT 1 FROM events WHERE message = ? AND attempt = ? AND event = ?"
        return bool(self._db.value(query, message.seq, attempt, event))

    def events(self, message: Message) -> list[tuple[str, float]]:
        return self._db.run("SELECT event, at FROM events WHERE message = ? ORDER BY step", (message.seq,)).fetchall()

    def waiting(self, recipient: int, statuses: Set[Status]) -> list[Message]:
        return self._db.rows(Message, f"{_UNFINISHED} AND {_one_of(*statuses)} ORDER BY seq", recipient)

    def oldest(self, recipient: int, statuses: Set[Status]) -> Message | None:
        """Passes over mail that is held for long."""
        return self._db.row(Message, _oldest_of(*statuses), recipient)

    def next_to_read(self, recipient: int, statuses: Set[Status]) -> Message | None:
        urgent = f"{_URGENT} AND {_one_of(*statuses)} AND {_NOT_HELD} ORDER BY seq LIMIT 1"
        return self._db.row(Message, urgent, recipient) or self.oldest(recipient, statuses)

    def next_to_offer(self, recipient: int) -> Message | None:
        """Urgent mail waits only for an open attempt of other urgent mail, and the rest for any."""
        return self._db.row(Message, _NEXT_TO_OFFER, recipient)

    def barrier(self, message: Message) -> Message | None:
        """The open attempt that it waits for."""
        source = f"{_barriers(_URGENT if message.urgent else _UNFINISHED)} ORDER BY seq LIMIT 1"
        return self._db.row(Message, source, message.recipient)

    def owed_by(self, recipient: int) -> list[Message]:
        source = "messages INDEXED BY requests_owed WHERE request = 'open' AND recipient = ? ORDER BY seq"
        return self._db.rows(Message, source, recipient)

    def awaited_by(self, sender: int) -> list[Message]:
        source = "messages INDEXED BY requests_awaited WHERE request = 'open' AND sender = ? ORDER BY seq"
        return self._db.rows(Message, source, sender)

    def open_requests(self) -> list[Message]:
        found = self._db.rows(Message, "messages INDEXED BY requests_owed WHERE request = 'open'")
        return sorted(found, key=attrgetter("seq"))

    def copies_of(self, message: Message) -> list[Message]:
        """Of a send to several, with itself. The message that gathers their answers comes last."""
        if not message.first_copy:
            return [message]
        return self._db.rows(Message, "messages WHERE first_copy = ? ORDER BY seq", message.first_copy)

    def has_any(self, agent: int) -> bool:
        ends = (f"EXISTS (SELECT 1 FROM messages WHERE {end} = ?1)" for end in ("sender", "recipient"))
        return bool(self._db.value(f"SELECT {' OR '.join(ends)}", agent))

    def in_hand(self, recipient: int) -> list[Message]:
        """What its harness has taken, and is not done with."""
        return self.waiting(recipient, {Status.ACCEPTED, Status.FETCHED, Status.ACKNOWLEDGED})

    def oldest_reply(self, recipient: int) -> Message | None:
        source = f"{_UNFINISHED} AND status = 'queued' AND in_reply_to IS NOT NULL AND hold IS NULL"
        return self._db.row(Message, f"{source} ORDER BY seq LIMIT 1", recipient)

    def count(self, recipient: int, statuses: Set[Status]) -> int:
        """Up to a thousand. Leaves out mail that is held for long."""
        found = f"SELECT 1 FROM {_UNFINISHED} AND {_one_of(*statuses)} AND {_NOT_HELD} LIMIT {_MOST_COUNTED}"
        return int(self._db.value(f"SELECT count(*) FROM ({found})", recipient))

    def backlog(self, recipient: int) -> int:
        return int(self._db.value(f"SELECT count(*) FROM {_UNFINISHED} AND {_one_of(*UNSEEN)}", recipient))

    def fetched_with(self, recipient: int, fetch_key: str) -> Message | None:
        source = "messages INDEXED BY messages_fetched WHERE status = 'fetched' AND recipient = ? AND fetch_key = ?"
        return self._db.row(Message, source, recipient, fetch_key)

    def waiting_notice(self, recipient: int, *, urgent: bool) -> Message | None:
        source = f"{_UNFINISHED} AND status = 'queued' AND sender = ? AND urgent = ? AND hold IS NULL AND NOT gather"
        return self._db.row(Message, f"{source} ORDER BY seq DESC LIMIT 1", recipient, AX_ID, urgent)

    def thread_tail(self, thread: str, limit: int, before: int = 2**62) -> list[Message]:
        """Newest first."""
        return self._db.rows(
            Message, "messages WHERE thread = ? AND seq < ? ORDER BY seq DESC LIMIT ?", thread, before, limit
        )

    def held_in(self, thread: str) -> list[Message]:
        return self._db.rows(Message, "messages WHERE thread = ? AND hold = ? ORDER BY seq", thread, Hold.DEPTH)

    def answers_to(self, question: Message) -> list[Message]:
        """From its recipient, oldest first. The sender's own follow-ups are none."""
        source = (
            "messages INDEXED BY messages_by_thread"
            " WHERE thread = ? AND seq > ? AND in_reply_to = ? AND sender = ? ORDER BY seq"
        )
        return self._db.rows(Message, source, question.thread, question.seq, question.id, question.recipient)

    def due(self, now: float, limit: int) -> list[str]:
        found = self._db.run("SELECT id FROM messages WHERE due_at <= ? ORDER BY due_at LIMIT ?", (now, limit))
        return [message_id for (message_id,) in found]

    def postpone(self, message_id: str, until: float) -> None:
        self._db.run("UPDATE messages SET due_at = ? WHERE id = ?", (until, message_id))

    def next_due(self) -> float | None:
        due: float | None = self._db.value("SELECT min(due_at) FROM messages WHERE due_at IS NOT NULL")
        return due

    def shift_deadlines(self, seconds: float) -> None:
        self._db.run(
            "UPDATE messages INDEXED BY messages_unfinished"
            " SET waiting_since = waiting_since + :by, expires_at = expires_at + :by, due_at = due_at + :by"
            " WHERE finished_at IS NULL",
            {"by": seconds},
        )
        self._db.run("UPDATE envelopes SET created_at = created_at + ?", (seconds,))

    def delete_finished(self, before: float, limit: int) -> int:
        query = "DELETE FROM messages WHERE seq IN (SELECT seq FROM messages WHERE finished_at < ? LIMIT ?)"
        return self._db.run(query, (before, limit)).rowcount
