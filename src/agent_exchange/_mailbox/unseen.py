"""Which mail each recipient has yet to read. Each send and each read asks how much that is, so it is kept in memory."""

from typing import NamedTuple

from agent_exchange._protocol.messages import PASSED_OVER, Hold, Message
from agent_exchange._protocol.states import UNSEEN, Status

from .database import Database

_QUERY = (
    "SELECT seq, status, hold FROM deliveries INDEXED BY deliveries_unfinished WHERE finished_at IS NULL"
    f" AND recipient = ? AND status IN ({', '.join(repr(status.value) for status in sorted(UNSEEN))})"
)


class Unseen(NamedTuple):
    """The positions of one recipient's messages. Each is in one of these sets."""

    due: set[int]
    passed_over: set[int]
    in_flight: set[int]

    def add(self, seq: int, status: Status, hold: Hold | None) -> None:
        if hold in PASSED_OVER:
            self.passed_over.add(seq)
        else:
            (self.due if status == Status.QUEUED else self.in_flight).add(seq)


class UnseenMail:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._known: dict[int, Unseen] = database.new_cache()

    def __getitem__(self, recipient: int) -> Unseen:
        if recipient not in self._known:
            unseen = Unseen(set(), set(), set())
            for row in self._db.run(_QUERY, (recipient,)):
                unseen.add(*row)
            self._known[recipient] = unseen
        return self._known[recipient]

    def follow(self, before: Message, after: Message) -> None:
        for positions in self._known.get(before.recipient, ()):
            positions.discard(after.seq)
        if after.delivery.status in UNSEEN and after.recipient in self._known:
            self._known[after.recipient].add(after.seq, after.delivery.status, after.delivery.hold)
