"""kitty: one of its windows, which AX calls a pane, through the socket of its remote control.

Only documented commands are used. They choose the tab of a new pane, and leave its place there to the tab's layout.
A pane stays for as long as any process has its tty open, so AX has no need to keep or close one.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import Process

from .ancestry import ancestors
from .terminal import NewPane, Opened, PaneLocation, Terminal, Unconfirmed, before_any_change, last_lines, run_client

_SECONDS = 15
_MOST_PANES_IN_TAB = 4
_TURN_ON = (
    "add the two lines `allow_remote_control socket-only` and `listen_on unix:~/.kitty-socket` to kitty.conf, "
    "and restart kitty."
)


class Kitty(Terminal):
    can_read_screen = True

    def __init__(self, location: PaneLocation) -> None:
        super().__init__(location)
        self._server = Process(int(location["server"]), location["server_started"])

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None:
        pane = environment.get("KITTY_WINDOW_ID", "")
        if not (_has_socket(environment) and pane.isdecimal() and (server := enclosing_kitty(environment))):
            return None
        if not (executable := shutil.which("kitty")):
            return None
        return {
            "executable": executable,
            "socket": environment["KITTY_LISTEN_ON"],
            "server": str(server),
            # A restarted kitty may have the same socket, and gives out the same ids again.
            "server_started": Process.of(server).started,
            "pane": pane,
        }

    def check(self) -> None:
        self._panes_in_tab()

    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        is_full = len(self._panes_in_tab()) >= _MOST_PANES_IN_TAB
        place, remark = ["--type", "window", "--location", "after"], ""
        if window or is_full:
            why = "as the config asks" if window else "as there was no room in this one"
            place, remark = ["--type", "tab"], f"It is in a new kitty tab, {why}."
        # Here `id:` would mean a tab's id.
        done = self._run("launch", "--match", f"window_id:{self.pane}", "--keep-focus", *place, "--", *new.argv)
        if not (pane := done.stdout.strip()).isdecimal() or pane == "0":
            raise Unconfirmed(f"kitty did not name a new pane ({_complaint(done)})")
        return Opened(self._location | {"pane": pane}, remark)

    def _panes_in_tab(self) -> list[str]:
        """Raises unless this one is there."""
        if self._server.alive():
            with before_any_change():
                done = self._run("ls")
            try:
                tabs = [tab for os_window in json.loads(done.stdout) for tab in os_window["tabs"]]
            except ValueError:
                refusal = f"kitty did not let AX control it ({_complaint(done)}). To allow that, {_TURN_ON}"
                raise AxError("terminal_failed", refusal) from None
            for tab in tabs:
                if self.pane in (panes := [str(pane["id"]) for pane in tab["windows"]]):
                    return panes
        raise AxError("terminal_gone", f"the kitty window in which the session started ({self.pane}) is gone.")

    def _run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return run_client([self._location["executable"], "@", "--to", self._location["socket"], *command], _SECONDS)

    def focus(self, environment: Mapping[str, str], name: str) -> str:
        self.check()
        if (done := self._run("focus-window", "--match", f"id:{self.pane}")).returncode:
            raise AxError("terminal_failed", f"kitty did not show that window ({_complaint(done)}).")
        return ""

    def last_output(self) -> str:
        with suppress(Unconfirmed):
            if self._server.alive():
                return last_lines(self._run("get-text", "--match", f"id:{self.pane}").stdout.splitlines())
        return ""


def enclosing_kitty(environment: Mapping[str, str]) -> int | None:
    """Its pid. The variable alone will not do: an editor that was started from kitty passes it on to its terminals."""
    pid = environment.get("KITTY_PID", "")
    return int(pid) if pid.isdecimal() and int(pid) in ancestors() else None


def remote_control_advice(environment: Mapping[str, str]) -> str:
    """Empty unless this is the environment of a kitty that has no socket."""
    if "KITTY_PID" in environment and environment.get("TERM") == "xterm-kitty" and not _has_socket(environment):
        return f"AX can open panes in kitty once its remote control is on: {_TURN_ON}"
    return ""


def _has_socket(environment: Mapping[str, str]) -> bool:
    """The other form, `fd:`, is of no use to another process."""
    return environment.get("KITTY_LISTEN_ON", "").startswith(("unix:", "tcp:"))


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2][-200:] or "no answer"
