"""Qwen Code: the waker posts each wake to the session's inbox socket, and hooks tell it how the session stands."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import ClassVar

from agent_exchange.adapter import (
    ASK_TO_SPAWN,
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

PREFIX = "mcp__ax__"
INBOX_FILE = "inbox.json"

_CHOOSES_CONVERSATION = ("-c", "--continue", "-r", "--resume", "--session-id")
_REFUSED = {
    **dict.fromkeys(("--bare", "--safe-mode"), "it turns off the hooks that tell AX how the session stands."),
    **dict.fromkeys(("-s", "--sandbox"), "the session would run where AX cannot reach its inbox."),
    "--no-chat-recording": "Qwen Code would save no conversation for the name to come back to.",
    "--worktree": "AX would not know the agent's folder. Use `--branch BRANCH` instead.",
}
_LISTS = """--add-dir --allowed-mcp-server-names --allowed-tools --core-tools --disabled-slash-commands -e --extensions
    --exclude-tools --fallback-model --include-directories""".split()


class Qwen(Harness):
    title = "Qwen Code"
    command = "qwen"
    install = "npm install -g @qwen-code/qwen-code"
    oldest = "0.24.4"
    tested = "0.24.4"
    route = "its inbox socket"
    headless = "agent_exchange._harnesses.qwen.headless:HeadlessQwen"

    valued = frozenset(
        """--append-system-prompt --approval-mode --auth-type --channel -i --prompt-interactive --input-file
        --input-format --json-fd --json-file --json-schema -m --model --max-session-turns --max-subagent-depth
        --max-tool-calls --max-wall-time --mcp-config -o --output-format --openai-api-key --openai-base-url
        --openai-logging-dir --output-style --proxy --sandbox-image --session-id --system-prompt --telemetry-outfile
        --telemetry-otlp-endpoint --telemetry-otlp-protocol --telemetry-target""".split()
    ).union(_LISTS)
    optional = frozenset(("-r", "--resume", "--worktree"))
    variadic = frozenset(_LISTS)
    switches = frozenset(
        """--chat-recording -c --continue -d --debug --experimental-lsp --fork-session --include-partial-messages
        --insecure --openai-logging --restore-ask-user-question --screen-reader --telemetry --telemetry-log-prompts -y
        --yolo""".split()
    )
    confidential = ("--mcp-config", "--openai-api-key", "--openai-base-url", "--proxy", "--telemetry-otlp-endpoint")
    unrestricting = frozenset(
        """--add-dir --allowed-tools --approval-mode=yolo -d --debug --fallback-model --include-directories --insecure
        -m --model --openai-api-key -y --yolo""".split()
    )
    rivals = (("--approval-mode", "-y", "--yolo"), ("-e", "--extensions"))
    restricting_variables = ("QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_DISABLED_SLASH_COMMANDS")
    once_only = ("-i", "--prompt-interactive", "--fork-session")
    passthrough = frozenset(
        """-h --help -v --version -p --prompt -l --list-extensions --acp auth board channel extensions hooks mcp review
        sandbox serve sessions update""".split()
    )
    settings_variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR", "QWEN_CODE_SYSTEM_SETTINGS_PATH")
    needs_same_path = True
    result_bytes = 19_000
    instructed_at_launch = True
    commands: ClassVar[Collection[Command]] = ()

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if arguments.positionals:
            raise UsageError("Qwen Code would answer that prompt and exit. Put -i before it to keep the session open.")
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION))

    def may_store(self, option: Arguments) -> bool:
        return os.path.isfile(option.value("--mcp-config") or "") or super().may_store(option)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from .launching import plan

        return plan(launch, arguments, conversation)

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import QwenSession

        return QwenSession(launch, link)

    def run_hook(self, launch: Launch) -> int:
        from .hook import run

        return run(launch, ASK_TO_SPAWN)

    def admit_bridge(self, launch: Launch) -> bool:
        """Only the TUI's children are told its inbox, and the command that AX ran is two processes above the TUI."""
        launch.adopt_harness(os.getppid())
        launch.write(INBOX_FILE, [os.environ.get(f"QWEN_CODE_MESSAGING_{name}") for name in ("SOCKET", "TOKEN")])
        return True

    def diagnose(self) -> Iterable[str]:
        from .settings import obstacles

        return obstacles(Path.cwd())
