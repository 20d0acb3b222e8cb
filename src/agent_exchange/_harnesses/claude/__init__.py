"""Claude Code: the bridge posts each message to the session's inbox socket, and hooks bring the receipt."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_exchange.adapter import (
    MESSAGING_TOOLS,
    Arguments,
    Command,
    Harness,
    Intent,
    Launch,
    Link,
    Plan,
    Session,
    UsageError,
)

from . import meter, policy
from .framing import PREFIX
from .modes import MODE_FILE, starting_mode
from .session import EDIT_FIELDS, GIVEN_HOOKS_FILE, HOOKS, ROUTE_VARIABLE, ClaudeSession
from .settings import has_had_a_turn

_CHOOSES_CONVERSATION = ("-c", "--continue", "-r", "--resume", "--session-id", "--from-pr", "--teleport")
_ELSEWHERE = "the session would not run in this terminal."
_REFUSED = {
    "--bare": "it turns off the hooks and the inbox that a wake needs.",
    "--safe-mode": "it turns off hooks and MCP servers.",
    **dict.fromkeys(("--bg", "--background", "--cloud", "--environment", "--desktop", "--tmux"), _ELSEWHERE),
}
_DIALOG_SECONDS = 7 * 24 * 3600
_HOOK_FIELDS = ("hook_event_name", "session_id", "prompt_id", "permission_mode", "agent_id")


class Claude(Harness):
    title = "Claude Code"
    command = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    oldest = "2.1.228"
    tested = "2.1.358"
    route = "its inbox socket"

    valued = frozenset(
        """--add-dir --agent --agents --allowedTools --allowed-tools --append-system-prompt --autocompact --betas
        --debug-file --disallowedTools --disallowed-tools --effort --environment --fallback-model --file --json-schema
        --mcp-config --model --permission-mode --permission-prompts --plugin-dir --plugin-url --session-id --settings
        --setting-sources --system-prompt --system-prompt-snapshot --tools --input-format --output-format
        --max-budget-usd --remote-control-session-name-prefix -n --name --append-system-prompt-file
        --system-prompt-file --managed-settings --max-turns --teammate-mode""".split()
    )
    optional = frozenset(
        """-d --debug -r --resume -w --worktree --from-pr --teleport --remote-control --prompt-suggestions
        --cloud""".split()
    )
    variadic = frozenset(
        """--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file --mcp-config
        --tools""".split()
    )
    switches = frozenset(
        """--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --brief --chrome -c --continue
        --dangerously-skip-permissions --disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session
        --forward-subagent-text --ide --include-hook-events --include-partial-messages --no-chrome
        --no-session-persistence --replay-user-messages --restricted --strict-mcp-config --verbose""".split()
    )
    confidential = ("--plugin-url",)
    unrestricting = frozenset(
        """--add-dir --allow-dangerously-skip-permissions --allowedTools --allowed-tools --chrome -d --debug
        --debug-file --dangerously-skip-permissions --effort --fallback-model --model
        --permission-mode=bypassPermissions --remote-control --verbose""".split()
    )
    rivals = (("--permission-mode", "--dangerously-skip-permissions"), ("--disallowedTools", "--disallowed-tools"))
    once_only = ("-w", "--worktree", "--fork-session", "--file", "-n", "--name")
    passthrough = frozenset(
        """-h --help -v --version -p --print accept-program agents attach auth auto-mode doctor gateway import install
        kill logs mcp plugin plugins purge respawn rm setup-token stop ultrareview update upgrade""".split()
    )
    settings_variables = ("CLAUDE_CONFIG_DIR", ROUTE_VARIABLE)
    providers = ("ANTHROPIC_", "CLAUDE_", "AWS_", "GOOGLE_APPLICATION_", "GOOGLE_CLOUD_")
    resumes_elsewhere = True
    result_bytes = 45_000
    wakes_from_bridge = True
    bridge_remedy = "Claude Code does not restart an MCP server: type `/mcp reconnect ax` in it."
    commands = (Command.INTERRUPT,)
    headless = f"{__name__}.headless:HeadlessClaude"

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if (route := os.environ.get(ROUTE_VARIABLE) or "inbox") not in ("inbox", "channel"):
            raise UsageError(f'{ROUTE_VARIABLE} is {route!r}. Set it to "inbox" or "channel".')
        # With these flags, AX cannot tell which of the person's own settings count.
        own = [] if arguments.find("--settings", "--setting-sources") else policy.own_settings(Path("."))
        if not policy.organization_settings() and (found := [*policy.server_obstacles(policy.managed_settings(), own)]):
            raise UsageError("\n".join(found))
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION))

    def may_store(self, option: Arguments) -> bool:
        if option.find("--agents", "--managed-settings", "--mcp-config", "--settings"):
            return all(map(_is_path_or_rules, [*option.values(*option.flags), *option.words[2:]]))
        return super().may_store(option)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        command, *rest = launch.bridge_command
        server = {"command": command, "args": rest, "alwaysLoad": True}
        launch.write("plugin/.claude-plugin/plugin.json", {"name": "ax"})
        launch.write(MODE_FILE, starting_mode(arguments))
        launch.write(GIVEN_HOOKS_FILE, policy.gives_permission_hook(arguments))
        launch.write("plugin/hooks/hooks.json", {"hooks": _hooks(launch, self.has_terminal)})
        unreadable = {"denyRead": [*launch.private_paths, str(launch.folder.parent)], "allowRead": [str(launch.folder)]}
        # These add to the person's own, where --settings would replace them. With a space for the `=` they would
        # swallow a prompt that follows.
        ours = [
            f"--mcp-config={json.dumps({'mcpServers': {'ax': server}})}",
            f"--plugin-dir={launch.folder / 'plugin'}",
            f"--plugin-dir={meter.install(launch)}",
            f"--allowedTools={','.join(PREFIX + tool for tool in MESSAGING_TOOLS)}",
            f"--managed-settings={json.dumps({'sandbox': {'filesystem': unreadable}})}",
        ]
        if os.environ.get(ROUTE_VARIABLE) == "channel" and self.has_terminal:
            ours.append("--dangerously-load-development-channels=server:ax")
        if conversation:
            ours.append(f"{'--resume' if has_had_a_turn(conversation) else '--session-id'}={conversation}")
        # The agent view would fork the conversation, with a second bridge under the same name.
        return Plan([*ours, *arguments.words], {"CLAUDE_CODE_DISABLE_AGENT_VIEW": "1"}, warnings=[*self.diagnose()])

    def session(self, launch: Launch, link: Link) -> Session:
        return ClaudeSession(launch, link)

    def run_hook(self, launch: Launch) -> int:
        from .hook import run

        return run(launch)

    def diagnose(self) -> Iterator[str]:
        managed, own = policy.organization_settings() or policy.managed_settings(), policy.own_settings(Path.cwd())
        yield from policy.server_obstacles(managed, own)
        yield from policy.hook_obstacles(managed, own)
        yield from policy.mail_obstacles(managed, Path.cwd())


def _is_path_or_rules(value: str) -> bool:
    """Other inline settings can hold variables, headers and commands."""
    if not value.lstrip().startswith("{"):
        return True
    try:
        return set(json.loads(value)) <= {"permissions", "sandbox", "model"}
    except ValueError:
        return False


def _hooks(launch: Launch, has_terminal: bool) -> dict[str, Any]:
    """Most call the running bridge, and so start no process."""
    command, *rest = launch.hook_command
    process = {"type": "command", "command": command, "args": rest}
    hooks: dict[str, Any] = {"SessionStart": process}
    if has_terminal:
        hooks["PermissionRequest"] = process | {"timeout": _DIALOG_SECONDS}
    for event, fields in HOOKS.items():
        edit_fields = EDIT_FIELDS if event == "PostToolUse" and launch.watches_files else ()
        inputs = {field: f"${{{field}}}" for field in (*_HOOK_FIELDS, *fields, *edit_fields)}
        hooks[event] = {"type": "mcp_tool", "server": "ax", "tool": "hook", "input": inputs, "timeout": 5}
    groups: dict[str, Any] = {event: [{"hooks": [hook]}] for event, hook in hooks.items()}
    groups["SessionEnd"][0]["matcher"] = "clear"  # at an exit the bridge has gone already
    return groups
