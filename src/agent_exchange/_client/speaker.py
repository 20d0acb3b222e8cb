"""Who a command or a program speaks as: the agent in whose shell it runs, else the person."""

import os
from pathlib import Path

from agent_exchange._protocol.errors import UsageError, person_only
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.team_file import persons_team

from .client import Client


def enclosing_launch(home: Home) -> LaunchFolder | None:
    """The launch that this process is part of. Under another AX_HOME it is part of none."""
    folder = Path(os.environ.get(LAUNCH_VARIABLE, ""))
    return LaunchFolder(folder) if folder == home.launch_folder(folder.name) else None


def speaker(alias: str | None = None, home: Home | None = None, *, in_team: bool = True) -> Client:
    """`alias` names a script of the person's, which then has its own replies. Without `in_team`, names are whole."""
    home = home or Home.locate()
    if not (folder := enclosing_launch(home)):
        return Client(home, alias=alias, team=persons_team() if in_team else "")
    if alias:
        raise UsageError("an agent's shell speaks as that agent, and cannot take another name.")
    return Client(home, folder.record.token)


def persons_home() -> Home:
    """For a command that is refused in an agent's shell."""
    if enclosing_launch(home := Home.locate()):
        raise person_only()
    return home


def person(*, in_team: bool = True) -> Client:
    return speaker(home=persons_home(), in_team=in_team)
