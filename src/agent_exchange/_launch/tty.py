"""Putting a terminal back as it was at the launch, for a harness that does not do so when a signal ends it."""

import os
import termios
from contextlib import suppress

from agent_exchange._system.launch_folder import Tty

# Off: keyboard protocols, bracketed paste, focus and mouse reports, colours, margins and the alternate screen.
_RESET = b"\x1b[<u\x1b[>4;0m\x1b[?2004l\x1b[?1004l\x1b[?1000;1002;1003;1006;1007l\x1b[0m\x1b7\x1b[r\x1b8\x1b[?1049l"
_SHOW_CURSOR = b"\x1b[?25h\r\n"
_FLAGS = 4  # the first fields of a terminal's attributes


def describe() -> Tty | None:
    with suppress(OSError, termios.error):
        return Tty(path=os.ttyname(0), flags=termios.tcgetattr(0)[:_FLAGS])
    return None


def restore(tty: Tty | None) -> None:
    """Only while the harness lives: after that, the path may be another terminal's."""
    if not tty:
        return
    with suppress(OSError, termios.error):
        descriptor = os.open(tty["path"], os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            termios.tcsetattr(descriptor, termios.TCSANOW, [*tty["flags"], *termios.tcgetattr(descriptor)[_FLAGS:]])
            os.write(descriptor, _RESET + _SHOW_CURSOR)
        finally:
            os.close(descriptor)
