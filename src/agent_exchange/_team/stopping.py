"""Ending harnesses. A signal goes only to the very process that was launched, and then to what that has started."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._launch import tty
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Leave
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.process import Condition, Process, poll
from agent_exchange.adapter import _registry

from .offspring import offspring

# For a harness to save its conversation, and then for its waker to take back its wakes and end its backend.
_EXIT_SECONDS = 10
_WAKER_SECONDS = 8
_COMMAND_SECONDS = 2


class Stopped(NamedTuple):
    killed: list[str]  # the agents whose harness did not end when asked
    outlived: list[str]  # those that have started a process which AX cannot end


def stop_all(folders: list[LaunchFolder]) -> Stopped:
    """All at once, so that none is woken by the news of another's end."""
    processes = [folder.harness_process() for folder in folders]
    # Before the end, after which its children are nobody's.
    started = offspring({one.path.name: [*filter(None, [one.harness_process(), one.backend()])] for one in folders})
    for folder, process in zip(folders, processes, strict=True):
        if folder.record.keeper:  # or the agent would come back headless
            _signal(folder.record.keeper, signal.SIGKILL)
        # Before the end, as afterwards the terminal is its shell's. That is already so while it is suspended.
        if process.condition() is Condition.RUNNING and _leaves_terminal_raw(folder):
            tty.restore(folder.record.tty)
        _signal(process, signal.SIGTERM)
        _continue(process)
    _await_end(processes, _EXIT_SECONDS)
    killed = []
    for folder, process in zip(folders, processes, strict=True):
        if process.alive():
            tty.restore(folder.record.tty)
            _signal(process, signal.SIGKILL)
            killed.append(folder.record.name)
    with_waker = [folder for folder in folders if folder.record.waker and not folder.record.is_headless]
    poll(lambda: not any(folder.path.exists() for folder in with_waker), _WAKER_SECONDS)
    for folder in folders:
        if folder.record.waker or folder.backend():  # its waker is dead or stopped
            folder.clear_up()
        if folder.record.is_headless:  # nobody watches a keeper whose agent sleeps
            with suppress(AxError), Client(folder.home, folder.record.token) as client:
                client.call(Leave())
    # A harness that still runs is not the process that AX knew, and what it has started is still in use.
    ended = {
        one.path.name: one.record.name for one, process in zip(folders, processes, strict=True) if process in started
    }
    return Stopped(killed, [ended[launch] for launch in end_offspring(ended, started)])


def end_offspring(launches: Collection[str], left: dict[Process, str]) -> set[str]:
    """Each round looks again, as a process may start another as it ends. Returns the launches that still have one."""

    def look() -> dict[Process, str]:
        return offspring({launch: [one for one in left if left[one] == launch] for launch in launches})

    for request in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        if not (left := look()):
            return set()
        for process in left:
            _signal(process, request)
        _await_end(left, _COMMAND_SECONDS)
    return set(look().values())


def _await_end(processes: Collection[Process], seconds: float) -> None:
    poll(lambda: not any(map(Process.alive, processes)), seconds)


def _leaves_terminal_raw(folder: LaunchFolder) -> bool:
    with suppress(AxError):  # its adapter has been removed
        return _registry.load(folder.record.adapter).leaves_terminal_raw
    return True


def _signal(process: Process, number: signal.Signals) -> None:
    if process.alive():
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def _continue(process: Process) -> None:
    """Ctrl-Z has stopped its whole job, with any wrapper and bridge."""
    if process.condition() is Condition.SUSPENDED:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(process.pid), signal.SIGCONT)
