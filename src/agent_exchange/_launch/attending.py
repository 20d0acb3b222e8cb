"""A pane closes with its program, and takes the reason with it. So one that AX opened is kept until its agent is ready.

If the harness ends before then, its last output goes into `ax spawn-status`. This runs as a process of its own, beside
the harness, and only during the start.
"""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Opened, Reservations
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.text import as_line
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import open_log
from agent_exchange._system.process import Process, clean_environment, start_detached
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import PaneLocation, Unconfirmed, terminal_from

LAST_OUTPUT = "Its last output:"
_POLL_SECONDS = 0.25
_LONGEST_START_SECONDS = 600


def start_attendant(folder: LaunchFolder, reservation: str) -> None:
    if not folder.record.terminal:
        return
    with suppress(AxError, Unconfirmed), open(open_log(folder.home.log), "wb") as log:
        was_kept = terminal_from(folder.record.terminal).keep_after_exit(True)
        # As arguments, because the folder goes when the harness does.
        facts = [reservation, was_kept, folder.record.name, folder.record.process, folder.record.terminal]
        command = ax_command("_attend", str(folder.home.root), json.dumps(facts))
        # kitty keeps a pane for as long as any process has its tty open.
        with open(os.dup(sys.stdout.fileno()), "wb") as tty:
            start_detached(command, clean_environment(), output=log.fileno(), keep=[tty.fileno()])


def attend(home: Home, reservation: str, was_kept: bool, name: str, process: list[Any], location: PaneLocation) -> int:
    terminal, deadline = terminal_from(location), time.monotonic() + _LONGEST_START_SECONDS
    harness = Process(*process)
    with Client(home) as client, suppress(AxError, Unconfirmed):
        try:
            while harness.alive() and time.monotonic() < deadline and not client.call(Reservations(name))[0]["ready"]:
                time.sleep(_POLL_SECONDS)
        finally:
            if not was_kept and harness.alive():
                terminal.keep_after_exit(False)
            if not harness.alive():
                output = terminal.last_output() or "none that AX could read"
                if not was_kept:
                    terminal.close()
                client.call(Opened(reservation, Phase.EXITED, note=as_line(f"{LAST_OUTPUT}\n{output}\n")))
    return 0
