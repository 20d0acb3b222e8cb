"""Claude Code's inbox socket. It never answers, and drops posts that come too fast, so they are paced here."""

import errno
import json
import os
import socket
from typing import Any, Literal

from agent_exchange.adapter import Link

# Claude takes a burst of 30, and then one post in 2 s.
_BURST = 25
_SECONDS_PER_POST = 2.2
_PACED = "Claude Code takes a message only every 2 s once it has had a burst. This one follows shortly."


class Inbox:
    def __init__(self, link: Link) -> None:
        self.path = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
        self._link = link
        self._rested_at = 0.0  # when Claude's whole burst is available again

    def post(self, text: str, priority: Literal["next", "now"] = "next") -> bool:
        """False if nothing was sent. "next" joins a running turn. "now" ends it, and closes any dialog."""
        if not self._send({"type": "user", "message": {"role": "user", "content": text}, "priority": priority}):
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

    def _send(self, frame: dict[str, Any]) -> bool:
        auth = {"type": "auth", "token": os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN")}
        with socket.socket(socket.AF_UNIX) as inbox:
            inbox.settimeout(30)
            if not self.path or inbox.connect_ex(self.path):
                return False
            inbox.sendall(f"{json.dumps(auth)}\n{json.dumps(frame)}\n".encode())
        return True
