"""Reading the history and the open requests, and hearing when they change. None of that moves any mail."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import About, Log, Pending, Watch
from agent_exchange._protocol.results import LogEntry, OpenRequest

from .client import Client

_PAGE = 1000


def read_log(client: Client, wanted: Log, limit: int | None) -> Iterator[LogEntry]:
    """The newest `limit` matches, or all of them, oldest first. Only one page is in memory at a time."""
    position = 0 if limit is None else _position_before(client, wanted, limit)
    left = math.inf if limit is None else limit
    while left > 0 and (page := client.call(wanted.but(limit=int(min(left, _PAGE)), after=position))):
        yield from page
        position, left = page[-1]["position"], left - len(page)


def _position_before(client: Client, wanted: Log, count: int) -> int:
    """Of the newest `count` matches."""
    oldest = None
    while count > 0 and (page := client.call(wanted.but(characters=0, limit=min(count, _PAGE), before=oldest))):
        oldest, count = page[0]["position"], count - len(page)
    return (oldest or 1) - 1


def read_pending(client: Client, name: str | None = None) -> list[OpenRequest]:
    """The open requests, oldest first. With a `name`, only those from or to it."""
    requests = page = client.call(wanted := Pending(name))
    while len(page) == wanted.limit:
        page = client.call(wanted.but(after=page[-1]["message_id"]))
        requests += page
    return requests


def follow_changes(listener: Client, on_change: Callable[[], object]) -> Callable[[], None]:
    """On a thread of its own, for a screen that draws everything anew. It calls once at the start too.

    After a call of the result, it starts no broker again.
    """
    import threading  # here, so that `ax log` starts sooner

    is_over = threading.Event()

    def listen() -> None:
        while not is_over.is_set():
            with suppress(AxError):  # whoever is called meets the same error, and shows it
                for _ in watch(listener, is_over.is_set):
                    on_change()
            on_change()
            time.sleep(2)

    threading.Thread(target=listen, daemon=True).start()
    return is_over.set


def watch(client: Client, is_over: Callable[[], bool] = lambda: False) -> Iterator[list[str] | None]:
    """After each change, the ids of the messages that it touched. None after each connection: any may have changed.

    `client` is of no other use meanwhile.
    """
    while not is_over():
        client.call(About())
        connection = client.connect()
        with suppress(OSError):
            connection.call(Watch())
            yield None
            yield from (push["messages"] for push in connection.pushes() if push["push"] == "changed")
        client.close()
        time.sleep(0.1)
