"""Reading a harness's own settings."""

from contextlib import suppress
from pathlib import Path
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


def main_checkout(worktree: Path) -> Path | None:
    """Whose trust a worktree shares. Any folder can claim to be one, so the repository has to name it in turn."""
    with suppress(OSError, ValueError):
        entry = (worktree / (worktree / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        is_named = (entry / (entry / "gitdir").read_text().strip()).resolve() == worktree / ".git"
        if is_named and entry.parts[-3:-1] == (".git", "worktrees"):
            return entry.parents[2]
    return None
