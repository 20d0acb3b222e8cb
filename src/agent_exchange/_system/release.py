"""Which AX this is, and how to run it again."""

import os
import sys

VERSION = "0.4.0"

# The time of installation orders two builds of one version. Read once, as an upgrade in place changes the file.
RANK = [*map(int, VERSION.split(".")), int(os.stat(__file__).st_mtime)]


def ax_command(*args: str) -> list[str]:
    """-E and -P keep a project's PYTHONPATH and its own modules out of AX's processes."""
    return [sys.executable, "-E", "-P", "-m", "agent_exchange", *args]
