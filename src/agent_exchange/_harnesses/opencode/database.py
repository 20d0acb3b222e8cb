"""Two OpenCodes that start together in a new home both try to create its database, and one of them exits."""

import fcntl
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from .product import Product

_SECONDS = 30


def create_if_missing(product: Product, executable: str) -> None:
    """Has the harness create it, one launch at a time. If that fails, the harness says why as it starts."""
    if os.environ.get(product.variable("DB")):
        return
    folder = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / product.folder
    with suppress(OSError, subprocess.TimeoutExpired):
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            # The file is there before its tables are, so even the look has to wait for the lock.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not any(folder.glob("*.db")):
                query = [executable, "db", "SELECT 1"]
                subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        finally:
            os.close(lock)
