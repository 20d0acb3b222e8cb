"""A person's wrapper script may add permission flags, which the TUI refuses when it reopens a thread on a backend.

The backend was started through that script, so its command line shows what the script runs, and what it adds.
"""

import os
import subprocess
from typing import NamedTuple


class Wrapped(NamedTuple):
    executable: str
    added: list[str]


def is_script(executable: str) -> bool:
    with open(executable, "rb") as file:
        return file.read(2) == b"#!"


def look_behind(backend: int, ours: list[str]) -> Wrapped | None:
    """`ours` are the arguments that the script was given, and `backend` leads its process group."""
    rows = _ps("-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "args=").splitlines()
    mark = " ".join(ours[:3])
    found = {int(row[0]): int(row[1]) for row in map(str.split, rows) if row[2:3] == [str(backend)] and _has(row, mark)}
    if not (pid := next((pid for pid in found if pid not in found.values()), None)):  # the innermost
        return None
    executable, words = _from_proc(pid, ours) or _from_ps(pid, ours)
    return Wrapped(executable, words) if os.path.isabs(executable) and os.access(executable, os.X_OK) else None


def _has(row: list[str], mark: str) -> bool:
    return " ".join(mark.split()) in " ".join(row)


def _from_proc(pid: int, ours: list[str]) -> Wrapped | None:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            words = os.fsdecode(file.read()).split("\0")[1:-1]
        start = words.index(ours[0])
        return Wrapped(os.readlink(f"/proc/{pid}/exe"), words[:start] + words[start + len(ours) :])
    except (OSError, ValueError):
        return None


def _from_ps(pid: int, ours: list[str]) -> Wrapped:
    """`ps` joins the words with spaces, so a value that holds one comes apart."""
    line = _ps("-o", "args=", "-p", str(pid))
    before, _, after = line.partition(f" {' '.join(ours)}")
    executable, dash, added = before.partition(" -")
    return Wrapped(executable, f"{dash}{added} {after}".split())


def _ps(*words: str) -> str:
    done = subprocess.run(["ps", "-ww", *words], stdin=subprocess.DEVNULL, capture_output=True)
    return os.fsdecode(done.stdout).strip()
