"""From a member's worktree to the base branch, on git's own commands. The broker runs none of this."""

from .worktree import switch_to

__all__ = ["switch_to"]
