"""A private tmux server that plays the person at the keyboard."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def until(check: Callable[[], T], what: str, timeout: float = 60) -> T:
    deadline = time.monotonic() + timeout
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"no {what} after {timeout:g} s")
        time.sleep(0.05)
    return value


class Tmux:
    """`env` is the whole environment of the server and of every pane: nothing is inherited."""

    def __init__(self, socket: Path, env: Mapping[str, str]) -> None:
        self.socket = socket
        self.env = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "SHELL": "/bin/sh", **env}
        self.run("new-session", "-d", "-x", "200", "-y", "50", "sleep", "3600")
        self.run("set-option", "-g", "remain-on-exit", "on")

    def run(self, *args: str) -> str:
        command = ["tmux", "-f", "/dev/null", "-S", str(self.socket), *args]
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True, timeout=20).stdout

    def open(self, argv: Sequence[str], cwd: Path) -> str:
        """Run `argv` in a new window and return its pane id."""
        return self.run("new-window", "-d", "-P", "-F", "#{pane_id}", "-c", str(cwd), "--", "env", *argv).strip()

    def screen(self, pane: str) -> str:
        return self.run("capture-pane", "-p", "-J", "-t", pane)

    def keys(self, pane: str, *keys: str) -> None:
        self.run("send-keys", "-t", pane, *keys)

    def keys_apart(self, pane: str, first: str, *rest: str) -> None:
        """Copilot takes two keys as a pair only if they are 0.1 to 0.5 s apart, so tmux itself times the pause."""
        later = [word for key in rest for word in (";", "run-shell", "-d", "0.25", ";", "send-keys", "-t", pane, key)]
        self.run("send-keys", "-t", pane, first, *later)

    def submit(self, pane: str, text: str) -> None:
        before = self.screen(pane)
        self.keys(pane, "-l", "--", text)
        until(lambda: text[:20] in (now := self.screen(pane)) and now != before, "typed text on the screen", 20)
        time.sleep(0.5)  # an Enter that follows too fast is taken for part of a paste
        self.keys(pane, "Enter")
