"""The waker as a process of its own. Only one runs for a name, and it clears up after the harness."""

from agent_exchange._system.home import try_lock
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import log_to
from agent_exchange.adapter import _registry

from .waker import Waker


def serve(folder: LaunchFolder, *, has_lock: bool) -> int:
    """The launcher hands its lock over, still held. A waker that the broker starts has to take it."""
    if folder.record.is_headless:  # its waker is in its keeper, which has been killed
        folder.clear_up()
        return 0
    if not has_lock and try_lock(folder.home.waker_lock(folder.record.name)) is None:
        return 0
    log_to(folder.waker_log)
    if folder.harness_process().alive():
        Waker(folder, _registry.load(folder.record.adapter)).run()
    folder.clear_up()
    return 0
