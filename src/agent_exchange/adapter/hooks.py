"""For a harness that runs commands as hooks: the socket between such a command and the session, a line of JSON each."""

import json
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ._launch import Launch
from ._session import Link

SOCKET = "hooks.sock"

_LINE_SECONDS = 5
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "plan")


def ask(launch: Launch, event: Mapping[str, Any], seconds: float | None) -> str:
    """For the hook: pass an event on, and return the session's answer. Empty if none came in time."""
    with socket.socket(socket.AF_UNIX) as session, suppress(OSError):
        session.settimeout(seconds)
        session.connect(str(launch.socket(SOCKET)))
        session.sendall(json.dumps(event).encode() + b"\n")
        return session.makefile(encoding="utf-8").read()
    return ""


class Listener:
    """For the session. `handle` gets each connection and its event. The hook goes on once the connection is closed."""

    def __init__(self, launch: Launch, link: Link, handle: Callable[[socket.socket, dict[str, Any]], object]) -> None:
        (path := launch.socket(SOCKET)).unlink(missing_ok=True)
        self._socket = socket.create_server(str(path), family=socket.AF_UNIX)
        path.chmod(0o600)
        link.listen(self._accept, lambda arrival: handle(*arrival))

    def _accept(self) -> tuple[socket.socket, dict[str, Any]]:
        connection = self._socket.accept()[0]
        connection.settimeout(_LINE_SECONDS)
        with suppress(OSError, ValueError), connection.makefile("rb") as lines:
            return connection, json.loads(lines.readline())
        return connection, {}

    def close(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def describe_call(inputs: Mapping[str, Any]) -> str:
    """The `detail` of a dialog: the command or path as it stands, and then a line for each other input."""
    subject = next((key for key in _SUBJECTS if isinstance(inputs.get(key), str)), None)
    others = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in inputs.items() if key != subject]
    return "\n".join([inputs[subject], *others] if subject else others)
