"""OpenCode: a TUI plugin for this launch only, which prompts the session on screen."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from agent_exchange.adapter import Arguments, Command, Harness, Intent, Launch, Link, Plan, Session, UsageError

from .product import Product

_CHOOSES_CONVERSATION = ("-c", "--continue", "-s", "--session")


class OpenCode(Harness):
    title = "OpenCode"
    command = "opencode"
    install = "npm install -g opencode-ai"
    oldest = "1.19.0"
    tested = "1.19.5"
    route = "a TUI plugin"
    headless = "agent_exchange._harnesses.opencode.headless:HeadlessOpenCode"
    product = Product("OPENCODE", "opencode", project_folders=(".opencode",), file_stems=("opencode",))

    valued = frozenset(
        """--agent --cors --hostname --log-level --mdns-domain -m --model --port --prompt --replay-limit -s
        --session""".split()
    )
    variadic = ("--cors",)
    switches = frozenset("--auto -c --continue --fork --mdns --no-replay --print-logs".split())
    confidential = ()
    unrestricting = frozenset("--auto --cors --log-level --mdns -m --model --port --print-logs".split())
    restricting_variables = product.restricting_variables()
    once_only: ClassVar[tuple[str, ...]] = ("--prompt", "--fork")
    passthrough = frozenset(
        """-h --help -v --version acp agent auth completion db debug export github import mcp models plug plugin
        providers run serve session stats uninstall upgrade web""".split()
    )
    settings_variables = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_TUI_CONFIG")
    result_bytes = 48_000
    commands: ClassVar[Collection[Command]] = (Command.TELL, Command.INTERRUPT)

    def check(self, arguments: Arguments) -> Intent:
        no_plugins = f"{self.title} then loads no plugin, and so cannot be woken."
        arguments.refuse({"--pure": no_plugins, "--mini": no_plugins})
        if os.environ.get(pure := self.product.variable("PURE"), "").lower() in ("1", "true"):
            raise UsageError(f"{pure} cannot be used with AX: {no_plugins}")
        if arguments.subcommand == "attach":
            raise UsageError(
                f"attach cannot be used with AX: the other {self.title} process decides which tools there are."
            )
        if arguments.subcommand == "pr":
            raise UsageError(
                f"pr cannot be used with AX: it starts a second {self.title}. Check the branch out, then launch."
            )
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION), workspace=arguments.subcommand or ".")

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from agent_exchange.adapter.plugin import install

        from .database import create_if_missing
        from .settings import environment

        create_if_missing(self.product, launch.executable)
        plugin = install(
            launch,
            Path(__file__).with_name("plugin.js"),
            *Path(__file__).parent.glob("*.mjs"),
            title=self.title,
            warnsInTurn=self.product.warns_in_turn,
            opensSession=bool(conversation or arguments.find("-s", "--session", "--fork", "--prompt")),
            agent=arguments.value("--agent"),
            model=arguments.value("-m", "--model"),
        )
        resume = [f"--session={conversation}"] if conversation else []
        if (conversation or arguments.find("-s", "--session")) and (prompt := arguments.value("--prompt")):
            launch.write("opening-prompt.json", prompt)
            arguments = arguments.without("--prompt")
        return Plan([*resume, *arguments.words], environment(self.product, launch, plugin))

    def session(self, launch: Launch, link: Link) -> Session:
        from .session import OpenCodeSession

        return OpenCodeSession(launch, link, "ax_")

    def diagnose(self) -> list[str]:
        from .settings import denying_file

        if path := denying_file(self.product, "ax_get_message", Path.cwd()):
            rules = '"ax_*": "allow", "ax_spawn_agent": "ask"'
            return [f"the rules in {path} deny the tools of AX. Add `{rules}` at the end of its `permission`."]
        return []

    def admit_bridge(self, launch: Launch) -> bool:
        """A copy in the agent's shell inherits the settings that name this server."""
        return launch.claim(int(os.environ.get(self.product.variable("PID")) or os.getppid()))
