"""The command lines of Codex's backend, and of the TUI that is attached to it."""

from pathlib import Path

from agent_exchange.adapter import SPAWN_TOOL, Arguments, AxError, Launch, Plan, UsageError

from . import SERVER_NAME, TEXT_WITH_WAKE, Codex, backend, flags, profile, sandbox, trust


def plan(launch: Launch, arguments: Arguments, conversation: str | None) -> Plan:
    remote = f"unix://{launch.socket(backend.SOCKET)}"
    profile.note_flags(launch, arguments)
    words = ["app-server", "--listen", remote, *backend_options(launch, arguments)]
    launch.write(backend.COMMAND, [launch.executable, *words])
    backend.start(launch)
    reopens = conversation or arguments.subcommand in flags.REOPENING or profile.may_apply(launch, arguments)
    if reopens and (past_wrapper := _plan_past_wrapper(launch, arguments, conversation, words)):
        return past_wrapper
    return Plan(_tui_words(launch, arguments, conversation))


def backend_options(launch: Launch, arguments: Arguments, *, needs_server: bool = False) -> list[str]:
    """With `needs_server`, a thread opens only once AX's server has started."""
    launch.write(SERVER_NAME, name := flags.free_server_name(arguments, launch.workspace))
    launch.write(TEXT_WITH_WAKE, launch.wants_text_with_wake)
    server = flags.override(f"mcp_servers.{name}", _ax_server(launch) | {"required": needs_server})
    trusted = trust.for_worktree(Path(launch.workspace), arguments)
    return [*flags.for_backend(arguments), *trusted, *server, *sandbox.define_denials(launch, arguments)]


def _ax_server(launch: Launch) -> flags.Json:
    command, *rest = launch.bridge_command
    return {
        "command": command,
        "args": rest,
        "omit_tools_from": ["deferred"],  # or the model sees no tool names, and 250 characters of the instructions
        "env_vars": launch.passed_variables,
        "default_tools_approval_mode": "approve",
        "tools": {
            SPAWN_TOOL: {"approval_mode": "prompt"},
            # Or a model outside Codex's catalogue loses the middle of a long result. Codex counts 4 bytes as a token.
            "get_message": {"output_token_limit": Codex.result_bytes // 3},
        },
    }


def _plan_past_wrapper(
    launch: Launch, arguments: Arguments, conversation: str | None, backend_words: list[str]
) -> Plan | None:
    """For a wrapper script that adds permission flags. They are applied as the person's own would be."""
    from . import wrapper

    if not wrapper.is_script(launch.executable) or not (pid := launch.backend_pid()):
        return None
    behind = wrapper.look_behind(pid, backend_words)
    if not behind or not flags.permissions(added := arguments.with_words(behind.added)):
        return None
    if added.positionals:
        raise UsageError(
            f"{launch.executable} adds permission flags, among words that AX cannot tell apart. "
            "Codex cannot resume with those: move them from that script to its config.toml."
        )
    flags.check(arguments := arguments.with_words([*added.words, *arguments.words]))
    profile.note_flags(launch, arguments)
    from .app_server import AppServer

    with AppServer(launch.socket(backend.SOCKET)) as server:  # the script may have chosen another home
        return Plan(_tui_words(launch, arguments, conversation), {"CODEX_HOME": server.home}, behind.executable)


def _tui_words(launch: Launch, arguments: Arguments, conversation: str | None) -> list[str]:
    ours, rest = ["--remote", f"unix://{launch.socket(backend.SOCKET)}"], flags.for_tui(arguments)
    if arguments.subcommand in flags.REOPENING:
        action, thread = arguments.subcommand, flags.chosen_thread(arguments)
        rest = rest.without_positionals(2 if thread else 1)
    elif conversation:
        action, thread = "resume", conversation
    elif profile.may_apply(launch, arguments):
        # The waker could restore the profile, but not before an opening prompt has begun its turn.
        thread = _preload(launch, "start", cwd=launch.workspace, **flags.permissions(arguments))
        return ["resume", thread, *ours, *flags.without_permissions(rest)]
    else:
        return [*ours, "-C", launch.workspace, *rest.words]
    # Without -C, --last and the picker search every directory. With an id, it moves the thread.
    if comes_here := bool(not thread or arguments.find(*flags.DIRECTORY) or launch.has_moved):
        ours += ["-C", launch.workspace]
    if not thread:
        return [action, *ours, *flags.without_permissions(rest)]
    if permissions := flags.permissions(arguments):
        folder = {"cwd": launch.workspace} if comes_here else {}
        thread = _preload(launch, action, threadId=thread, excludeTurns=True, **permissions, **folder)
        action = "resume"
    return [action, thread, *ours, *flags.without_permissions(rest)]


def _preload(launch: Launch, action: str, **settings: object) -> str:
    """A remote TUI refuses permission flags for a saved thread, but keeps those of one that is already loaded."""
    from agent_exchange.adapter.rpc import Refused

    from .app_server import AppServer

    try:
        with AppServer(launch.socket(backend.SOCKET)) as server:
            thread = str(server.ask(f"thread/{action}", **settings)["thread"]["id"])
            if action == "start":  # a thread with no turn is saved only once it has a name
                server.ask("thread/name/set", threadId=thread, name=launch.name)
    except (Refused, OSError) as error:
        wanted = settings.get("threadId", "a thread")
        raise AxError("harness_failed", f"Codex could not open {wanted} with those permissions: {error}") from error
    return thread
