"""Ending harnesses. A signal goes only to the very process that was launched, and its backend ends with it."""

import os
import signal
from contextlib import suppress

from agent_exchange._launch import tty
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.process import Condition, Process, poll
from agent_exchange.adapter import _registry

# For a harness to save its conversation, and then for its waker to take back its wakes and end its backend.
_EXIT_SECONDS = 10
_WAKER_SECONDS = 8


def stop_all(folders: list[LaunchFolder]) -> list[str]:
    """All at once, so that none is woken by the news of another's end. Returns the names that had to be killed."""
    processes = [folder.harness_process() for folder in folders]
    for folder, process in zip(folders, processes, strict=True):
        # Before the end, as afterwards the terminal is its shell's. That is already so while it is suspended.
        if process.condition() is Condition.RUNNING and _leaves_terminal_raw(folder):
            tty.restore(folder.record.tty)
        _signal(process, signal.SIGTERM)
        _continue(process)
    poll(lambda: not any(map(Process.alive, processes)), _EXIT_SECONDS)
    killed = []
    for folder, process in zip(folders, processes, strict=True):
        if process.alive():
            tty.restore(folder.record.tty)
            _signal(process, signal.SIGKILL)
            killed.append(folder.record.name)
    poll(lambda: not any(folder.record.waker and folder.path.exists() for folder in folders), _WAKER_SECONDS)
    for folder in folders:
        if folder.record.waker or folder.backend():  # its waker is dead or stopped
            folder.clear_up()
    return killed


def _leaves_terminal_raw(folder: LaunchFolder) -> bool:
    with suppress(AxError):  # its adapter has been removed
        return _registry.load(folder.record.adapter).leaves_terminal_raw
    return True


def _signal(process: Process, number: signal.Signals) -> None:
    if process.alive():
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)


def _continue(process: Process) -> None:
    """Ctrl-Z has stopped its whole job, with any wrapper and bridge."""
    if process.condition() is Condition.SUSPENDED:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(process.pid), signal.SIGCONT)
