"""Whether a harness is installed, and new enough. One that is newer than AX knows is tried."""

import json
import os
import re
import shutil
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home, write_private
from agent_exchange.adapter import Harness

_SECONDS = 20


def find_executable(harness: Harness) -> str:
    if not (found := shutil.which(harness.command)):
        if not harness.install:
            remedy = f'Install it, or mend [harnesses.{harness.title}] in config.toml: `acp = ["program", "--acp"]`.'
            raise AxError("no_harness", f"there is no program {harness.command!r} that AX can run. {remedy}")
        raise AxError("no_harness", f"{harness.title} is not on the PATH. Install it with `{harness.install}`.")
    return os.path.abspath(found)


def as_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def read_version(executable: str) -> str | None:
    """None if it does not say. Such a harness is tried."""
    import subprocess

    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [executable, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        if found := re.search(rb"\d+\.\d+\.\d+", done.stdout):
            return found[0].decode()
    return None


def check_age(harness: Harness, version: str | None) -> None:
    if version and as_numbers(version) < as_numbers(harness.oldest):
        raise AxError(
            "old_harness",
            f"{harness.title} is at {version}, and AX needs {harness.oldest} or newer. Run `{harness.install}`.",
        )


def check_version(home: Home, harness: Harness, executable: str) -> None:
    """Asking can take over a second, so a pass is remembered for as long as the file stays the same."""
    if not harness.oldest:
        return
    file = os.stat(executable)
    stamp = json.dumps([os.path.realpath(executable), file.st_mtime_ns, file.st_size, harness.oldest])
    passed = home.root / "versions" / harness.command
    if not passed.exists() or passed.read_text() != stamp:
        check_age(harness, read_version(executable))
        write_private(passed, stamp)
