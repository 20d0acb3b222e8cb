"""Knowing a folder again after `mv`. A rename keeps its inode, and those of what is in it.

A folder's inode alone proves nothing, as a new folder often gets that of one that was just deleted.
"""

import json
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agent_exchange._system.home import Home, write_private

_ENTRIES = 50


def earlier_paths(home: Home, folder: str) -> list[str]:
    """Where this very folder was at earlier launches."""
    with suppress(OSError, ValueError, KeyError):
        noted = json.loads(_note_of(home, folder).read_bytes())
        entries = noted["entries"]
        if not entries or any(_inode(os.path.join(folder, name)) == inode for name, inode in entries.items()):
            return [path for path in noted["paths"] if path != folder]
    return []


def note_folder(home: Home, folder: str, earlier: list[str]) -> None:
    with suppress(OSError), os.scandir(folder) as listing:  # without a note, a rename needs a link
        entries = {entry.name: _inode(entry.path) for entry in islice(listing, _ENTRIES)}
        write_private(_note_of(home, folder), json.dumps({"paths": [*earlier, folder], "entries": entries}))


def _note_of(home: Home, folder: str) -> Path:
    facts = os.stat(folder)
    return home.root / "folders" / f"{facts.st_dev}-{facts.st_ino}"


def _inode(path: str) -> int | None:
    return os.lstat(path).st_ino if os.path.lexists(path) else None
