"""The two variables that add AX to OpenCode for one launch, merged with whatever the person has in them."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_exchange.adapter import MESSAGING_TOOLS, SPAWN_TOOL, Launch, UsageError

Json = dict[str, Any]

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_TUI = "OPENCODE_TUI_CONFIG"


def environment(launch: Launch, plugin: Path) -> dict[str, str]:
    return {_CONTENT: json.dumps(_config(launch)), _TUI: str(launch.write("tui.json", _tui_config(launch, plugin)))}


def _config(launch: Launch) -> Json:
    config = _parse(os.environ.get(_CONTENT, ""), _CONTENT)
    layers = [*(layer for _, layer in _saved_layers(Path(launch.workspace))), config]
    rules = [rule for layer in layers for rule in _rules(layer)]
    wanted = dict.fromkeys(MESSAGING_TOOLS, "allow") | {SPAWN_TOOL: "ask"}
    # AX's entries land last and would win. So a tool that the person denies, or has a rule for, gets none.
    ours = {
        f"ax_{tool}": action
        for tool, action in wanted.items()
        if not any(fnmatchcase(f"ax_{tool}", key) and (denied or key.startswith("ax")) for key, denied in rules)
    }
    server = {"type": "local", "command": launch.bridge_command}
    # Subagents are denied these tools. This list replaces the person's own, so it has to hold theirs too.
    theirs = [tool for layer in layers for tool in layer.get("experimental", {}).get("primary_tools", ())]
    return config | {
        "mcp": config.get("mcp", {}) | {"ax": server},
        "permission": _permissions(config) | ours,
        "experimental": config.get("experimental", {}) | {"primary_tools": [*dict.fromkeys([*theirs, "ax_*"])]},
    }


def denying_file(tool: str, workspace: Path) -> Path | None:
    """The last rule that matches decides."""
    rules = [(path, *rule) for path, layer in _saved_layers(workspace) for rule in _rules(layer)]
    return next((path if denied else None for path, key, denied in reversed(rules) if fnmatchcase(tool, key)), None)


def _permissions(layer: Json) -> Json:
    permission = layer.get("permission", {})
    return {"*": permission} if isinstance(permission, str) else dict(permission)


def _rules(layer: Json) -> Iterator[tuple[str, bool]]:
    """Each pattern of tool names, and whether it denies."""
    for key, enabled in layer.get("tools", {}).items():
        yield key, not enabled
    for key, action in _permissions(layer).items():
        yield key, "deny" in (action.values() if isinstance(action, dict) else [action])


def _saved_layers(workspace: Path) -> Iterator[tuple[Path, Json]]:
    """Later ones win."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    above = [*reversed(workspace.parents), workspace]
    folders = [settings, *above, *(folder / ".opencode" for folder in (*above, Path.home()))]
    folders += [Path(folder)] if (folder := os.environ.get("OPENCODE_CONFIG_DIR")) else []
    files = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
    for path in (settings / "config.json", *files, Path(os.environ.get("OPENCODE_CONFIG", ""))):
        # The parser is slow, and most files have nothing to say about this.
        if path.is_file() and re.search(r'"(permission|tools|primary_tools)"', text := _read(path)):
            yield path, _parse(text, str(path))


def _tui_config(launch: Launch, plugin: Path) -> Json:
    """The person's own file moves to another folder, so its relative paths become absolute."""
    path = Path(os.environ.get(_TUI, "")).absolute()
    if not path.is_file() or path.parent.parent == launch.folder.parent:  # that of an agent whose shell this is
        return {"plugin": [plugin.as_uri()]}

    def located(spec: str) -> str:
        return spec if spec.startswith(("~", "{", "file:")) else os.path.normpath(path.parent / spec)

    def located_plugin(entry: str | list[Any]) -> str | list[Any]:
        if isinstance(entry, list):
            return [located_plugin(entry[0]), *entry[1:]]
        return Path(located(entry)).as_uri() if entry.startswith(".") else entry

    text = re.sub(r"(?<=\{file:)[^}]+", lambda found: json.dumps(located(found[0]))[1:-1], _read(path))
    config = _parse(text, str(path))
    config = {**config.pop("tui", {}), **config}
    sounds = config.get("attention", {}).get("sounds", {})
    sounds.update({event: located(sound) for event, sound in sounds.items()})
    return config | {"plugin": [*map(located_plugin, config.get("plugin", [])), plugin.as_uri()]}


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")


def _parse(text: str, source: str) -> Json:
    if not text.strip():
        return {}
    import json5

    try:
        return dict(json5.loads(text))
    except (ValueError, TypeError) as error:
        raise UsageError(f"cannot read OpenCode's settings in {source}: {error}") from error
