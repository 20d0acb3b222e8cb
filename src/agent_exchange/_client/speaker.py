"""Who a command or a program speaks as: the agent in whose shell it runs, else the person.

The broker goes by the caller's ancestors. The launch's variable only adds a job that has outlived its parent.
"""

import os
from contextlib import suppress
from pathlib import Path

from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.process import Process, lineage
from agent_exchange._system.team_file import persons_team

from .client import Client


def _inherited_launch(home: Home) -> LaunchFolder | None:
    """None under another AX_HOME, and in a terminal other than the launch's, such as a new pane or an editor's."""
    path = Path(os.environ.get(LAUNCH_VARIABLE, ""))
    if path != home.launch_folder(path.name):
        return None
    if not (terminal := next((os.ttyname(stream) for stream in (2, 0, 1) if os.isatty(stream)), None)):
        return LaunchFolder(path)
    folder = LaunchFolder(path) if path.exists() else None
    return folder if folder and folder.record.tty and folder.record.tty["path"] == terminal else None


def enclosing_launch(home: Home) -> LaunchFolder | None:
    """For a command that has to know without asking the broker."""
    folders: dict[int, tuple[Process, LaunchFolder]] = {}
    for path in home.launches.glob("*"):
        with suppress(AxError):  # it is ending
            folder = LaunchFolder(path)
            folders |= {root.pid: (root, folder) for root in folder.roots()}
    above = (folders[pid] for pid in lineage(os.getpid()) if pid in folders) if folders else ()
    return next((folder for root, folder in above if root.alive()), None) or _inherited_launch(home)


def speaker(alias: str | None = None, home: Home | None = None, *, in_team: bool = True) -> Client:
    """`alias` names a script of the person's, which then has its own replies. Without `in_team`, names are whole."""
    home = home or Home.locate()
    if folder := _inherited_launch(home):
        return Client(home, folder.record.token, alias)
    return Client(home, alias=alias, team=persons_team() if in_team else "")


def persons_home() -> Home:
    """For a command that is refused in an agent's shell."""
    if enclosing_launch(home := Home.locate()):
        raise person_only()
    return home


def person(*, in_team: bool = True) -> Client:
    return speaker(home=persons_home(), in_team=in_team)
