"""Enrolling a process that AX did not launch: any MCP client, or a Python program."""

import os

from agent_exchange._harnesses.channel import Attached
from agent_exchange._protocol.names import ATTACHED, check_name
from agent_exchange._system.home import Home
from agent_exchange.adapter import Launch

from .enrolling import enroll


def attach(home: Home, name: str, *, pulls: bool, new: bool = False) -> Launch:
    record = {
        "name": check_name(name),
        "harness": ATTACHED,
        "adapter": f"{Attached.__module__}:{Attached.__name__}",
        "workspace": os.getcwd(),
        "executable": "",
        "wrapped": False,
        "pulls": pulls,
    }
    launch, _, lock = enroll(home, Attached(), record, new=new)
    os.close(lock)
    return launch
