"""GitHub Copilot CLI: an extension for this launch only, which wakes the session on screen."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

from agent_exchange.adapter import (
    ASK_TO_SPAWN,
    MESSAGING_TOOLS,
    Arguments,
    Command,
    Harness,
    Intent,
    Launch,
    Link,
    Plan,
    Session,
    parse_settings,
)

PREFIX = "ax-"

_CHOOSES_CONVERSATION = ("--continue", "-r", "--resume", "--session-id")
_REFUSED = dict.fromkeys(("--connect", "--environment-host"), "the session would not run in this terminal.")
_FEATURES = "COPILOT_CLI_ENABLED_FEATURE_FLAGS"
# These come with extensions, and are larger than all of AX's tools.
_EXTENSION_TOOLS = "extensions_manage,extensions_reload,invoke_canvas_action,list_canvas_capabilities,open_canvas"
_LISTS = """--allow-tool --allow-url --available-tools --deny-tool --deny-url --excluded-tools
    --secret-env-vars""".split()


class Copilot(Harness):
    title = "GitHub Copilot CLI"
    command = "copilot"
    install = "npm install -g @github/copilot"
    oldest = "1.0.102"
    tested = "1.0.102"
    route = "an extension"
    headless = "agent_exchange._harnesses.copilot.headless:HeadlessCopilot"

    valued = frozenset(
        """--add-dir --add-github-mcp-tool --add-github-mcp-toolset --additional-mcp-config --agent --attachment
        --auto-tier -C --context --disable-mcp-server --dynamic-retrieval --enable-mcp-server --environment-compute-id
        --environment-host --extension-sdk-path -i --interactive --log-dir --log-level --max-ai-credits
        --max-autopilot-continues --mcp-github-auth --mode --model --output-format --plugin-dir --reasoning-effort
        --session-id --stream --usage-output-file -n --name""".split()
    )
    optional = frozenset(["--bash-env", "--connect", "--mouse", "-r", "--resume", "--share", *_LISTS])
    variadic = frozenset(_LISTS)
    switches = frozenset(
        """--allow-all --allow-all-mcp-server-instructions --allow-all-paths --allow-all-tools --allow-all-urls
        --assisted-approval --autopilot --banner --continue --disable-builtin-mcps --disable-client-telemetry
        --disallow-temp-dir --enable-all-github-mcp-tools --enable-memory --experimental --fleet --no-ask-user
        --no-auto-update --no-bash-env --no-color --no-custom-instructions --no-eager-powershell-resolution
        --no-experimental --no-mouse --no-remote --no-remote-export --no-sandbox --plain-diff --plan --remote
        --remote-export -s --sandbox --screen-reader --share-gist --silent --trust-folder --yolo""".split()
    )
    confidential = ("--additional-mcp-config",)
    unrestricting = frozenset(
        """--add-dir --allow-all --allow-all-paths --allow-all-tools --allow-all-urls --allow-tool --allow-url
        --autopilot --banner --log-level --mode=autopilot --model --no-sandbox --reasoning-effort --remote --share
        --share-gist --yolo""".split()
    )
    rivals = (("--mode", "--plan", "--autopilot"), ("--sandbox", "--no-sandbox"))
    once_only = ("-i", "--interactive", "--attachment", "--fleet", "-n", "--name")
    passthrough = frozenset(
        """-h --help -v --version -p --prompt --acp app completion config help init instruction login lsp mcp memories
        plugin sandbox sessions skill update version workflow""".split()
    )
    settings_variables = ("COPILOT_HOME",)
    providers = ("COPILOT_",)
    resumes_elsewhere = True
    result_bytes = 19_000
    commands: ClassVar[Collection[Command]] = (Command.TELL, Command.INTERRUPT)

    def check(self, arguments: Arguments) -> Intent:
        arguments.refuse(_REFUSED)
        return Intent(resumes=not arguments.find(*_CHOOSES_CONVERSATION), workspace=arguments.value("-C") or ".")

    def may_store(self, option: Arguments) -> bool:
        names_file = (option.value("--additional-mcp-config") or "").startswith("@")
        return names_file or super().may_store(option)

    def plan(self, launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
        from agent_exchange.adapter.plugin import install

        from .hooks import warnings_stem

        here = Path(__file__).parent
        modules = [path for path in here.glob("*.mjs") if path.stem != "extension"]
        install(
            launch,
            here / "extension.mjs",
            *modules,
            into="plugin/extensions/ax",
            warnings=str(warnings_stem(launch)),
        )
        ours = [
            *tool_options(launch),
            *([] if _uses_extensions(arguments) else [f"--excluded-tools={_EXTENSION_TOOLS}"]),
            *([f"--session-id={conversation}"] if conversation else []),
        ]
        # `--experimental` would load extensions too, but it saves itself in the person's settings.
        features = ",".join(filter(None, [os.environ.get(_FEATURES), "EXTENSIONS"]))
        return Plan([*ours, *arguments.words], {_FEATURES: features})

    def session(self, launch: Launch, link: Link) -> Session:
        from agent_exchange.adapter.plugin import PluginSession

        return PluginSession(launch, link, PREFIX)

    def run_hook(self, launch: Launch) -> int:
        from .hooks import run

        return run(launch, ASK_TO_SPAWN)

    def caller(self, meta: Mapping[str, Any]) -> str | None:
        """Each session of the TUI starts a bridge of its own."""
        return os.environ.get("COPILOT_AGENT_SESSION_ID")


def tool_options(launch: Launch) -> list[str]:
    """They load AX's server and its hooks, and pre-approve the messaging tools."""
    from .hooks import definitions

    manifest = launch.write("plugin/plugin.json", {"name": "ax", "version": "0.0.0"})
    launch.write("plugin/hooks.json", definitions(launch))
    command, *rest = launch.bridge_command
    server = {"type": "local", "command": command, "args": rest, "tools": ["*"]}
    return [
        f"--plugin-dir={manifest.parent}",
        f"--additional-mcp-config={json.dumps({'mcpServers': {'ax': server}})}",
        *(f"--allow-tool=ax({tool})" for tool in MESSAGING_TOOLS),
    ]


def read_own(name: str) -> dict[str, Any]:
    """One of the files of settings in Copilot's own folder."""
    file = Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot", name)
    return parse_settings(file.read_text("utf-8-sig"), str(file)) if file.is_file() else {}


def _uses_extensions(arguments: Arguments) -> bool:
    """The person has them on, even without AX."""
    is_experimental = read_own("settings.json").get("experimental") or arguments.find("--experimental")
    return bool(is_experimental) or "EXTENSIONS" in os.environ.get(_FEATURES, "").split(",")
