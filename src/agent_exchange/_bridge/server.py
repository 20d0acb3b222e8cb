"""The MCP methods. A bridge outlives every broker and every bad request, and ends only with its input."""

import signal
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.instructions import instructions
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import VERSION
from agent_exchange.adapter import Launch, _registry
from agent_exchange.adapter._launch import TOOLS_LISTED

from .guidance import SCHEMAS, describe_tools
from .stdio import INVALID_PARAMS, Json, RpcError, Stdio, as_object, text_result

if TYPE_CHECKING:
    from .inner_waker import InnerWaker
    from .tools import Tools

_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
# In these there is no `initialize`, and each request names its revision.
_STATELESS = ("2026-07-28",)
_META = "io.modelcontextprotocol/"
_UNSUPPORTED_REVISION = -32022
_SERVER = {"name": "ax", "version": VERSION}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Bridge:
    def __init__(self, folder: LaunchFolder) -> None:
        self._folder = folder
        self._harness = _registry.load(folder.record.adapter)
        self._launch = Launch(folder.path)
        self._admitted = self._harness.admit_bridge(self._launch)
        self._woken = not folder.record.pulls
        self._stdio = Stdio()
        self._waker: InnerWaker | None = None

    @cached_property
    def _tools(self) -> "Tools":
        """A harness waits for the list of tools, which needs none of this."""
        from .tools import Tools

        return Tools(self._folder, self._launch, self._harness)

    def serve(self) -> int:
        if self._admitted:
            self._folder.announce_bridge()
        if self._admitted and self._woken and self._harness.wakes_from_bridge:
            from .inner_waker import InnerWaker

            self._waker = InnerWaker(self._folder, self._harness, self._stdio.notify)
        methods: dict[str, Callable[[Json], Json]] = {
            "initialize": self._initialize,
            "ping": self._in_any_revision(lambda params: {}),
            "tools/list": self._in_any_revision(self._list_tools, _UNCACHED),
            "tools/call": self._in_any_revision(self._call),
        }
        # A stateless client takes no notification that it has not asked for. Without this method, it shakes hands.
        if not (self._waker and self._waker.session.capabilities):
            methods["server/discover"] = self._in_any_revision(self._discover, _UNCACHED)
        with suppress(KeyboardInterrupt, BrokenPipeError):
            for number in _ENDING_SIGNALS:
                signal.signal(number, _end)
            self._stdio.serve(methods, self._answered)
            _ignore_signals()
        if self._waker:
            self._waker.stop()
        return 0

    def _in_any_revision(
        self, method: Callable[[Json], Json], stateless_extras: Json | None = None
    ) -> Callable[[Json], Json]:
        def answer(params: Json) -> Json:
            revision = as_object(params, "_meta").get(f"{_META}protocolVersion")
            if revision is None or revision in _WITH_HANDSHAKE:
                return method(params)
            if revision not in _STATELESS:
                supported = [*_STATELESS, *_WITH_HANDSHAKE]
                raise RpcError(
                    _UNSUPPORTED_REVISION, "Unsupported protocol version", supported=supported, requested=revision
                )
            return {
                **method(params),
                **(stateless_extras or {}),
                "resultType": "complete",
                "_meta": {f"{_META}serverInfo": _SERVER},
            }

        return answer

    def _initialize(self, params: Json) -> Json:
        revision = wanted if (wanted := params.get("protocolVersion")) in _WITH_HANDSHAKE else _WITH_HANDSHAKE[0]
        return {"protocolVersion": revision, "serverInfo": _SERVER, **self._introduction()}

    def _discover(self, params: Json) -> Json:
        return {"supportedVersions": [*_STATELESS, *_WITH_HANDSHAKE], **self._introduction()}

    def _introduction(self) -> Json:
        record = self._folder.record
        guidance = instructions(record.name, woken=self._woken, attached=record.is_attached, role=record.role)
        capabilities = {"tools": {}, **(self._waker.session.capabilities if self._waker else {})}
        is_needed = self._admitted and not self._harness.instructed_at_launch
        return {"capabilities": capabilities, "instructions": guidance if is_needed else ""}

    def _list_tools(self, params: Json) -> Json:
        return {"tools": describe_tools(self._folder.record.harnesses) if self._admitted else []}

    def _answered(self, method: str) -> None:
        if method != "tools/list" or not self._admitted:
            return
        if self._folder.record.is_headless:
            self._folder.write(TOOLS_LISTED, True)
        client = self._tools.client  # now, as an upgrade in place may have changed that code by the first call
        if self._waker:
            self._waker.tools_listed()
        else:
            with suppress(AxError, OSError):  # after a crash this brings the broker back, and so the wakers
                client.connect()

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
