"""What becomes of each native flag when the TUI runs against a separate backend. None is dropped in silence."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_exchange.adapter import Arguments, Intent, UsageError, to_toml

Json = dict[str, Any]

CONFIG = ("-c", "--config")
DIRECTORY = ("-C", "--cd")
REOPENING = ("resume", "fork")
_PROFILE = ("-p", "--profile")
_SANDBOX = ("-s", "--sandbox")
_APPROVAL = ("-a", "--ask-for-approval")
_BYPASS = ("--yolo", "--dangerously-bypass-approvals-and-sandbox")
# The config keys that the TUI will not apply to a saved thread, and their names in the backend's calls.
_PERMISSION_KEYS = {
    "approval_policy": "approvalPolicy",
    "approvals_reviewer": "approvalsReviewer",
    "sandbox_mode": "sandbox",
    "default_permissions": "permissions",
}
_WRITING = "sandbox_workspace_write"
SYSTEM_FILES = (Path("/etc/codex/config.toml"), Path("/etc/codex/managed_config.toml"))
_SECRET_KEYS = ("env", "http_headers", "experimental_bearer_token", "bearer_token", "set")
# The settings whose text is a choice, a path or a prompt. Any other text could be a key.
_PLAIN_KEYS = """approval_policy approvals_reviewer default_permissions developer_instructions features model
    model_instructions_file model_provider model_reasoning_effort model_reasoning_summary model_verbosity personality
    sandbox_mode sandbox_workspace_write service_tier tools tui web_search""".split()

_OWN_BACKEND = "AX runs a private app server for each name."
_REFUSED = {
    "--remote": _OWN_BACKEND,
    "--remote-auth-token-env": _OWN_BACKEND,
    "--cloud": "the task would not run on this machine.",
    "--env": "the task would not run on this machine.",
    "--worktree": "Codex refuses it with an app server. Run `git worktree add DIR`, then launch with `-C DIR`.",
}


def check(arguments: Arguments) -> Intent:
    arguments.refuse(_REFUSED)
    reopening = arguments.subcommand in REOPENING
    if reopening and permissions(arguments) and not chosen_thread(arguments):
        raise UsageError(
            "Codex applies permission flags to a saved thread only by its id. "
            f"Give `{arguments.subcommand}` the id, or leave them out and use /permissions."
        )
    in_files = settings_in_force(arguments.without(*CONFIG))
    has_no_default = "default_permissions" not in in_files and any(key.startswith("permissions.") for key in in_files)
    if has_no_default and "default_permissions" in _overrides(arguments):
        raise UsageError(
            "Codex's TUI cannot take `-c default_permissions` to an app server, and will not start without a default. "
            "Set default_permissions in its config.toml too. The flag then chooses the profile."
        )
    for_backend(arguments)
    return Intent(resumes=not reopening, workspace=arguments.value(*DIRECTORY) or ".")


def holds_no_secret(arguments: Arguments) -> bool:
    settings = _overrides(arguments).items()
    return all(key.partition(".")[0] in _PLAIN_KEYS or isinstance(value, int) for key, value in settings)


def chosen_thread(arguments: Arguments) -> str | None:
    """After `resume` or `fork`. With --last, a word there is the prompt."""
    return None if arguments.find("--last") else next(iter(arguments.positionals[1:]), None)


def for_backend(arguments: Arguments) -> list[str]:
    """The TUI passes on only some settings, so the backend is given them all."""
    profile = _profile(name) if (name := arguments.value(*_PROFILE)) else {}
    words = [word for key, value in _leaves(profile) for word in override(key, value)]
    words += arguments.only(*CONFIG, "--enable", "--disable", "--strict-config")
    if arguments.find("--search"):
        words += override("web_search", "live")
    if added := arguments.values("--add-dir"):
        base = arguments.value(*DIRECTORY) or "."
        theirs = settings_in_force(arguments).get(f"{_WRITING}.writable_roots", ())
        roots = [*theirs, *(os.path.abspath(os.path.join(base, path)) for path in added)]
        words += override(f"{_WRITING}.writable_roots", roots)
    return words


def free_server_name(arguments: Arguments, workspace: str) -> str:
    """`ax`, unless the person has another server of that name: Codex would merge the two entries."""
    files = config_files(Path(workspace))
    files += [codex_home() / f"{name}.config.toml" for name in arguments.values(*_PROFILE)]
    texts = [f"{key}={to_toml(value)}" for key, value in _overrides(arguments).items()]
    for path in files:
        with suppress(OSError, ValueError):  # Codex itself complains of a file that counts
            texts.append(path.read_text("utf-8-sig"))
    return "agent_exchange" if any(map(_has_other_ax, texts)) else "ax"


def config_files(workspace: Path) -> list[Path]:
    """All that Codex may read, whether they exist or not."""
    projects = (folder / ".codex/config.toml" for folder in (workspace, *workspace.parents))
    return [*SYSTEM_FILES, codex_home() / "config.toml", *projects]


def _has_other_ax(text: str) -> bool:
    """An entry for `ax attach` is meant to be replaced."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        server = tomllib.loads(text)["mcp_servers"]["ax"]
        return "url" in server or ("command" in server and "attach" not in server.get("args", ()))
    return False


