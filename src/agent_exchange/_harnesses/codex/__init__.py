"""Codex CLI: a private app server with the TUI attached to it, and the waker as its second client."""

from collections.abc import Mapping
from typing import Any, ClassVar

from agent_exchange.adapter import VERSION, Arguments, Command, Harness, Intent, Launch, Link, Plan, Session

# A bridge writes this file. Its start shows that the TUI has reached the backend and opened a thread.
TUI_ARRIVED = "tui-arrived"
SERVER_NAME = "server-name.json"
TEXT_WITH_WAKE = "text-with-wake.json"
# The waker keeps the person's `tool_output_token_limit` here.
TOKEN_LIMIT = "token-limit.json"
# The arguments with which the waker opens a headless agent's thread.
OPENING = "opening.json"
# `codex exec` takes this key from the environment, but an app server has to be handed it.
KEY_VARIABLE = "CODEX_API_KEY"

# A thread's subscriber would otherwise be sent every token that the model writes.
_UNWANTED = """item/agentMessage/delta item/commandExecution/outputDelta item/fileChange/outputDelta
    item/fileChange/patchUpdated item/plan/delta item/reasoning/summaryPartAdded item/reasoning/summaryTextDelta
    item/reasoning/textDelta thread/queue/changed thread/sample/textDelta turn/diff/updated turn/plan/updated""".split()
GREETING = {
    "clientInfo": {"name": "ax", "version": VERSION},
    "capabilities": {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED},
}

_PRESETS = ("--yolo", "--dangerously-bypass-approvals-and-sandbox", "--approve-for-me")


class Codex(Harness):
    title = "Codex CLI"
    command = "codex"
    install = "npm install -g @openai/codex"
    oldest = "0.177.0"
    tested = "0.177.3"
    route = "its app server's queue"

    valued = frozenset(
        """-a --ask-for-approval --add-dir -c --config -C --cd --disable --enable --env -i --image --local-provider
        -m --model -p --profile --remote --remote-auth-token-env -s --sandbox""".split()
    )
    variadic = ("-i", "--image")
    switches = frozenset(
        """--all --approve-for-me --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust --last
        --no-alt-screen --no-daemon --oss --search --strict-config --yolo""".split()
    )
    unrestricting = frozenset(
        """--add-dir --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust -m --model
        --no-alt-screen --no-daemon -s=danger-full-access --sandbox=danger-full-access --search --yolo""".split()
    )
    rivals = (
        ("-s", "--sandbox", "-c sandbox_mode=", *_PRESETS),
        ("-a", "--ask-for-approval", "-c approval_policy=", *_PRESETS),
        ("-p", "--profile"),
    )
    once_only = (*variadic, "--last", "--all")
    leaves_terminal_raw = True
    passthrough = frozenset(
        """-h --help -V --version a agents app app-server apply archive cloud completion debug delete doctor e exec
        exec-server features help login logout mcp mcp-server migrate-nfs-db migrate-rollouts plugin queue
        remote-control review sandbox unarchive update""".split()
    )
    settings_variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")
    providers = ("CODEX_", "OPENAI_", "AZURE_OPENAI_")
    resumes_elsewhere = True
    result_bytes: ClassVar[int] = 36_000
    commands = (Command.INTERRUPT,)
    offers_text_with_wake = True
    headless = f"{__name__}.headless:HeadlessCodex"

    def check(self, arguments: Arguments) -> Intent:
        from .flags import check

        return check(arguments)

    def may_store(self, option: Arguments) -> bool:
        from .flags import holds_no_secret

        return holds_no_secret(option)

    def subject(self, option: Arguments) -> str:
        key, equals, _ = (option.value("-c", "--config") or "").partition("=")
        if feature := option.value("--enable", "--disable"):
            return f"-c features.{feature}="
        return f"-c {key.strip()}=" if equals else option.flags[0]

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from .launching import plan

        return plan(launch, arguments, conversation)

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import CodexSession

        return CodexSession(launch, link)

    def sandbox(self, launch: Launch, arguments: Arguments) -> list[str]:
        from .sandbox import command_prefix

        return command_prefix(launch, arguments)

    def result_limit(self, launch: Launch) -> int:
        """In code mode the person's limit cuts the script's output, whatever limit the tool itself has."""
        tokens = launch.read(TOKEN_LIMIT)
        return self.result_bytes if tokens is None else min(self.result_bytes, tokens * 18 // 5)

    def admit_bridge(self, launch: Launch) -> bool:
        (launch.folder / TUI_ARRIVED).touch(0o600)
        return True

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        """The root thread, also when a subagent of it calls."""
        return meta.get("sessionId") or None

    def is_subagent(self, launch: Launch, meta: Mapping[str, Any]) -> bool:
        thread, root = meta.get("threadId"), meta.get("sessionId")
        return bool(thread and root and thread != root)
