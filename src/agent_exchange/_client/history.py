"""Reading the history, and hearing when it changes. Neither moves any mail."""

import time
from collections.abc import Iterator
from contextlib import suppress

from agent_exchange._protocol.results import LogEntry

from .arguments import LogFilter
from .client import Client

_PAGE = 1000


def read_log(client: Client, wanted: LogFilter, limit: int | None) -> list[LogEntry]:
    """The newest `limit` matches, or all of them, oldest first."""
    entries: list[LogEntry] = []
    while limit is None or len(entries) < limit:
        size = _PAGE if limit is None else min(limit - len(entries), _PAGE)
        if not (page := client.log(wanted, size, before=entries[0]["message_id"] if entries else None)):
            break
        entries[:0] = page
    return entries


def watch(client: Client) -> Iterator[list[str] | None]:
    """After each change, the ids of the messages that it touched. None after each connection: any may have changed.

    `client` is of no other use meanwhile.
    """
    while True:
        client.greeting()
        connection = client.connect()
        with suppress(OSError):
            connection.watch()
            yield None
            yield from (push["messages"] for push in connection.pushes() if push["push"] == "changed")
        client.close()
        time.sleep(0.1)
