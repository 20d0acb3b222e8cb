"""Linked machines, and the envelopes that wait for them. A broker with no link never loads this."""

import os
from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.links import Route
from agent_exchange._protocol.states import Policy

from .database import Database
from .rows import Agent

_AGENTS_ON = "SELECT id FROM agents WHERE machine = ? AND NOT forgotten"


class Machine(Struct, frozen=True, array_like=True):
    """Each field is the column of the same name."""

    name: str
    route: Route
    dialling: str = "{}"
    mailbox: str | None = None
    shared: str | None = None
    policy: Policy = Policy.ACCEPT
    exported: int = 0
    sent: int = 0
    confirmed: int = 0
    imported: int = 0


class MachineTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def identity(self) -> str:
        """By this, another machine can tell that a name it knows now leads to a different mailbox."""
        if not (found := self._db.cache.get("identity") or self._db.value("SELECT mailbox FROM identity")):
            self._db.run("INSERT INTO identity VALUES (1, ?, 0)", (found := os.urandom(16).hex(),))
        self._db.cache["identity"] = found
        return str(found)

    def restored_at(self) -> float:
        return float(self._db.value("SELECT restored_at FROM identity") or 0)

    def get(self, name: str) -> Machine | None:
        if (key := (Machine, name.lower())) not in self._db.cache:
            self._db.cache[key] = self._db.row(Machine, "machines WHERE name = ?", name)
        return cast(Machine | None, self._db.cache[key])

    def __getitem__(self, name: str) -> Machine:
        if not (machine := self.get(name)):
            raise KeyError(name)
        return machine

    def all(self) -> list[Machine]:
        return self._db.rows(Machine, "machines ORDER BY name")

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM machines"))

    def dialled_from_here(self) -> list[str]:
        found = self._db.run("SELECT name FROM machines WHERE route IN (?, ?)", (Route.DIALLED, Route.HUB))
        return [name for (name,) in found]

    def dialled_or_accepted(self) -> list[Machine]:
        return self._db.rows(Machine, "machines WHERE route IN (?, ?)", Route.DIALLED, Route.ACCEPTED)

    def add(self, machine: Machine) -> Machine:
        self._db.put("machines", machine)
        self._db.cache[Machine, machine.name.lower()] = machine
        return machine

    def update(self, name: str, **changes: Any) -> Machine:
        changed = self._db.cache[Machine, name.lower()] = replace(self[name], **changes)
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self._db.run(f"UPDATE machines SET {assignments} WHERE name = ?", (*changes.values(), name))
        return changed

    def delete(self, name: str) -> None:
        """With its envelopes, parts and roster. Its agents stay in the history, as forgotten names."""
        self._db.cache.clear()
        self._db.run("DELETE FROM machines WHERE name = ?", (name,))
        self._db.run("UPDATE agents SET forgotten = 1 WHERE machine = ?", (name,))

    # Its agents, and their mail.

    def agents_on(self, name: str) -> list[Agent]:
        return self._db.rows(Agent, "agents WHERE machine = ? AND NOT forgotten", name)

    def unfinished_to(self, name: str) -> list[Message]:
        return self._unfinished("recipient", name)

    def unfinished_from(self, name: str) -> list[Message]:
        return self._unfinished("sender", name)

    def _unfinished(self, end: str, name: str) -> list[Message]:
        source = f"messages INDEXED BY messages_unfinished WHERE finished_at IS NULL AND {end} IN ({_AGENTS_ON})"
        return sorted(self._db.rows(Message, source, name), key=lambda message: message.seq)

    def roster(self, name: str) -> str | None:
        return cast(str | None, self._db.value("SELECT roster FROM rosters WHERE machine = ?", name))

    def save_roster(self, name: str, roster: str) -> None:
        if roster != self.roster(name):
            self._db.run("REPLACE INTO rosters VALUES (?, ?)", (name, roster))

    # Envelopes for it.

    def add_envelope(self, name: str, kind: str, body: str, mail: str | None, now: float) -> None:
        """Numbers follow the time, so that those of a restored or relinked mailbox are still higher than any before."""
        number = max(self[name].exported + 1, int(now * 1e6))
        self._db.run("INSERT INTO envelopes VALUES (?, ?, ?, ?, ?, 0, ?)", (name, number, kind, mail, now, body))
        self.update(name, exported=number)

    def envelopes_after(self, name: str, number: int, limit: int) -> Iterator[tuple[int, float, int, str]]:
        source = "envelopes WHERE machine = ? AND number > ? ORDER BY number LIMIT ?"
        query = f"SELECT number, created_at, is_restored, body FROM {source}"
        return self._db.run(query, (name, number, limit))

    def has_envelopes(self, name: str, up_to: int = 2**62) -> bool:
        return bool(self._db.value("SELECT 1 FROM envelopes WHERE machine = ? AND number <= ?", name, up_to))

    def count_envelopes(self, name: str, besides: str) -> int:
        return int(self._db.value("SELECT count(*) FROM envelopes WHERE machine = ? AND kind <> ?", name, besides))

    def count_mail(self, name: str) -> int:
        return int(self._db.value("SELECT count(DISTINCT mail) FROM envelopes WHERE machine = ?", name))

    def first_envelope_of(self, name: str, mail: str) -> int | None:
        query = "SELECT min(number) FROM envelopes INDEXED BY envelopes_by_mail WHERE mail = ? AND machine = ?"
        return cast(int | None, self._db.value(query, mail, name))

    def delete_mail(self, name: str, mail: str) -> None:
        self._db.run("DELETE FROM envelopes INDEXED BY envelopes_by_mail WHERE mail = ? AND machine = ?", (mail, name))

    def confirm(self, name: str, number: int) -> None:
        self._db.run("DELETE FROM envelopes WHERE machine = ? AND number <= ?", (name, number))
        self.update(name, confirmed=number)

    def renumber_above(self, name: str, number: int) -> None:
        """They keep their order, and all count as sent."""
        last = max(number, self[name].exported)
        found = self._db.run("SELECT number FROM envelopes WHERE machine = ? ORDER BY number", (name,)).fetchall()
        for (old,) in found:
            last += 1
            self._db.run("UPDATE envelopes SET number = ? WHERE machine = ? AND number = ?", (last, name, old))
        self.update(name, exported=last, sent=last, confirmed=number)

    # Parts from it.

    def add_part(self, name: str, position: int, text: str) -> None:
        self._db.run("DELETE FROM parts WHERE machine = ? AND position >= ?", (name, position))
        self._db.run("INSERT INTO parts VALUES (?, ?, ?)", (name, position, text))

    def take_parts(self, name: str) -> list[str]:
        found = self._db.run("SELECT text FROM parts WHERE machine = ? ORDER BY position", (name,)).fetchall()
        self._db.run("DELETE FROM parts WHERE machine = ?", (name,))
        return [text for (text,) in found]
