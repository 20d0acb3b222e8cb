"""What Grok does in the turns of the session on screen. A turn's id is that of its prompt.

The queue's running prompt and `turn_completed` cover every turn. The list's `activity` misses those that Grok starts.
"""

import re

from agent_exchange.adapter import Cause, Ending, Link, Tokens
from agent_exchange.adapter.rpc import Json

from .events import LAST_WORDS, is_hook_denial

_STATUS = re.compile(r"\((?:status )?(\d{3})\b")
_ADDRESS = re.compile(r" from https?://\S+(?=:)")  # a provider's address can hold a key
_CAUSES = {
    "auth": Cause.SIGN_IN,
    "rate_limited": Cause.RATE_LIMIT,
    "rate_limit": Cause.RATE_LIMIT,
    "context_length": Cause.CONTEXT,
}
# Grok gives these no type of their own. Each is an HTTP status, with a mark in the provider's answer.
_MARKED = {
    (429, "usage-exhausted"): Cause.USAGE_LIMIT,
    (403, "safety_check"): Cause.POLICY,
    (404, "model"): Cause.MODEL,
}


class Turns:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._released = False  # the queue lets go of a prompt just before Grok says how its turn ended
        self._command: str | None = None  # the id of the person's last `!command`, which is no turn of the agent
        self._error: tuple[Cause, str] | None = None  # since the model last answered

    @property
    def takes_input(self) -> bool:
        return self._link.turn not in (None, self._command) and not self._released

    def queue_changed(self, event: Json) -> None:
        self._released = not (running := event.get("runningPromptId"))
        if running:
            self._link.turn_started(running)
            self._command = running if event.get("runningKind") == "bash" else self._command
        else:
            self._link.turn_stopped()

    def model_answered(self) -> None:
        self._error = None
        self._link.model_answered()

    def notified(self, event: Json) -> None:
        match (update := event["update"])["sessionUpdate"]:
            case "retry_state":
                text = update.get("message") or update.get("reason") or ""
                if not self._error or _STATUS.search(text):  # an outer round of retries says less than the error did
                    self._error = explain(text, update.get("error_type", ""))
                self._link.turn_retrying(*self._error)
            case "turn_completed":
                self._completed(event)
            case "auto_compact_started":
                self._link.work("compaction", is_running=True)
            case "auto_compact_failed" | "auto_compact_cancelled":
                self._link.work("compaction", is_running=False)
            case "auto_compact_completed":
                self._link.work("compaction", is_running=False)
                self._link.compacted()

    def _completed(self, event: Json) -> None:
        update = event["update"]
        reason, prompt = update["stop_reason"], update["prompt_id"]
        self._link.said(update.get(LAST_WORDS, ""))
        if prompt == self._command:
            self._link.turn_ended(None, turn=prompt)
        elif is_hook_denial(event):  # of a prompt of the person's own, it says nothing of the agent's mail
            words = event["_meta"].get("cancellationContext", {}).get("reason", "")
            self._link.turn_ended(Ending.FAILED if prompt in self._link.wakes else None, Cause.HOOK, words, prompt)
        elif reason in ("error", "rate_limit"):
            failure = self._error or explain(update.get("agent_result") or "", reason)
            self._link.turn_ended(Ending.FAILED, *failure, turn=prompt)
        else:
            self._link.turn_ended(Ending.INTERRUPTED if reason == "cancelled" else Ending.COMPLETED, turn=prompt)
        self._error = None
        self._link.work("compaction", is_running=False)


def tokens_of(usage: Json) -> Tokens:
    """Of one response. Its `input_tokens` leave out what was read from the cache, or written to it."""
    cached, written = (usage.get(f"cache_{way}_input_tokens", 0) for way in ("read", "creation"))
    return Tokens(input=usage["input_tokens"] + cached + written, cached=cached, output=usage["output_tokens"])


def explain(text: str, kind: str) -> tuple[Cause, str]:
    status = int(found[1]) if (found := _STATUS.search(text)) else None
    words = _ADDRESS.sub("", text.partition("\n")[0])
    marked = (cause for (wanted, mark), cause in _MARKED.items() if status == wanted and mark in words.lower())
    return next(marked, None) or _CAUSES.get(kind) or Cause.of_status(status), words
