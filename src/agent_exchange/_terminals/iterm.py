"""iTerm2: one session, found by its unique id through AppleScript. Tested only against a stand-in `osascript`."""

import os
import pwd
import shlex
import shutil
from collections.abc import Mapping, Sequence

from agent_exchange._protocol.errors import AxError

from .terminal import NewPane, Opened, PaneLocation, Terminal, Unconfirmed, run_client

# The first use waits for the person to answer the system's question about automation.
_SECONDS = 45
_NOT_PERMITTED = "-1743"
_GONE = "gone"

# The session's id and the command are arguments, so that neither is ever read as AppleScript.
_WITH_SESSION = f"""
on run argv
    if application "iTerm2" is not running then return "{_GONE}"
    tell application "iTerm2"
        repeat with aWindow in windows
            repeat with aTab in tabs of aWindow
                repeat with aSession in sessions of aTab
                    if unique id of aSession is (item 1 of argv) then
                        %s
                    end if
                end repeat
            end repeat
        end repeat
    end tell
    return "{_GONE}"
end run
"""
_SPLIT = (
    _WITH_SESSION
    % """
set focused to current session of aTab
tell aSession to set opened to split vertically with default profile command (item 2 of argv)
select focused
return "opened " & (unique id of opened)
"""
)
_FOCUS = (
    _WITH_SESSION
    % """
select aWindow
select aTab
select aSession
activate
return "focused"
"""
)


class ITerm(Terminal):
    def __init__(self, location: PaneLocation) -> None:
        super().__init__(location, location["session"])
        self._osascript = location["executable"]

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None:
        session = environment.get("ITERM_SESSION_ID", "").partition(":")[2]
        # An editor that was started from iTerm2 passes the id on to its own terminals.
        if session and environment.get("TERM_PROGRAM") == "iTerm.app" and (executable := shutil.which("osascript")):
            return {"executable": executable, "session": session}
        return None

    def check(self) -> None:
        """Any question to iTerm2 could raise the system's dialog about automation."""

    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        command = shlex.join(_in_login_shell(new.argv))
        if "\\" in command or "$$" in command:
            raise AxError("terminal_failed", "iTerm2 would expand the \\ or $$ in the path of AX or of AX_HOME.")
        done = run_client([self._osascript, "-e", _SPLIT, self.pane, command], _SECONDS)
        answer = done.stdout.strip()
        if answer.startswith("opened "):
            return Opened(self._location | {"session": answer.removeprefix("opened ")})
        if answer == _GONE:
            raise AxError("terminal_gone", "the iTerm2 session in which this agent started is gone.")
        if _NOT_PERMITTED in done.stderr:
            raise AxError(
                "terminal_failed",
                "macOS does not let this program control iTerm2. "
                "Allow it in System Settings, under Privacy & Security, Automation.",
            )
        raise Unconfirmed(f"iTerm2 did not name a new session ({done.stderr.strip()[-200:] or 'no answer'})")

    def focus(self, environment: Mapping[str, str], name: str) -> str:
        done = run_client([self._osascript, "-e", _FOCUS, self.pane], _SECONDS)
        if done.stdout.strip() != "focused":
            raise AxError(
                "terminal_failed", f"iTerm2 did not show that session ({done.stderr.strip()[-200:] or _GONE})."
            )
        return ""


def _in_login_shell(argv: Sequence[str]) -> list[str]:
    """iTerm2 runs a command with no shell, and so with nothing that the person's start-up files set."""
    shell = pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    login = [] if shell.endswith("csh") else ["-l"]  # these take it only by itself
    return [shell, *login, "-i", "-c", shlex.join(["exec", *argv])]
