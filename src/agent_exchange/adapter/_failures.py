"""What a provider's error means, for a harness that works with any provider and passes its words on."""

import re
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from agent_exchange._protocol.messages import LASTING_FAILURES
from agent_exchange._protocol.sessions import Cause

# The first that matches counts. The words for a limit often go on to advise paying.
_WORDS = (
    (Cause.USAGE_LIMIT, r"usage.?(limit|exceeded)"),
    (Cause.BILLING, r"insufficient_quota|exceeded your current quota"),
    (Cause.RATE_LIMIT, r"rate.?limit|too many requests|quota"),
    (Cause.BILLING, r"\b(balance|billing|credits?|payment)\b"),
    (Cause.CONTEXT, r"context.(length|window)|prompt is too long"),
    (Cause.POLICY, r"(cyber|content|usage).polic|content.filter"),
    (Cause.MODEL, r"\bmodel.{0,80}(not.found|does not exist)|not_found_error.{0,20}model"),
)
_RESET_TIME = re.compile(r'"resets_at": ?(\d+)')
_RESET_MINUTES = re.compile(r"Try again in ~(\d+) min")


def explain(failure: Mapping[str, Any], *, is_retried: bool) -> tuple[Cause, str, float]:
    """The cause, the words and the time of the reset, if any, for a `Failure` of `ax-link.mjs`."""
    detail = failure.get("detail") or ""
    words = f"{detail}\n{failure.get('body') or ''}"
    cause = Cause(failure.get("cause") or _cause_of(failure.get("status") or 0, words, is_retried))
    return cause, detail, failure.get("resets_at") or _reset_in(words)


def _cause_of(status: int, words: str, is_retried: bool) -> Cause:
    by_status = Cause.of_status(status)
    if by_status in (Cause.SIGN_IN, Cause.BILLING):
        return by_status
    may_pass = is_retried or by_status is Cause.RATE_LIMIT or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    named = (cause for cause, pattern in _WORDS if re.search(pattern, words, re.IGNORECASE))
    return next((cause for cause in named if not (may_pass and cause in LASTING_FAILURES)), by_status)


def _reset_in(words: str) -> float:
    if found := _RESET_TIME.search(words):
        return float(found[1])
    return time.time() + 60 * int(found[1]) if (found := _RESET_MINUTES.search(words)) else 0
