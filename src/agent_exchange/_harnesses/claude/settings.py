"""The person's Claude Code settings and its own state. AX reads them, and never writes them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def saved_settings(workspace: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for folder in dict.fromkeys([config_folder(), *(above / ".claude" for above in (workspace, *workspace.parents))]):
        for path in (folder / "settings.json", folder / "settings.local.json"):
            with suppress(OSError, ValueError, TypeError):  # a file that the harness cannot read has no effect
                yield path, dict(json.loads(path.read_bytes()))


def live_status() -> dict[str, Any]:
    """What `claude agents --json` would say of the Claude that started this process. Empty if that is not known."""
    try:
        return dict(json.loads((config_folder() / f"sessions/{os.getppid()}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def has_had_a_turn(conversation: str) -> bool:
    """Until it has, `--resume` refuses an id. Afterwards `--session-id` does."""
    return any(config_folder().glob(f"projects/*/{conversation}.jsonl"))
