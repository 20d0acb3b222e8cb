"""What an agent's errors mean. The protocol has a code for a missing sign-in, and leaves all else to words."""

import json
import re

from agent_exchange._protocol.sessions import Cause

from .wire import Json

AUTH_REQUIRED = -32000

_STATUS = re.compile(r"\b[45]\d\d\b")
_COMPLAINT = re.compile(r"\b(?:status|code|error|HTTP)\W{0,4}[45]\d\d\b", re.IGNORECASE)
_BAD_KEY = re.compile(r"(?:incorrect|invalid|missing).{0,3}api.?key|unauthori[sz]ed|unauthenticated", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://\S+")  # a provider's address can hold a key


def words_of(error: Json) -> str:
    """An agent often puts the cause in `data`, under a message such as "Internal error"."""
    message, data = str(error.get("message") or ""), error.get("data") or ""
    if isinstance(data, dict):
        is_bare = message == "Internal error"
        data = data.get("details") or data.get("message") or (json.dumps(data, ensure_ascii=False) if is_bare else "")
    return (message if str(data) in message else f"{message}: {data}").removeprefix("Internal error: ")


def is_complaint(line: str) -> bool:
    """Whether this line of an agent's log tells of a failed HTTP request."""
    return bool(_COMPLAINT.search(line))


def failure_from(words: str) -> Json:
    words = _ADDRESS.sub("…", words)
    if found := _STATUS.search(words):
        return {"detail": words, "status": int(found[0])}
    return {"detail": words, "cause": Cause.SIGN_IN if _BAD_KEY.search(words) else None}


def failure_in(error: Json) -> Json:
    """Some agents give the provider's HTTP status as the code, and 500 for whatever has none."""
    failure, code = failure_from(words_of(error)), error.get("code")
    if code == AUTH_REQUIRED:
        return failure | {"cause": Cause.SIGN_IN}
    return failure | {"status": code} if code in range(400, 500) else failure
