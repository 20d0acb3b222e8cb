"""The processes that agents have started. Many leave their harness's process group, and some its family too.

So a process counts if it descends from the harness or its backend, or has the launch's variable in its environment.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from agent_exchange._system.launch_folder import LAUNCH_VARIABLE
from agent_exchange._system.process import Process, system_program

# The person may have opened panes of their own in one that an agent happened to start.
_TERMINAL = re.compile(r"(?:\S*/)?(?:tmux|zellij|screen|SCREEN|kitty|wezterm[\w-]*|ghostty|alacritty):?(?: |$)")
_LAUNCH = re.compile(rf" {LAUNCH_VARIABLE}=.*?/launches/([0-9a-f]+)(?: |$)")
_ROW = re.compile(r"^ *(\d+) +(\d+) (.*)", re.MULTILINE)


class _Row(NamedTuple):
    parent: int
    launch: str
    is_terminal: bool


def offspring(launches: Mapping[str, Collection[Process]]) -> dict[Process, str]:
    """Each process with the id of its launch. `launches` has for each id the processes that are known to be its."""
    rows = _all_processes()
    roots = {process.pid: launch for launch, known in launches.items() for process in known if process.alive()}
    owners = {pid: _owner(list(_lineage(pid, rows)), rows, roots) for pid in rows}
    ours = set(_lineage(os.getpid(), rows))
    return {Process.of(pid): owner for pid, owner in owners.items() if owner in launches and pid not in ours}


def _lineage(pid: int, rows: dict[int, _Row]) -> Iterator[int]:
    """The process, its parent, and so on."""
    while pid and pid in rows:
        yield pid
        pid = rows[pid].parent


def _owner(lineage: list[int], rows: dict[int, _Row], roots: dict[int, str]) -> str:
    """The nearest launch counts, as an agent may launch another in its shell."""
    owner = ""
    for pid in lineage:
        if rows[pid].is_terminal:
            return owner if rows[pid].launch != owner else ""
        owner = owner or roots.get(pid) or rows[pid].launch
        if roots.get(pid) == owner:
            break
    return owner


def _all_processes() -> dict[int, _Row]:
    """`e` adds each one's environment, on Linux as on macOS."""
    command = [system_program("ps"), "axeww", "-o", "pid=", "-o", "ppid=", "-o", "command="]
    with subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as lister:
        listing = lister.communicate()[0]
    return {
        int(pid): _Row(int(parent), next(iter(_LAUNCH.findall(rest)), ""), bool(_TERMINAL.match(rest)))
        for pid, parent, rest in _ROW.findall(os.fsdecode(listing))
        if int(pid) != lister.pid  # it descends from a keeper that asks
    }
