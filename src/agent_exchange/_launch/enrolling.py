"""Taking a name for this process. The launch's folder is made only once the name is ours."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Enroll
from agent_exchange._protocol.results import Enrolled
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.launch_folder import LaunchFolder, LaunchRecord
from agent_exchange._system.process import Process, poll
from agent_exchange._system.release import VERSION, ax_command
from agent_exchange._system.working_folder import check_storable
from agent_exchange.adapter import Harness

from .providers import provider_digests

# The last waker of this name may still be ending its backend.
_LOCK_SECONDS = 8


class Enrollment(NamedTuple):
    folder: LaunchFolder
    answer: Enrolled
    lock: int  # the name's waker lock, held


def new_record(name: str, harness: str, adapter: str, workspace: str) -> LaunchRecord:
    return LaunchRecord(name, harness, adapter, workspace, os.urandom(24).hex(), Process.of(os.getpid()), VERSION)


def new_launch_path(home: Home) -> Path:
    return home.launch_folder(os.urandom(6).hex())


def enroll(path: Path, harness: Harness, record: LaunchRecord, asked: Callable[..., Enroll]) -> Enrollment:
    """`asked` has the arguments of `Enroll` that the record lacks."""
    home = Home(path.parent.parent)
    waker = None if harness.wakes_from_bridge and not record.is_headless else ax_command("_waker", str(path))
    record = record._replace(waker=waker, remedy=harness.bridge_remedy)
    check_storable(record.workspace)
    if not record.is_attached:
        record = record._replace(provider_digests=provider_digests(path.name))
    call = asked(
        record.name,
        record.harness,
        record.workspace,
        path.name,
        record.token,
        record.process,
        pulls=record.pulls,
        waker=waker,
        remedy=record.remedy,
        headless=record.is_headless,
    )
    with Client(home) as client:
        answer = client.call(call)
        if answer["conversation"] and call.resumes and harness.should_replace(answer["conversation"]):
            answer |= client.call(call.but(new=True))
    lock_path = home.waker_lock(answer["name"])
    if (lock := poll(lambda: try_lock(lock_path), _LOCK_SECONDS)) is None:
        raise AxError("name_in_use", f"an earlier waker of {answer['name']} is stopped, and still holds {lock_path}.")
    if earlier := answer.get("earlier"):
        with suppress(AxError):  # its waker has cleared up
            LaunchFolder(home.launch_folder(earlier)).clear_up()
    record = record._replace(name=answer["name"], role=answer.get("role", ""))
    return Enrollment(LaunchFolder.create(path, record), answer, lock)
