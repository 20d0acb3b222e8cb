"""zellij: one session. Where it has no `--no-focus`, it cannot split a chosen pane, and each agent gets a named tab.

Its client exits 0 whether or not anything has opened, so only the new process's own report counts.
"""

import json
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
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
_MOST_PANES_IN_TAB = 3  # a split halves only the one pane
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

    @cached_property
    def _chooses_panes(self) -> bool:
        """The flag came between two releases, so the version does not tell."""
        with before_any_change():
            usage = run_client([self._location["executable"], "action", "new-pane", "--help"], _SECONDS).stdout
        return "--no-focus" in usage

    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        if not self._chooses_panes:
            return Opened(self._open_tab_and_return(new), _in_a_tab(new, "this zellij cannot split a chosen pane"))
        if self._panes_in_tab() >= _MOST_PANES_IN_TAB or window:
            why = "the config asks" if window else "there was no room in this one"
            return Opened(self._open_tab(new, "--no-focus"), _in_a_tab(new, why))
        how = "--no-focus", "--direction=right", "--close-on-exit", f"--name={new.name}"
        self._act("new-pane", *how, "--", *new.argv, ZELLIJ_PANE_ID=self.pane)
        return Opened(_reported(new))

    def _panes_in_tab(self) -> int:
        """Raises unless this one is there."""
        with before_any_change():
            listed = self._act("list-panes", "--json")
        try:
            tabs = {str(pane["id"]): pane["tab_id"] for pane in json.loads(listed) if not pane["is_plugin"]}
        except ValueError:
            raise AxError("terminal_failed", "zellij did not list its panes, so nothing was done.") from None
        if self.pane not in tabs:
            raise AxError("terminal_gone", f"the zellij pane in which the session started ({self.pane}) is gone.")
        return list(tabs.values()).count(tabs[self.pane])

    def _open_tab(self, new: NewPane, *flags: str) -> PaneLocation:
        with tempfile.TemporaryDirectory() as folder:
            layout = _LAYOUT.format(name=_quoted(new.name), argv=" ".join(map(_quoted, new.argv)))
            (file := Path(folder, "tab.kdl")).write_bytes(os.fsencode(layout))
            self._act("new-tab", *flags, f"--name={new.name}", "--layout", str(file))
            return _reported(new)

    def _open_tab_and_return(self, new: NewPane) -> PaneLocation:
        with before_any_change():
            shown = self._shown_tab()
        try:
            return self._open_tab(new)
        finally:
            with suppress(AxError, Unconfirmed):  # it is open, whichever tab is shown
                if shown:
                    self._act("go-to-tab", str(shown))

    def _act(self, *action: str, **variables: str) -> str:
        if not self._server.alive():
            raise AxError("terminal_gone", f'the zellij session "{self._session}" is gone.')
        client = [self._location["executable"], f"--session={self._session}", "action"]
        variables["ZELLIJ_SOCKET_DIR"] = self._location["sockets"]
        for _ in range(_TRIES):
            done = run_client([*client, *action], _SECONDS, variables)
            # Under load a client can overlook a running server. It has then sent nothing.
            if not (done.returncode and "no active session" in done.stderr):
                break
            time.sleep(_PAUSE_SECONDS)
        if done.returncode and done.stderr.startswith("Session "):
            rename = shlex.join(["zellij", "action", "rename-session", self._session])
            fact = f'zellij has no session named "{self._session}".'
            raise AxError("terminal_gone", f"{fact} If it has been renamed, run `{rename}` in it.")
        if done.returncode and "is already focused" not in done.stderr:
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
        way = ("focus-pane-id", f"terminal_{self.pane}") if self._chooses_panes else ("go-to-tab", self._tab_of(name))
        if not self._is_attached():
            return self.way_there()
        self._act(*way)
        is_inside = environment.get("ZELLIJ_SESSION_NAME") == self._session
        return "" if is_inside else f'The zellij session "{self._session}" now shows it.'

    def _tab_of(self, name: str) -> str:
        tabs = self._act("query-tab-names").splitlines()
        numbers = [number for number, tab in enumerate(tabs, 1) if tab.lower() == name.lower()]
        if not numbers:
            fact = f'it is in the zellij session "{self._session}", but AX finds only a tab that is named {name}.'
            raise AxError("terminal_failed", f"{fact} Give its tab that name.")
        return str(numbers[-1])  # a tab that AX opened is newer than any other of that name

    def way_there(self) -> str:
        return f"To see it, run `{shlex.join(['zellij', 'attach', self._session])}`, and then `ax focus NAME`."


def _reported(new: NewPane) -> PaneLocation:
    if not (report := new.await_report(REPORT_SECONDS)):
        raise Unconfirmed(f"nothing reported from a new zellij pane in {REPORT_SECONDS} s")
    return report


def _in_a_tab(new: NewPane, why: str) -> str:
    return f"It is in a new zellij tab named {new.name}, as {why}."


def _quoted(text: str) -> str:
    """As a string of KDL, in which every other character stands for itself."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
