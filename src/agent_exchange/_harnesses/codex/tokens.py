"""What Codex's threads have spent. Each has a running total, which it keeps across resumes and forks."""

from agent_exchange.adapter import Link, Tokens
from agent_exchange.adapter.rpc import Json

_KINDS = ("inputTokens", "cachedInputTokens", "outputTokens")


class Spending:
    """It outlives a connection, so what was spent in a gap is counted with the next request."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._totals: dict[str, Json] = {}  # by thread
        self._answered: set[str] = set()  # the threads whose model AX has seen at work

    def notified(self, method: str, event: Json) -> None:
        if method == "item/started" and event["item"]["type"] not in ("userMessage", "contextCompaction"):
            self._answered.add(event["threadId"])
        elif method == "thread/tokenUsage/updated":
            self._count(event["threadId"], event["tokenUsage"])

    def _count(self, thread: str, usage: Json) -> None:
        """A failed request repeats the figures of the one before it, and a full context starts the total anew."""
        before, self._totals[thread] = self._totals.get(thread), usage["total"]
        if before and all(usage["total"][kind] >= before[kind] for kind in _KINDS):
            sent, cached, output = (usage["total"][kind] - before[kind] for kind in _KINDS)
        elif thread in self._answered:
            sent, cached, output = (usage["last"][kind] for kind in _KINDS)
        else:
            return
        if sent or output:
            self._link.spent(Tokens(input=sent, cached=cached, output=output))
