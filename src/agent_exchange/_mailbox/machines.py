"""Linked machines, and the envelopes that wait for them."""

import os
from collections.abc import Iterator
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from agent_exchange._protocol.links import Route
from agent_exchange._protocol.states import Policy

from .database import Database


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
        self._machines: dict[str, Machine | None] = database.new_cache()

    def identity(self) -> str:
        """By this, another machine can tell that a name it knows now leads to a different mailbox."""
        if not (found := self._db.value("SELECT mailbox FROM identity")):
            self._db.run("INSERT INTO identity VALUES (1, ?, 0)", (found := os.urandom(16).hex(),))
        return str(found)

    def restored_at(self) -> float:
        return float(self._db.value("SELECT restored_at FROM identity") or 0)

    def get(self, name: str) -> Machine | None:
        if (key := name.lower()) not in self._machines:
            self._machines[key] = self._db.row(Machine, "machines WHERE name = ?", name)
        return self._machines[key]

    def __getitem__(self, name: str) -> Machine:
        if not (machine := self.get(name)):
            raise KeyError(name)
        return machine

    def all(self) -> list[Machine]:
        return self._db.rows(Machine, "machines ORDER BY name")

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM machines"))

    def reached_by(self, *routes: Route) -> list[Machine]:
        return self._db.rows(
            Machine, f"machines WHERE route IN ({', '.join('?' * len(routes))}) ORDER BY name", *routes
        )

    def members_with_mail(self) -> set[str]:
        """In lower case, the hub's machines for which an envelope waits or a message is unfinished."""
        recipients = "SELECT recipient FROM deliveries INDEXED BY deliveries_unfinished WHERE finished_at IS NULL"
        unfinished = f"name IN (SELECT machine FROM agents WHERE id IN ({recipients}))"
        waiting = "EXISTS (SELECT 1 FROM envelopes WHERE machine = name)"
        query = f"SELECT lower(name) FROM machines WHERE route = ? AND ({waiting} OR {unfinished})"
        return {name for (name,) in self._db.run(query, (Route.MEMBER,))}

    def add(self, machine: Machine) -> Machine:
        self._db.put("machines", machine)
        self._machines[machine.name.lower()] = machine
        return machine

    def _change(self, name: str, **columns: Any) -> Machine:
        changed = self._machines[name.lower()] = replace(self[name], **columns)
        self._db.run(f"UPDATE machines SET {' = ?, '.join(columns)} = ? WHERE name = ?", (*columns.values(), name))
        return changed

    def set_route(self, name: str, route: Route, dialling: str) -> None:
        self._change(name, route=route, dialling=dialling)

    def identify(self, name: str, mailbox: str) -> Machine:
        return self._change(name, mailbox=mailbox)

    def share(self, name: str, shared: str | None) -> None:
        self._change(name, shared=shared)

    def set_policy(self, name: str, policy: Policy) -> Machine:
        return self._change(name, policy=policy)

    def mark_sent(self, name: str, number: int) -> None:
        self._change(name, sent=number)

    def mark_imported(self, name: str, number: int) -> None:
        self._change(name, imported=number)

    def delete(self, name: str) -> None:
        """With its envelopes, parts and roster."""
        self._machines.clear()
        self._db.run("DELETE FROM machines WHERE name = ?", (name,))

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
        self._change(name, exported=number)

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
        self._change(name, confirmed=number)

    def renumber_above(self, name: str, number: int) -> None:
        """They keep their order, and all count as sent."""
        last = max(number, self[name].exported)
        found = self._db.run("SELECT number FROM envelopes WHERE machine = ? ORDER BY number", (name,)).fetchall()
        for (old,) in found:
            last += 1
            self._db.run("UPDATE envelopes SET number = ? WHERE machine = ? AND number = ?", (last, name, old))
        self._change(name, exported=last, sent=last, confirmed=number)

    # Parts from it.

    def add_part(self, name: str, position: int, text: str) -> None:
        self._db.run("DELETE FROM parts WHERE machine = ? AND position >= ?", (name, position))
        self._db.run("INSERT INTO parts VALUES (?, ?, ?)", (name, position, text))

    def take_parts(self, name: str) -> list[str]:
        found = self._db.run("SELECT text FROM parts WHERE machine = ? ORDER BY position", (name,)).fetchall()
        self._db.run("DELETE FROM parts WHERE machine = ?", (name,))
        return [text for (text,) in found]
