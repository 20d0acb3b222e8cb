"""Adds Pi to AX: an extension for this launch loads AX's MCP server, and wakes the session."""

from pathlib import Path

from agent_exchange.adapter import Arguments, Harness, Intent, Launch, Link, Plan, Session

_CHOOSES_CONVERSATION = ("-c", "--continue", "-r", "--resume", "--session", "--session-id", "--fork")
_NO_TOOLS = "Pi would not load AX's tools."


class Pi(Harness):
    title = "Pi"
    command = "pi"
    install = "npm install -g @earendil-works/pi-coding-agent  # with Node 22"
    oldest = "1.10.0"
    tested = "1.10.0"
    route = "an extension"

    valued = ("--model", "--provider", "--api-key", "--system-prompt", "--append-system-prompt", "-e", "--extension")
    switches = ("-c", "--continue", "-r", "--resume", "--offline", "--verbose", "-ne", "-nt")
    confidential = ("--api-key",)
    passthrough = "-h --help -v --version -p --print auth config install list mcp remove uninstall update".split()
    settings_variables = ("PI_CODING_AGENT_DIR",)
    result_bytes = 19_000

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(dict.fromkeys(("--no-extensions", "-ne", "--no-mcp", "--no-tools", "-nt"), _NO_TOOLS))
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION))

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from agent_exchange.adapter.plugin import install

        extension = install(launch, Path(__file__).with_name("extension.js"))
        resume = ["--session-id", conversation] if conversation else []
        return Plan(["--extension", str(extension), *resume, *arguments.words])

    def session(self, launch: Launch, link: Link) -> Session:
        from agent_exchange.adapter.plugin import PluginSession

        return PluginSession(launch, link, tool_prefix="mcp__ax__")
