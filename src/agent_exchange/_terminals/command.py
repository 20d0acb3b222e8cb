"""Any other terminal, through the person's own `command` under [spawn].

The command may return at once, or last as long as its window. So only the new process's own report counts.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import clean_environment

from .terminal import REPORT_SECONDS, NewPane, PaneLocation, Unconfirmed

_POLL_SECONDS = 0.05
_SETTING = "the `command` under [spawn] in AX's config.toml"
_REMEDY = "Install it, or correct that list, in which each argument is a string of its own."
# By these a command finds the display, or the terminal that it was run from. None of them is a secret.
_OF_THE_DESKTOP = """ALACRITTY_SOCKET DBUS_SESSION_BUS_ADDRESS DISPLAY GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE
    KITTY_LISTEN_ON KITTY_PID SHELL STY TERM WAYLAND_DISPLAY WEZTERM_PANE WEZTERM_UNIX_SOCKET WSL_INTEROP XAUTHORITY
    XDG_CONFIG_HOME XDG_RUNTIME_DIR""".split()


def desktop_env(environment: Mapping[str, str]) -> dict[str, str]:
    """A launch notes these, as a harness may hide them from its tools."""
    return {name: environment[name] for name in _OF_THE_DESKTOP if name in environment}


def find_command(command: Sequence[str]) -> str:
    """Its program. A relative path starts at the home folder, as the command runs there."""
    program = os.path.expanduser(command[0])
    if not (found := shutil.which(os.path.join(_folder(), program) if os.sep in program else program)):
        raise AxError("no_terminal", f"there is no program {command[0]!r} for {_SETTING}. {_REMEDY}")
    return found


def _folder() -> str:
    return home if os.path.isdir(home := os.path.expanduser("~")) else "/"


def open_by_command(command: Sequence[str], desktop: Mapping[str, str], new: NewPane) -> PaneLocation:
    """Empty unless the command has opened a terminal that AX knows."""
    program, subject = find_command(command), f"{command[0]!r}, {_SETTING},"
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                [program, *command[1:], *new.argv],
                env={**clean_environment(), **desktop},
                cwd=_folder(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise AxError("no_terminal", f"{subject} cannot be run: {error.strerror}.") from error
        deadline = time.monotonic() + REPORT_SECONDS
        while time.monotonic() < deadline:
            status = process.poll()  # first, so that a report from before its end is not missed
            if (report := new.await_report(_POLL_SECONDS)) is not None:
                return report
            if status:
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip()[-200:] or "it gave no reason"
                raise AxError("terminal_failed", f"{subject} exited with status {status} ({said}).")
    raise Unconfirmed(f"{subject} ran, but nothing reported from a new terminal in {REPORT_SECONDS} s")
