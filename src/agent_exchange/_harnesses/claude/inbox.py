"""Claude Code's inbox socket. It never answers, and drops posts that come too fast, so they are paced here."""

import errno
import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from agent_exchange.adapter import Link

# Claude takes a burst of 30, and then one post in 2 s.
_BURST = 25
_SECONDS_PER_POST = 2.2
_CONNECT_SECONDS = 30
_CLOSE_SECONDS = 600
_PACED = "Claude Code takes a message only every 2 s once it has had a burst. This one follows shortly."


class Inbox:
    def __init__(self, link: Link) -> None:
        self.path = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
        self._link = link
        self._rested_at = 0.0  # when Claude's whole burst is available again
        self._written: threading.Event | None = None  # set once the latest post is

    def post(
        self, text: str, priority: Literal["next", "now"] = "next", on_failure: Callable[[], object] | None = None
    ) -> bool:
        """False if nothing was sent. "next" joins a running turn. "now" ends it, and closes any dialog."""
        # Claude would hold a stranger's post in some modes, but never its own server's. So consent is AX's to ask for.
        frame = {"type": "user", "message": {"role": "user", "content": text}, "priority": priority}
        if not self._send(frame, on_failure):
            return False
        self._rested_at = max(self._rested_at, self._link.now()) + _SECONDS_PER_POST
        self.keep_pace()
        return True

    def rename(self, title: str) -> None:
        self._send({"type": "control", "action": "rename", "name": title})

    def keep_pace(self) -> None:
        wait = self._rested_at - self._link.now() - (_BURST - 1) * _SECONDS_PER_POST
        self._link.show(deferred=_PACED if wait > 0 else "", steers=wait <= 0)
        if wait > 0:
            self._link.later(wait, self.keep_pace)

    def closed(self) -> bool:
        with socket.socket(socket.AF_UNIX) as inbox:
            return inbox.connect_ex(str(self.path)) in (errno.ENOENT, errno.ECONNREFUSED)

    def _send(self, frame: dict[str, Any], on_failure: Callable[[], object] | None = None) -> bool:
        """A long post outgrows a socket's buffer, and Claude may be suspended. So a thread does the writing."""
        inbox = socket.socket(socket.AF_UNIX)
        inbox.settimeout(_CONNECT_SECONDS)
        if not self.path or inbox.connect_ex(self.path):
            inbox.close()
            return False
        auth = {"type": "auth", "token": os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN")}
        data = f"{json.dumps(auth)}\n{json.dumps(frame)}\n".encode()
        earlier, self._written = self._written, threading.Event()
        work = [inbox, data, earlier, self._written, on_failure]
        threading.Thread(target=self._write, args=work, daemon=True).start()
        return True

    def _write(
        self,
        inbox: socket.socket,
        data: bytes,
        earlier: threading.Event | None,
        written: threading.Event,
        on_failure: Callable[[], object] | None,
    ) -> None:
        if earlier:
            earlier.wait()  # posts keep their order
        with inbox:
            try:
                inbox.settimeout(None)
                inbox.sendall(data)
            except OSError:
                if on_failure:
                    self._link.soon(on_failure)
                return
            finally:
                written.set()
            # Claude asks the system who is connected. macOS can say only until one side has closed.
            with suppress(OSError):
                inbox.shutdown(socket.SHUT_WR)
                inbox.settimeout(_CLOSE_SECONDS)
                inbox.recv(1)
