"""Who a command or a program speaks as: the agent in whose shell it runs, else the person."""

import os
from pathlib import Path

from agent_exchange._protocol.errors import UsageError
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder

from .client import Client


def enclosing_launch(home: Home) -> LaunchFolder | None:
    """The launch that this process is part of. Under another AX_HOME it is part of none."""
    folder = Path(os.environ.get(LAUNCH_VARIABLE, ""))
    return LaunchFolder(folder) if folder == home.launch_folder(folder.name) else None


def speaker(alias: str | None = None, home: Home | None = None) -> Client:
    """`alias` names a script of the person's, which then has its own replies."""
    home = home or Home.locate()
    if not (folder := enclosing_launch(home)):
        return Client(home, alias=alias)
    if alias:
        raise UsageError("an agent's shell speaks as that agent, and cannot take another name.")
    return Client(home, folder.record.token)
