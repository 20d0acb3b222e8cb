"""Ways to read and to signal processes, any of which may end at any moment."""

import os
import signal
from contextlib import suppress

import psutil

from .terminal import until


def for_each(processes, action):
    """What `action` returns for each process that is still there when its turn comes."""
    results = []
    for process in processes:
        with suppress(psutil.Error):  # one that is ending may also deny access
            results.append(action(process))
    return results


def matching(processes, is_wanted):
    return [process for process in processes if any(for_each([process], is_wanted))]


def kill_together(processes):
    assert processes
    for_each(processes, psutil.Process.suspend)  # so that none sees another go, and starts a successor
    for_each(processes, psutil.Process.kill)


def suspend_job(pid):
    """What Ctrl-Z comes to. Its first process goes first, as one in `vfork` never stops if its child has stopped."""
    (first := psutil.Process(pid)).suspend()
    until(lambda: first.status() == psutil.STATUS_STOPPED, "suspension")
    os.killpg(pid, signal.SIGSTOP)


def is_running(pid):
    return any(for_each([pid], lambda pid: psutil.Process(pid).status() != psutil.STATUS_ZOMBIE))
