"""JSON-RPC on standard input and output, one message a line. No line, however bad, ends the server."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agent_exchange._protocol.wire import as_frame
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
    def __init__(self, code: int, message: str, **data: object) -> None:
        self.body = {"code": code, "message": message, **({"data": data} if data else {})}


class Stdio:
    def __init__(self) -> None:
        self._writing = threading.Lock()

    def serve(self, methods: Mapping[str, Callable[[Json], Json]], answered: Callable[[str], None]) -> None:
        """Returns only when the input closes."""
        for line in _lines():
            try:
                parsed = _parse(line)
            except RpcError as error:
                self._write(_envelope({"error": error.body}))
                continue
            requests = parsed if isinstance(parsed, list) and parsed else [parsed]  # revision 2025-03-26 has batches
            responses = [_response(methods, request) for request in requests]
            if due := list(filter(None, responses)):
                self._write(due if requests is parsed else due[0])
            for request, response in zip(requests, responses, strict=True):
                if response and "result" in response:
                    answered(request["method"])

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._write(_envelope({"method": method, "params": params}))

    def _write(self, message: Json | list[Json]) -> None:
        line = as_frame(message)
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


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"not a JSON line of at most {_MAX_LINE_BYTES >> 20} MiB: {error}") from None


def _envelope(fields: Json) -> Json:
    return {"jsonrpc": "2.0", **fields}


def _response(methods: Mapping[str, Callable[[Json], Json]], request: object) -> Json | None:
    """None for a notification, as none concerns AX. MCP allows no null id, so an error that has none goes without."""
    if not isinstance(request, dict) or type(request.get("id", 0)) not in (str, int):
        text = "a request is an object, whose id is a string or an integer"
        return _envelope({"error": RpcError(INVALID_REQUEST, text).body})
    if "id" not in request or "method" not in request:
        return None
    try:
        return _envelope({"id": request["id"], "result": _answer(methods, request)})
    except RpcError as error:
        return _envelope({"id": request["id"], "error": error.body})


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


def text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def as_object(holder: Json, key: str) -> Json:
    if not isinstance(value := holder.get(key) or {}, dict):
        raise RpcError(INVALID_PARAMS, f"{key} must be an object")
    return value
