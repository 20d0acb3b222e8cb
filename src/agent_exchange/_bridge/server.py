"""The MCP methods. A bridge outlives every broker and every bad request, and ends only with its input."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import VERSION
from agent_exchange.adapter import Launch, _registry

from .guidance import describe_tools, instructions
from .stdio import INVALID_PARAMS, Json, RpcError, Stdio, as_object
from .tools import SCHEMAS, Tools, text_result

if TYPE_CHECKING:
    from .inner_waker import InnerWaker

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Bridge:
    def __init__(self, folder: LaunchFolder) -> None:
        self._folder = folder
        self._harness = _registry.load(folder.record.adapter)
        self._admitted = self._harness.admit_bridge(launch := Launch(folder.path))
        self._woken = not folder.record.pulls
        self._tools = Tools(folder, launch, self._harness)
        self._stdio = Stdio()
        self._waker: InnerWaker | None = None

    def serve(self) -> int:
        if self._admitted:
            self._folder.announce_bridge()
        if self._admitted and self._woken and self._harness.wakes_from_bridge:
            from .inner_waker import InnerWaker

            self._waker = InnerWaker(self._folder, self._harness, self._stdio.notify)
        methods = {
            "initialize": self._initialize,
            "ping": lambda params: {},
            "tools/list": lambda params: {
                "tools": describe_tools(self._folder.record.harnesses) if self._admitted else []
            },
            "tools/call": self._call,
        }
        with suppress(KeyboardInterrupt, BrokenPipeError):
            for number in _ENDING_SIGNALS:
                signal.signal(number, _end)
            self._stdio.serve(methods, self._answered)
            _ignore_signals()
        if self._waker:
            self._waker.stop()
        return 0

    def _initialize(self, params: Json) -> Json:
        wanted, record = params.get("protocolVersion"), self._folder.record
        return {
            "protocolVersion": wanted if wanted in _PROTOCOLS else _PROTOCOLS[0],
            "capabilities": {"tools": {}, **(self._waker.session.capabilities if self._waker else {})},
            "serverInfo": {"name": "ax", "version": VERSION},
            "instructions": instructions(record.name, woken=self._woken, attached=record.is_attached, role=record.role)
            if self._admitted
            else "",
        }

    def _answered(self, method: str) -> None:
        if method != "tools/list" or not self._admitted:
            return
        if self._waker:
            self._waker.tools_listed()
        else:
            with suppress(AxError, OSError):  # after a crash this brings the broker back, and so the wakers
                self._tools.client.connect()

    def _call(self, params: Json) -> Json:
        name, arguments, meta = params.get("name"), as_object(params, "arguments"), as_object(params, "_meta")
        if self._admitted and isinstance(name, str) and name in SCHEMAS:
            return self._tools.call(name, arguments, meta)
        if name == "hook" and self._waker and (answer := self._waker.hook(arguments, meta)) is not None:
            return text_result(answer)
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {str(name)[:60]}")


def _end(*_: object) -> None:
    """Some harnesses end a server by signal, and not by closing its input."""
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
