"""The waker as a process of its own, which also clears up after the harness."""

from pathlib import Path

from agent_exchange._system.home import try_lock
from agent_exchange._system.log import log_to
from agent_exchange.adapter import Launch
from agent_exchange.adapter._registry import harness_of

from .waker import Waker


def serve(folder: Path, *, has_lock: bool) -> int:
    """The launcher hands its lock over, still held. A waker that the broker starts has to take it."""
    launch = Launch(folder)
    if not has_lock and try_lock(launch._home.waker_lock(launch.name)) is None:
        return 0
    log_to(folder / "waker.log")
    if launch._process().alive():
        Waker(launch, harness_of(launch)).run()
    launch._clear_up()
    return 0