def for_tui(arguments: Arguments) -> Arguments:
    """--no-daemon is what AX does anyway."""
    return arguments.without("--add-dir", "--no-daemon", *DIRECTORY)


def permissions(arguments: Arguments) -> Json:
    """What the flags ask for, as arguments of `thread/resume`."""
    profile = _profile(name) if (name := arguments.value(*_PROFILE)) else {}
    asked: Json = {}
    for layer in (profile, _overrides(arguments)):
        asked |= {field: layer[key] for key, field in _PERMISSION_KEYS.items() if key in layer}
        if "default_permissions" in layer:
            asked.pop("sandbox", None)
    if arguments.find("--approve-for-me"):
        asked |= {"approvalPolicy": "on-request", "approvalsReviewer": "auto_review", "sandbox": "workspace-write"}
    if arguments.find(*_BYPASS):
        asked |= {"approvalPolicy": "never", "sandbox": "danger-full-access"}
    flags = {"approvalPolicy": arguments.value(*_APPROVAL), "sandbox": arguments.value(*_SANDBOX)}
    asked |= {field: value for field, value in flags.items() if value}
    if "sandbox" in asked:  # it replaces a permission profile, and the backend refuses the two together
        asked.pop("permissions", None)
    return asked


def settings_in_force(arguments: Arguments) -> Json:
    """The person's own and those of the flags, by dotted key, two levels deep."""
    profile = _profile(name) if (name := arguments.value(*_PROFILE)) else {}
    settings: Json = {}
    for layer in (_settings("config.toml"), profile, _overrides(arguments)):
        for key, value in layer.items():
            settings |= {f"{key}.{inner}": value[inner] for inner in value} if isinstance(value, dict) else {key: value}
    return settings


def without_permissions(arguments: Arguments) -> list[str]:
    """The TUI refuses them for a saved thread, which takes the tables of sandboxes and profiles from the backend."""
    refused = (*_PERMISSION_KEYS, _WRITING, "permissions")
    kept = [setting for setting in arguments.values(*CONFIG) if _key(setting).partition(".")[0] not in refused]
    rest = arguments.without(*CONFIG, *_SANDBOX, *_APPROVAL, *_BYPASS, "--approve-for-me")
    return [*(f"--config={setting}" for setting in kept), *rest.words]


def override(key: str, value: object) -> list[str]:
    return ["-c", f"{key}={to_toml(value)}"]


def _key(setting: str) -> str:
    return setting.partition("=")[0].strip()


def _overrides(arguments: Arguments) -> Json:
    settings: Json = {}
    for setting in arguments.values(*CONFIG):
        text = setting.partition("=")[2].strip()
        try:
            settings[_key(setting)] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[_key(setting)] = text  # as Codex itself reads a bare word
    return settings


def _leaves(table: Json, prefix: str = "") -> Iterator[tuple[str, object]]:
    """One override for each value, so that a profile's table adds to the config's and does not replace it."""
    for key, value in table.items():
        if key in _SECRET_KEYS and value:
            raise UsageError(
                f"the profile sets {prefix}{key}, which may hold a secret. Codex's app server takes a profile only "
                "as arguments, which other users can read. Move that setting to config.toml."
            )
        # An override's path cannot quote a dot.
        if isinstance(value, dict) and value and not any("." in inner for inner in value):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _profile(name: str) -> Json:
    return _settings(f"{name}.config.toml")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _settings(file_name: str) -> Json:
    path = codex_home() / file_name
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error
