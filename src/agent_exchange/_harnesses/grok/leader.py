"""The leader's wire: length-prefixed JSON frames, most of which carry one JSON-RPC message."""

import json
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from agent_exchange.adapter import Missing
from agent_exchange.adapter.rpc import Json

_LENGTH = struct.Struct(">I")


class Leader:
    """A registered side client. Any thread may send."""

    def __init__(self, path: Path) -> None:
        self._sending = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._frames = self._socket.makefile("rb")
        self._socket.settimeout(60)
        self._socket.connect(str(path))
        self._write({"type": "register", "client_type": "ax", "mode": "stdio", "capabilities": {}})
        if not self._read("registered")["ready"]:
            self._read("leader_ready")
        self._write({"type": "control", "request_id": "1", "command": {"type": "get_leader_info"}})
        if not (info := self._read("control_result")["result"].get("Ok")):
            raise Missing("get_leader_info")
        self.pid: int = info["pid"]
        self._socket.settimeout(None)

    def send(self, message: Json) -> None:
        self._write({"type": "acp", "payload": json.dumps({"jsonrpc": "2.0", **message})})

    def send_soon(self, message: Json) -> None:
        """For the thread that receives. If it waited for room while the leader did too, neither would read again."""

        def send() -> None:
            with suppress(OSError):  # `receive` fails too
                self.send(message)

        threading.Thread(target=send, daemon=True).start()

    def receive(self) -> Json:
        return dict(json.loads(self._read("acp")["payload"]))

    def close(self) -> None:
        with self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)

    def _write(self, frame: Json) -> None:
        data = json.dumps(frame).encode()
        with self._sending:
            self._socket.sendall(_LENGTH.pack(len(data)) + data)

    def _read(self, kind: str) -> Json:
        while True:
            (size,) = _LENGTH.unpack(self._exactly(_LENGTH.size))
            if (frame := json.loads(self._exactly(size)))["type"] == kind:
                return dict(frame)

    def _exactly(self, size: int) -> bytes:
        if len(data := self._frames.read(size)) < size:
            raise ConnectionResetError
        return data
