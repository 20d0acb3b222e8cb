"""The mailbox, and all of AX's SQL. While a broker runs, nothing else writes to it."""

from pathlib import Path

from .agents import AgentTable
from .database import Database
from .history import History
from .messages import MessageTable
from .reservations import ReservationTable
from .search import Search
from .teams import TeamTable


class Mailbox:
    def __init__(self, path: Path) -> None:
        self.database = Database(path)
        self.agents = AgentTable(self.database)
        self.messages = MessageTable(self.database)
        self.reservations = ReservationTable(self.database)
        self.teams = TeamTable(self.database)
        self.search = Search(self.database)
        self.history = History(self.database, self.search)

    def has_links(self) -> bool:
        return bool(self.database.value("SELECT 1 FROM machines"))
