"""Telling whether a process is still the one that AX knew, and starting ones that outlive their parent.

`subprocess` is imported where it is used: it is slow to load, and a bridge seldom needs it.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from typing import NamedTuple, TypeVar

from agent_exchange._protocol.errors import AxError

T = TypeVar("T")

HAS_PROC = sys.platform == "linux"  # elsewhere, a look at a process runs `ps`
_SYSTEM_PATH = "/bin:/usr/bin:/sbin:/usr/sbin"
# What AX's own background processes keep of the environment, which may hold secrets and an agent's identity.
_HARMLESS = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "USER", "LOGNAME", "PYTHONUSERBASE")
_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")


class Condition(Enum):
    RUNNING = auto()
    SUSPENDED = auto()
    ENDED = auto()  # reaped or not


class Process(NamedTuple):
    """A pid and its start time, as pids are reused. The start time does not move with the clock."""

    pid: int
    started: str

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(pid, _look_at(pid)[1])

    def condition(self) -> Condition:
        condition, started = _look_at(self.pid)
        return condition if started == self.started else Condition.ENDED

    def alive(self) -> bool:
        return self.condition() is not Condition.ENDED

    def seems_alive(self) -> bool:
        """For frequent checks: starts no `ps`. A pid is not reused between two of them."""
        if HAS_PROC:
            return self.alive()
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return True

    def child_named(self, prefix: str) -> "Process | None":
        """The program that this wrapper script runs in its terminal session."""
        for row in _output("ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "comm=").splitlines():
            pid, parent, command = [*row.split(None, 2), ""][:3]
            if int(parent) == self.pid and os.path.basename(command).startswith(prefix):
                try:
                    if os.getsid(int(pid)) == os.getsid(self.pid):
                        return Process.of(int(pid))
                except ProcessLookupError:
                    continue
        return None


def lineage(pid: int) -> list[int]:
    """The process, its parent, and so on up. Where a look means `ps`, this waits for that."""
    parents: dict[int, int] = {}
    if not HAS_PROC:
        numbers = list(map(int, _output("ps", "-A", "-o", "pid=", "-o", "ppid=").split()))
        parents = dict(zip(numbers[::2], numbers[1::2], strict=True))
    found: list[int] = []
    while pid > 1 and pid not in found:
        found.append(pid)
        pid = int((_read_stat(pid) or [b"", b"0"])[1]) if HAS_PROC else parents.get(pid, 0)
    return found


def _look_at(pid: int) -> tuple[Condition, str]:
    """With its start time."""
    if HAS_PROC:
        fields = _read_stat(pid)
        state, started = (fields[0].decode(), f"{boot_id()}:{int(fields[19])}") if fields else ("", "")
    else:
        state, _, started = _output("ps", "-o", "state=", "-o", "lstart=", "-p", str(pid)).partition(" ")
    if state[:1] in ("", "Z"):
        return Condition.ENDED, "gone"
    return Condition.SUSPENDED if state[0] == "T" else Condition.RUNNING, started.strip()


def _read_stat(pid: int) -> list[bytes]:
    """The fields after its name. None of them if it has gone, or is another user's and hidden."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


@cache
def boot_id() -> str:
    if sys.platform == "linux":
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    # Where the system cannot say, no two processes trust that they share a boot.
    return _output("sysctl", "-n", "kern.bootsessionuuid") or os.urandom(8).hex()


def command_line(pid: int) -> str:
    """Empty if there is no such process."""
    return _output("ps", "-o", "args=", "-p", str(pid))


def system_program(name: str) -> str:
    """The system's own if there is one, as every process must get the same answers from it."""
    import shutil

    if not (found := shutil.which(name, path=f"{_SYSTEM_PATH}:{os.environ.get('PATH', '')}")):
        raise AxError("no_program", f"AX needs the command `{name}`. Install it: on Linux it is in the package procps.")
    return found


def _output(*argv: str) -> str:
    import subprocess

    env = {"LC_ALL": "C", "TZ": "UTC"}
    program = system_program(argv[0])
    done = subprocess.run(
        [program, *argv[1:]], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    return done.stdout.strip()


def clean_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in (*_HARMLESS, *_DESKTOP) if name in os.environ}


def broker_environment() -> dict[str, str]:
    """With the way to the person's ssh agent. That changes at each login, so a link cannot just remember it."""
    return clean_environment() | {name: os.environ[name] for name in ("SSH_AUTH_SOCK",) if name in os.environ}


def start_detached(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    output: int,
    cwd: str = "/",
    keep: Sequence[int] = (),
    stdin: int | None = None,
) -> int:
    """Start a process that is nobody's child: a harness that ends its own process tree must not take it along.

    Returns its pid, which is also that of its process group.
    """
    import subprocess

    reader, writer = os.pipe()

    def leave_family() -> None:
        if os.fork():
            os._exit(0)
        os.setsid()
        os.write(writer, b"%d" % os.getpid())

    with open(reader, "rb", buffering=0) as pid, open(writer, "wb"):
        subprocess.run(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL if stdin is None else stdin,
            stdout=output,
            stderr=output,
            pass_fds=keep,
            preexec_fn=leave_family,
        )
        return int(pid.read(20))


def end_group(leader: Process) -> None:
    """Ask twice, as a backend may first wait for its running turn. Then insist."""
    for request, seconds in ((signal.SIGTERM, 0.5), (signal.SIGTERM, 2), (signal.SIGKILL, 1)):
        if leader.alive():
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if os.getpgid(leader.pid) == leader.pid else os.kill)(leader.pid, request)
            poll(lambda: not leader.alive(), seconds)


def poll(check: Callable[[], T], seconds: float) -> T:
    """The first true result of `check`, or its last one when the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := check()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return result
