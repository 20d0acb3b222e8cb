"""Why a turn of Claude Code's failed, from the `error` and the words of its StopFailure hook."""

import re

from agent_exchange.adapter import Cause

_CAUSES = {
    "rate_limit": Cause.RATE_LIMIT,
    "authentication_failed": Cause.SIGN_IN,
    "oauth_org_not_allowed": Cause.SIGN_IN,
    "verification_required": Cause.SIGN_IN,
    "cloud_credential_error": Cause.SIGN_IN,
    "billing_error": Cause.BILLING,
    "account_on_hold": Cause.BILLING,
    "model_not_found": Cause.MODEL,
}
# Only Claude's own words tell these from the others that have the same `error`.
_BY_WORDS = (
    ("rate_limit", r"^You.(ve (hit|reached) your|re out of)", Cause.USAGE_LIMIT),
    ("invalid_request", r"^Prompt is too long|^Request too large", Cause.CONTEXT),
    ("invalid_request", r"anthropic\.com/legal/aup", Cause.POLICY),
)


def cause_of(error: str, words: str) -> Cause:
    told = (cause for kind, pattern, cause in _BY_WORDS if kind == error and re.search(pattern, words))
    return next(told, _CAUSES.get(error, Cause.PROVIDER))
