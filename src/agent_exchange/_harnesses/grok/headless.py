"""Grok Build with no terminal: `grok agent stdio`, with no leader."""

from pathlib import Path

from agent_exchange.adapter import MESSAGING_TOOLS, Arguments, Intent, Launch, Link, Plan, Session, UsageError
from agent_exchange.adapter.acp import AcpHarness

from . import SETTINGS, TOOL_PREFIX, Grok

_MODE = "--permission-mode"
_MODES = ("default", "plan", "bypassPermissions")


class HeadlessGrok(AcpHarness, Grok):
    obeyed = ("--always-approve", "--debug", "--effort", "-m", "--model", _MODE, "--reasoning-effort", "--yolo")
    unasking_modes = ("always-approve",)

    def check(self, arguments: Arguments) -> Intent:
        from .settings import chosen_sandbox

        if arguments.value(_MODE) not in (None, *_MODES):
            raise UsageError(f"a headless Grok takes only these after {_MODE}: {', '.join(_MODES)}.")
        if sandbox := chosen_sandbox(arguments):
            raise UsageError(f"{sandbox} cannot be used with AX, which has not been tried in Grok's sandbox.")
        return super().check(arguments)

    def plan_server(self, launch: Launch, arguments: Arguments) -> Plan:
        from .settings import asks_for, device_profile, rule_files

        tools = [TOOL_PREFIX + tool for tool in MESSAGING_TOOLS]
        asks = tools if device_profile() else asks_for(tools, rule_files(Path(launch.workspace)))
        launch.write(SETTINGS, {"approved": [tool for tool in tools if tool not in asks]})
        return Plan([*arguments.only(_MODE), "agent", "--no-leader", *arguments.without(_MODE).words, "stdio"])

    def session(self, launch: Launch, link: Link) -> Session:
        from .acp_session import GrokAcpSession

        return GrokAcpSession(launch, link, self)
