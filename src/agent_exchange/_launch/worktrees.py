"""A git worktree for each `--branch`. AX makes one when it is first needed, and never removes one."""

import os
import shlex
import subprocess
from pathlib import Path

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.results import SavedSession

# Inside the checkout, where most harnesses trust it as they trust the project.
FOLDER = ".ax-worktrees"
_EXCLUSION = f"/{FOLDER}/".encode()


def worktree_for(folder: str, branch: str, session: SavedSession | None = None, *, make: bool = True) -> str:
    """The twin of `folder` in this branch's worktree. Without `make`, it is where that would be.

    A worktree stays the branch's while it is in a rebase, or on another branch: AX's own is known by its path, and any
    other by the `session` that has worked in it.
    """
    if (
        branch.startswith(("-", "@"))
        or "\0" in branch
        or _git(folder, "check-ref-format", "--branch", branch).returncode
    ):
        raise UsageError(f"{branch[:100]!r} cannot be the name of a git branch.")
    inside = _ask_git(folder, "a branch needs a git repository", "rev-parse", "--show-prefix").removesuffix("\n")
    (main, main_branch), *others = _worktrees(folder)
    linked, ours = dict(others), main / FOLDER / branch
    earlier = Path(session["workspace"]) if session and session["branch"] == branch else None
    used = [path for path in linked if path / inside == earlier and path.exists()]
    holding = [path for path, checked_out in linked.items() if checked_out == branch]
    missing = [path for path in linked if not path.exists() and path.as_posix().endswith(f"/{FOLDER}/{branch}")]
    if missing and (ours / ".git").is_file():  # the project was renamed
        root = ours
        if make:
            _ask_git(folder, f"cannot find the worktree of {branch} again", "worktree", "repair", str(ours))
    elif used or (ours in linked and ours.exists()):
        root = next(iter(used), ours)
    elif main_branch == branch:
        raise UsageError(f"{branch} is checked out in {main} itself. Name another branch, or leave the branch out.")
    else:
        root = next(iter(holding + missing), ours)
    if root in linked and not root.exists():
        raise _lost(main, root, branch)
    if make:
        if root == ours:
            _exclude(folder)
        if root not in linked and not missing:
            _add(folder, root, branch)
        (root / inside).mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
    return os.path.realpath(root / inside)


def original_of(folder: str, branch: str) -> str:
    """The folder from which `worktree_for` leads to this one."""
    return folder.replace(f"/{FOLDER}/{branch}", "", 1) if branch else folder


def _lost(main: Path, root: Path, branch: str) -> AxError:
    """A new one in its place would take over the index of one that was only moved."""
    git = f"git -C {shlex.quote(str(main))} worktree"
    return AxError(
        "no_worktree",
        f"the worktree of {branch} is no longer at {root}. If you have moved it, run `{git} repair NEW_PATH`. "
        f"If you have deleted it, run `{git} remove {shlex.quote(str(root))}`. Then try again.",
    )


def _exclude(folder: str) -> None:
    """In git's own file, as `git clean` would remove one in the checkout."""
    found = _ask_git(folder, "cannot find git's exclude file", "rev-parse", "--git-path", "info/exclude")
    path = Path(folder, found.removesuffix("\n"))
    path.parent.mkdir(exist_ok=True)
    with open(path, "a+b") as file:
        file.seek(0)
        if _EXCLUSION not in file.read().splitlines():
            file.write(b"\n%s\n" % _EXCLUSION)


def _add(folder: str, root: Path, branch: str) -> None:
    aim = f"cannot make a worktree for {branch}"
    if _git(folder, "rev-parse", "--verify", "HEAD").returncode:
        raise AxError("no_worktree", f"a branch needs a git repository with a commit, and {folder} has none yet.")
    # git itself starts a branch from the remote one of that name.
    exists = _ask_git(folder, aim, "for-each-ref", f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    _ask_git(folder, aim, "worktree", "add", *([str(root), branch] if exists else ["-b", branch, str(root)]))


def _worktrees(folder: str) -> list[tuple[Path, str]]:
    """Each with its branch. The main one is first."""
    found = []
    listing = _ask_git(folder, "cannot list the worktrees", "worktree", "list", "--porcelain")
    for entry in listing.strip().split("\n\n"):
        facts = {key: value for key, _, value in (line.partition(" ") for line in entry.splitlines())}
        found.append((Path(facts["worktree"]), facts.get("branch", "").removeprefix("refs/heads/")))
    return found


def _ask_git(folder: str, fault: str, *words: str) -> str:
    if (done := _git(folder, *words)).returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise AxError("no_worktree", f"{fault}. In {folder}, git says: {cause}")
    return done.stdout


def _git(folder: str, *words: str) -> subprocess.CompletedProcess[str]:
    try:
        command = ["git", "-C", folder, *words]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="surrogateescape")
    except FileNotFoundError:
        raise AxError("no_worktree", "a branch needs git, which is not on the PATH. Install it.") from None
