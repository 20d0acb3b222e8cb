"""The settings with which an administrator, or the person, keeps AX out of Claude Code, which seldom says so."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments

from .framing import PREFIX
from .settings import Layer, config_folder, read_layers, saved_settings

FOLDER = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
PROFILES = Path("/Library/Managed Preferences")
_PROFILE = "com.anthropic.claudecode.plist"
_EVENT = "PermissionRequest"
_ASK = "Ask your administrator to"


def managed_settings() -> list[Layer]:
    """Those on this machine. Later ones win, and a macOS profile stands in place of the files."""
    for path in (PROFILES / os.environ.get("USER", "") / _PROFILE, PROFILES / _PROFILE):
        if os.path.isfile(path):
            import plistlib

            with suppress(OSError, ValueError, TypeError):
                return [(path, dict(plistlib.loads(path.read_bytes())))]
    return list(read_layers([FOLDER / "managed-settings.json", *sorted(FOLDER.glob("managed-settings.d/[!.]*.json"))]))


def organization_settings() -> list[Layer]:
    """Claude's copy of what it last fetched for a signed-in account. It may be out of date, so it stops no launch."""
    return list(read_layers([config_folder() / "remote-settings.json"]))


def own_settings(workspace: Path) -> list[Layer]:
    project = workspace.absolute() / ".claude"
    files = [config_folder() / "settings.json", project / "settings.json", project / "settings.local.json"]
    return list(read_layers(dict.fromkeys(files)))


def server_obstacles(managed: list[Layer], own: list[Layer]) -> Iterator[str]:
    """Why Claude would not load AX's MCP server."""
    if os.path.isfile(exclusive := FOLDER / "managed-mcp.json"):
        yield f"{exclusive} exists, so Claude Code loads no other MCP server. {_ASK} use allowedMcpServers instead."
    if path := _setter(managed, "disableSideloadFlags"):
        yield f"{path} sets disableSideloadFlags, so Claude Code refuses AX's server and hooks. {_ASK} remove that."
    for path, settings in managed + own:
        if any(entry.get("serverName") == "ax" for entry in _entries(settings, "deniedMcpServers")):
            yield f"{path} has ax in deniedMcpServers. {_remedy(path, managed, 'remove that entry')}"
    layers = managed if _setter(managed, "allowManagedMcpServersOnly") else managed + own
    lists = {path: _entries(settings, "allowedMcpServers") for path, settings in layers if _has_allowlist(settings)}
    by_command = [path for path, entries in lists.items() if any("serverCommand" in entry for entry in entries)]
    if by_command:
        # One such entry makes Claude go by the command alone, and AX's differs at each launch.
        remedy = _remedy(by_command[0], managed, "list the servers there by serverName, with one for ax")
        yield f"{by_command[0]} allows MCP servers by their command, which shuts out AX's. {remedy}"
    elif lists and not any(entry.get("serverName") == "ax" for entries in lists.values() for entry in entries):
        remedy = _remedy(path := next(iter(lists)), managed, 'add {"serverName": "ax"} to it')
        yield f"{path} sets allowedMcpServers, which leaves out AX's server. {remedy}"


def hook_obstacles(managed: list[Layer], own: list[Layer]) -> Iterator[str]:
    """Why Claude would not run AX's hooks. It can then send mail, but cannot be woken."""
    for key, layers in (("allowManagedHooksOnly", managed), ("disableAllHooks", own + managed)):
        if path := _setter(layers, key):
            remedy = _remedy(path, managed, "remove that setting")
            yield f"{path} sets {key}, and AX needs its own hooks to wake Claude Code. {remedy}"


def mail_obstacles(managed: list[Layer], workspace: Path) -> Iterator[str]:
    for path, settings in [*managed, *saved_settings(workspace)]:
        if (inbound := settings.get("crossSessionInbound")) in ("hold", "refuse"):
            remedy = _remedy(path, managed, "remove that setting")
            yield f'{path} sets crossSessionInbound to "{inbound}", which stops every wake. {remedy}'
        for rule in _denials(settings):
            if any(fnmatchcase(name, rule) for name in ("mcp__ax", f"{PREFIX}reply", f"{PREFIX}send_message")):
                remedy = _remedy(path, managed, "remove that rule")
                yield f"{path} denies {rule}, so Claude Code cannot answer. {remedy}"


def has_permission_hook(workspace: Path) -> bool:
    """Whether the settings or an installed plugin may answer a permission dialog."""
    layers = [*managed_settings(), *organization_settings(), *own_settings(workspace)]
    try:
        records = [record["plugins"] for _, record in read_layers([config_folder() / "plugins/installed_plugins.json"])]
        plugins = [Path(one["installPath"]) for record in records for scopes in record.values() for one in scopes]
    except (AttributeError, KeyError, TypeError):  # a form that AX does not know
        return True
    return _hook_permissions(layers, plugins)


def gives_permission_hook(arguments: Arguments) -> bool:
    """The same, for what is on the command line. What AX cannot read there may have one."""
    given = arguments.value("--settings") or "{}"
    is_inline = given.lstrip().startswith("{")
    plugins = [*map(Path, arguments.values("--plugin-dir"))]
    if arguments.find("--plugin-url") or not (is_inline or os.path.isfile(given)) or not all(map(Path.is_dir, plugins)):
        return True
    return _EVENT in given or _hook_permissions([] if is_inline else read_layers([Path(given)]), plugins)


def _hook_permissions(layers: Iterable[Layer], plugins: list[Path]) -> bool:
    files = [path for one in plugins for path in (one / ".claude-plugin/plugin.json", *one.glob("hooks/*.json"))]
    return any(_EVENT in str(settings.get("hooks")) for _, settings in [*layers, *read_layers(files)])


def _denials(settings: dict[str, Any]) -> list[str]:
    with suppress(KeyError, TypeError):
        return [rule for rule in settings["permissions"]["deny"] if isinstance(rule, str)]
    return []


def _setter(layers: list[Layer], key: str) -> Path | None:
    """The file that has the last word on a switch, if that turns it on."""
    return next((path if settings[key] else None for path, settings in reversed(layers) if key in settings), None)


def _has_allowlist(settings: dict[str, Any]) -> bool:
    return isinstance(settings.get("allowedMcpServers"), list)


def _entries(settings: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = settings.get(key)
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _remedy(path: Path, managed: Iterable[Layer], step: str) -> str:
    return f"{_ASK} {step}." if path in dict(managed) else f"{step[0].upper()}{step[1:]}."
