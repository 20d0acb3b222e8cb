"""A git worktree for each `--branch`. AX makes one when it is needed, and only `ax branches --prune` removes one."""

import os
import shlex
from pathlib import Path

from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.results import SavedSession
from agent_exchange._protocol.work import WorkSettings
from agent_exchange._system.checkout import WORKTREES
from agent_exchange._work.git import Git
from agent_exchange._work.worktree import Worktree


def worktree_for(
    folder: str,
    branch: str,
    session: SavedSession | None = None,
    work: WorkSettings | None = None,
    *,
    make: bool = True,
) -> str:
    """The twin of `folder` in this branch's worktree. Without `make`, it is where that would be.

    A worktree stays the branch's while it is in a rebase, or on another branch: AX's own is known by its path, and any
    other by the `session` that has worked in it.
    """
    git = Git(folder, runs_hooks=True)
    if branch.startswith(("-", "@")) or "\0" in branch or git.run("check-ref-format", "--branch", branch).returncode:
        raise UsageError(f"{branch[:100]!r} cannot be the name of a git branch.")
    inside = git.ask("rev-parse", "--show-prefix", fault="a branch needs a git repository", code="no_worktree")
    (main, main_branch), *others = git.worktrees()
    linked, ours = dict(others), main / WORKTREES / branch
    earlier = Path(session["workspace"]) if session and session["branch"] == branch else None
    used = [path for path in linked if path / inside == earlier and path.exists()]
    holding = [path for path, checked_out in linked.items() if checked_out == branch]
    missing = [path for path in linked if not path.exists() and path.as_posix().endswith(f"/{WORKTREES}/{branch}")]
    if missing and (ours / ".git").is_file():  # the project was renamed
        root = ours
        if make:
            git.ask("worktree", "repair", str(ours), fault=f"cannot find {branch} again", code="no_worktree")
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
            git.hide_worktrees()
        if root not in linked and not missing:
            _add(git, root, branch, work)
        if work:  # now, as the harness may read one of these files as it starts
            Worktree(root).copy_in(work)
        (root / inside).mkdir(parents=True, exist_ok=True)  # git keeps no empty folder
    return os.path.realpath(root / inside)


def original_of(folder: str, branch: str) -> str:
    """The folder from which `worktree_for` leads to this one."""
    return folder.replace(f"/{WORKTREES}/{branch}", "", 1) if branch else folder


def _lost(main: Path, root: Path, branch: str) -> AxError:
    """A new one in its place would take over the index of one that was only moved."""
    git = f"git -C {shlex.quote(str(main))} worktree"
    return AxError(
        "no_worktree",
        f"the worktree of {branch} is no longer at {root}. If you have moved it, run `{git} repair NEW_PATH`. "
        f"If you have deleted it, run `{git} remove {shlex.quote(str(root))}`. Then try again.",
    )


def _add(git: Git, root: Path, branch: str, work: WorkSettings | None) -> None:
    if not (start := git.tip(work["base"]) if work else git.commit_of("HEAD")):
        raise AxError("no_worktree", f"a branch needs a git repository with a commit, and {git.folder} has none yet.")
    # git itself starts a branch from the remote one of that name.
    refs = git.ask("for-each-ref", "--format=%(refname)", f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    exists = any(ref.endswith(f"/{branch}") for ref in refs.split("\n"))
    done = git.run("worktree", "add", "--quiet", *([str(root), branch] if exists else ["-b", branch, str(root), start]))
    if done.returncode and (root / ".git").is_file():
        fault = f"the post-checkout hook has failed. The worktree of {branch} is made, and the next try will use it"
        raise git.failure(done, fault, "no_worktree")
    if done.returncode:
        raise git.failure(done, f"cannot make a worktree for {branch}", "no_worktree")
