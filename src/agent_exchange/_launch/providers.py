"""The variables that choose a model's provider or account. A peer that has other ones would quietly use another.

Their values are secrets. They are compared by short keyed digests, and only their names are ever shown.
"""

import os
import re
from collections.abc import Mapping

_PROVIDER = re.compile(
    r"(?:ANTHROPIC|OPENAI|AZURE_OPENAI|XAI)_\w+|AWS_(?:PROFILE|REGION|ACCESS_KEY_ID|BEARER_TOKEN_\w+)"
    r"|GOOGLE_(?:APPLICATION_CREDENTIALS|CLOUD_PROJECT)|(?i:(?:HTTPS?|ALL)_PROXY)"
    r"|\w+_(?:API_KEY|O?AUTH_TOKEN|BASE_URL|USE_BEDROCK|USE_VERTEX|USE_FOUNDRY)"
)
_MOST_NAMED = 12


def provider_digests(key: str, passed: list[str]) -> dict[str, str]:
    """Of this process's environment. `passed` are the names in `pass_env`."""
    if not (
        found := {name: value for name, value in os.environ.items() if name in passed or _PROVIDER.fullmatch(name)}
    ):
        return {}
    from hashlib import blake2s

    return {name: blake2s(os.fsencode(f"{key}{value}"), digest_size=4).hexdigest() for name, value in found.items()}


def word_differences(callers: Mapping[str, str], peers: Mapping[str, str] | None, passed: list[str]) -> str:
    """`peers` is None if its pane was too slow to say."""
    if not (
        names := sorted(name for name in {*callers, *(peers or ())} if callers.get(name) != (peers or {}).get(name))
    ):
        return ""
    listed = ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")
    if peers is None:
        return f"Its pane was slow to start, so it may lack the caller's {listed}, and use another provider or account."
    remedy = "The person can list them in `pass_env` under [spawn] in AX's config.toml, and launch the caller again."
    if set(names) <= set(passed):
        remedy = "They are in `pass_env`, but did not reach AX. Launch the caller again, or use its spawn_agent tool."
    return f"These variables differ from the caller's, so it may use another provider or account: {listed}. {remedy}"
