"""The tokens that harnesses have reported, by turn and by request."""

import json
from collections.abc import Iterable

from agent_exchange._protocol.sessions import Tokens

from .database import Database
from .rows import Turn

_SUMS = "sum(input), sum(cached), sum(output)"


def _tokens(numbers: Iterable[int]) -> Tokens:
    input, cached, output = numbers
    return Tokens(input=input, cached=cached, output=output)


class TokenTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def latest_turn(self, agent: int) -> Turn | None:
        return self._db.row(Turn, "turns WHERE agent = ? ORDER BY at DESC LIMIT 1", agent)

    def save_turn(self, turn: Turn) -> None:
        self._db.put("turns", turn)

    def of_agent(self, agent: int, since: float) -> Tokens | None:
        sums = self._db.run(f"SELECT {_SUMS} FROM turns WHERE agent = ? AND at >= ?", (agent, since)).fetchone()
        return None if sums[0] is None else _tokens(sums)

    def by_agent(self, since: float) -> dict[int, Tokens]:
        query = f"SELECT agent, {_SUMS} FROM turns INDEXED BY turns_by_time WHERE at >= ? GROUP BY agent"
        return {agent: _tokens(sums) for agent, *sums in self._db.run(query, (since,))}

    def delete_turns(self, before: float, limit: int) -> int:
        old = "SELECT rowid FROM turns WHERE at < ? LIMIT ?"
        return self._db.run(f"DELETE FROM turns WHERE rowid IN ({old})", (before, limit)).rowcount

    def of_request(self, seq: int) -> Tokens | None:
        row = self._db.run("SELECT input, cached, output FROM costs WHERE seq = ?", (seq,)).fetchone()
        return row and _tokens(row)

    def charge(self, positions: Iterable[int], tokens: Tokens) -> None:
        """Retention may have taken a request."""
        self._db.run(
            "INSERT INTO costs SELECT seq, :input, :cached, :output FROM messages"
            " WHERE seq IN (SELECT value FROM json_each(:positions)) ON CONFLICT"
            " DO UPDATE SET input = input + :input, cached = cached + :cached, output = output + :output",
            {"positions": json.dumps([*positions]), **tokens},
        )
