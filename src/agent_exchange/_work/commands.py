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

from .git import LOCATING_VARIABLES

# Gives the command that runs another in a sandbox, in which that one may write to this folder.
Confine = Callable[[list[str], Path], list[str]]

OUTPUT_BYTES = 4000
# Its standard input is a pipe from AX. If AX is killed, that closes, and the whole group ends.
_GUARD = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'
_LOOK_SECONDS = 0.02
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\0")


def failure_of(command: str, folder: Path, seconds: float, confine: Confine | None = None) -> str:
    """Empty if it succeeds. Otherwise the end of its output, and how it ended."""
    argv = ["/bin/sh", "-c", command]
    folder.mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "sh", *(confine(argv, folder) if confine else argv)],
        cwd=folder,
        env=_environment(folder),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output, code = _follow(process, time.monotonic() + seconds)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    ending = f"it was stopped after {seconds:g} s, which is timeout_seconds" if code is None else f"exit code {code}"
    return "" if code == 0 else f"{_COLOURS.sub('', output.decode(errors='replace')).strip()}\n({ending})".lstrip()


def _environment(folder: Path) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES} | {"PWD": str(folder)}


def _follow(process: "subprocess.Popen[bytes]", deadline: float) -> tuple[bytes, int | None]:
    """Not until its output closes, as a child that it leaves behind keeps that open."""
    assert process.stdout
    output, streams = b"", [process.stdout]
    while time.monotonic() < deadline:
        code = process.poll()
        if select.select(streams, [], [], _LOOK_SECONDS if code is None else 0)[0]:
            part = os.read(process.stdout.fileno(), 1 << 20)
            output, streams = (output + part)[-OUTPUT_BYTES:], streams if part else []
        if code is not None:
            return output, code
    return output, None
