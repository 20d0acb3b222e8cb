"""What an event has left to be done to an agent's mail, one row for each message. It outlives the broker."""

from enum import Enum, StrEnum
from operator import attrgetter

from agent_exchange._protocol.messages import Message

from .database import Database
from .messages import MessageTable

_UNFINISHED = "deliveries INDEXED BY deliveries_unfinished WHERE finished_at IS NULL AND recipient = ?"


class Errand(StrEnum):
    """The event, or what is to be done."""

    COMPLETED = "completed"
    RETRYING = "retrying"
    FAILED = "failed"
    GIVE_UP = "give_up"
    INTERRUPTED = "interrupted"
    CUT_SHORT = "cut_short"
    EXITED = "exited"
    OVER_BUDGET = "over_budget"
    TRY_AGAIN = "try_again"
    REMIND = "remind"
    FORGOTTEN = "forgotten"
    TEXT_LOST = "text_lost"


class Pile(Enum):
    """Some of a recipient's unfinished mail. Several piles stand for what is in all of them."""

    IN_HAND = "status IN ('accepted', 'fetched', 'acknowledged')"
    READ = "status IN ('fetched', 'acknowledged')"
    OWED = "(SELECT standing FROM requests owed WHERE owed.seq = deliveries.seq) = 'open'"
    CUT_SHORT = "last_turn = 'failed'"


def _source(piles: tuple[Pile, ...]) -> str:
    return " AND ".join([_UNFINISHED, *(pile.value for pile in piles)])


class ErrandTable:
    def __init__(self, database: Database, messages: MessageTable) -> None:
        self._db, self._messages = database, messages

    def sample(self, agent_id: int, piles: tuple[Pile, ...], limit: int) -> list[Message]:
        return sorted(self._messages.find(f"{_source(piles)} LIMIT ?", agent_id, limit), key=attrgetter("seq"))

    def add(self, errand: Errand, agent_id: int, piles: tuple[Pile, ...]) -> None:
        query = f"INSERT INTO errands SELECT ?, recipient, seq, status FROM {_source(piles)} ORDER BY seq"
        self._db.run(query, (errand, agent_id))

    def add_one(self, errand: Errand, message: Message) -> None:
        self._db.run(
            "INSERT INTO errands VALUES (?, ?, ?, ?)", (errand, message.recipient, message.seq, message.status)
        )

    def wait_for(self, agent_id: int) -> bool:
        return bool(self._db.value("SELECT 1 FROM errands WHERE agent = ?", agent_id))

    def take(self, limit: int) -> tuple[str, int, list[Message]] | None:
        """The oldest errand and its agent, with the next of its messages that have not moved on since."""
        rows = self._db.run("SELECT rowid, errand, agent FROM errands ORDER BY rowid LIMIT ?", (limit,)).fetchall()
        if not rows:
            return None
        _, errand, agent_id = rows[0]
        end = next((rowid for rowid, *other in rows if other != [errand, agent_id]), rows[-1][0] + 1)
        same = "e.rowid < ?1 AND e.agent = d.recipient AND e.status = d.status AND d.finished_at IS NULL"
        unmoved = f"SELECT seq FROM errands e CROSS JOIN deliveries d USING (seq) WHERE {same}"
        messages = self._messages.find(f"messages WHERE seq IN ({unmoved}) ORDER BY seq", end)
        self._db.run("DELETE FROM errands WHERE rowid < ?", (end,))
        return errand, agent_id, messages
