"""GitHub Copilot CLI with no terminal: `copilot --acp`."""

from pathlib import Path

from agent_exchange.adapter import Arguments, Launch, Link, Plan, Session, UsageError
from agent_exchange.adapter.acp import DENY_SPAWN, AcpHarness

from . import Copilot, read_own, tool_options


class HeadlessCopilot(AcpHarness, Copilot):
    obeyed = frozenset(
        """--add-dir --additional-mcp-config --allow-all --allow-all-paths --allow-all-tools --allow-all-urls
        --allow-tool --allow-url --autopilot --available-tools --deny-tool --excluded-tools --log-dir --log-level --mode
        --model --no-auto-update --no-color --plan --reasoning-effort --trust-folder --yolo""".split()
    )

    def plan_server(self, launch: Launch, arguments: Arguments) -> Plan:
        if not arguments.find("--trust-folder") and not _is_trusted(Path(launch.workspace)):
            raise UsageError(
                f"You have not trusted {launch.workspace} in Copilot, which would run that folder's hooks unasked. "
                "Run `copilot` there once and have it remember your answer, or pass it --trust-folder."
            )
        return Plan(["--acp", *tool_options(launch), *arguments.without("--trust-folder").words])

    def session(self, launch: Launch, link: Link) -> Session:
        from .acp_session import CopilotAcpSession

        return CopilotAcpSession(launch, link, self)

    def run_hook(self, launch: Launch) -> int:
        from .hooks import run

        return run(launch, DENY_SPAWN)


def _is_trusted(workspace: Path) -> bool:
    folders = read_own("config.json").get("trustedFolders", ())
    return any(workspace.is_relative_to(Path(folder).resolve()) for folder in folders if Path(folder).is_absolute())
