"""Taking a name for this process, and making the launch's folder."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.launch_record import write_record
from agent_exchange._system.process import Process, poll
from agent_exchange._system.release import ax_command
from agent_exchange.adapter import Harness, Launch

# The last waker of this name may still be ending its backend.
_LOCK_SECONDS = 8


class Enrolled(NamedTuple):
    launch: Launch
    conversation: str | None
    lock: int  # the name's waker lock, held


def enroll(home: Home, harness: Harness, record: dict[str, Any], **wishes: object) -> Enrolled:
    """`record` is the launch's own part of its record. `wishes` go to the broker."""
    launch_id = os.urandom(6).hex()
    folder = home.launch_folder(launch_id)
    record = record | {"token": os.urandom(24).hex(), "process": Process.of(os.getpid())}
    waker = None if harness.wakes_from_bridge else ax_command("_waker", str(folder))
    shared = {key: record[key] for key in ("name", "harness", "workspace", "token", "process", "pulls")}
    with Client(home) as client:
        request = {"launch": launch_id, "waker": waker, "remedy": harness.bridge_remedy, **shared, **wishes}
        answer = client.call("enroll", **request)
        if answer["conversation"] and wishes.get("resumes") and harness.should_replace(answer["conversation"]):
            answer |= client.call("enroll", **request | {"new": True})
    lock_path = home.waker_lock(answer["name"])
    if (lock := poll(lambda: try_lock(lock_path), _LOCK_SECONDS)) is None:
        raise AxError("name_in_use", f"an earlier waker of {answer['name']} is stopped, and still holds {lock_path}.")
    if answer.get("earlier"):
        with suppress(AxError):  # its waker has cleared up
            Launch(home.launch_folder(answer["earlier"]))._clear_up()
    write_record(folder, record | {"name": answer["name"]})
    return Enrolled(Launch(folder), answer["conversation"], lock)
