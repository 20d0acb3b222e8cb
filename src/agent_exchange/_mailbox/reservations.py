"""Spawned names, and what each root session has spent on them. What was spent is never given back."""

from .database import Database
from .rows import Reservation


class ReservationTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, agent_id: int) -> Reservation | None:
        return self._db.row(Reservation, "reservations WHERE agent = ?", agent_id)

    def get(self, reservation_id: str) -> Reservation | None:
        return self._db.row(Reservation, "reservations WHERE id = ?", reservation_id)

    def all(self) -> list[Reservation]:
        return self._db.rows(Reservation, "reservations ORDER BY reserved_at")

    def save(self, reservation: Reservation) -> Reservation:
        self._db.put("reservations", reservation)
        return reservation

    def delete(self, agent_id: int) -> None:
        self._db.run("DELETE FROM reservations WHERE agent = ?", (agent_id,))

    def spent(self, root: str) -> int:
        return int(self._db.value("SELECT spent FROM budgets WHERE root = ?", root) or 0)

    def spend(self, root: str) -> None:
        self._db.run("INSERT INTO budgets VALUES (?, 1) ON CONFLICT (root) DO UPDATE SET spent = spent + 1", (root,))
