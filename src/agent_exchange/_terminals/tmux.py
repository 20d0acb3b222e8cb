"""tmux: one pane of one server. Panes in a row share its width evenly, and none is made too narrow to use."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import Process

from .terminal import (
    OUTPUT_LINES,
    NewPane,
    Opened,
    PaneLocation,
    Terminal,
    Unconfirmed,
    before_any_change,
    last_lines,
    run_client,
)

_SECONDS = 10
_NO_ROOM = re.compile(r"no space for|too small")
_SERVER_LOST = re.compile(r"lost server|server exited")
_ALERT_SECONDS = "8"
_ALERT = "@ax_alert"
_ALERT_LINE = f"#[fill=yellow,bg=yellow,fg=black]#{{{_ALERT}}}"
_LEAST_COLUMNS = 40
_UNSEEN_SIZE = (200, 50)
# An option of each pane that AX has opened: the pane that asked for it.
_OPENER = "@ax_opener"


class _Pane(NamedTuple):
    server: str
    id: str
    session: str
    row: str  # its window, top and height
    width: str
    opener: str


_PANE_FORMAT = "#{pid} #{pane_id} #{session_id} #{window_id}:#{pane_top}:#{pane_height} #{pane_width} #{@ax_opener}"


class Tmux(Terminal):
    can_read_screen = True

    def __init__(self, location: PaneLocation) -> None:
        super().__init__(location)
        self._client = [location["executable"], "-S", location["socket"]]
        self._server = Process(int(location["server"]), location["server_started"])

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None:
        server = re.fullmatch(r"(.+),(\d+),-?\d+", environment.get("TMUX", ""), re.DOTALL)
        pane = environment.get("TMUX_PANE", "")
        if not server or not re.fullmatch(r"%\d+", pane) or not (executable := shutil.which("tmux")):
            return None
        # A program that was started from tmux keeps these after the server has ended.
        return _location(executable, server[1], server[2], pane) if Process.of(int(server[2])).alive() else None

    def check(self) -> None:
        self._panes()

    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        panes = self._panes()
        own = next(pane for pane in panes if pane.id == self.pane)
        peers = [pane for pane in panes if pane.opener == self.pane]
        beside = own if insist and not peers else next((one for one in (own, *peers) if _has_room(one, panes)), None)
        command = ("-d", "-P", "-F", "#{pane_id}", "--", *new.argv)
        remark = ""
        if not window and beside and (pane := self._create("split-window", "-h", "-t", beside.id, *command)):
            remark = "" if beside.row == own.row else "It is in another tmux window, as there was no room in this one."
        elif pane := self._create("new-window", "-t", f"{own.session}:", *command):
            why = "as the config asks" if window else "as there was no room to split the pane"
            remark = f"It is in a new tmux window, {why}."
        else:
            raise AxError("terminal_failed", "tmux has no room for a pane or a window.")
        with suppress(Unconfirmed):  # it is open, whatever its width
            self._run("select-layout", "-E", "-t", pane, ";", "set-option", "-p", "-t", pane, _OPENER, self.pane)
        return Opened(self._location | {"pane": pane}, remark)

    def _panes(self) -> list[_Pane]:
        """Raises unless this one is among them."""
        with before_any_change():
            listing = self._run("list-panes", "-a", "-F", _PANE_FORMAT)
        panes = [_Pane(*line.split(" ", 5)) for line in listing.splitlines()]
        if self._server.alive() and any((int(one.server), one.id) == (self._server.pid, self.pane) for one in panes):
            return panes
        raise AxError("terminal_gone", f"the tmux pane in which the session started ({self.pane}) is gone.")

    def _run(self, *command: str) -> str:
        return run_client([*self._client, *command], _SECONDS).stdout

    def _create(self, *command: str) -> str | None:
        """The new pane's id, or None if there is no room."""
        done = run_client([*self._client, *command], _SECONDS)
        if re.fullmatch(r"%\d+\n", done.stdout):
            return done.stdout.strip()
        if not done.returncode or not done.stderr or _SERVER_LOST.search(done.stderr):
            raise Unconfirmed("tmux did not name a new pane")
        if _NO_ROOM.search(done.stderr):
            return None
        raise AxError("terminal_failed", f"tmux opened no pane: {done.stderr.strip()}")

    def focus(self, environment: Mapping[str, str], name: str) -> str:
        self._panes()
        self._run("select-window", "-t", self.pane, ";", "select-pane", "-t", self.pane)
        here = self.detect(environment)
        if here and here["server"] == self._location["server"]:
            # With the caller's own variables, from which tmux knows the client to move.
            subprocess.run([*self._client, "switch-client", "-t", self.pane], env=environment, capture_output=True)
        elif here or not (sys.stdin.isatty() and sys.stdout.isatty()):
            return self.way_there()
        else:
            subprocess.run([*self._client, "attach-session", "-t", self.pane], env=environment)
        return ""

    def way_there(self) -> str:
        command = shlex.join(["tmux", "-S", self._location["socket"], "attach", "-t", self.pane])
        return f"To see it, run `{command}` outside tmux, or `ax focus NAME`."

    def last_output(self) -> str:
        if not self._server.alive():
            return ""
        screen = self._run("capture-pane", "-p", "-J", "-S", f"-{OUTPUT_LINES}", "-t", self.pane).splitlines()
        return last_lines([line for line in screen if not line.startswith("Pane is dead")])

    def keep_after_exit(self, keep: bool) -> bool:
        if not self._server.alive():
            return True
        was_kept = self._run("show-options", "-Apv", "-t", self.pane, "remain-on-exit").strip() == "on"
        self._run("set-option", "-p" if keep else "-pu", "-t", self.pane, "remain-on-exit", *["on"] * keep)
        return was_kept

    def close(self) -> None:
        if self._server.alive():
            self._run("kill-pane", "-t", self.pane)

    def announce(self, text: str) -> bool:
        """A client in control mode (-CC) draws no status line, so it does not count."""
        clients = (
            self._run("list-clients", "-F", "#{client_control_mode} #{session_id}") if self._server.alive() else ""
        )
        sessions = {session for mode, session in map(str.split, clients.splitlines()) if mode != "1"}
        # tmux takes # for the start of a style, and a final ; for the end of a command.
        return any([self._announce_in(session, text.replace("#", "##") + " ") for session in sessions])  # noqa: C419

    def _announce_in(self, session: str, text: str) -> bool:
        """In place of the status line, which the server itself then puts back. A message would freeze the panes."""
        own_format = self._run("show-options", "-v", "-t", session, "status-format").strip()
        if own_format not in ("", _ALERT_LINE) or self._run("show-options", "-Av", "-t", session, "status") == "off\n":
            self._run("display-message", "-t", f"{session}:", "--", text.replace("%", "%%"))
            return False  # that lasts under a second, so the desktop is told as well
        restore = f"set-option -u -t '{session}' status-format"
        commands = [
            *("run-shell", "-b", "-d", _ALERT_SECONDS, "-C", restore, ";"),
            *("set-option", "-t", session, "--", _ALERT, text, ";"),
            *("set-option", "-t", session, "status-format[0]", _ALERT_LINE),
        ]
        return run_client([*self._client, *commands], _SECONDS).returncode == 0


