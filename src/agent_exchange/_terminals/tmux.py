"""tmux: one pane of one server."""

import re
import shutil
from collections.abc import Mapping, Sequence

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import Process

from .terminal import Opened, PaneLocation, Unconfirmed, run_client

_SECONDS = 10
_NO_ROOM = re.compile(r"no space for|too small")
_SERVER_LOST = re.compile(r"lost server|server exited")
_ANNOUNCE_MILLISECONDS = "8000"


class Tmux:
    def __init__(self, location: PaneLocation) -> None:
        self._client = [location["executable"], "-S", location["socket"]]
        self._server = Process(int(location["server"]), location["server_started"])
        self._pane = location["pane"]

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None:
        server = re.fullmatch(r"(.+),(\d+),-?\d+", environment.get("TMUX", ""), re.DOTALL)
        pane = environment.get("TMUX_PANE", "")
        if not server or not re.fullmatch(r"%\d+", pane) or not (executable := shutil.which("tmux")):
            return None
        # A restarted server has the same socket, and gives out the same pane ids again.
        started = Process.of(int(server[2])).started
        return {
            "executable": executable,
            "socket": server[1],
            "server": server[2],
            "server_started": started,
            "pane": pane,
        }

    def open(self, argv: Sequence[str], *, window: bool) -> Opened:
        session = self._session()
        command = ("-d", "-P", "-F", "#{pane_id}", "--", *argv)
        if not window and (pane := self._create("split-window", "-h", "-t", self._pane, *command)):
            return Opened(pane)
        if not (pane := self._create("new-window", "-t", f"{session}:", *command)):
            raise AxError("terminal_failed", "tmux has no room for a pane or a window.")
        why = "as the config asks" if window else "as there was no room to split the pane"
        return Opened(pane, f"It is in a new tmux window, {why}.")

    def _session(self) -> str:
        try:
            listing = run_client([*self._client, "list-panes", "-a", "-F", "#{pid} #{pane_id} #{session_id}"], _SECONDS)
        except Unconfirmed as silence:
            raise AxError("terminal_failed", f"{silence}, so nothing was opened.") from None
        for line in listing.stdout.splitlines():
            server, pane, session = line.split()
            if (int(server), pane) == (self._server.pid, self._pane) and self._server.alive():
                return session
        raise AxError("terminal_gone", f"the tmux pane in which the session started ({self._pane}) is gone.")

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

    def announce(self, text: str) -> bool:
        if not self._server.alive():
            return False
        clients = run_client([*self._client, "list-clients", "-F", "#{client_name}"], _SECONDS).stdout.splitlines()
        # tmux expands # and % in a message, and takes a final ; for the end of a command.
        literal = text.replace("#", "##").replace("%", "%%") + " "
        for client in clients:
            run_client(
                [*self._client, "display-message", "-c", client, "-d", _ANNOUNCE_MILLISECONDS, "--", literal], _SECONDS
            )
        return bool(clients)
