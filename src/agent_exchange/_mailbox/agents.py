"""Names, with their launches, reservations, teams and consents. No name is deleted, as the history refers to it."""

from typing import Any

from msgspec.structs import replace

from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.sessions import Cause, Level
from agent_exchange._protocol.states import Policy

from .database import Database
from .rows import Agent, Consent, Launch, Reservation, Team

_AT_ADDRESS = "agents WHERE name = ? AND team = ? AND machine = ?"


class AgentTable:
    def __init__(self, database: Database) -> None:
        self._db = database
        # Each request reads these a dozen times.
        self._agents: dict[int, Agent] = database.new_cache()
        self._ids: dict[tuple[str, ...], int] = database.new_cache()
        self._launches: dict[int, Launch | None] = database.new_cache()
        self._teams: dict[str, Team | None] = database.new_cache()
        self._lists: dict[str, list[int]] = database.new_cache()  # by query

    def __getitem__(self, agent_id: int) -> Agent:
        if agent_id not in self._agents:
            self._agents[agent_id] = self._db.rows(Agent, "agents WHERE id = ?", agent_id)[0]
        return self._agents[agent_id]

    def at(self, address: Address) -> Agent | None:
        if (key := tuple(map(str.lower, address))) not in self._ids:
            if not (found := self._db.value(f"SELECT id FROM {_AT_ADDRESS} AND NOT forgotten", *key)):
                return None
            self._ids[key] = found
        return self[self._ids[key]]

    def ever_at(self, address: Address) -> list[Agent]:
        return self._db.rows(Agent, _AT_ADDRESS, *address)

    def ever_in(self, team: str) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE team = ?", team)

    def named(self, name: str) -> list[Agent]:
        """On this machine, in any team or none."""
        return self._db.rows(Agent, "agents WHERE name = ? AND machine = '' AND NOT forgotten", name)

    def enrolled(self, machine: str = "") -> list[Agent]:
        source = "agents WHERE kind NOT IN (?, ?) AND machine = ? AND NOT forgotten ORDER BY team, name"
        return self._db.rows(Agent, source, Kind.PERSON, Kind.AX, machine)

    def transient(self) -> list[Agent]:
        """Those that end with a process."""
        return [
            self[one] for one in self._listed("SELECT id FROM agents WHERE ends_with IS NOT NULL AND NOT forgotten")
        ]

    def _listed(self, query: str) -> list[int]:
        if query not in self._lists:
            self._lists[query] = [agent_id for (agent_id,) in self._db.run(query)]
        return self._lists[query]

    def add(self, address: Address, kind: Kind, harness: str) -> Agent:
        query = "INSERT INTO agents (name, team, machine, kind, harness) VALUES (?, ?, ?, ?, ?)"
        return self[self._db.run(query, (*address, kind, harness)).lastrowid or 0]

    # Each way in which an agent can change.

    def _change(self, agent_id: int, **columns: Any) -> Agent:
        if (changed := replace(self[agent_id], **columns)) != self[agent_id]:
            self._db.run(f"UPDATE agents SET {' = ?, '.join(columns)} = ? WHERE id = ?", (*columns.values(), agent_id))
            self._agents[agent_id] = changed
        return changed

    def run_by(self, agent_id: int, kind: Kind, harness: str) -> Agent:
        return self._change(agent_id, kind=kind, harness=harness)

    def bind(self, agent_id: int, conversation: str | None) -> Agent:
        return self._change(agent_id, conversation=conversation)

    def place(self, agent_id: int, workspace: str, working_folder: str = "") -> Agent:
        return self._change(agent_id, workspace=workspace, working_folder=working_folder)

    def change_project(self, agent_id: int, now: float) -> None:
        self._change(agent_id, moved_at=now)

    def join_team(self, agent_id: int, team: str) -> Agent:
        self._ids.clear()
        return self._change(agent_id, team=team)

    def set_role(self, agent_id: int, role: str) -> Agent:
        return self._change(agent_id, role=role)

    def set_branch(self, agent_id: int, branch: str) -> None:
        self._change(agent_id, branch=branch)

    def set_options(self, agent_id: int, options: str) -> None:
        self._change(agent_id, options=options)

    def set_policy(self, agent_id: int, policy: Policy) -> Agent:
        return self._change(agent_id, policy=policy)

    def set_needs_briefing(self, agent_id: int, needs_briefing: bool) -> None:
        self._change(agent_id, needs_briefing=needs_briefing)

    def set_level(self, agent_id: int, level: Level | None) -> Agent:
        return self._change(agent_id, level=level)

    def set_starter(self, agent_id: int, started_by: int | None) -> None:
        self._change(agent_id, started_by=started_by)

    def set_headless(self, agent_id: int, is_headless: bool, ends_with: str | None) -> None:
        self._lists.clear()
        self._change(agent_id, is_headless=is_headless, ends_with=ends_with)

    def take_up(self, agent_id: int, thread: str, conversation: str | None) -> None:
        self._change(agent_id, thread=thread, conversation=conversation)

    def next_epoch(self, agent_id: int) -> Agent:
        return self._change(agent_id, epoch=self[agent_id].epoch + 1)

    def fail(self, agent_id: int, cause: Cause, detail: str, resets_at: float | None) -> None:
        self._change(agent_id, failure=cause, failure_detail=detail, resets_at=resets_at)

    def plan_retry(self, agent_id: int, at: float | None, pause: float) -> None:
        self._change(agent_id, retry_at=at, retry_pause=pause)

    def recover(self, agent_id: int) -> Agent:
        return self._change(agent_id, failure=None, failure_detail="", retry_at=None, retry_pause=0, resets_at=None)

    def forget(self, agent_id: int) -> None:
        self._ids.clear()
        self._lists.clear()
        self._change(agent_id, forgotten=True)

    def set_clock_back(self, seconds: float) -> None:
        self._agents.clear()
        self._launches.clear()
        for table, column in (("agents", "retry_at"), ("launches", "started_at"), ("reservations", "reserved_at")):
            self._db.run(f"UPDATE {table} SET {column} = {column} - ?", (seconds,))

    # Launches.

    def launch(self, agent_id: int) -> Launch | None:
        if agent_id not in self._launches:
            self._launches[agent_id] = self._db.row(Launch, "launches WHERE agent = ?", agent_id)
        return self._launches[agent_id]

    def launch_with(self, token_hash: str) -> Launch | None:
        return self._db.row(Launch, "launches WHERE token_hash = ?", token_hash)

    def harness_launches(self) -> list[Launch]:
        source = "launches WHERE (SELECT kind FROM agents WHERE agents.id = agent) = ?"
        return self._db.rows(Launch, source, Kind.HARNESS)

    def launched_ids(self) -> list[int]:
        return [agent_id for (agent_id,) in self._db.run("SELECT agent FROM launches")]

    def headless_launches(self) -> list[Launch]:
        return list(filter(None, map(self.launch, self._listed("SELECT agent FROM launches WHERE sleep IS NOT NULL"))))

    def save_launch(self, launch: Launch) -> Launch:
        if bool(launch.sleep) != bool((earlier := self.launch(launch.agent)) and earlier.sleep):
            self._lists.clear()
        self._db.put("launches", launch)
        self._launches[launch.agent] = launch
        return launch

    def end_launch(self, agent_id: int, now: float) -> None:
        self._db.run("DELETE FROM launches WHERE agent = ?", (agent_id,))
        self._launches[agent_id] = None
        self._lists.clear()
        self._change(agent_id, offline_since=now)

    # Spawned names, and what each root session has spent on them. What was spent is never given back.

    def reservation(self, agent_id: int) -> Reservation | None:
        return self._db.row(Reservation, "reservations WHERE agent = ?", agent_id)

    def reservations(self) -> list[Reservation]:
        return self._db.rows(Reservation, "reservations ORDER BY reserved_at")

    def reservation_with(self, reservation_id: str) -> Reservation | None:
        return self._db.row(Reservation, "reservations WHERE id = ?", reservation_id)

    def save_reservation(self, reservation: Reservation) -> Reservation:
        self._db.put("reservations", reservation)
        return reservation

    def delete_reservation(self, agent_id: int) -> None:
        self._db.run("DELETE FROM reservations WHERE agent = ?", (agent_id,))

    def spent(self, root: str) -> int:
        return int(self._db.value("SELECT spent FROM budgets WHERE root = ?", root) or 0)

    def spend(self, root: str) -> None:
        self._db.run("INSERT INTO budgets VALUES (?, 1) ON CONFLICT (root) DO UPDATE SET spent = spent + 1", (root,))

    # Teams that have a file.

    def team(self, name: str) -> Team | None:
        if name not in self._teams:
            self._teams[name] = self._db.row(Team, "teams WHERE name = ?", name)
        return self._teams[name]

    def save_team(self, team: Team) -> None:
        self._teams.clear()
        self._db.put("teams", team)

    # Consents.

    def consent(self, sender: int, recipient: int) -> Consent | None:
        return self._db.row(Consent, "consents WHERE sender = ? AND recipient = ?", sender, recipient)

    def consents_of(self, agent_id: int) -> list[Consent]:
        return self._db.rows(Consent, "consents WHERE ? IN (sender, recipient)", agent_id)

    def save_consent(self, consent: Consent) -> None:
        self._db.put("consents", consent)

    def delete_consent(self, sender: int, recipient: int) -> None:
        self._db.run("DELETE FROM consents WHERE sender = ? AND recipient = ?", (sender, recipient))
