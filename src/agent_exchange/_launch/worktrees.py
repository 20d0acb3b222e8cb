"""A git worktree for each `--branch`. AX makes one when it is first needed, and never removes one."""

import os
import subprocess
from pathlib import Path

from agent_exchange._protocol.errors import AxError, UsageError

# Inside the checkout, where most harnesses trust it as they trust the project. It hides itself from git.
FOLDER = ".ax-worktrees"


def worktree_for(folder: str, branch: str, *, make: bool = True) -> str:
    """The twin of `folder` in the worktree that has this branch. Without `make`, it is where that would be."""
    if (
        branch.startswith(("-", "@"))
        or "\0" in branch
        or _git(folder, "check-ref-format", "--branch", branch).returncode
    ):
        raise UsageError(f"{branch[:100]!r} cannot be the name of a git branch.")
    inside = _ask_git(folder, "rev-parse", "--show-prefix").removesuffix("\n")
    (main, main_branch), *linked = _worktrees(folder)
    if main_branch == branch:
        raise UsageError(f"{branch} is checked out in {main} itself. Name another branch, or leave the branch out.")
    root = next((path for path, checked_out in linked if checked_out == branch), None)
    if root and not root.exists() and (main / FOLDER / branch).exists():  # the project was renamed
        root = main / FOLDER / branch
        if make:
            _ask_git(folder, "worktree", "repair", str(root))
    if not make:
        return os.path.realpath((root or main / FOLDER / branch) / inside)
    if not root or not root.exists():
        root = _add(folder, root or main / FOLDER / branch, branch, was_removed=root is not None)
    (twin := root / inside).mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
    return os.path.realpath(twin)


def original_of(folder: str, branch: str) -> str:
    """The folder from which `worktree_for` leads to this one."""
    return folder.replace(f"/{FOLDER}/{branch}", "", 1) if branch else folder


def _add(folder: str, root: Path, branch: str, *, was_removed: bool) -> Path:
    if ours := next((parent for parent in root.parents if parent.name == FOLDER), None):
        ours.mkdir(exist_ok=True)
        (ours / ".gitignore").write_text("*\n")
    # git itself starts a branch from the remote one of that name.
    exists = _ask_git(folder, "for-each-ref", f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    start = [str(root), branch] if exists else ["-b", branch, str(root)]
    _ask_git(folder, "worktree", "add", *(["--force"] if was_removed else []), *start)
    return root


def _worktrees(folder: str) -> list[tuple[Path, str]]:
    """Each with its branch. The main one is first."""
    found = []
    for entry in _ask_git(folder, "worktree", "list", "--porcelain").strip().split("\n\n"):
        facts = {key: value for key, _, value in (line.partition(" ") for line in entry.splitlines())}
        found.append((Path(facts["worktree"]), facts.get("branch", "").removeprefix("refs/heads/")))
    return found


def _ask_git(folder: str, *words: str) -> str:
    if (done := _git(folder, *words)).returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise AxError("no_worktree", f"a branch needs a git repository with a commit. In {folder}, git says: {cause}")
    return done.stdout


def _git(folder: str, *words: str) -> subprocess.CompletedProcess[str]:
    try:
        command = ["git", "-C", folder, *words]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="surrogateescape")
    except FileNotFoundError:
        raise AxError("no_worktree", "a branch needs git, which is not on the PATH. Install it.") from None
