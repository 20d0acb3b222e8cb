"""The leader's wire: length-prefixed JSON frames, most of which carry one JSON-RPC message.

The leader can lose a frame that arrives just as it takes up other work, such as a new client, and says nothing of it.
So a call or approval that does no harm twice is repeated until there is a sign that it arrived.
"""

import json
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from agent_exchange.adapter import Missing
from agent_exchange.adapter.rpc import Json

_LENGTH = struct.Struct(">I")
_REPEAT_SECONDS = (1, 2, 4, 8, 16, 32)
_INFO = "get_leader_info"
# A prompt or interjection would run twice, and a cancel could stop a later turn. A change to the queue has no answer.
_REPEATABLE = frozenset(
    """_x.ai/sessions/list _x.ai/mcp/list _x.ai/prompt_history _x.ai/session/update_mcp_servers _x.ai/session/rename
    _x.ai/task/list _x.ai/subagent/list_running session/resume""".split()
)


class Leader:
    """A registered side client. Any thread may send."""

    def __init__(self, path: Path) -> None:
        self._sending = threading.Lock()
        self._unconfirmed: dict[object, threading.Event] = {}
        self._socket = socket.socket(socket.AF_UNIX)
        self._frames = self._socket.makefile("rb")
        self._socket.settimeout(60)
        self._socket.connect(str(path))
        self._write({"type": "register", "client_type": "ax", "mode": "stdio", "capabilities": {}})
        if not self._read("registered")["ready"]:
            self._read("leader_ready")
        self._repeat({"type": "control", "request_id": "1", "command": {"type": _INFO}}, _INFO)
        info = self._read("control_result")["result"].get("Ok")
        self.confirm(_INFO)
        if not info:
            raise Missing(_INFO)
        self.pid: int = info["pid"]
        self._socket.settimeout(None)

    def send(self, message: Json) -> None:
        if message.get("method") in _REPEATABLE:
            self.send_until_confirmed(message, message["id"])
        else:
            self.send_once(message)

    def send_once(self, message: Json) -> None:
        self._write(_frame_of(message))

    def send_until_confirmed(self, message: Json, subject: object) -> None:
        """It never waits, so the thread that receives may use it. Otherwise both sides could wait for room for ever."""
        self._repeat(_frame_of(message), subject)

    def confirm(self, subject: object) -> None:
        if confirmed := self._unconfirmed.pop(subject, None):
            confirmed.set()

    def receive(self) -> Json:
        message = dict(json.loads(self._read("acp")["payload"]))
        if "method" not in message:
            self.confirm(message.get("id"))
        return message

    def close(self) -> None:
        with self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)

    def _repeat(self, frame: Json, subject: object) -> None:
        confirmed = self._unconfirmed.setdefault(subject, threading.Event())

        def write() -> None:
            with suppress(OSError):  # `receive` fails too
                for seconds in _REPEAT_SECONDS:
                    self._write(frame)
                    if confirmed.wait(seconds):
                        return
            self._unconfirmed.pop(subject, None)

        threading.Thread(target=write, daemon=True).start()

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


def _frame_of(message: Json) -> Json:
    return {"type": "acp", "payload": json.dumps({"jsonrpc": "2.0", **message})}
