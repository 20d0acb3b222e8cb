"""A program in a harness's place, for tests of what AX hands to one. It notes how it was run, and waits."""

import json
import sys
from pathlib import Path

from .terminal import until

ADDED = 5  # how many arguments AX puts before the person's own, for a new conversation of Claude Code
_SOURCE = """\
#!{python} -S
import json, os, sys, time
if sys.argv[1:] == ["--version"]:
    raise SystemExit(print("{version} (stand-in)"))
if sys.argv[1:2] == ["db"]:
    raise SystemExit
note = os.path.join(os.path.dirname(__file__), f"run-{{time.time_ns()}}")
with open(note, "w") as file:
    json.dump({{"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid()}}, file)
os.rename(note, note + ".json")
{more}
time.sleep(int(os.environ.get("STAND_IN_SECONDS", 600)))
"""


def install(box, command="claude", version="9.9.9", *, becomes_ready=False):
    more = Path(__file__).with_name("ready_stand_in.py").read_text() if becomes_ready else ""
    box.program(command, _SOURCE.format(python=sys.executable, version=version, more=more))


def runs(box, at_least=0):
    """Oldest first."""
    until(lambda: len(list(box.bin.glob("run-*.json"))) >= at_least, "run of the stand-in")
    return [json.loads(path.read_text()) for path in sorted(box.bin.glob("run-*.json"))]
