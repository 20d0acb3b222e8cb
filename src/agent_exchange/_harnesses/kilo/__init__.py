"""Kilo CLI: a fork of OpenCode, which runs the same plugin. Its variables and files have other names."""

from agent_exchange._harnesses.opencode import OpenCode
from agent_exchange._harnesses.opencode.product import Product
from agent_exchange.adapter import Arguments, Intent, Launch, Plan


class Kilo(OpenCode):
    title = "Kilo CLI"
    command = "kilo"
    install = "npm install -g @kilocode/cli"
    oldest = "7.7.9"
    tested = "7.7.9"
    headless = "agent_exchange._harnesses.kilo.headless:HeadlessKilo"
    product = Product(
        "KILO",
        "kilo",
        project_folders=(".kilocode", ".kilo"),
        file_stems=("kilo", "opencode"),
        asking_agents=("ask", "plan"),
        warns_in_turn=False,
    )

    valued = OpenCode.valued | {"--worktree"}
    switches = OpenCode.switches | {"--cloud-fork"}
    restricting_variables = product.restricting_variables()
    once_only = (*OpenCode.once_only, "--cloud-fork")
    passthrough = OpenCode.passthrough | set(
        "cloud config console daemon help profile remote roll-call worktree".split()
    )
    settings_variables = ("KILO_CONFIG", "KILO_CONFIG_DIR", "KILO_TUI_CONFIG")
    unasking_modes = ("auto",)

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse({"--worktree": "AX would not know the agent's folder. Use `--branch BRANCH` instead."})
        return super().check(arguments)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        plan = super().plan(launch, arguments, conversation)
        # A running daemon would serve the TUI with its own settings, which do not have AX's server.
        return plan._replace(environment={**plan.environment, "KILO_NO_DAEMON": "1"})
