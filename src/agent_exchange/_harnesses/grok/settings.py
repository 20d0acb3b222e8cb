"""What AX has to know of the person's Grok settings, so that it never loosens them."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments, UsageError


def grok_home() -> Path:
    return Path(os.environ.get("GROK_HOME") or Path.home() / ".grok").absolute()


def session_facts(home: Path, session: str) -> dict[str, Any]:
    """What Grok notes about a saved session, such as its title and its length. Empty if that is unknown."""
    for summary in home.glob(f"sessions/*/{session}/summary.json"):
        with suppress(OSError, ValueError):
            return dict(json.loads(summary.read_bytes()))
    return {}


def refuse_sandbox(arguments: Arguments) -> None:
    sources = {str(path): layer.get("sandbox", {}).get("profile") for path, layer in _layers(_machine_files())}
    sources |= {"GROK_SANDBOX": os.environ.get("GROK_SANDBOX"), "--sandbox": arguments.value("--sandbox")}
    source, profile = next((item for item in reversed(sources.items()) if item[1]), ("", "off"))
    if profile != "off":
        raise UsageError(
            f"the sandbox profile {profile!r} (from {source}) cannot be used with AX: "
            "in a sandbox Grok runs without a leader, and so cannot be woken."
        )


def asks_for(tools: list[str], workspace: Path) -> list[str]:
    """Those that an `ask` rule covers. Grok's request does not say that a rule caused it."""
    files = [*_machine_files(), *(folder / ".grok/config.toml" for folder in (workspace, *workspace.parents))]
    permissions = [layer.get("permission", {}) for _, layer in _layers(files)]
    permissions += _borrowed_permissions(workspace)
    patterns = [pattern for permission in permissions for pattern in _ask_patterns(permission)]
    return [tool for tool in tools if any(fnmatchcase(tool, pattern) for pattern in patterns)]


def _borrowed_permissions(workspace: Path) -> Iterator[dict[str, Any]]:
    """Grok also obeys the rules that it finds in `.claude` folders."""
    shared = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    for folder in (shared, *(above / ".claude" for above in (workspace, *workspace.parents))):
        for name in ("settings.json", "settings.local.json"):
            with suppress(OSError, ValueError, TypeError, KeyError):  # a file that Grok cannot read has no effect
                yield dict(json.loads((folder / name).read_bytes())["permissions"])


def _ask_patterns(permission: dict[str, Any]) -> Iterator[str]:
    for rule in permission.get("ask", ()):
        if found := re.fullmatch(r"\*|MCPTool(?:\((.*)\))?|mcp__(.*)", rule.strip()):
            pattern = found[1] or found[2] or "*"
            yield from (pattern, f"{pattern}__*")
    for rule in permission.get("rules", ()):
        if rule.get("action") == "ask" and rule.get("tool", "any") in ("any", "mcp"):
            yield rule.get("pattern", "*")


def _machine_files() -> list[Path]:
    """Later ones win."""
    system, home = Path("/etc/grok"), grok_home()
    managed, required = "managed_config.toml", "requirements.toml"
    return [system / managed, home / managed, home / "config.toml", home / required, system / required]


def _layers(files: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in filter(Path.is_file, files):
        try:
            yield path, tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read Grok's settings in {path}: {error}") from error
