"""Why a Codex turn failed. The cause comes from the error's code or HTTP status, never from its wording."""

import json
from contextlib import suppress

from agent_exchange.adapter import Cause
from agent_exchange.adapter.rpc import Json

_CAUSES = {
    "rateLimitExceeded": Cause.RATE_LIMIT,
    "usageLimitExceeded": Cause.USAGE_LIMIT,
    "unauthorized": Cause.SIGN_IN,
    "apiKeySpendLimitExceeded": Cause.BILLING,
    "projectSpendLimitExceeded": Cause.BILLING,
    "organizationSpendLimitExceeded": Cause.BILLING,
    "cyberPolicy": Cause.POLICY,
    "bioPolicy": Cause.POLICY,
    "misalignmentPolicyViolation": Cause.POLICY,
    "tooManyDenials": Cause.POLICY,
    "contextWindowExceeded": Cause.CONTEXT,
    "sessionBudgetExceeded": Cause.CONTEXT,  # only a new conversation has a new budget
    "modelNotFound": Cause.MODEL,
    "inferenceHookDenied": Cause.HOOK,
}


def explain(error: Json) -> tuple[Cause, str]:
    return _cause(error.get("codexErrorInfo")), _words(error.get("message", ""))


def explain_retry(error: Json) -> tuple[Cause, str]:
    """The message of an error that is to be retried only counts the attempts."""
    return explain(error | {"message": error.get("additionalDetails") or error["message"]})


def reset_time(limits: Json) -> float:
    """When the last of a plan's full windows ends, or 0."""
    windows = filter(None, (limits.get("primary"), limits.get("secondary")))
    return max((window["resetsAt"] or 0 for window in windows if window["usedPercent"] >= 100), default=0)


def _cause(info: str | Json | None) -> Cause:
    """`info` is a code, or a code with its facts."""
    if not isinstance(info, dict):
        return _CAUSES.get(info or "", Cause.PROVIDER)
    code, facts = next(iter(info.items()), ("", None))
    return _CAUSES.get(code) or Cause.of_status(facts.get("httpStatusCode") if isinstance(facts, dict) else None)


def _words(message: str) -> str:
    with suppress(ValueError, TypeError, KeyError):  # for a 400, Codex passes on the provider's whole answer
        return str(json.loads(message)["error"]["message"])
    return message.partition(", url: ")[0]  # a provider's address can hold a key
