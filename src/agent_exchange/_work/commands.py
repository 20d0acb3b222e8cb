"""Running `setup` or `check`: within a time limit, keeping the end of its output, and leaving no process behind."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_exchange._system.process import system_program

from .git import LOCATING_VARIABLES

OUTPUT_BYTES = 4000
# Its standard input is a pipe from AX. If AX is killed, that closes, and the whole group ends.
_GUARD = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'
_LOOK_SECONDS = 0.02
_WATCH_SECONDS = 1
_LINE_CHARACTERS = 200
# A child that leaves its process group still has this variable.
_MARK = "AX_COMMAND"
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\0")


class Runner(NamedTuple):
    sandbox: tuple[str, ...] = ()  # the words before a command that let it write only to its working folder
    watch: Callable[[str], object] = lambda line: None  # is told of progress. It raises to end the work
    is_alone: Callable[[], bool] = lambda: False  # whether the member has certainly written nothing meanwhile

    def failure_of(self, label: str, command: str, folder: Path, seconds: float) -> str:
        """Empty if it succeeds. Otherwise the end of its output, and how it ended."""
        self.watch(label)
        folder.mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
        env = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES}
        with subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", *self.sandbox, "/bin/sh", "-c", command],
            cwd=folder,
            env=env | {"PWD": str(folder), _MARK: (mark := os.urandom(8).hex())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                output, code = self._follow(label, process, time.monotonic() + seconds)
            finally:
                _end_all(process.pid, mark)
        ending = f"stopped after {seconds:g} s, which is timeout_seconds" if code is None else f"exit code {code}"
        return "" if code == 0 else f"{_as_text(output)}\n({ending})".lstrip()

    def _follow(self, label: str, process: "subprocess.Popen[bytes]", deadline: float) -> tuple[bytes, int | None]:
        """Not until its output closes, as a child that it leaves behind keeps that open."""
        assert process.stdout
        output, streams, watched_at = b"", [process.stdout], time.monotonic()
        while (now := time.monotonic()) < deadline:
            code = process.poll()
            if select.select(streams, [], [], _LOOK_SECONDS if code is None else 0)[0]:
                part = os.read(process.stdout.fileno(), 1 << 20)
                output, streams = (output + part)[-OUTPUT_BYTES:], streams if part else []
            if code is not None:
                return output, code
            if now - watched_at > _WATCH_SECONDS:
                watched_at = now
                self.watch(": ".join([label, *_as_text(output).splitlines()[-1:]])[:_LINE_CHARACTERS])
        return output, None


def _as_text(output: bytes) -> str:
    return _COLOURS.sub("", output.decode(errors="replace")).strip()


def _end_all(group: int, mark: str) -> None:
    """`e` lists each process's environment, on Linux as on macOS."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    listing = subprocess.run([system_program("ps"), "axeww", "-o", "pid=", "-o", "command="], capture_output=True)
    for row in listing.stdout.splitlines():
        if f" {_MARK}={mark}".encode() in row:
            with suppress(ProcessLookupError, PermissionError, ValueError):
                os.kill(int(row.split()[0]), signal.SIGKILL)
