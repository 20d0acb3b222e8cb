"""What AX has to know of the person's Grok settings, so that it never loosens them."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments, UsageError

_CLAUDE_POLICY = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
PROFILES = Path("/Library/Managed Preferences")


def grok_home() -> Path:
    return Path(os.environ.get("GROK_HOME") or Path.home() / ".grok").absolute()


def session_folder(home: Path, session: str) -> Path | None:
    return next(home.glob(f"sessions/*/{escape(session)}"), None)


def session_facts(home: Path, session: str) -> dict[str, Any]:
    """What Grok notes about a saved session, such as its title and its length. Empty if that is unknown."""
    for summary in home.glob(f"sessions/*/{escape(session)}/summary.json"):
        with suppress(OSError, ValueError):
            return dict(json.loads(summary.read_bytes()))
    return {}


def is_planning(home: Path, session: str) -> bool:
    """Grok announces a change to or from Plan mode, but no call says whether a session is in it already."""
    for path in home.glob(f"sessions/*/{escape(session)}/plan_mode.json"):
        with suppress(OSError, ValueError):
            return json.loads(path.read_bytes()).get("state") in ("Pending", "Active")
    return False


def chosen_sandbox(arguments: Arguments) -> str:
    """In words, and empty if there is none."""
    sources = {str(path): layer.get("sandbox", {}).get("profile") for path, layer in _layers(_machine_files())}
    sources |= {"GROK_SANDBOX": os.environ.get("GROK_SANDBOX"), "--sandbox": arguments.value("--sandbox")}
    source, profile = next((item for item in reversed(sources.items()) if item[1]), ("", "off"))
    return "" if profile == "off" else f"the sandbox profile {profile!r} (from {source})"


def refuse_sandbox(arguments: Arguments) -> None:
    if sandbox := chosen_sandbox(arguments):
        raise UsageError(
            f"{sandbox} cannot be used with AX: in a sandbox Grok runs without a leader, and so cannot be woken."
        )


def sandbox_refusal(home: Path, session: str, name: str) -> str:
    """Grok restores the sandbox with which a session began, and will not change it."""
    if (profile := session_facts(home, session).get("sandbox_profile") or "off") == "off":
        return ""
    return (
        f"Grok keeps session {session} in the sandbox {profile!r}, where it has no leader and cannot be woken. "
        f"Choose another session, or start afresh with `ax grok -name {name} --new`."
    )


def open_sessions(home: Path) -> list[dict[str, Any]]:
    try:
        return list(json.loads((home / "active_sessions.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return []


def device_profile() -> Path | None:
    """An administrator's settings on macOS. AX cannot read the rules in them."""
    places = (PROFILES / os.environ.get("USER", ""), PROFILES)
    return next(filter(os.path.exists, (place / "ai.x.grok.plist" for place in places)), None)


def rule_files(workspace: Path) -> list[Path]:
    """Grok also obeys the rules in Claude Code's settings, managed ones included."""
    above = (workspace, *workspace.parents)
    shared = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()
    borrowed = [shared, *(folder / ".claude" for folder in above)]
    return [
        *_machine_files(),
        *(folder / ".grok/config.toml" for folder in above),
        *(folder / name for folder in borrowed for name in ("settings.json", "settings.local.json")),
        Path(_CLAUDE_POLICY, "managed-settings.json"),
    ]


def asks_for(tools: list[str], files: list[Path]) -> list[str]:
    """Those that an `ask` rule covers. Grok's request does not say that a rule caused it."""
    own = _layers([file for file in files if file.suffix == ".toml"])
    permissions = [layer.get("permission", {}) for _, layer in own]
    permissions += _borrowed_permissions([file for file in files if file.suffix == ".json"])
    patterns = [pattern for permission in permissions for pattern in _ask_patterns(permission)]
    return [tool for tool in tools if any(fnmatchcase(tool, pattern) for pattern in patterns)]


def _borrowed_permissions(files: list[Path]) -> Iterator[dict[str, Any]]:
    for file in files:
        with suppress(OSError, ValueError, TypeError, KeyError):  # a file that Grok cannot read has no effect
            yield dict(json.loads(file.read_bytes())["permissions"])


def _ask_patterns(permission: dict[str, Any]) -> Iterator[str]:
    for rule in permission.get("ask") or ():
        if found := re.fullmatch(r"\*|MCPTool(?:\((.*)\))?|mcp__(.*)", str(rule).strip()):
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
