"""The waker's side of OpenCode. The work is in `plugin.js`."""

import os
import time

from agent_exchange.adapter import Wake
from agent_exchange.adapter.plugin import PluginSession


class OpenCodeSession(PluginSession):
    def note_for(self, wake: Wake) -> str:
        """The id of the wake's message in OpenCode. It sorts among OpenCode's own, which start with their time."""
        return f"msg_{(time.time_ns() // 10**6 << 12) % 2**48:012x}{os.urandom(7).hex()}"
