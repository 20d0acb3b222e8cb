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
from agent_exchange._terminals import Unconfirmed, terminal_from

from .catalog import DONE

_SECONDS = 30
# The text is an argument, and never part of the script.
_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "AX"\nend run'


def deliver(home: Home, alert: dict[str, str]) -> int:
    launch = alert.pop("launch", None)
    text = visible(alert["text"]).replace("\n", " ")
    if command := config_in_force(home).notify.command:
        _run(["/bin/sh", "-c", command] if isinstance(command, str) else command, json.dumps(alert) + "\n")
    elif launch and _announce(home, launch, f"AX: {text}"):
        pass
    elif shutil.which("osascript"):
        _run(["osascript", "-e", _APPLESCRIPT, text])
    elif shutil.which("notify-send"):
        # It takes markup, and backslash escapes.
        _run(["notify-send", "--", "AX", text.replace("\\", "\\\\").replace("&", "&amp;").replace("<", "&lt;")])
    return DONE


def _announce(home: Home, launch: str, text: str) -> bool:
    with suppress(AxError, Unconfirmed):
        if terminal := LaunchFolder(home.launch_folder(launch)).record.terminal:
            return terminal_from(terminal).announce(text)
    return False


def _run(argv: list[str], stdin: str = "") -> None:
    try:
        subprocess.run(argv, input=stdin, text=True, timeout=_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise AxError("notify_failed", f"cannot tell the person: {error}") from error