def _has_room(beside: _Pane, panes: list[_Pane]) -> bool:
    row = {pane.id: int(pane.width) for pane in panes if pane.row == beside.row}
    return (sum(row.values()) - 1) // (len(row) + 1) >= _LEAST_COLUMNS  # the new border takes one column


def _location(executable: str, socket: str, server: str, pane: str) -> PaneLocation:
    # A restarted server has the same socket, and gives out the same pane ids again.
    started = Process.of(int(server)).started
    return {
        "kind": "tmux",
        "executable": executable,
        "socket": socket,
        "server": server,
        "server_started": started,
        "pane": pane,
    }


def open_detached(environment: Mapping[str, str], team: str, argv: Sequence[str]) -> PaneLocation:
    """Run `argv` in the team's own session, on the server that the person's `tmux` command would reach."""
    if not (executable := shutil.which("tmux")):
        raise AxError("no_terminal", "AX needs tmux to open an agent from here. Install it.")
    here = Tmux.detect(environment)
    client = [executable, *(["-S", here["socket"]] if here else [])]
    # A server that starts now keeps these for all of its panes. None of them is a secret.
    own = {name: environment[name] for name in ("TMUX_TMPDIR", "SHELL", "XDG_CONFIG_HOME") if name in environment}
    session, (columns, lines) = f"ax-{team}" if team else "ax", _size()
    command = ("-d", "-P", "-F", "#{pid} #{pane_id} #{socket_path}", "--", *argv)
    home = os.path.expanduser("~")  # where the person's later windows in it start
    for opening in (("new-session", "-s", session, "-x", columns, "-y", lines), ("new-window", "-t", f"={session}:")):
        done = run_client([*client, *opening, *command], _SECONDS, own, cwd=home if os.path.isdir(home) else "/")
        if found := re.fullmatch(r"(\d+) (%\d+) (.+)\n", done.stdout, re.DOTALL):
            return _location(executable, found[3], found[1], found[2])
        if "duplicate session" not in done.stderr:
            break
    raise AxError("terminal_failed", f"tmux opened no session: {done.stderr.strip()}")


def _size() -> tuple[str, str]:
    """That of the terminal which is about to show the session, if there is one."""
    columns, lines = shutil.get_terminal_size(_UNSEEN_SIZE) if sys.stdout.isatty() else _UNSEEN_SIZE
    return str(columns), str(lines)
