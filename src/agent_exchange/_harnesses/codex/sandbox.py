"""Keeping Codex's sandbox from AX's private files, where that takes nothing else away.

Once a thread is denied any path, Codex runs even an approved command in the sandbox, and with the sandbox's network.
An approved `git push` or `ax send` would then fail. So AX denies only where the sandbox has the network already, or
where no command can be approved.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from agent_exchange.adapter import Arguments, Launch

from . import flags

if TYPE_CHECKING:
    from agent_exchange.adapter.rpc import Rpc

_PROFILE = "ax-private"
_IS_DEFINED = "denies-paths.json"
_CHOOSES_SANDBOX = re.compile(rb"sandbox_mode|default_permissions")


def define_denials(launch: Launch, arguments: Arguments) -> list[str]:
    """Arguments for the backend."""
    workspace, settings = Path(launch.workspace), flags.settings_in_force(arguments)
    projects = {folder / ".codex" for folder in (workspace, *workspace.parents)} - {flags.codex_home()}
    has_rules = any(any(folder.glob("rules/*.rules")) for folder in (flags.codex_home(), *projects))
    asked = flags.permissions(arguments)
    approves_nothing = asked.get("approvalPolicy", settings.get("approval_policy")) == "never" and not has_rules
    has_network = settings.get("sandbox_workspace_write.network_access")
    mode = asked.get("sandbox") or _default_mode(workspace, settings, projects)
    if mode not in ("read-only", "workspace-write") or not (approves_nothing or has_network):
        return []
    launch.write(_IS_DEFINED, {"approves_nothing": approves_nothing})
    # Without the network, `ax` reaches no broker from the sandbox, and needs no credential there.
    credentials = _siblings_of(launch.folder) if has_network else [str(launch.folder.parent)]
    profile = {"extends": ":read-only", "filesystem": dict.fromkeys([*launch.private_paths, *credentials], "deny")}
    # Codex loads no profile unless it is told its default.
    return [*flags.override("sandbox_mode", mode), *flags.override(f"permissions.{_PROFILE}", profile)]


def _default_mode(workspace: Path, settings: flags.Json, projects: set[Path]) -> str | None:
    """The sandbox that Codex would choose. None if that is not certain, as a wrong one could be wider."""
    others = filter(Path.is_file, [*flags.SYSTEM_FILES, *(folder / "config.toml" for folder in projects)])
    if "default_permissions" in settings or any(_CHOOSES_SANDBOX.search(path.read_bytes()) for path in others):
        return None
    roots = [workspace, *(folder for folder in workspace.parents if (folder / ".git").exists())][:2]
    is_trusted = any(settings.get(f"projects.{root}", {}).get("trust_level") == "trusted" for root in roots)
    return settings.get("sandbox_mode") or ("workspace-write" if is_trusted else None)


def _siblings_of(folder: Path) -> list[str]:
    """Nothing inside a denied folder can be allowed again. So these globs match each other name where it differs."""
    return [f"{folder.parent}/{folder.name[:index]}[!{letter}]*/*.json" for index, letter in enumerate(folder.name)]


def deny(launch: Launch, rpc: "Rpc", thread: str) -> None:
    """A thread keeps a profile's denials when its own sandbox is put back."""
    if not (defined := launch.read(_IS_DEFINED)):
        return
    settings = rpc.call("thread/resume", threadId=thread, excludeTurns=True)
    approves_nothing = defined["approves_nothing"] and settings["approvalPolicy"] == "never"
    sandbox = settings["sandbox"]
    if sandbox["type"] in ("readOnly", "workspaceWrite") and (approves_nothing or sandbox["networkAccess"]):
        rpc.call("thread/settings/update", threadId=thread, permissions=_PROFILE)
        rpc.call("thread/settings/update", threadId=thread, sandboxPolicy=sandbox)


def command_prefix(launch: Launch, arguments: Arguments) -> list[str]:
    """With the person's settings for the network and for more folders. Even a check needs to write its own folder."""
    options = flags.for_backend(arguments.without("--strict-config"))
    if "default_permissions" not in flags.settings_in_force(arguments):
        options += flags.override("sandbox_mode", "workspace-write")
    return [launch.executable, "sandbox", *options, "--"]
