"""JSON-RPC on standard input and output, one message a line. No line, however bad, ends the server."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agent_exchange._system.log import log_failure

Json = dict[str, Any]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# Well over the limit on a message, so that an oversized one still gets a refusal of its own.
_MAX_LINE_BYTES = 64 << 20


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.body = {"code": code, "message": message}


class Stdio:
    def __init__(self) -> None:
        self._writing = threading.Lock()

    def serve(self, methods: Mapping[str, Callable[[Json], Json]], answered: Callable[[str], None]) -> None:
        """Returns only when the input closes."""
        for line in _lines():
            request: Json = {"id": None}
            try:
                request = _parse(line)
                if "id" in request and "method" in request:  # the rest are notifications, and none concerns AX
                    self._write({"id": request["id"], "result": _answer(methods, request)})
                    answered(request["method"])
            except RpcError as error:
                self._write({"id": request["id"], "error": error.body})

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._write({"method": method, "params": params})

    def _write(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"
        with self._writing:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _lines() -> Iterator[bytes]:
    """An overlong line is cut short, and so fails to parse."""
    while line := sys.stdin.buffer.readline(_MAX_LINE_BYTES):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(1 << 16)
        if line.strip():
            yield line


def _parse(line: bytes) -> Json:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"not a JSON line of at most {_MAX_LINE_BYTES >> 20} MiB: {error}") from None
    if not isinstance(request, dict) or not isinstance(request.get("id"), str | int | None):
        raise RpcError(INVALID_REQUEST, "a request is one object, whose id is a string or an integer")
    return request


def _answer(methods: Mapping[str, Callable[[Json], Json]], request: Json) -> Json:
    if not isinstance(request["method"], str) or request["method"] not in methods:
        raise RpcError(METHOD_NOT_FOUND, "Method not found")
    try:
        return methods[request["method"]](as_object(request, "params"))
    except RpcError:
        raise
    except Exception:
        log_failure(f"answering {request['method']}")
        raise RpcError(INTERNAL_ERROR, "AX failed. The details are in this server's log.") from None


def as_object(holder: Json, key: str) -> Json:
    if not isinstance(value := holder.get(key) or {}, dict):
        raise RpcError(INVALID_PARAMS, f"{key} must be an object")
    return value
