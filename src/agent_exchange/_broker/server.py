"""The broker's socket. No client can hold the others up, fill the broker's memory, or use up its descriptors."""

import asyncio
import os
import socket
import struct
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import cast

import msgspec

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import MAX_FRAME_BYTES
from agent_exchange._system import process as processes

from .core import Connection, Frame
from .exchange import Exchange

_FRAMES_PER_TURN = 16
_MAX_UNREAD_BYTES = 32 << 20
_OVERSIZED = AxError("too_large", f"the request is over {MAX_FRAME_BYTES:,} bytes. Send a file's path instead.")
# When there is no room, a connection that has been quiet for this long gives way. Its client will open another.
_QUIET_SECONDS = 0.5
_PAUSE_SECONDS = 0.05
# One for all connections. asyncio would otherwise get fresh memory from the system for each read.
_READ_BUFFER = memoryview(bytearray(1 << 16))


class Server:
    def __init__(self, exchange: Exchange, capacity: int, follow_clock: Callable[[], object]) -> None:
        self.exchange = exchange
        self.follow_clock = follow_clock
        self.streams: dict[Connection, Stream] = {}
        self.closing = False
        self.rests_until = 0.0  # on the monotonic clock. Any request ends the rest.
        self.last_needed = time.monotonic()
        self._capacity = capacity
        self._opening: set[asyncio.Task[None]] = set()
        self._commit_due = False

    def listen(self, path: Path, on_arrival: Callable[[], None]) -> None:
        path.unlink(missing_ok=True)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=1024)
        self._listener.setblocking(False)
        self._on_arrival = on_arrival
        path.chmod(0o600)
        self._resume_accepting()

    def _resume_accepting(self) -> None:
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            arrival = self._listener.accept()[0] if self._make_room() else None
        except BlockingIOError:
            return
        except OSError:  # the whole system is out of descriptors
            arrival = None
        if not arrival:  # it waits in the listener's queue
            loop.remove_reader(self._listener)
            loop.call_later(_PAUSE_SECONDS, self._resume_accepting)
            return
        self.last_needed = time.monotonic()
        self._on_arrival()
        opening = loop.create_task(self._open(arrival))
        self._opening.add(opening)
        opening.add_done_callback(self._opening.discard)

    async def _open(self, arrival: socket.socket) -> None:
        try:
            uid, pid = peer_of(arrival)
        except OSError:  # it has hung up already
            uid, pid = -1, 0
        if uid != os.geteuid():
            arrival.close()
            return
        found = processes.lineage(pid) if processes.HAS_PROC else await asyncio.to_thread(processes.lineage, pid)
        # What the broker has started is no agent's, whoever started the broker.
        connection = Connection(list(takewhile(lambda one: one != os.getpid(), found)))
        await asyncio.get_running_loop().connect_accepted_socket(partial(Stream, self, connection), arrival)

    def _make_room(self) -> bool:
        if len(self.streams) + len(self._opening) < self._capacity:
            return True
        spare = [stream for connection, stream in self.streams.items() if not self.exchange.stays(connection)]
        quietest = min((one for one in spare if not one.is_closing()), key=lambda one: one.heard_at, default=None)
        if not quietest or time.monotonic() - quietest.heard_at < _QUIET_SECONDS:
            return False
        quietest.hang_up()
        return True

    def commit_soon(self) -> None:
        """After every connection that is readable in this turn of the loop has been heard."""
        if not self._commit_due:
            self._commit_due, self.rests_until = True, 0
            asyncio.get_running_loop().call_soon(self._commit_unless_closing)

    def _commit_unless_closing(self) -> None:
        """The last commit has then been made, and the mailbox is closed."""
        if not self.closing:
            self.commit()

    def commit(self) -> None:
        self._commit_due = False
        # Offers first: someone is waiting for the wake, and nobody for a send's result.
        for connection, frame in sorted(self.exchange.commit(), key=self._wakers_first):
            if stream := self.streams.get(connection):
                stream.write(frame)
        self.exchange.broker.mailbox.database.checkpoint(only_if_due=True)

    def _wakers_first(self, outgoing: tuple[Connection, Frame]) -> bool:
        return not self.exchange.holds_lease(outgoing[0])


class Stream(asyncio.BufferedProtocol):
    """The bytes of one connection."""

    def __init__(self, server: Server, connection: Connection) -> None:
        self.heard_at = time.monotonic()
        self._server = server
        self._connection = connection
        self._unread = bytearray()
        self._clogged = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._server.streams[self._connection] = self

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def get_buffer(self, sizehint: int) -> memoryview:
        return _READ_BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        self.heard_at, data = time.monotonic(), bytes(_READ_BUFFER[:nbytes])
        self._unread += data
        if b"\n" in data:
            self._take_turn()
        elif len(self._unread) > MAX_FRAME_BYTES:
            self.write(_OVERSIZED.as_json())
            self._transport.close()

    def _take_turn(self) -> None:
        """A client that does not read its answers is not heard until it does."""
        if self.is_closing() or self._server.closing:
            return
        self._server.follow_clock()
        for _ in range(_FRAMES_PER_TURN):
            if self._clogged or (end := self._unread.find(b"\n")) < 0:
                break
            line = bytes(self._unread[:end])
            del self._unread[: end + 1]
            self._server.exchange.receive(self._connection, line)
            self._server.commit_soon()
        if b"\n" not in self._unread:
            self._transport.resume_reading()
            return
        self._transport.pause_reading()
        if not self._clogged:
            asyncio.get_running_loop().call_soon(self._take_turn)

    def hang_up(self) -> None:
        self._transport.abort()

    def write(self, frame: Frame) -> None:
        if self._transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self.hang_up()
        elif not self.is_closing():
            self._transport.write(msgspec.json.encode(frame) + b"\n")

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        asyncio.get_running_loop().call_soon(self._take_turn)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._server.streams.pop(self._connection, None) and not self._server.closing:
            self._server.exchange.hang_up(self._connection)
            self._server.commit_soon()


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The user and the process at its other end."""
    if sys.platform == "linux":
        pid, uid, _gid = struct.unpack("iIi", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        sol_local, local_peercred, local_peerpid, sizeof_xucred = 0, 1, 2, 76
        _version, uid = struct.unpack_from("II", connection.getsockopt(sol_local, local_peercred, sizeof_xucred))
        pid = connection.getsockopt(sol_local, local_peerpid)
    return uid, pid
