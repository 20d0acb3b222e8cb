"""What outlives a turn of Qwen Code's. Its Stop hook lists the subagents, and each command has a status file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Link


class Background:
    def __init__(self) -> None:
        self._status_files: list[Path] = []

    def take(self, event: dict[str, Any], link: Link) -> None:
        """The end of either starts a turn, whose own Stop comes here."""
        if "status_file" in event:
            self._status_files.append(Path(event["status_file"]))
        elif event["hook_event_name"] == "Stop":
            self._status_files = [path for path in self._status_files if _is_running(path)]
            has_subagent = any(task["status"] == "running" for task in event.get("background_tasks", ()))
            link.show(background=has_subagent or bool(self._status_files))


def _is_running(status_file: Path) -> bool:
    with suppress(OSError, ValueError):
        return bool(json.loads(status_file.read_bytes()).get("status") == "running")
    return False
