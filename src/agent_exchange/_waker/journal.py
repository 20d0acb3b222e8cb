"""What a name's wakers did and saw, for the waker that comes after.

Each wake is written down before it is sent, so an attempt with no entry was certainly never sent. The file is not
synced, as that would double the cost of a wake: a loss of power can take its end, so that proof holds only for
attempts made since the machine started.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_exchange._protocol.states import Outcome
from agent_exchange._system.home import open_private, write_private
from agent_exchange._system.process import boot_id

_SPARE_LINES = 1000


class Entry(NamedTuple):
    outcome: Outcome
    harness: str
    note: str = ""


class Journal:
    """Only the holder of the name's lock may open it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: int | None = None
        self._lines = 0
        self._complete_since: int | None = None  # a lease epoch
        self.entries: dict[str, Entry] = {}
        saved = b""
        with suppress(OSError):  # with no journal, nothing counts as proved
            saved = path.read_bytes()
        for line in saved.splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a line that a full disk or a loss of power cut short
                self._load(json.loads(line))

    def _load(self, record: dict[str, str]) -> None:
        if "attempt" in record:
            self.entries[record["attempt"]] = Entry(Outcome(record["outcome"]), record["harness"], record["note"])
        elif record["boot"] == boot_id():
            self._complete_since = int(record["epoch"])

    def begin(self, epoch: int, unsettled: set[str]) -> None:
        """A new lease: keep only what the broker still asks about."""
        self._complete_since = min(epoch, self._complete_since or epoch)
        self.entries = {attempt: entry for attempt, entry in self.entries.items() if attempt in unsettled}
        self._close()

    def proves_unsent(self, attempt: str, epoch: int) -> bool:
        return attempt not in self.entries and self._complete_since is not None and epoch >= self._complete_since

    def record(self, attempt: str, entry: Entry) -> None:
        """Raises OSError or AxError if the entry may not be in the file."""
        self.entries[attempt] = entry
        if self._file is None or self._lines > len(self.entries) + _SPARE_LINES:
            self.save()
            return
        line = _line(attempt, entry).encode()
        try:
            if os.write(self._file, line) < len(line):
                raise OSError("the disk is full")
        except OSError:
            self._close()
            raise
        self._lines += 1

    def drop(self, attempt: str) -> None:
        self.entries.pop(attempt, None)

    def save(self) -> None:
        self._close()
        start = json.dumps({"boot": boot_id(), "epoch": self._complete_since}) + "\n"
        write_private(self._path, start + "".join(_line(*item) for item in self.entries.items()))
        self._file = open_private(self._path, os.O_WRONLY | os.O_APPEND)
        self._lines = len(self.entries)

    def _close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None


def _line(attempt: str, entry: Entry) -> str:
    return json.dumps({"attempt": attempt, **entry._asdict()}) + "\n"
