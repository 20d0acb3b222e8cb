"""What Qwen Code is launched with. Three of its inputs take one value each, so AX's go into a copy of the person's."""

import shlex
from pathlib import Path
from typing import Any

from agent_exchange.adapter import MESSAGING_TOOLS, SPAWN_TOOL, Arguments, Launch, Plan, UsageError, parse_settings

from . import PREFIX, settings

_EVENTS = "SessionStart UserPromptSubmit PreToolUse PermissionRequest Notification Stop StopFailure PostCompact".split()
_SHELL = "run_shell_command"
_EDITING_TOOLS = ("write_file", "edit", "notebook_edit")
_HOOK_SECONDS = 10


def plan(launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
    # Qwen Code passes a server's instructions on only with a typed prompt, and a peer may never get one.
    prompt = "\n\n".join(filter(None, [arguments.value("--append-system-prompt"), launch.instructions]))
    ours = [
        f"--append-system-prompt={prompt}",
        f"--mcp-config={launch.write('mcp.json', _servers(launch, arguments.value('--mcp-config')))}",
        *(f"--allowed-tools={PREFIX}{tool}" for tool in MESSAGING_TOOLS),
    ]
    if conversation:
        ours.append(f"{'--resume' if settings.has_had_a_turn(conversation) else '--session-id'}={conversation}")
    return Plan(
        [*ours, *arguments.without("--append-system-prompt", "--mcp-config").words],
        {settings.DEFAULTS_VARIABLE: str(launch.write("defaults.json", _defaults(launch)))},
        warnings=[*settings.obstacles(Path(launch.workspace))],
    )


def _servers(launch: Launch, given: str | None) -> dict[str, Any]:
    """`given` is JSON, or the path of a file with it."""
    if not given or given.lstrip().startswith("{"):
        theirs = parse_settings(given or "", "--mcp-config")
    elif Path(given).is_file():
        theirs = settings.read(Path(given))
    else:
        raise UsageError(f"--mcp-config needs JSON or a file, and there is no file {given}.")
    command, *rest = launch.bridge_command
    ax = {"command": command, "args": rest, "alwaysLoadTools": True}
    return {"mcpServers": theirs.get("mcpServers", theirs) | {"ax": ax}}


def _defaults(launch: Launch) -> dict[str, Any]:
    """The lowest layer of settings, whose hooks and rules add to the person's own."""
    defaults = settings.read(settings.defaults_file())
    hook = {"type": "command", "name": "ax", "command": shlex.join(launch.hook_command), "timeout": _HOOK_SECONDS}
    groups: dict[str, Any] = {event: {"hooks": [hook]} for event in _EVENTS}
    followed = (_SHELL, *_EDITING_TOOLS) if launch.watches_files else (_SHELL,)
    groups["PostToolUse"] = {"matcher": f"^({'|'.join(followed)})$", "hooks": [hook]}
    hooks = defaults.setdefault("hooks", {})
    for event, group in groups.items():
        # A launch from an agent's shell finds that agent's file here.
        theirs = [one for one in hooks.get(event, ()) if one.get("hooks", [{}])[0].get("name") != "ax"]
        hooks[event] = [*theirs, group]
    # In the stock mode, a model would otherwise decide whether the person is asked.
    defaults.setdefault("permissions", {}).setdefault("ask", []).append(PREFIX + SPAWN_TOOL)
    return defaults
