"""Waiting for the answer to a request. Giving up withdraws nothing."""

import time
from collections.abc import Callable

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Wait
from agent_exchange._protocol.results import Letter, Progress

from .client import Client


def await_reply(
    client: Client, message_id: str, seconds: float | None, watch: Callable[[Progress], object] = lambda step: None
) -> Letter:
    """Raises AxError, with the code `timeout` or `no_reply`, or the status of mail that failed."""
    deadline = None if seconds is None else time.monotonic() + seconds
    step = client.call(Wait(message_id))
    while True:
        if reply := step.get("reply"):
            return reply
        if failure := step.get("failure"):
            raise AxError(failure["error"], failure["message"], message_id=message_id)
        watch(step)
        known = Wait(message_id, len(step["events"]), step.get("reason", ""))
        if not (later := client.wait_for(known, None if deadline is None else deadline - time.monotonic())):
            reason = f": {step['reason']}" if "reason" in step else "."
            text = f"no reply to {message_id} yet. It is {step['status']}{reason}"
            raise AxError("timeout", text, message_id=message_id)
        step = later


def await_replies(
    client: Client,
    message_ids: list[str],
    seconds: float | None,
    watch: Callable[[Progress], object] = lambda step: None,
) -> list[Letter | AxError]:
    """All at once, as a reply that nobody takes within moments goes to its sender as ordinary mail."""
    import threading

    outcomes: dict[str, Letter | AxError] = {}

    def wait_for(message_id: str) -> None:
        try:
            with client.twin() as own:
                outcomes[message_id] = await_reply(own, message_id, seconds, watch)
        except AxError as error:
            outcomes[message_id] = error

    threads = [threading.Thread(target=wait_for, args=[message_id], daemon=True) for message_id in message_ids]
    # Not a pool, whose threads would keep a command from ending at Ctrl-C.
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [outcomes[message_id] for message_id in message_ids]
