"""Launching an agent with no terminal: starting its keeper, and waiting until its harness is known to start."""

import os
import shutil
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Reservations, Sessions
from agent_exchange._protocol.states import State
from agent_exchange._system.home import private_folder
from agent_exchange._system.launch_folder import BELL, LAUNCH_VARIABLE, WARNINGS, LaunchFolder, asleep_command
from agent_exchange._system.process import Process, start_detached

from .preparing import Preparation, warn
from .tickets import Ticket

_LOOK_SECONDS = 0.05


def launch_headless(
    adapters: dict[str, str],
    ticket: Ticket,
    environment: Mapping[str, str],
    *,
    reservation: str | None = None,
    ends_with: Process | None = None,
) -> LaunchFolder:
    """The working folder is the ticket's already. The broker has the harness tried."""
    prepared = Preparation(adapters, ticket._replace(headless=True))
    path = private_folder(prepared.path)
    os.mkfifo(path / BELL, 0o600)
    environment = {**environment, LAUNCH_VARIABLE: str(path), "AX_HOME": str(prepared.home.root)}
    with open(path / BELL, "r+b", buffering=0) as bell, open(os.devnull, "wb") as nowhere:
        command = asleep_command(path, ticket.args)
        keeper = Process.of(start_detached(command, environment, output=nowhere.fileno(), stdin=bell.fileno()))
    record = prepared.record._replace(process=keeper, is_headless=True)
    try:
        folder, _, lock = prepared.enroll(record, reservation=reservation, ends_with=ends_with)
    except BaseException:
        with suppress(ProcessLookupError):
            os.kill(keeper.pid, signal.SIGKILL)
        shutil.rmtree(path, ignore_errors=True)
        raise
    os.close(lock)
    return folder


def await_start(client: Client, name: str, seconds: float) -> bool:
    """False if it is still starting after so long. Raises with the harness's last output if that has failed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        session = next((one for one in client.call(Sessions()) if one["address"] == name), None)
        if not session or not session["launch"]:
            raise AxError("harness_failed", f"{name} did not start. {failure_of(client, name)}".strip())
        if session["state"] != State.STARTING:
            repeat_warnings(client.home.launch_folder(session["launch"]))
            return True
        time.sleep(_LOOK_SECONDS)
    return False


def repeat_warnings(folder: Path) -> None:
    """The keeper makes the plan, and has no terminal to show them in."""
    with suppress(AxError):  # the launch has ended
        warn(*LaunchFolder(folder).read(WARNINGS) or ())


def failure_of(client: Client, name: str) -> str:
    """With the last output of its harness."""
    with suppress(AxError):  # its keeper was killed
        return client.call(Reservations(name))[0].get("note", "")
    return ""
