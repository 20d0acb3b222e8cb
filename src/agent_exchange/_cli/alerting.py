"""Telling the person that they are needed: by their own command, else in tmux, else on the desktop."""

import json
import shutil
import subprocess
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.text import visible
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.settings import config_in_force
from agent_exchange._terminals import PaneLocation, Unconfirmed, terminal_from

from .catalog import DONE

_SECONDS = 30
# The text is an argument, and never part of the script.
_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "AX"\nend run'
# macOS drops it, and reports success, until then.
_IF_UNSEEN_ON_MACOS = (
    'If you saw nothing, run `display notification "AX"` once in Script Editor, '
    "and allow Script Editor in System Settings, under Notifications."
)


def deliver(home: Home, alert: dict[str, str]) -> int:
    launch, location = alert.pop("launch", None), None
    with suppress(AxError):  # it has ended since
        location = LaunchFolder(home.launch_folder(launch)).record.terminal if launch else None
    show(home, alert, location)
    return DONE


def show(home: Home, alert: dict[str, str], location: PaneLocation | None) -> str | None:
    """Returns where it went, as a sentence. None if there is no way here."""
    text = visible(alert["text"]).replace("\n", " ")
    if command := config_in_force(home).notify.command:
        _run(["/bin/sh", "-c", command] if isinstance(command, str) else command, json.dumps(alert) + "\n")
        return "Your notify.command has taken it."
    with suppress(AxError, Unconfirmed):
        if location and terminal_from(location).announce(f"AX: {text}"):
            return "It is in the status line of your terminal."
    if shutil.which("osascript"):
        _run(["osascript", "-e", _APPLESCRIPT, text])
        return f"It has gone to macOS. {_IF_UNSEEN_ON_MACOS}"
    if shutil.which("notify-send"):
        # It takes markup, and backslash escapes.
        _run(["notify-send", "--", "AX", text.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;")])
        return "It has gone to the desktop."
    return None


def _run(argv: list[str], stdin: str = "") -> None:
    try:
        subprocess.run(argv, input=stdin, text=True, timeout=_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise AxError("notify_failed", f"the alert was not shown: {error}") from error
