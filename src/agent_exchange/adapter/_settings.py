"""Reading a harness's own settings."""

from typing import Any

from agent_exchange._protocol.errors import UsageError


def parse_settings(text: str, source: str) -> dict[str, Any]:
    """A JSON object that may have comments and trailing commas. `source` says where it is from, for the error."""
    if not text.strip():
        return {}
    import json5

    try:
        settings = json5.loads(text)
    except ValueError as error:
        raise UsageError(f"cannot read the settings in {source}: {error}") from error
    if not isinstance(settings, dict):
        raise UsageError(f"cannot read the settings in {source}: they must be a JSON object.")
    return settings
