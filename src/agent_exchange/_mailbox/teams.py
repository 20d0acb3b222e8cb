"""Teams that have a file, and the version of it that the person last agreed to run."""

from .database import Database
from .rows import Team


class TeamTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str) -> Team | None:
        return self._db.row(Team, "teams WHERE name = ?", name)

    def save(self, team: Team) -> None:
        self._db.put("teams", team)
