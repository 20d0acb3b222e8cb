"""Qwen Code with no terminal: `qwen --acp`."""

from agent_exchange.adapter import Arguments, Intent, Launch, Link, Plan, Session
from agent_exchange.adapter.acp import DENY_SPAWN, AcpHarness

from . import Qwen


class HeadlessQwen(AcpHarness, Qwen):
    def check(self, arguments: Arguments) -> Intent:
        super().check(arguments)
        return Qwen.check(self, arguments)

    def plan_server(self, launch: Launch, arguments: Arguments) -> Plan:
        from .launching import headless_plan

        return headless_plan(launch, arguments)

    def session(self, launch: Launch, link: Link) -> Session:
        from .acp_session import QwenAcpSession

        return QwenAcpSession(launch, link, self)

    def run_hook(self, launch: Launch) -> int:
        from .hook import run

        return run(launch, DENY_SPAWN)

    def admit_bridge(self, launch: Launch) -> bool:
        return True
