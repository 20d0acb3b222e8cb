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
    followed = (_SHELL, *_EDITING_TOOLS) if launch.watches_files else (_SHELL,)
    ours = _with_ax(launch, arguments, dict.fromkeys(_EVENTS, "") | {"PostToolUse": f"^({'|'.join(followed)})$"})
    flag = "--resume" if conversation and settings.has_had_a_turn(conversation) else "--session-id"
    resume = [f"{flag}={conversation}"] if conversation else []
    return Plan([*resume, *ours.arguments], ours.environment, warnings=[*settings.obstacles(Path(launch.workspace))])


def headless_plan(launch: Launch, arguments: Arguments) -> Plan:
    """The one hook keeps subagents from AX's tools, and a spawn from going unasked."""
    ours = _with_ax(launch, arguments, {"PreToolUse": f"^{PREFIX}"})
    return Plan(["--acp", *ours.arguments], ours.environment)


def _with_ax(launch: Launch, arguments: Arguments, matchers: dict[str, str]) -> Plan:
    """`matchers` has each event that is to run AX's hook, with any pattern for its tools."""
    # Qwen Code passes a server's instructions on only with a typed prompt, and a peer may never get one.
    prompt = "\n\n".join(filter(None, [arguments.value("--append-system-prompt"), launch.instructions]))
    ours = [
        f"--append-system-prompt={prompt}",
        f"--mcp-config={launch.write('mcp.json', _servers(launch, arguments.value('--mcp-config')))}",
        *(f"--allowed-tools={PREFIX}{tool}" for tool in MESSAGING_TOOLS),
    ]
    return Plan(
        [*ours, *arguments.without("--append-system-prompt", "--mcp-config").words],
        {settings.DEFAULTS_VARIABLE: str(launch.write("defaults.json", _defaults(launch, matchers)))},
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


def _defaults(launch: Launch, matchers: dict[str, str]) -> dict[str, Any]:
    """The lowest layer of settings, whose hooks and rules add to the person's own."""
    defaults = settings.read(settings.defaults_file())
    hook = {"type": "command", "name": "ax", "command": shlex.join(launch.hook_command), "timeout": _HOOK_SECONDS}
    hooks = defaults.setdefault("hooks", {})
    for event, matcher in matchers.items():
        group = {"hooks": [hook], **({"matcher": matcher} if matcher else {})}
        # A launch from an agent's shell finds that agent's file here.
        theirs = [one for one in hooks.get(event, ()) if one.get("hooks", [{}])[0].get("name") != "ax"]
        hooks[event] = [*theirs, group]
    # In the stock mode, a model would otherwise decide whether the person is asked.
    defaults.setdefault("permissions", {}).setdefault("ask", []).append(PREFIX + SPAWN_TOOL)
    return defaults
