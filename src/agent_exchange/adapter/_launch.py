"""One run of one harness under a name, and the private folder that goes with it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.instructions import instructions
from agent_exchange._system.home import socket_path
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.log import open_log
from agent_exchange._system.process import Process, end_group, poll, start_detached
from agent_exchange._system.release import ax_command

if TYPE_CHECKING:
    from agent_exchange._protocol.config import Config

_START_SECONDS = 30
_CLAIM = "claim.json"
MOVED = "moved.json"
TOOLS_LISTED = "tools-listed.json"


class Pipes(NamedTuple):
    """A headless harness's standard input and output."""

    input: IO[bytes]
    output: IO[bytes]


class Launch:
    """The launcher, the bridges and the waker each load this from the folder, which is removed at the end."""

    pipes: Pipes  # only in the keeper of a headless agent, once its plan has been started

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = LaunchFolder(folder)
        self.name = self._files.record.name
        self.role = self._files.record.role  # as it was at the launch
        self.workspace = self._files.record.workspace
        self.executable = self._files.record.executable

    @property
    def bridge_command(self) -> list[str]:
        """Runs AX's MCP server for this launch. It needs no environment."""
        return ax_command("_bridge", str(self.folder))

    @property
    def hook_command(self) -> list[str]:
        """Runs `Harness.run_hook` for this launch. It needs no environment."""
        return ax_command("_hook", str(self.folder))

    @property
    def instructions(self) -> str:
        """What the MCP server tells the model, for a harness that does not pass a server's instructions on."""
        return instructions(self.name, woken=True, attached=False, role=self.role)

    def write(self, name: str, value: object) -> Path:
        """Save `value` in the folder, as JSON."""
        return self._files.write(name, value)

    def read(self, name: str) -> Any:
        """What `write` saved, or None."""
        return self._files.read(name)

    def socket(self, name: str) -> Path:
        """A path in a private folder that is short enough for a Unix socket."""
        return socket_path(self.folder / name)

    @property
    def private_paths(self) -> list[str]:
        """Globs for what a harness's sandbox should not read: the mailbox, its copies, and the keys of links.

        The other launches' folders are beside `folder`, which `ax` has to read in the agent's shell.
        """
        return [str(self._files.home.root / pattern) for pattern in ("*.db*", "links/**", "hub/**")]

    @property
    def has_environment(self) -> bool:
        """False in a waker that the broker restarted: the person's environment holds secrets, and is not stored."""
        return os.environ.get(LAUNCH_VARIABLE) == str(self.folder)

    @property
    def has_moved(self) -> bool:
        """The conversation's own folder has moved or gone, so it is to be resumed in `workspace`."""
        return bool(self.read(MOVED))

    def name_follows_screen(self) -> bool:
        """Whether the person has set names to move to each new conversation."""
        return self._config().agents.follow

    @property
    def watches_files(self) -> bool:
        """False if the person wants no edits followed. An adapter then adds no hook for them."""
        return self._config().files.watch

    @property
    def wants_text_with_wake(self) -> bool:
        """Whether the person has opted for a way of saving the fetch that not every model provider may accept."""
        return self._config().agents.text_with_wake

    @property
    def passed_variables(self) -> list[str]:
        """The names in `pass_env`. A harness that filters an MCP server's environment has to let these through."""
        return self._config().spawn.pass_env

    def _config(self) -> "Config":
        from agent_exchange._system.settings import config_in_force

        return config_in_force(self._files.home)

    def is_another_launchs(self, path: Path) -> bool:
        """Whether AX wrote this file for an agent. A variable names one if this launch began in that agent's shell."""
        return path.parent.parent == self.folder.parent

    def adopt_harness(self, pid: int) -> None:
        """The command only started this process, which is the harness. AX watches it, and `ax stop` ends it."""
        self._files.set_harness_process(Process.of(pid))

    def start_backend(self, argv: Sequence[str], listens_at: Path | None = None) -> None:
        """Start the harness's own server, with the person's environment. It is ended after the harness."""
        with open(open_log(self._files.backend_log), "wb") as log:
            self.adopt_backend(start_detached(argv, os.environ, output=log.fileno(), cwd=self.workspace))
        if listens_at:
            poll(lambda: listens_at.exists() or not self.backend_alive(), _START_SECONDS)
            if not listens_at.exists():
                output = self.backend_output().strip()[-1500:]
                raise AxError("harness_failed", f"`{' '.join(argv[:2])}` did not start:\n{output}")

    def adopt_backend(self, pid: int) -> None:
        """This process is the backend from now on."""
        self._files.set_backend(Process.of(pid))

    def backend_pid(self) -> int | None:
        return backend.pid if (backend := self._files.backend()) else None

    def backend_output(self) -> str:
        """What this launch's backends have printed."""
        return self._files.backend_log.read_text(errors="replace")

    def end_backend(self) -> None:
        if backend := self._files.backend():
            end_group(backend)

    def give_up(self, reason: str) -> None:
        """This headless harness cannot go on. It is ended, and whoever waits for it is told why."""
        self.log_output(f"{reason}\n".encode(errors="replace"))
        self.end_backend()

    def log_output(self, output: bytes) -> None:
        """Add to `backend_output`."""
        with open(open_log(self._files.backend_log), "wb") as log:
            log.write(output)

    def backend_alive(self) -> bool:
        backend = self._files.backend()
        return backend is not None and backend.alive()

    def bridge_alive(self) -> bool:
        """Whether any bridge of this launch is running."""
        return self._files.has_bridge()

    @property
    def has_listed_tools(self) -> bool:
        """Whether a headless harness has had the list of AX's tools from a bridge."""
        return bool(self.read(TOOLS_LISTED))

    def claim(self, pid: int) -> bool:
        """Whether `pid` is the harness. The first to ask is: a nested copy can only start later."""
        if not self.read(_CLAIM):
            self.write(_CLAIM, pid)
        return bool(self.read(_CLAIM) == pid)
