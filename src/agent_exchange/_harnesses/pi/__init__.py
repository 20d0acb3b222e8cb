"""Pi: an extension for this launch only, which loads AX's MCP server and wakes the session."""

from pathlib import Path

from agent_exchange.adapter import Arguments, Command, Harness, Intent, Launch, Link, Plan, Session, UsageError

PREFIX = "mcp__ax__"

_CHOOSES_CONVERSATION = ("-c", "--continue", "-r", "--resume", "--session", "--session-id", "--fork")
_REFUSED = {
    **dict.fromkeys(("--no-extensions", "-ne", "--no-mcp", "--no-tools", "-nt"), "Pi would not load AX's tools."),
    "--no-session": "Pi would save no conversation for the name to come back to.",
}


class Pi(Harness):
    title = "Pi"
    command = "pi"
    install = "npm install -g @earendil-works/pi-coding-agent"
    oldest = "1.10.0"
    tested = "1.10.0"
    route = "an extension"
    headless = "agent_exchange._harnesses.pi.headless:HeadlessPi"

    valued = frozenset(
        """--agent-dir --api-key --append-system-prompt -e --extension --exclude-tools -xt --export --fork --mode
        --model --models --prompt-template --provider --session --session-dir --session-id --skill --system-prompt
        --theme --thinking -t --tools --tui-mode --use-theme -n --name""".split()
    )
    switches = frozenset(
        """-a --approve -c --continue -na --no-approve -nbt --no-builtin-tools -nc --no-context-files -np
        --no-prompt-templates -ns --no-skills --no-themes --offline -r --resume --verbose -ne -nt""".split()
    )
    confidential = ("--api-key",)
    unrestricting = frozenset(
        """-a --api-key --approve --model --models --provider --theme --thinking --tui-mode --use-theme
        --verbose""".split()
    )
    rivals = (("-t", "--tools"), ("-xt", "--exclude-tools"), ("-a", "--approve", "-na", "--no-approve"))
    once_only = ("-n", "--name")
    passthrough = frozenset(
        """-h --help -v --version -p --print --export --list-models auth config install list mcp remove uninstall
        update""".split()
    )
    settings_variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    needs_same_path = True
    result_bytes = 19_000
    commands = (Command.TELL, Command.INTERRUPT)

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        if (mode := arguments.value("--mode")) in ("json", "rpc"):
            raise UsageError(f"--mode {mode} cannot be used with AX: Pi then has no screen. Run `pi` itself for that.")
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION))

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from agent_exchange.adapter.plugin import install

        here = Path(__file__).parent
        extension = install(launch, here / "extension.js", *here.glob("*.mjs"))
        resume = ["--session-id", conversation] if conversation else []
        return Plan(["--extension", str(extension), *resume, *arguments.words])

    def session(self, launch: Launch, link: Link) -> Session:
        from agent_exchange.adapter.plugin import PluginSession

        return PluginSession(launch, link, PREFIX)
