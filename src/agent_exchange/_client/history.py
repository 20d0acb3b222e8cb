"""Reading the history, and hearing when it changes. Neither moves any mail."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agent_exchange._protocol.results import LogEntry

from .client import Client

_PAGE = 1000


def read_log(client: Client, limit: int | None, **wanted: Any) -> list[LogEntry]:
    """The newest `limit` matches, or all of them, oldest first."""
    entries: list[LogEntry] = []
    while limit is None or len(entries) < limit:
        size = _PAGE if limit is None else min(limit - len(entries), _PAGE)
        before = entries[0]["message_id"] if entries else None
        if not (page := client.call("log", limit=size, before=before, **wanted)):
            break
        entries[:0] = page
    return entries


def watch(client: Client) -> Iterator[list[str] | None]:
    """After each change, the ids of the messages that it touched. None after each connection: any may have changed.

    `client` is of no other use meanwhile.
    """
    while True:
        client.call("watch")
        connection = client.connect()
        connection.set_timeout(None)
        yield None
        with suppress(OSError):
            while True:
                yield connection.receive()["messages"]
        client.close()
        time.sleep(0.1)
