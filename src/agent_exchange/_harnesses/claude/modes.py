"""Claude Code's permission mode. Each hook but the first names it, so until then it is worked out as Claude does."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments, Level

from . import policy
from .settings import config_folder, read_layers

MODE_FILE = "mode.json"

_BYPASS = "bypassPermissions"


def level_of(mode: str) -> Level:
    return {"plan": Level.CONFINED, _BYPASS: Level.UNGUARDED}.get(mode, Level.ORDINARY)


def starting_mode(arguments: Arguments) -> str:
    """Empty for Claude's own default."""
    layers = _permissions(arguments)
    asked = [_BYPASS if arguments.find("--dangerously-skip-permissions") else None]
    asked += [arguments.value("--permission-mode"), *(layer.get("defaultMode") for layer in reversed(layers))]
    may_bypass = all(layer.get("disableBypassPermissionsMode") != "disable" for layer in layers)
    return next((mode for mode in asked if isinstance(mode, str) and (may_bypass or mode != _BYPASS)), "")


def _permissions(arguments: Arguments) -> list[dict[str, Any]]:
    """Of each settings file that counts. Later ones win."""
    sources = arguments.value("--setting-sources")
    files = {
        "user": config_folder() / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    layers = []
    for source in (source for source in files if sources is None or source in sources):
        for _, settings in read_layers([files[source]]):
            layer = _section(settings)
            if source != "user" and layer.get("defaultMode") == _BYPASS:  # Claude lets no project ask for that
                del layer["defaultMode"]
            layers.append(layer)
    with suppress(OSError, ValueError):  # Claude itself says what is wrong with it
        given = arguments.value("--settings") or "{}"
        if (is_inline := given.lstrip().startswith("{")) or Path(given).is_file():  # a pipe can be read only once
            layers.append(_section(json.loads(given if is_inline else Path(given).read_bytes())))
    return layers + [_section(settings) for _, settings in policy.organization_settings() or policy.managed_settings()]


def _section(settings: object) -> dict[str, Any]:
    match settings:
        case {"permissions": dict(section)}:
            return section
    return {}
