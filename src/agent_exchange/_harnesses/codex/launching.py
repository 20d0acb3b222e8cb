"""Starting Codex's backend, and the command line that attaches the TUI to it."""

from agent_exchange.adapter import SPAWN_TOOL, Arguments, AxError, Launch, Plan

from . import flags

SOCKET = "codex.sock"
BACKEND_COMMAND = "backend-command.json"


def plan(launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
    address = f"unix://{launch.socket(SOCKET)}"
    command = [launch.executable, "app-server", "--listen", address, *flags.for_backend(arguments), *_ax_server(launch)]
    launch.write(BACKEND_COMMAND, command)
    launch.start_backend(command, listens_at=launch.socket(SOCKET))
    return Plan(_tui_words(launch, arguments, conversation, ["--remote", address]))


def _ax_server(launch: Launch) -> list[str]:
    command, *rest = launch.bridge_command
    server = {
        "command": command,
        "args": rest,
        "omit_tools_from": ["deferred"],  # or the model sees no tool names, and 250 characters of the instructions
        "env_vars": launch.passed_variables,
        "default_tools_approval_mode": "approve",
        "tools": {SPAWN_TOOL: {"approval_mode": "prompt"}},
    }
    return flags.override("mcp_servers.ax", server)


def _tui_words(launch: Launch, arguments: Arguments, conversation: str | None, ours: list[str]) -> list[str]:
    rest = flags.for_tui(arguments)
    if arguments.subcommand in flags.REOPENING:
        action, thread = arguments.subcommand, flags.chosen_thread(arguments)
        rest = rest.without_positionals(2 if thread else 1)
    elif conversation:
        action, thread = "resume", conversation
    else:
        return [*ours, "-C", launch.workspace, *rest.words]
    # Without -C, --last and the picker search every directory. With an id, it moves the thread.
    if not thread or arguments.find(*flags.DIRECTORY):
        ours += ["-C", launch.workspace]
    if not thread:
        return [action, *ours, *rest.words]
    if permissions := flags.permissions(arguments):
        thread = _preload(launch, action, thread, permissions)
        return ["resume", thread, *ours, *flags.without_permissions(rest)]
    return [action, thread, *ours, *rest.words]


def _preload(launch: Launch, action: str, thread: str, permissions: flags.Json) -> str:
    """A remote TUI refuses permission flags for a saved thread, but keeps those of one that is already loaded."""
    from agent_exchange.adapter.rpc import Refused

    from .app_server import call_once

    try:
        result = call_once(launch.socket(SOCKET), f"thread/{action}", threadId=thread, excludeTurns=True, **permissions)
    except (Refused, OSError) as error:
        raise AxError("harness_failed", f"Codex could not open {thread} with those permissions: {error}") from error
    return str(result["thread"]["id"])
