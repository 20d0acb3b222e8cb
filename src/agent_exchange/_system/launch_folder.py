"""A launch's private folder. Its record holds the launch's credential, and never changes.

`ax stop` must be able to end an agent that another version launched. So the record's `process`, `process.json` and
`backend.json` keep their form, and any other key of the record may be missing or unknown.
"""

import fcntl
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from agent_exchange._protocol.errors import AxError

from .home import Home, open_private, try_lock, write_private
from .process import Process, end_group
from .release import ax_command

# Set for the harness and all that it starts. It names the launch's folder.
LAUNCH_VARIABLE = "AX_LAUNCH"
BELL = "bell"  # the pipe on which a keeper waits
LOAN = "loan.json"  # the process in whose terminal the person opens a headless agent
WARNINGS = "warnings.json"  # of the plan that a keeper has made
# A shell takes a tenth of the memory of the smallest Python.
_WAIT_FOR_BELL = 'read -r ring && exec "$@"'
_RECORD = "launch.json"
_BACKEND = "backend.json"
_BRIDGES = "bridges.lock"
_PROCESS = "process.json"


class Tty(TypedDict):
    path: str
    flags: list[int]  # as they were at the launch


class LaunchRecord(NamedTuple):
    name: str = ""
    harness: str = ""
    adapter: str = ""  # as `module:class`
    workspace: str = ""
    token: str = ""
    process: Process = Process(0, "")
    version: str = ""  # of the AX that launched it
    executable: str = ""
    wrapped: bool = False  # the executable is a script that starts the harness
    pulls: bool = False  # nothing wakes it
    waker: list[str] | None = None  # the command that restarts its waker, unless that runs in the bridge
    remedy: str = ""  # what the person can do when that bridge has died
    role: str = ""
    options_digest: str = ""  # salted with the folder's name
    is_headless: bool = False  # `process` is then its keeper, and the harness is its backend
    keeper: Process | None = None  # that has lent its agent to this terminal, and takes it back afterwards
    tty: Tty | None = None
    # The rest is for the peers that it opens. An attached client has none of it.
    terminal: dict[str, str] | None = None
    desktop_env: dict[str, str] | None = None
    inherited_env: dict[str, str | None] | None = None
    provider_digests: dict[str, str] | None = None  # salted with the folder's name
    harnesses: list[str] | None = None

    @property
    def is_attached(self) -> bool:
        return not self.executable


def asleep_command(folder: Path, words: Sequence[str]) -> list[str]:
    """With the bell as its input, it becomes this launch's keeper at the next ring."""
    return ["/bin/sh", "-c", _WAIT_FOR_BELL, "ax-keeper", *ax_command("_keeper", str(folder), *words)]


def ring(folder: Path) -> None:
    """Have the keeper of this launch look at what it is to do. A ring too many does no harm."""
    with suppress(OSError), open(os.open(folder / BELL, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as bell:
        bell.write(b"\n")


class LaunchFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = Home(path.parent.parent)
        self.backend_log = path / "backend.log"
        self.waker_log = path / "waker.log"
        if not (saved := self.read(_RECORD)):
            remedy = "Start the agent again with `ax`. To speak as yourself, use a terminal of your own."
            raise AxError("unauthorized", f"the launch that this process belongs to has ended. {remedy}")
        saved["process"] = Process(*saved["process"])
        saved["keeper"] = saved.get("keeper") and Process(*saved["keeper"])
        self.record = LaunchRecord(**{field: saved[field] for field in LaunchRecord._fields if field in saved})

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / _RECORD).exists()

    @classmethod
    def create(cls, path: Path, record: LaunchRecord) -> "LaunchFolder":
        write_private(path / _RECORD, json.dumps(record._asdict()))
        return cls(path)

    def write(self, name: str, value: object) -> Path:
        return write_private(self.path / name, json.dumps(value))

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            return None

    def harness_process(self) -> Process:
        return Process(*(self.read(_PROCESS) or self.record.process))

    def set_harness_process(self, process: Process) -> None:
        if not self.record.is_headless:
            self.write(_PROCESS, process)

    def look_behind_wrapper(self, command: str) -> Process:
        """The harness itself, which can outlive the wrapper script that started it."""
        if self.record.wrapped and not self.read(_PROCESS) and (child := self.record.process.child_named(command)):
            self.set_harness_process(child)
        return self.harness_process()

    def backend(self) -> Process | None:
        return Process(*saved) if (saved := self.read(_BACKEND)) else None

    def roots(self) -> list[Process]:
        """Each command of its agent descends from one of these."""
        return [] if self.record.is_attached else list(filter(None, (self.harness_process(), self.backend())))

    def set_backend(self, backend: Process) -> None:
        self.write(_BACKEND, backend)

    def announce_bridge(self) -> None:
        """Lasts for as long as this process does."""
        fcntl.flock(open_private(self.path / _BRIDGES, os.O_RDWR), fcntl.LOCK_SH)

    def has_bridge(self) -> bool:
        if (lock := try_lock(self.path / _BRIDGES)) is not None:
            os.close(lock)
        return lock is None

    def empty(self) -> None:
        """Between two runs of a headless agent's harness."""
        import shutil

        for path in self.path.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name not in (_RECORD, BELL, LOAN, self.waker_log.name):
                path.unlink(missing_ok=True)

    def clear_up(self) -> None:
        import shutil

        if backend := self.backend():
            end_group(backend)
        shutil.rmtree(self.path, ignore_errors=True)
