"""zellij: one session. It can neither split nor show a chosen pane, so each agent gets a tab that has its name.

Its client exits 0 whether or not anything has opened, so only the new process's own report counts.
"""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import Process

from .ancestry import ancestors
from .terminal import (
    REPORT_SECONDS,
    NewPane,
    Opened,
    PaneLocation,
    Terminal,
    Unconfirmed,
    before_any_change,
    run_client,
)

_SECONDS = 10
_TRIES, _PAUSE_SECONDS = 5, 0.2
# The socket is FOLDER/VERSION/SESSION.
_SERVER = re.compile(r"(?P<executable>.*zellij[^/]*) --server (?P<folder>/.*)/[^/]+/[^/]+")
_TAB = re.compile(r'^ {4}tab name="(?:[^"\\]|\\.)*"(.*)', re.MULTILINE)
# A tab has only the bars that its layout lists. zellij would expand a $ in `command`, but leaves `args` alone.
_LAYOUT = """layout {{
    pane size=1 borderless=true {{ plugin location="tab-bar"; }}
    pane name={name} command="/bin/sh" close_on_exit=true {{ args "-c" "exec \\"$@\\"" "sh" {argv}; }}
    pane size=1 borderless=true {{ plugin location="status-bar"; }}
}}
"""


class Zellij(Terminal):
    def __init__(self, location: PaneLocation) -> None:
        super().__init__(location)
        self._session = location["session"]
        self._server = Process(int(location["server"]), location["server_started"])

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None:
        session, pane = environment.get("ZELLIJ_SESSION_NAME"), environment.get("ZELLIJ_PANE_ID")
        if not session or not pane:
            return None
        for pid, command in ancestors().items():
            # A client finds only the servers of its own version.
            if (server := _SERVER.fullmatch(command)) and (executable := shutil.which(server["executable"])):
                return {
                    "executable": executable,
                    "sockets": server["folder"],
                    "session": session,
                    "server": str(pid),
                    "server_started": Process.of(pid).started,  # a later session may have the same name
                    "pane": pane,
                }
        return None

    def check(self) -> None:
        with before_any_change():
            self._is_attached()

    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        with before_any_change():
            shown = self._shown_tab()
        with tempfile.TemporaryDirectory() as folder:
            layout = _LAYOUT.format(name=_quoted(new.name), argv=" ".join(map(_quoted, new.argv)))
            (file := Path(folder, "tab.kdl")).write_bytes(os.fsencode(layout))
            self._act("new-tab", f"--name={new.name}", "--layout", str(file))
            report = new.await_report(REPORT_SECONDS)
        with suppress(AxError, Unconfirmed):  # it is open, whichever tab is shown
            if shown:  # a new tab always takes the focus
                self._act("go-to-tab", str(shown))
        if not report:
            raise Unconfirmed(f"nothing reported from a new zellij tab in {REPORT_SECONDS} s")
        return Opened(report, f"It is in a new zellij tab named {new.name}, as zellij cannot split a chosen pane.")

    def _act(self, *action: str) -> str:
        if not self._server.alive():
            raise AxError("terminal_gone", f'the zellij session "{self._session}" is gone.')
        client = [self._location["executable"], f"--session={self._session}", "action"]
        for _ in range(_TRIES):
            done = run_client([*client, *action], _SECONDS, {"ZELLIJ_SOCKET_DIR": self._location["sockets"]})
            # Under load a client can overlook a running server. It has then sent nothing.
            if not (done.returncode and "no active session" in done.stderr):
                break
            time.sleep(_PAUSE_SECONDS)
        if done.returncode and done.stderr.startswith("Session "):
            rename = shlex.join(["zellij", "action", "rename-session", self._session])
            fact = f'zellij has no session named "{self._session}".'
            raise AxError("terminal_gone", f"{fact} If it has been renamed, run `{rename}` in it.")
        if done.returncode:
            raise AxError("terminal_failed", f"zellij refused {action[0]}: {done.stderr.strip()[-200:]}")
        return done.stdout

    def _is_attached(self) -> bool:
        """With nobody attached, `go-to-tab` never returns."""
        return len(self._act("list-clients").strip().splitlines()) > 1  # the first line is a heading

    def _shown_tab(self) -> int | None:
        """Its number, as names may repeat."""
        tabs = _TAB.findall(self._act("dump-layout")) if self._is_attached() else []
        return next((number for number, facts in enumerate(tabs, 1) if "focus=true" in facts), None)

    def focus(self, environment: Mapping[str, str], name: str) -> str:
        tabs = self._act("query-tab-names").splitlines()
        numbers = [number for number, tab in enumerate(tabs, 1) if tab.lower() == name.lower()]
        if not numbers:
            fact = f'it is in the zellij session "{self._session}", but AX finds only a tab that is named {name}.'
            raise AxError("terminal_failed", f"{fact} Give its tab that name.")
        if not self._is_attached():
            return self.way_there()
        self._act("go-to-tab", str(numbers[-1]))  # a tab that AX opened is newer than any other of that name
        is_inside = environment.get("ZELLIJ_SESSION_NAME") == self._session
        return "" if is_inside else f'The zellij session "{self._session}" now shows it.'

    def way_there(self) -> str:
        return f"To see it, run `{shlex.join(['zellij', 'attach', self._session])}`, and then `ax focus NAME`."


def _quoted(text: str) -> str:
    """As a string of KDL, in which every other character stands for itself."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
