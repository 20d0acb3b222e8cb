"""Waiting for the answer to a request. Giving up withdraws nothing."""

import time
from collections.abc import Callable
from typing import Any

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Wait
from agent_exchange._protocol.results import Letter, Progress
from agent_exchange._protocol.states import ReplyOutcome

from .client import Client

Watch = Callable[[Progress], object]


def await_reply(client: Client, message_id: str, seconds: float | None, watch: Watch | None = None) -> Letter:
    """Returns only an answer that says `done`. A `watch` is given each step, with the replies that end nothing.

    Raises AxError, with the code `declined`, `question`, `timeout` or `no_reply`, or the status of mail that failed.
    """
    deadline = None if seconds is None else time.monotonic() + seconds
    step = client.call(call := Wait(message_id, takes_remarks=watch is not None))
    while True:
        if watch:
            watch(step)
        if reply := step.get("reply"):
            return _if_done(message_id, reply)
        if failure := step.get("failure"):
            raise AxError(failure["error"], failure["message"], message_id=message_id)
        known = call.but(seen=len(step["events"]), reason=step.get("reason", ""))
        if not (later := client.wait_for(known, None if deadline is None else deadline - time.monotonic())):
            reason = f": {step['reason']}" if "reason" in step else "."
            text = f"no reply to {message_id} yet. It is {step['status']}{reason}"
            raise AxError("timeout", text, message_id=message_id)
        step = later


def _if_done(message_id: str, reply: Letter) -> Letter:
    facts: dict[str, Any] = {"message_id": message_id, "reply_id": reply["message_id"], "text": reply["text"]}
    facts |= {"work": reply["work"]} if "work" in reply else {}
    if reply.get("outcome") == ReplyOutcome.FAILED:
        raise AxError("declined", f"{reply['sender']} has not done {message_id}: {reply['text']}", **facts)
    if reply.get("outcome") == ReplyOutcome.QUESTION:
        raise AxError("question", f"{reply['sender']} has a question about {message_id}: {reply['text']}", **facts)
    return reply


def await_replies(
    client: Client,
    message_ids: list[str],
    seconds: float | None,
    watch: Watch | None = None,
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
