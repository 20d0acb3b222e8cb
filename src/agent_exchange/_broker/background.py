"""The broker's dealings with processes and folders. They are on threads, so that no fork or mount stops its loop."""

import json
import math
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from agent_exchange._system import process as processes
from agent_exchange._system.home import Home
from agent_exchange._system.log import log
from agent_exchange._system.process import Condition, Process, broker_environment
from agent_exchange._system.release import ax_command

from .core import Alert, R

# A team can raise several alerts at once, so they take turns. A storm of them would help nobody, and is cut short.
# What they say also shows in `ax agents` and `ax inbox`.
_ALERTS_PER_SECOND = 3
_LONGEST_ALERT_DELAY_SECONDS = 5
_LOOK_SECONDS = 0.5
_MOST_LOOKS_KEPT = 4096
# How long the loop waits for a folder. Once one has stalled, others are likely to be on the same mount.
_FOLDER_SECONDS = 1
_FOLDER_SECONDS_AFTER_STALL = 0.05


class Background:
    """The broker's `World`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._alert_times = deque([-math.inf] * _ALERTS_PER_SECOND, maxlen=_ALERTS_PER_SECOND)
        self._looks: dict[Process, tuple[float, Condition]] = {}
        self._stalled: dict[str, threading.Thread] = {}

    def alert(self, alert: Alert) -> None:
        now = time.monotonic()
        delay = max(0, self._alert_times[0] + 1 - now)
        if delay <= _LONGEST_ALERT_DELAY_SECONDS:
            self._alert_times.append(now + delay)
            facts = {key: value for key, value in alert._asdict().items() if value is not None}
            # Not as an argument, which other users could read.
            _on_thread(partial(_run, ax_command("_notify", str(self._home.root)), json.dumps(facts)), delay)

    def start_process(self, command: list[str]) -> None:
        _on_thread(partial(_run, command))

    def condition_of(self, process: Process) -> Condition:
        """Where a look means `ps`, this gives the last look, and starts the next."""
        if processes.HAS_PROC:
            return process.condition()
        if not process.seems_alive():
            return Condition.ENDED
        looked_at, condition = self._looks.get(process, (0, Condition.RUNNING))
        if condition is not Condition.ENDED and time.monotonic() - looked_at > _LOOK_SECONDS:
            if len(self._looks) > _MOST_LOOKS_KEPT:
                self._looks.clear()
            self._looks[process] = time.monotonic(), condition
            _on_thread(partial(self.look_at, process))
        return condition

    def look_into(self, folder: str, look: Callable[[str], R], otherwise: R) -> R:
        """A folder that has not answered is left alone until it does."""
        self._stalled = {path: thread for path, thread in self._stalled.items() if thread.is_alive()}
        if folder in self._stalled:
            return otherwise
        found: list[R] = []
        thread = threading.Thread(target=lambda: found.append(look(folder)), daemon=True)
        thread.start()
        thread.join(_FOLDER_SECONDS_AFTER_STALL if self._stalled else _FOLDER_SECONDS)
        if thread.is_alive():
            self._stalled[folder] = thread
        return found[0] if found else otherwise

    def look_at(self, process: Process) -> Condition:
        """This may wait."""
        self._looks[process] = time.monotonic(), (condition := process.condition())
        return condition


def _on_thread(work: Callable[[], object], delay: float = 0) -> None:
    timer = threading.Timer(delay, work)
    timer.daemon = True
    timer.start()


def _run(command: list[str], stdin: str = "") -> None:
    """In a session of its own, so that it outlives the broker."""
    try:
        subprocess.run(command, env=broker_environment(), cwd="/", input=stdin.encode(), start_new_session=True)
    except OSError as error:
        log(f"cannot run {command[0]}: {error}")
