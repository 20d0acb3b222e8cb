"""A small MCP client of a bridge, for tests that kill it or time it. Any thread may call."""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

from agent_exchange._protocol.errors import AxError

from .terminal import until


class McpClient:
    """A call raises ConnectionError once the bridge has ended, and AxError for a tool's refusal."""

    def __init__(self, process, on_wake=None):
        self.process = process
        self.wakes = SimpleQueue()
        self._on_wake = on_wake or self.wakes.put
        self._ids = itertools.count(1)
        self._pending = {}
        self._lock = threading.Lock()
        self._ended = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @classmethod
    def attach(cls, box, name, *, woken=True, on_wake=None, env=None):
        wake = ("--wake", "channel") if woken else ()
        client = cls(box.start("attach", "-name", name, *wake, stderr=subprocess.DEVNULL, env=env), on_wake)
        client.request("initialize", protocolVersion="2025-11-25")
        client.request("tools/list")
        return client

    @classmethod
    def ready(cls, box, name, **options):
        client = cls.attach(box, name, **options)
        until(lambda: box.info(name)["ready"], f"readiness of {name}")
        return client

    def _read(self):
        for line in self.process.stdout:
            if not line.endswith(b"\n"):
                break
            if "method" in (message := json.loads(line)):
                self._on_wake(json.loads(message["params"]["content"]))
            else:
                self._pending.pop(message["id"]).set_result(message)
        self._ended = True
        with self._lock:
            for answer in self._pending.values():
                answer.set_exception(ConnectionError("the bridge has ended"))

    def request(self, method, **params):
        with self._lock:
            if self._ended:
                raise ConnectionError("the bridge has ended")
            answer = self._pending[number := next(self._ids)] = Future()
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
        return answer.result(90)

    def call(self, tool, **arguments):
        result = self.request("tools/call", name=tool, arguments=arguments)["result"]
        body = json.loads(result["content"][0]["text"])
        if result.get("isError"):
            raise AxError(body.pop("error"), body.pop("message"), **body)
        return body

    def send(self, target, text, **arguments):
        return self.call("send_message", target=target, text=text, **arguments)["message_id"]

    def read_whole(self, letter):
        """The text of this letter, and of each part that follows it."""
        parts = [letter["text"]]
        while "next_offset" in letter:
            letter = self.call("get_message", message_id=letter["message_id"], offset=letter["next_offset"])
            parts.append(letter["text"])
        return "".join(parts)

    def wake(self, timeout=30):
        return self.wakes.get(timeout=timeout)

    def close(self, *, kill=False):
        """Returns once all that the bridge wrote has been read."""
        if kill:
            self.process.kill()
        with self._lock, suppress(OSError):
            self._ended = True
            self.process.stdin.close()
        self.process.wait(30)
        self._reader.join(30)
        self.process.stdout.close()
