"""Codex asks about each worktree anew. One of a repository that the person trusts is trusted for this launch alone."""

from pathlib import Path

from agent_exchange.adapter import Arguments, main_checkout

from . import flags


def for_worktree(workspace: Path, arguments: Arguments) -> list[str]:
    """Arguments for the backend. What the person has said of the worktree itself stands."""
    root = next((folder for folder in (workspace, *workspace.parents) if (folder / ".git").exists()), None)
    if not root or not (project := main_checkout(root)):
        return []
    settings = flags.settings_in_force(arguments)

    def level_of(folder: Path) -> object:
        return settings.get(f"projects.{folder}", {}).get("trust_level")

    if level_of(workspace) or level_of(root):
        return []
    if (level_of(project / workspace.relative_to(root)) or level_of(project)) != "trusted":
        return []
    return flags.override("projects", {str(folder): {"trust_level": "trusted"} for folder in (root, workspace)})
