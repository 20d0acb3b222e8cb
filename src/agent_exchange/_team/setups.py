"""Following the `setup` of members that have been started, until each has ended."""

import time
from collections.abc import Callable, Collection, Iterator

from agent_exchange._client import Client
from agent_exchange._protocol.operations import SetUp, Workers

from .starting import Report, Verdict

_POLL_SECONDS = 0.1
_SAY_SECONDS = 5


def retry_setups(client: Client, names: Collection[str]) -> None:
    for worker in client.call(Workers()):
        if worker["address"] in names and worker.get("setup") == "failed":
            client.call(SetUp(worker["address"]))


def failed_setups(client: Client, names: Collection[str], say: Callable[[str], object]) -> Iterator[Report]:
    """It needs no deadline, as `setup` has its own."""
    awaited, said = set(names), dict[str, tuple[str, float]]()
    while awaited:
        workers = [worker for worker in client.call(Workers()) if worker["address"] in awaited]
        awaited = {one["address"] for one in workers if one.get("setup") == "running" and one["is_running"]}
        for worker in workers:
            name, output = worker["address"], worker.get("output", "")
            last, said_at = said.get(name, ("", -_SAY_SECONDS))
            if worker.get("setup") == "failed":
                note = f"Its setup has failed, so its mail waits. Mend that, and run `ax up` again.\n{output}"
                yield Report(name, Verdict.FAILED, note)
            elif name not in awaited and name in said:
                say(f"{name}: set up")
            elif output not in ("", last) and time.monotonic() - said_at >= _SAY_SECONDS:
                said[name] = output, time.monotonic()
                say(f"{name}: running {output}")
        time.sleep(_POLL_SECONDS if awaited else 0)
