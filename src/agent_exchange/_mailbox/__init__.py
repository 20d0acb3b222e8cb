"""The mailbox, and all of AX's SQL. While a broker runs, nothing else writes to it."""

from collections.abc import Callable
from pathlib import Path

from .agents import AgentTable
from .database import Database
from .errands import ErrandTable
from .machines import MachineTable
from .messages import MessageTable
from .search import Search
from .tokens import TokenTable
from .work import WorkTable


class Mailbox:
    def __init__(self, path: Path, before_upgrade: Callable[[], object] = lambda: None) -> None:
        self.database = Database(path, before_upgrade)
        self.agents = AgentTable(self.database)
        self.messages = MessageTable(self.database)
        self.errands = ErrandTable(self.database, self.messages)
        self.machines = MachineTable(self.database)
        self.tokens = TokenTable(self.database)
        self.work = WorkTable(self.database)
        self.search = Search(self.database)
