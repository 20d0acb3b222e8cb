"""The standard streams, as people and programs really leave them: closed, or with a narrow encoding."""

import io
import os
import sys
from collections.abc import Callable


def prepare_streams() -> None:
    """A closed stream gets /dev/null, or the next file or socket would take its number and be written to."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w" if number else "r"))  # noqa: SIM115
            os.set_inheritable(number, True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def discard_output() -> None:
    """After a write has failed. Python would otherwise complain as it flushes on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def wait_for_reader_to_leave(then: Callable[[], object]) -> None:
    """For an output that is no pipe, this may never return."""
    import select

    output = select.poll()
    output.register(1, select.POLLHUP)
    while output.poll()[0][1] & select.POLLNVAL:  # macOS cannot poll a terminal
        output.unregister(1)
    then()
