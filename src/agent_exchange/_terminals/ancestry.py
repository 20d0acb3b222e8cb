"""The processes above this one. Terminals nest, and pass on each other's variables, so only these say which is ours."""

import os
import re
from contextlib import suppress
from functools import cache

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import system_program

from .terminal import Unconfirmed, run_client

_SECONDS = 10
_ROW = re.compile(r"^ *(\d+) +(\d+) +(.*)", re.MULTILINE)


@cache
def ancestors() -> dict[int, str]:
    """The command line of each by its pid, nearest first. Empty if the system will not say."""
    listing = ""
    with suppress(AxError, Unconfirmed):
        columns = ("-o", "pid=", "-o", "ppid=", "-o", "args=")
        listing = run_client([system_program("ps"), "-A", "-ww", *columns], _SECONDS).stdout
    processes = {int(pid): (int(parent), command) for pid, parent, command in _ROW.findall(listing)}
    found, pid = {}, os.getppid()
    while pid in processes:
        parent, found[pid] = processes.pop(pid)
        pid = parent
    return found
