"""The two variables that add AX to OpenCode for one launch, merged with whatever the person has in them."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_exchange.adapter import MESSAGING_TOOLS, SPAWN_TOOL, Launch, parse_settings

from .product import Product

Json = dict[str, Any]


def environment(product: Product, launch: Launch, plugin: Path) -> dict[str, str]:
    content, tui = product.variable("CONFIG_CONTENT"), product.variable("TUI_CONFIG")
    config = config_with_ax(product, launch)
    tui_config = _tui_config(launch, plugin, Path(os.environ.get(tui, "")).absolute())
    return {content: json.dumps(config), tui: str(launch.write("tui.json", tui_config))}


def config_with_ax(product: Product, launch: Launch) -> Json:
    content = product.variable("CONFIG_CONTENT")
    config = parse_settings(os.environ.get(content, ""), content)
    layers = [*(layer for _, layer in _saved_layers(product, Path(launch.workspace))), config]
    server = {"type": "local", "command": launch.bridge_command}
    # Subagents are denied these tools. This list replaces the person's own, so it has to hold theirs too.
    theirs = [tool for layer in layers for tool in layer.get("experimental", {}).get("primary_tools", ())]
    merged = config | {
        "mcp": config.get("mcp", {}) | {"ax": server},
        "permission": _permissions(config) | _our_rules(layers),
        "experimental": config.get("experimental", {}) | {"primary_tools": [*dict.fromkeys([*theirs, "ax_*"])]},
    }
    for name in product.asking_agents:
        own = [layer.get("agent", {}).get(name, {}) for layer in layers]
        agent = own[-1] | {"permission": _permissions(own[-1]) | _our_rules([*layers, *own])}
        merged["agent"] = merged.get("agent", {}) | {name: agent}
    return merged


def _our_rules(layers: list[Json]) -> dict[str, str]:
    """AX's entries land last and would win. So a tool that the person denies, or has a rule for, gets none."""
    rules = [rule for layer in layers for rule in _rules(layer)]
    wanted = dict.fromkeys(MESSAGING_TOOLS, "allow") | {SPAWN_TOOL: "ask"}
    return {
        f"ax_{tool}": action
        for tool, action in wanted.items()
        if not any(fnmatchcase(f"ax_{tool}", key) and (denied or key.startswith("ax")) for key, denied in rules)
    }


def denying_file(product: Product, tool: str, workspace: Path) -> Path | None:
    """The last rule that matches decides."""
    rules = [(path, *rule) for path, layer in _saved_layers(product, workspace) for rule in _rules(layer)]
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


def _saved_layers(product: Product, workspace: Path) -> Iterator[tuple[Path, Json]]:
    """Later ones win."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / product.folder
    above = [*reversed(workspace.parents), workspace]
    folders = [settings, *above]
    folders += [folder / name for folder in (*above, Path.home()) for name in product.project_folders]
    folders += [Path(folder)] if (folder := os.environ.get(product.variable("CONFIG_DIR"))) else []
    files = [folder / f"{stem}.{end}" for folder in folders for stem in product.file_stems for end in ("json", "jsonc")]
    for path in (settings / "config.json", *files, Path(os.environ.get(product.variable("CONFIG"), ""))):
        # The parser is slow, and most files have nothing to say about this.
        if path.is_file() and re.search(r'"(permission|tools|primary_tools)"', text := _read(path)):
            yield path, parse_settings(text, str(path))


def _tui_config(launch: Launch, plugin: Path, path: Path) -> Json:
    """`path` is the person's own file. It moves to another folder, so its relative paths become absolute."""
    if not path.is_file() or launch.is_another_launchs(path):
        return {"plugin": [plugin.as_uri()]}

    def located(spec: str) -> str:
        return spec if spec.startswith(("~", "{", "file:")) else os.path.normpath(path.parent / spec)

    def located_plugin(entry: str | list[Any]) -> str | list[Any]:
        if isinstance(entry, list):
            return [located_plugin(entry[0]), *entry[1:]]
        return Path(located(entry)).as_uri() if entry.startswith(".") else entry

    text = re.sub(r"(?<=\{file:)[^}]+", lambda found: json.dumps(located(found[0]))[1:-1], _read(path))
    config = parse_settings(text, str(path))
    config = {**config.pop("tui", {}), **config}
    sounds = config.get("attention", {}).get("sounds", {})
    sounds.update({event: located(sound) for event, sound in sounds.items()})
    return config | {"plugin": [*map(located_plugin, config.get("plugin", [])), plugin.as_uri()]}


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")
