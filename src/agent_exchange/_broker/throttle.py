"""The limit on how fast an agent may send. Only a send that is stored counts."""

from bisect import bisect_right

from agent_exchange._protocol.errors import AxError

from .context import Context
from .memory import Remembered


class Throttle:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._send_times = Remembered[int, tuple[float, ...]](context.memory)

    def count_send(self, sender: int) -> None:
        if not (limit := self._context.config.limits.sends_per_minute):
            return
        now, times = self._context.now(), self._send_times.get(sender, ())
        recent = times[bisect_right(times, now - 60) : bisect_right(times, now)]  # the clock may have been set back
        if len(recent) >= limit:
            raise AxError(
                "rate_limited",
                f"you have sent {limit} messages in a minute, which is the sends_per_minute limit. "
                f"Send this again in {recent[0] + 61 - now:.0f} s, or combine messages.",
            )
        self._send_times[sender] = (*recent, now)
