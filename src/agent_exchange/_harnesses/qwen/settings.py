"""Reading Qwen Code's own settings."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_exchange.adapter import parse_settings

DEFAULTS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"

_SYSTEM_FOLDER = Path("/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code")
_STOPS_WAKES = {
    ("disableAllHooks",): (True,),
    ("agents", "crossSessionMessaging"): (False,),
    ("agents", "crossSessionInbound"): ("hold", "refuse"),
}


def _home() -> Path:
    return Path(os.environ.get("QWEN_HOME") or "~/.qwen").expanduser()


def _system_file() -> Path:
    return Path(os.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_FOLDER / "settings.json")


def defaults_file() -> Path:
    return Path(os.environ.get(DEFAULTS_VARIABLE) or _system_file().with_name("system-defaults.json"))


def read(path: Path) -> dict[str, Any]:
    return parse_settings(path.read_text("utf-8-sig", errors="replace"), str(path)) if path.is_file() else {}


def obstacles(workspace: Path) -> Iterator[str]:
    """Of the files that have a setting, the last decides."""
    paths = (defaults_file(), _home() / "settings.json", workspace / ".qwen/settings.json", _system_file())
    layers = {path: read(path) for path in paths}
    for (*sections, key), values in _STOPS_WAKES.items():
        holders = {path: layer.get(sections[0], {}) if sections else layer for path, layer in layers.items()}
        deciding = next((path for path in reversed(holders) if key in holders[path]), None)
        if deciding and holders[deciding][key] in values:
            yield f"`{key}` in {deciding} keeps AX from waking Qwen Code. Remove it, and launch the agent again."


def has_had_a_turn(conversation: str) -> bool:
    """Qwen Code saves a conversation at its first prompt, and cannot resume it before."""
    folder = Path(os.environ.get("QWEN_RUNTIME_DIR") or _home()).expanduser()
    return any(folder.glob(f"projects/*/chats/{conversation}.jsonl"))
