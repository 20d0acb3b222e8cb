"""Many pieces of work share one commit. Nothing is said or done for any of them before that commit is on the disk."""

import sqlite3
from collections.abc import Callable

import msgspec

from agent_exchange._mailbox.database import storage_error
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.log import Complaints, log_failure

from .core import Broker, Outbox


class Transactions:
    def __init__(self, broker: Broker, follow_up: Callable[[], None]) -> None:
        """`follow_up` does what each piece of work has made due, as a part of it."""
        self._broker = broker
        self._database = broker.mailbox.database
        self._follow_up = follow_up
        self._doomed_by: AxError | None = None
        self._complaints = Complaints()

    def run(self, work: Callable[[], object]) -> AxError | None:
        """Returns the failure of work that was rolled back."""
        if self._doomed_by:
            return self._doomed_by
        shares_transaction = self._database.connection.in_transaction
        try:
            with self._broker.all_or_nothing():
                work()
                self._follow_up()
        except Exception as error:
            failure = self._as_failure(error)
            if shares_transaction and not self._database.connection.in_transaction:
                self._doomed_by = failure  # SQLite has undone the earlier work too
            return failure
        return None

    def commit(self) -> tuple[Outbox, AxError | None]:
        """The batch, and the failure of its commit. After a failure, nothing in the batch is true."""
        batch, failure = self._broker.out, self._doomed_by
        self._broker.out, self._doomed_by = Outbox(), None
        try:
            if not failure:
                self._database.commit()
        except (sqlite3.Error, AxError) as error:
            failure = self._as_failure(error)
        if failure:
            self._database.rollback()
            self._broker.memory.roll_back()
        self._broker.memory.undo.clear()
        return batch, failure

    def _as_failure(self, error: Exception) -> AxError:
        if isinstance(error, AxError):
            return error
        if isinstance(error, sqlite3.Error | msgspec.ValidationError):  # the second is a row that makes no sense
            failure = storage_error(self._database.path, error)
            self._complaints.add("using the mailbox", failure.message)
            return failure
        if self._complaints.add("handling a request", type(error).__name__):
            log_failure("handling a request")
        return AxError("internal", f"AX failed, and stored nothing. See {self._broker.home.log}.")
