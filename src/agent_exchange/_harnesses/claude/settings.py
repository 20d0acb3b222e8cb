"""The person's Claude Code settings and its own state. AX reads them, and never writes them."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Layer = tuple[Path, dict[str, Any]]


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def read_layers(files: Iterable[Path]) -> Iterator[Layer]:
    for path in files:
        with suppress(OSError, ValueError, TypeError):  # a file that the harness cannot read has no effect
            yield path, dict(json.loads(path.read_bytes()))


def saved_settings(workspace: Path) -> Iterator[Layer]:
    for folder in dict.fromkeys([config_folder(), *(above / ".claude" for above in (workspace, *workspace.parents))]):
        yield from read_layers([folder / "settings.json", folder / "settings.local.json"])


def live_status() -> dict[str, Any]:
    """What `claude agents --json` would say of the Claude that started this process. Empty if that is not known."""
    try:
        return dict(json.loads((config_folder() / f"sessions/{os.getppid()}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def has_had_a_turn(conversation: str) -> bool:
    """Until it has, `--resume` refuses an id. Afterwards `--session-id` does."""
    return any(config_folder().glob(f"projects/*/{conversation}.jsonl"))
