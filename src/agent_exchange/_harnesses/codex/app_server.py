"""The app server's wire: JSON-RPC in WebSocket frames over a Unix socket. Any failure of it is an OSError."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from websockets.exceptions import WebSocketException
from websockets.sync.client import unix_connect

from agent_exchange.adapter.rpc import Json, check

from . import GREETING


class AppServer:
    """An initialized connection. Every failure of it is an OSError."""

    def __init__(self, path: Path) -> None:
        self.warnings: list[Json] = []  # about its settings, as far as `ask` has met them
        self._open = ExitStack()
        try:
            # The path is a link, and may itself be too long to connect to.
            connection = unix_connect(
                str(path.resolve()), "ws://localhost/", compression=None, max_size=None, ping_interval=None
            )
            self._socket = self._open.enter_context(connection)
        except WebSocketException as error:
            raise ConnectionError(error) from error
        try:
            about = self.ask("initialize", **GREETING)
            self.send({"method": "initialized"})
        except BaseException:
            self.close()
            raise
        self.home: str = about.get("codexHome", "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def send(self, message: Json) -> None:
        try:
            self._socket.send(json.dumps(message))
        except WebSocketException as error:
            raise ConnectionError(error) from error

    def receive(self, seconds: float | None = None) -> Json:
        try:
            message: Json = json.loads(self._socket.recv(seconds))
        except WebSocketException as error:
            raise ConnectionError(error) from error
        return message

    def ask(self, method: str, /, **params: Any) -> Any:
        """For use while nothing else is receiving."""
        self.send({"id": method, "method": method, "params": params})
        while "method" in (answer := self.receive(60)):
            if answer["method"] == "configWarning":
                self.warnings.append(answer["params"])
        check(method, answer)
        return answer["result"]

    def close(self) -> None:
        self._open.close()
