"""Grok Build: a private leader with the TUI attached to it, and the waker as its side client."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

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

SOCKET = "leader.sock"
SETTINGS = "grok.json"
TOOL_PREFIX = "ax__"
# The waker keeps these files while a subagent runs, and while the only AX calls under way are subagents'.
SUBAGENT_RUNNING, SUBAGENT_CALLING = "subagent-running", "subagent-calling"

_RESUMING = ("-c", "--continue", "-r", "--resume")
_CHOOSES_CONVERSATION = (*_RESUMING, "-s", "--session-id")
_PREAMBLE_MESSAGES = 2
_ANNOUNCEMENT_SECONDS = 0.2
_IGNORED = "Grok ignores it when it runs with a leader, which AX needs for a wake."
_REFUSED = {
    **dict.fromkeys(("--leader-socket", "--no-leader"), "AX wakes Grok through a private leader of its own."),
    **dict.fromkeys(
        ("--deny", "--disallowedTools", "--allow", "--allowedTools"),
        f"{_IGNORED} Put the rule under [permission] in Grok's config.toml.",
    ),
    **dict.fromkeys(
        ("--disable-web-search", "--no-subagents", "--no-memory", "--experimental-memory", "--storage-mode"),
        f"{_IGNORED} Set it in Grok's config.toml.",
    ),
}


class Grok(Harness):
    title = "Grok Build"
    command = "grok"
    install = "npm install -g @xai-official/grok"
    oldest = "1.0.0"
    tested = "1.0.41"
    route = "its leader's prompt queue"
    headless = "agent_exchange._harnesses.grok.headless:HeadlessGrok"

    valued = frozenset(
        """--agent --agents --allow --allowedTools --cwd --debug-file --deny --disallowed-tools --disallowedTools
        --effort --json-schema --leader-socket -m --max-turns --model --output-format -p --permission-mode --prompt-file
        --prompt-json --reasoning-effort --ref --rules -s --sandbox --session-id --single --storage-mode
        --system-prompt --system-prompt-override --tools --worktree-ref""".split()
    )
    optional = frozenset("-r --resume -w --worktree".split())
    switches = frozenset(
        """--always-approve -c --continue --debug --fork-session --fullscreen --include-partial-messages --leader
        --minimal --no-alt-screen --no-plan --oauth --restore-code --verbatim --yolo""".split()
    )
    confidential = ("--agents",)
    unrestricting = frozenset(
        """--always-approve --debug --debug-file --effort --fullscreen --leader -m --minimal --model --no-alt-screen
        --permission-mode=bypassPermissions --reasoning-effort --yolo""".split()
    )
    rivals = (("--permission-mode", "--always-approve", "--yolo"), ("--system-prompt", "--system-prompt-override"))
    restricting_variables = ("GROK_CONFIG_PATH",)
    once_only = ("-w", "--worktree", "--worktree-ref", "--ref", "--fork-session", "--restore-code")
    passthrough = frozenset(
        """-h --help -v --version -p --single --prompt-file --prompt-json agent clone completions cursor-worker
        dashboard disk-usage doctor du export help inspect leader login logout mcp memory models plugin sessions setup
        trace update usage v version worktree wrap""".split()
    )
    settings_variables = ("GROK_HOME", "GROK_CONFIG_PATH")
    providers = ("GROK_", "XAI_")
    result_bytes = 19_000
    commands: ClassVar[Collection[Command]] = (Command.INTERRUPT,)

    def check(self, arguments: Arguments) -> Intent:
        from .settings import refuse_sandbox

        arguments.refuse(_REFUSED)
        refuse_sandbox(arguments)
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION), workspace=arguments.value("--cwd") or ".")

    def should_replace(self, conversation: str) -> bool:
        """Grok resumes a session that never had a turn, but then gives its model no AGENTS.md and no workspace."""
        from .settings import grok_home, session_facts

        facts = session_facts(grok_home(), conversation)
        messages = facts.get("num_chat_messages")
        return facts.get("next_trace_turn") == 0 and messages is not None and messages <= _PREAMBLE_MESSAGES

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        import uuid

        from . import settings

        home, reopened = settings.grok_home(), conversation or arguments.value("-r", "--resume")
        if reopened and (refusal := settings.sandbox_refusal(home, reopened, launch.name)):
            raise UsageError(refusal)
        tools, files = [TOOL_PREFIX + tool for tool in MESSAGING_TOOLS], settings.rule_files(Path(launch.workspace))
        profile = settings.device_profile()
        facts = {"home": str(home), "rule_files": [*map(str, files)], "already_open": settings.open_sessions(home)}
        launch.write(SETTINGS, facts | {"asks": tools if profile else settings.asks_for(tools, files)})
        warnings = (
            [f"AX cannot read the rules in {profile}, so you will have to approve each of its calls."]
            if profile
            else []
        )
        address = ["--leader-socket", str(launch.socket(SOCKET))]
        leader = [launch.executable, "agent", "leader", *address, "--relay-on-demand", "--no-auto-update"]
        launch.start_backend(leader, listens_at=launch.socket(SOCKET))
        ours = ["--leader", *address]
        if conversation:
            ours.append(f"--resume={conversation}")
        elif not arguments.find(*_CHOOSES_CONVERSATION):
            # Otherwise the TUI stays on its welcome screen, where a wake would run unseen.
            ours.append(f"--session-id={uuid.uuid4()}")
        # A dialog preselects always-approve. One of AX's is open for a moment, and could catch a draft's Enter.
        preselected = os.environ.get("GROK_DEFAULT_SELECTED_PERMISSION") or "allow_once"
        environment = {"GROK_DEFAULT_SELECTED_PERMISSION": preselected}
        return Plan([*ours, *arguments.without("--leader").words], environment, warnings=warnings)

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import GrokSession

        return GrokSession(launch, link)

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        """Each session has a bridge of its own."""
        return os.environ.get("GROK_SESSION_ID")

    def is_subagent(self, launch: Launch, meta: Mapping[str, Any]) -> bool:
        if not (launch.folder / SUBAGENT_RUNNING).exists():
            return False
        time.sleep(_ANNOUNCEMENT_SECONDS)  # a call that needs no approval can be here before the waker has heard of it
        return (launch.folder / SUBAGENT_CALLING).exists()
