"""Gemini CLI, through `gemini --acp`. Nothing can wake it in a terminal, so it is only ever headless."""

from agent_exchange.adapter import Arguments, Intent, Launch, Link, Session, UsageError
from agent_exchange.adapter.acp import AcpHarness

_CHOOSES_CONVERSATION = ("-r", "--resume", "--session-id", "--session-file")
_REFUSED = {
    **dict.fromkeys(("-s", "--sandbox"), "AX has not been tried in its sandbox."),
    **dict.fromkeys(("-w", "--worktree"), "AX would not know the agent's folder. Use `--branch BRANCH` instead."),
}
_LISTS = (
    "--admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions --include-directories --policy".split()
)


class Gemini(AcpHarness):
    title = "Gemini CLI"
    command = "gemini"
    install = "npm install -g @google/gemini-cli"
    oldest = "0.72.0"
    tested = "0.72.0"
    acp_arguments = ("--acp",)
    instructed_at_launch = False

    valued = frozenset(
        "--approval-mode -i --prompt-interactive -m --model --session-id --session-file".split() + _LISTS
    )
    optional = frozenset(("-r", "--resume"))
    switches = frozenset("-d --debug --skip-trust -y --yolo".split())
    confidential = ()
    unrestricting = frozenset(
        """--allowed-tools --approval-mode=yolo -d --debug --include-directories -m --model --skip-trust -y
        --yolo""".split()
    )
    rivals = (("--approval-mode", "-y", "--yolo"), ("-e", "--extensions"))
    restricting_variables = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH",)
    once_only = ("-i", "--prompt-interactive")
    passthrough = frozenset(
        "-h --help -v --version -p --prompt -l --list-extensions --list-sessions extensions hooks mcp skills".split()
    )
    settings_variables = ("GEMINI_CLI_HOME", "GEMINI_CLI_SYSTEM_SETTINGS_PATH")
    providers = ("GEMINI_", "GOOGLE_")
    unasking_modes = ("yolo",)
    needs_same_path = True
    result_bytes = 19_000

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if arguments.value("--approval-mode") == "plan":
            raise UsageError("in Plan mode Gemini CLI denies AX's tools. Leave it out: it then asks before any change.")
        return super().check(arguments)._replace(resumes=not arguments.find(*_CHOOSES_CONVERSATION))

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import GeminiSession

        return GeminiSession(launch, link, self)
