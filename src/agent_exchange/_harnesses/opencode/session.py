"""The waker's side of OpenCode. The work is in `plugin.js`."""

import os
import time
from typing import Any

from agent_exchange.adapter import Ending, State, Wake
from agent_exchange.adapter.plugin import PluginSession


class OpenCodeSession(PluginSession):
    _state = State.IDLE

    def note_for(self, wake: Wake) -> str:
        """The id of the wake's message in OpenCode. It sorts among OpenCode's own, which start with their time."""
        return f"msg_{(time.time_ns() // 10**6 << 12) % 2**48:012x}{os.urandom(7).hex()}"

    def _handle(self, message: dict[str, Any]) -> None:
        before, self._state = self._state, State(message.get("view", {}).get("state", self._state))
        # A launch from before an upgrade may have a plugin that reports only its state.
        if "interrupt" not in self.handlers and before is not State.IDLE and self._state is State.IDLE:
            self.link.turn_ended(Ending.COMPLETED)
        super()._handle(message)
