"""Enrolling any MCP client, or a Python program. It holds its name for as long as its process lives."""

import os
from functools import partial

from agent_exchange._protocol.addresses import ATTACH_LABEL, check_new_address
from agent_exchange._protocol.operations import Enroll
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.working_folder import working_folder
from agent_exchange.adapter import BridgeSession, Harness, Launch, Link, Outcome, Session, Wake, channel

from .enrolling import enroll, new_launch_path, new_record


def attach(home: Home, name: str, *, pulls: bool, new: bool = False) -> LaunchFolder:
    record = new_record(str(check_new_address(name)), ATTACH_LABEL, f"{__name__}:{Attached.__name__}", _folder())
    folder, _, lock = enroll(new_launch_path(home), Attached(), record._replace(pulls=pulls), partial(Enroll, new=new))
    os.close(lock)
    return folder


def _folder() -> str:
    """It is only shown, as nothing resumes an attached client."""
    return os.fsencode(working_folder()).decode(errors="replace")


class Attached(Harness):
    title = "the MCP client"
    command = ATTACH_LABEL
    wakes_from_bridge = True
    bridge_remedy = "If that lasts, restart the MCP server `ax` in its client."
    commands = ()

    def session(self, launch: Launch, link: Link) -> Session:
        return _AttachedSession(launch, link)


class _AttachedSession(BridgeSession):
    capabilities = channel.CAPABILITIES

    def connect(self) -> None:
        self.link.show(conversation=ATTACH_LABEL, unconfirmed=channel.UNPROVEN)

    def wake(self, wake: Wake) -> Outcome:
        return channel.push(self, wake)

    def named_by_model(self, attempt: str) -> None:
        channel.mark_proven(self.launch)
