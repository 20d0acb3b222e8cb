"""Starting a member's checker, which so gets the environment that the member's own commands have."""

import os

from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import log_failure, open_log
from agent_exchange._system.process import start_detached
from agent_exchange._system.release import ax_command


def start_checker(folder: LaunchFolder) -> None:
    """The broker asks again if none comes."""
    command = ax_command("_checker", str(folder.home.root), folder.record.name)
    try:
        with open(open_log(folder.home.log), "wb") as log:
            start_detached(command, os.environ, output=log.fileno())
    except OSError:
        log_failure("starting the checker")
