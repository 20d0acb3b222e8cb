"""What the person has trusted. `claude -p` asks neither about a folder nor about its MCP servers, and runs both."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments, main_checkout

from .policy import own_settings
from .settings import read_layers

_PROJECT_FILES = (".claude", ".mcp.json", "CLAUDE.md", "AGENTS.md")


def restrictions(workspace: Path, arguments: Arguments) -> tuple[list[str], list[str]]:
    """The options that keep Claude from running what it would have asked about, and what to tell the person."""
    if arguments.find("--setting-sources"):  # the person has chosen
        return [], []
    if not (project := _trusted_project(workspace)):
        has_any = any((workspace / name).exists() for name in _PROJECT_FILES)
        warning = (
            f"you have not trusted {workspace} in Claude Code, so its settings, skills and CLAUDE.md are left out. "
            "Run `claude` there once, or pass it --setting-sources=user,project,local."
        )
        denials = [f"--disallowedTools={rule}" for rule in _denied_in(workspace)]
        return ["--setting-sources=user", *denials], [warning] if has_any else []
    if arguments.find("--strict-mcp-config") or not (servers := _unapproved_servers(workspace, project)):
        return [], []
    remark = f"you have not approved {', '.join(servers)} in .mcp.json"
    remedy = f"Run `claude` in {workspace} once, and answer its question."
    if arguments.find("--settings"):  # only the last one counts
        return ["--strict-mcp-config"], [f"{remark}, so only the servers of --mcp-config are started. {remedy}"]
    return [f"--settings={json.dumps({'disabledMcpjsonServers': servers})}"], [f"{remark}, so it is left out. {remedy}"]


def _denied_in(workspace: Path) -> Iterator[str]:
    """These rules need no trust, as they only restrict."""
    for _, settings in read_layers(workspace / ".claude" / name for name in ("settings.json", "settings.local.json")):
        match settings:
            case {"permissions": {"deny": [*rules]}}:
                yield from (rule for rule in rules if isinstance(rule, str) and "\0" not in rule)


def _trusted_project(workspace: Path) -> dict[str, Any]:
    """Claude's record of it. Trust in a folder covers those below it, but not another repository there."""
    folders = []
    for folder in (workspace, *workspace.parents):
        folders.append(folder)
        if (folder / ".git").exists():
            folders.append(main_checkout(folder) or folder)
            break
    state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    records = (saved.get("projects", {}).get(str(one), {}) for _, saved in read_layers([state]) for one in folders)
    return next((record for record in records if record.get("hasTrustDialogAccepted")), {})


def _unapproved_servers(workspace: Path, project: dict[str, Any]) -> list[str]:
    layers = [project, *(settings for _, settings in own_settings(workspace))]
    if any(layer.get("enableAllProjectMcpServers") for layer in layers):
        return []
    lists = (layer.get(key, ()) for layer in layers for key in ("enabledMcpjsonServers", "disabledMcpjsonServers"))
    answered = {name for names in lists for name in names}
    files = read_layers(folder / ".mcp.json" for folder in (workspace, *workspace.parents))
    named = {name for _, file in files for name in file.get("mcpServers") or ()}
    return sorted(named - answered - {"ax"})  # AX's own takes the place of that one
