"""Codex asks about each worktree anew. One of a repository that the person trusts is trusted for this launch alone."""

from contextlib import suppress
from pathlib import Path

from agent_exchange.adapter import Arguments

from . import flags


def for_worktree(workspace: Path, arguments: Arguments) -> list[str]:
    """Arguments for the backend. What the person has said of the worktree itself stands."""
    root = next((folder for folder in (workspace, *workspace.parents) if (folder / ".git").exists()), None)
    if not root or not (project := _main_checkout(root)):
        return []
    settings = flags.settings_in_force(arguments)

    def level_of(folder: Path) -> object:
        return settings.get(f"projects.{folder}", {}).get("trust_level")

    if level_of(workspace) or level_of(root):
        return []
    if (level_of(project / workspace.relative_to(root)) or level_of(project)) != "trusted":
        return []
    return flags.override("projects", {str(folder): {"trust_level": "trusted"} for folder in (root, workspace)})


def _main_checkout(root: Path) -> Path | None:
    """Any folder can claim to be a worktree, so the repository has to name it in turn."""
    with suppress(OSError, ValueError):
        entry = (root / (root / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        is_named = (entry / (entry / "gitdir").read_text().strip()).resolve() == root / ".git"
        if is_named and entry.parts[-3:-1] == (".git", "worktrees"):
            return entry.parents[2]
    return None
