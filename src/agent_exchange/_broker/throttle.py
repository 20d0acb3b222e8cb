"""The limits on how fast, and how often the same, an agent may send. Only a send that is stored counts."""

from bisect import bisect_right

from agent_exchange._protocol.errors import AxError

from .context import Context
from .memory import Remembered

_MOST_REPEATS = 4
_REPEAT_SECONDS = 600


class Throttle:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._send_times = Remembered[int, tuple[float, ...]](context.memory)
        # By sender: the time of each send, and a hash of its recipient and text.
        self._sends = Remembered[int, tuple[tuple[float, int], ...]](context.memory)

    def count_repeat(self, sender: int, recipient: int, text: str) -> None:
        now, digest = self._context.now(), hash((recipient, text))
        recent = [send for send in self._sends.get(sender, ()) if 0 <= now - send[0] < _REPEAT_SECONDS]
        if sum(earlier == digest for _, earlier in recent) >= _MOST_REPEATS:
            raise AxError(
                "repeated",
                f"you have sent {self._context.name_of(recipient)} this same text {_MOST_REPEATS} times in ten "
                "minutes, which looks like a loop. Do not send it again, and do not answer thanks. End your turn.",
            )
        self._sends[sender] = (*recent, (now, digest))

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
