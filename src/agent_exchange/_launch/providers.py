"""The variables that choose a model's provider or account. A peer that has other ones would quietly use another.

Their values are secrets. They are compared by short salted digests, and only their names are ever shown.
"""

import os
import re
from collections.abc import Collection, Sequence
from typing import TypedDict

from agent_exchange.adapter import _registry

_PROVIDER = (
    r"(?:ANTHROPIC|OPENAI|AZURE_OPENAI|XAI)_\w+|AWS_(?:PROFILE|REGION|ACCESS_KEY_ID|BEARER_TOKEN_\w+)"
    r"|GOOGLE_(?:APPLICATION_CREDENTIALS|CLOUD_PROJECT)|(?i:(?:HTTPS?|ALL)_PROXY)"
    r"|\w+_USE_(?:BEDROCK|VERTEX|VERTEXAI|FOUNDRY)"
)
# Only theirs and the harnesses': a project has its own `_API_KEY`, which a peer has no need of.
_VENDORS = (
    "AI_GATEWAY|CEREBRAS|DASHSCOPE|DEEPSEEK|FIREWORKS|GOOGLE|GROQ|KIMI|MINIMAX|MISTRAL|MOONSHOT|OPENROUTER|TOGETHER|ZAI"
)
_ACCESS = r"\w*(?:API_KEY|AUTH_TOKEN|GITHUB_TOKEN|BASE_URL)|PROVIDER_\w+"
_MOST_NAMED = 12


class Providers(TypedDict):
    """A caller's variables, as its peer has to have them."""

    salt: str
    digests: dict[str, str]
    passed: list[str]  # the names in `pass_env`


def provider_digests(salt: str, passed: Sequence[str] = ()) -> dict[str, str]:
    """Of this process's environment."""
    owners = "|".join([_VENDORS, *(re.escape(name.upper()) for name in _registry.installed())])
    choosing = re.compile(f"{_PROVIDER}|(?:{owners})_(?:{_ACCESS})")
    found = {name: value for name, value in os.environ.items() if name in passed or choosing.fullmatch(name)}
    if not found:
        return {}
    from hashlib import blake2s

    return {name: blake2s(os.fsencode(salt + value), digest_size=4).hexdigest() for name, value in found.items()}


def refusal_here(callers: Providers, prefixes: Collection[str] = ()) -> str:
    """Why this process must not become the peer. Empty if it has the caller's provider. See `Harness.providers`."""
    theirs, ours = callers["digests"], provider_digests(callers["salt"], callers["passed"])
    names = sorted(name for name in {*theirs, *ours} if theirs.get(name) != ours.get(name))
    if prefixes:
        names = [name for name in names if name.startswith(tuple(prefixes)) or name.upper().endswith("_PROXY")]
    if not names:
        return ""
    listed = ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")
    remedy = "The person can list them in `pass_env` under [spawn] in AX's config.toml, and launch the caller again."
    if set(names) <= set(callers["passed"]):
        remedy = "They are in `pass_env`, but did not reach it. Launch the caller again, or use its spawn_agent."
    return (
        "The peer was not started, as it could use another provider or account than its caller. "
        f"These variables differ for it: {listed}. {remedy}"
    )
