"""One run of one harness under a name, and the private folder that goes with it."""

import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home, open_private, socket_path, try_lock, write_private
from agent_exchange._system.launch_record import LAUNCH_VARIABLE, read_record
from agent_exchange._system.log import open_log
from agent_exchange._system.process import Process, end_group, poll, start_detached
from agent_exchange._system.release import ax_command

_START_SECONDS = 30
_CLAIM = "claim.json"
_BACKEND = "backend.json"
_BRIDGES = "bridges.lock"
_PROCESS = "process.json"


class Launch:
    """The launcher, the bridges and the waker each load this from the folder, which is removed at the end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._record = read_record(folder)
        self.name: str = self._record["name"]
        self.workspace: str = self._record["workspace"]
        self.executable: str = self._record["executable"]
        self._home = Home(folder.parent.parent)
        self._backend_log = folder / "backend.log"

    @property
    def bridge_command(self) -> list[str]:
        """Runs AX's MCP server for this launch. It needs no environment."""
        return ax_command("_bridge", str(self.folder))

    def write(self, name: str, value: object) -> Path:
        """Save `value` in the folder, as JSON."""
        return write_private(self.folder / name, json.dumps(value))

    def read(self, name: str) -> Any:
        """What `write` saved, or None."""
        try:
            return json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None

    def socket(self, name: str) -> Path:
        """A path in a private folder that is short enough for a Unix socket."""
        return socket_path(self.folder / name)

    @property
    def has_environment(self) -> bool:
        """False in a waker that the broker restarted: the person's environment holds secrets, and is not stored."""
        return os.environ.get(LAUNCH_VARIABLE) == str(self.folder)

    def start_backend(self, argv: Sequence[str], listens_at: Path | None = None) -> None:
        """Start the harness's own server, with the person's environment. It is ended after the harness."""
        with open(open_log(self._backend_log), "wb") as log:
            self.adopt_backend(start_detached(argv, os.environ, output=log.fileno(), cwd=self.workspace))
        if listens_at:
            poll(lambda: listens_at.exists() or not self.backend_alive(), _START_SECONDS)
            if not listens_at.exists():
                output = self._backend_log.read_text(errors="replace").strip()[-1500:]
                raise AxError("harness_failed", f"`{' '.join(argv[:2])}` did not start:\n{output}")

    def adopt_backend(self, pid: int) -> None:
        """This process is the backend from now on."""
        self.write(_BACKEND, Process.of(pid))

    def backend_alive(self) -> bool:
        backend = self.read(_BACKEND)
        return bool(backend) and Process(*backend).alive()

    def bridge_alive(self) -> bool:
        """Whether any bridge of this launch is running."""
        if (lock := try_lock(self.folder / _BRIDGES)) is not None:
            os.close(lock)
        return lock is None

    def claim(self, pid: int) -> bool:
        """Whether `pid` is the harness. The first to ask is: a nested copy can only start later."""
        if not self.read(_CLAIM):
            self.write(_CLAIM, pid)
        return bool(self.read(_CLAIM) == pid)

    def _announce_bridge(self) -> None:
        fcntl.flock(open_private(self.folder / _BRIDGES, os.O_RDWR), fcntl.LOCK_SH)

    def _clear_up(self) -> None:
        import shutil

        if backend := self.read(_BACKEND):
            end_group(Process(*backend))
        shutil.rmtree(self.folder, ignore_errors=True)

    def _process(self) -> Process:
        return Process(*(self.read(_PROCESS) or self._record["process"]))

    def _unwrap(self, command: str) -> Process:
        """The harness itself, which can outlive the wrapper script that started it."""
        if self._record["wrapped"] and not self.read(_PROCESS) and (child := self._process().child_named(command)):
            self.write(_PROCESS, child)
        return self._process()
