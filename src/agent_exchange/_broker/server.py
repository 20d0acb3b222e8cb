"""The broker's connections: framing, back-pressure, and one commit for all that arrived together."""

import asyncio
import os
import socket
import struct
import sys
from typing import cast

import msgspec

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import MAX_FRAME_BYTES

from .context import Frame, Peer
from .exchange import Exchange

# Bounds what one client can make the broker hold, and how long it can keep the others waiting.
_FRAMES_PER_TURN = 16
_MAX_UNREAD_BYTES = 4 * MAX_FRAME_BYTES
_OVERSIZED = AxError("too_large", f"the request is over {MAX_FRAME_BYTES:,} bytes. Send a file's path instead.")


class Server:
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.connections: dict[Peer, Connection] = {}
        self.closing = False
        self.rests_until = 0.0  # on the monotonic clock. Any request ends the rest.
        self._commit_due = False

    def commit_soon(self) -> None:
        """After every connection that is readable in this turn of the loop has been heard."""
        if not self._commit_due:
            self._commit_due, self.rests_until = True, 0
            asyncio.get_running_loop().call_soon(self.commit)

    def commit(self) -> None:
        self._commit_due = False
        # Offers first: someone is waiting for the wake, and nobody for a send's result.
        for peer, frame in sorted(self.exchange.commit(), key=self._wakers_first):
            if connection := self.connections.get(peer):
                connection.write(frame)

    def _wakers_first(self, outgoing: tuple[Peer, Frame | None]) -> bool:
        return not self.exchange.holds_lease(outgoing[0])


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._peer = Peer()
        self._unread = bytearray()
        self._clogged = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if peer_uid(transport.get_extra_info("socket")) == os.geteuid():
            self._server.connections[self._peer] = self
        else:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if b"\n" in data:
            self._take_turn()
        elif len(self._unread) > MAX_FRAME_BYTES:
            self.write(_OVERSIZED.as_json())
            self._transport.close()

    def _take_turn(self) -> None:
        """A client that does not read its answers is not heard until it does."""
        if self._transport.is_closing() or self._server.closing:
            return
        for _ in range(_FRAMES_PER_TURN):
            if self._clogged or (end := self._unread.find(b"\n")) < 0:
                break
            line = bytes(self._unread[:end])
            del self._unread[: end + 1]
            self._server.exchange.receive(self._peer, line)
            self._server.commit_soon()
        if b"\n" not in self._unread:
            self._transport.resume_reading()
            return
        self._transport.pause_reading()
        if not self._clogged:
            asyncio.get_running_loop().call_soon(self._take_turn)

    def write(self, frame: Frame | None) -> None:
        if frame is None or self._transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(msgspec.json.encode(frame) + b"\n")

    def pause_writing(self) -> None:
        self._clogged = True

    def resume_writing(self) -> None:
        self._clogged = False
        asyncio.get_running_loop().call_soon(self._take_turn)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._server.connections.pop(self._peer, None) and not self._server.closing:
            self._server.exchange.hang_up(self._peer)
            self._server.commit_soon()


def peer_uid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        _pid, uid, _gid = struct.unpack("iIi", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        sol_local, local_peercred, sizeof_xucred = 0, 1, 76
        _version, uid = struct.unpack_from("II", connection.getsockopt(sol_local, local_peercred, sizeof_xucred))
    return int(uid)
