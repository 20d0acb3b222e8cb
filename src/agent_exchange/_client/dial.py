"""Reaching the broker: start one when there is none, and replace one that is older than this client."""

from __future__ import annotations

import json
import os
import select
import sys
import time
from contextlib import suppress
from typing import cast

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import About, Hello
from agent_exchange._system.home import Home, try_lock, write_private
from agent_exchange._system.process import broker_environment, poll, start_detached
from agent_exchange._system.release import RANK, VERSION, ax_command

from .connection import TIMEOUT_SECONDS, Connection

# How long to leave the start to another client, which may itself be stopped.
_OTHERS_SECONDS = 3
_ABSENT = (FileNotFoundError, ConnectionRefusedError)

# A process replaces a broker only at its first connection. After a downgrade in place, running clients are newer
# than any broker that they can start, and would otherwise replace one another's for ever.
_may_replace = True


def dial(home: Home, token: str | None = None, alias: str | None = None, team: str = "") -> Connection:
    """A connection that has said hello."""
    global _may_replace
    connection = _connect(home)
    try:
        if _may_replace:
            _may_replace = False
            if connection.call(About())["rank"] < RANK:
                _record(home)
                connection.stop_broker()
                connection.close()
                connection = _connect(home)
        connection.call(Hello(VERSION, token=token, alias=alias, team=team))
        return connection
    except BaseException:
        connection.close()
        raise


def _connect(home: Home) -> Connection:
    began = time.monotonic()
    while True:
        with suppress(*_ABSENT):
            return Connection(home)
        lock = try_lock(home.start_lock)
        if lock is not None or time.monotonic() - began > _OTHERS_SECONDS:
            break
        time.sleep(0.02)
    try:
        with suppress(*_ABSENT):
            return Connection(home)
        return _start(home)
    finally:
        if lock is not None:
            os.close(lock)


def _start(home: Home) -> Connection:
    """Prefer the newest AX that has run here, so that an old bridge does not bring an old broker back."""
    with suppress(OSError, ValueError, KeyError, TypeError):  # no record, or that AX has been removed
        recorded = json.loads(home.broker_command.read_bytes())
        if recorded["rank"] >= RANK:
            _run(home, recorded["command"])
            return Connection(home)
    _record(home)
    output = _run(home, _own_command(home))
    try:
        return Connection(home)
    except _ABSENT:
        raise ConnectionRefusedError(
            f"it did not start: {output.splitlines()[-1] if output else 'no output'}"
        ) from None


def _own_command(home: Home) -> list[str]:
    return ax_command("_broker", str(home.root))


def _record(home: Home) -> None:
    with suppress(OSError):  # on a full disk, the broker's own error says more
        write_private(home.broker_command, json.dumps({"rank": RANK, "command": _own_command(home)}))


def _run(home: Home, command: list[str]) -> str:
    """Returns once the broker listens or has failed: either closes its output."""
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        with open(writer, "wb"):
            start_detached(command, broker_environment(), output=writer)
        output = b""
        if not select.select([pipe], [], [], _OTHERS_SECONDS)[0]:
            _outwait_upgrade(home)
        while select.select([pipe], [], [], TIMEOUT_SECONDS)[0] and (data := pipe.read(65_536)):
            output += data
    _outwait_upgrade(home)  # that broker may be another client's
    text = output.decode(errors="replace").strip()
    if text.startswith('{"error"'):
        refusal = json.loads(text.splitlines()[0])
        raise AxError(refusal["error"], refusal["message"])
    return text


def _outwait_upgrade(home: Home) -> None:
    """However long it takes. The lock goes when that broker listens, or has ended."""
    if not home.upgrade_lock.exists():
        return
    if (lock := poll(lambda: try_lock(home.upgrade_lock), 0.1)) is None:
        print(
            f"ax: waiting while {home.mailbox} is brought to this version's format. That happens once.", file=sys.stderr
        )
        lock = poll(lambda: try_lock(home.upgrade_lock), float("inf"))
    os.close(cast(int, lock))
