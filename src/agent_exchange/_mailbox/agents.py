"""Names and their launches. A name's row is never deleted, as the history refers to it."""

from typing import Any, cast

from msgspec.structs import replace

from agent_exchange._protocol.addresses import Address, Kind

from .database import Database
from .rows import Agent, Launch

_AT_ADDRESS = "agents WHERE name = ? AND team = ? AND machine = ?"


class AgentTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, agent_id: int) -> Agent:
        """A request asks this a dozen times, so it goes straight to the cache."""
        if (agent := self._db.cache.get(agent_id)) is None:
            agent = self._db.cache[agent_id] = self._db.rows(Agent, "agents WHERE id = ?", agent_id)[0]
        return cast(Agent, agent)

    def at(self, address: Address) -> Agent | None:
        return self._db.cached_row(Agent, f"{_AT_ADDRESS} AND NOT forgotten", *map(str.lower, address))

    def ever_at(self, address: Address) -> list[Agent]:
        return self._db.rows(Agent, _AT_ADDRESS, *address)

    def ever_in(self, team: str) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE team = ?", team)

    def members_named(self, name: str) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE name = ? AND team <> '' AND machine = '' AND NOT forgotten", name)

    def enrolled(self) -> list[Agent]:
        """On this machine."""
        source = "agents WHERE kind NOT IN (?, ?) AND machine = '' AND NOT forgotten ORDER BY team, name"
        return self._db.rows(Agent, source, Kind.PERSON, Kind.AX)

    def add(self, address: Address, kind: Kind, harness: str) -> Agent:
        query = "INSERT INTO agents (name, team, machine, kind, harness) VALUES (?, ?, ?, ?, ?)"
        return self.get(self._db.run(query, (*address, kind, harness)).lastrowid or 0)

    def update(self, agent_id: int, **changes: Any) -> Agent:
        changed = replace(self.get(agent_id), **changes)
        self._db.cache.clear()
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self._db.run(f"UPDATE agents SET {assignments} WHERE id = ?", (*changes.values(), agent_id))
        return changed

    def launch(self, agent_id: int) -> Launch | None:
        return self._db.cached_row(Launch, "launches WHERE agent = ?", agent_id)

    def launch_with(self, token_hash: str) -> Launch | None:
        return self._db.row(Launch, "launches WHERE token_hash = ?", token_hash)

    def launched_ids(self) -> list[int]:
        return [agent_id for (agent_id,) in self._db.run("SELECT agent FROM launches")]

    def save_launch(self, launch: Launch) -> Launch:
        self._db.cache.clear()
        self._db.put("launches", launch)
        return launch

    def delete_launch(self, agent_id: int) -> None:
        self._db.cache.clear()
        self._db.run("DELETE FROM launches WHERE agent = ?", (agent_id,))
