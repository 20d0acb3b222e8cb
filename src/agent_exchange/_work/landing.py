"""Moving the base. It goes only from the commit that was merged with, and only to a result that has passed the check.

One landing runs at a time in each repository. None pushes, forces, stashes or rewrites.
"""

import os
import re
import shutil
from pathlib import Path

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import Work, WorkSettings
from agent_exchange._system.checkout import WORKTREES

from .commands import Runner
from .git import MERGE, Git, locked
from .worktree import Worktree, files_to_copy

# No branch's name begins with a dot. It is kept between landings, with what `setup` has built in it.
SCRATCH = ".landing"
_MOST_TRIES = 5


def land(settings: WorkSettings, branch: str, commit: str, runner: Runner) -> Work:
    """What is wrong with the branch comes as facts. What is wrong elsewhere is raised."""
    base, project = settings["base"], Git(settings["folder"])
    runner.watch("landing")
    with locked(project.shared_folder / "ax-landing.lock") as lock:
        git = Git(project.shared_folder, lock)
        for _ in range(_MOST_TRIES):
            if git.contains(old := git.tip(base), commit):
                return Work(landed=True)
            tree, conflicts = git.merged(old, commit)
            if conflicts:
                return Work(landed=False, conflicts=conflicts)
            if problem := _what_must_not_land(git, settings, old, tree):
                return Work(landed=False, problem=problem)
            new = commit if git.contains(commit, old) else git.commit_tree(tree, [old, commit], f"Merge {branch}")
            if settings["check"] and (output := _check(_scratch(git, lock, old), settings, old, new, runner)):
                return Work(landed=False, check="failed", output=output)
            runner.watch("landing")
            if _move(git, lock, settings, old, new):
                return Work(landed=True, check="passed") if settings["check"] else Work(landed=True)
    raise AxError("base_moving", f"{base} moved during each of {_MOST_TRIES} checks.")


def _what_must_not_land(git: Git, settings: WorkSettings, old: str, tree: str) -> str:
    """A member may have committed these itself."""
    if private := sorted(set(files_to_copy(settings)[1]).intersection(git.changed("--diff-filter=A", old, tree))):
        return f"{private[0]} was only copied in, and must not be committed. Take it out of the branch's commits."
    name = re.sub(r"[.+(){}|$]", r"[\g<0>]", settings["base"])
    suspects = git.changed(f"-G^>{{7,}} refs/(heads/{name}|ax/unfinished/.*)\r?$", old, tree)
    marked = [path for path in suspects if "\n>>>>>>> refs/" in git.run("cat-file", "blob", f"{tree}:{path}").stdout]
    return f"{marked[0]} has conflict markers. Resolve them." if marked else ""


def _scratch(git: Git, lock: int, commit: str) -> Worktree:
    root = git.worktrees()[0][0] / WORKTREES / SCRATCH
    scratch = Worktree(root, lock)
    # It has to be a worktree itself, or git would take each command there to be for the person's checkout.
    if not (root / ".git").is_file() or scratch.git.run("rev-parse", "--verify", "HEAD").returncode:
        git.hide_worktrees()
        shutil.rmtree(root, ignore_errors=True)
        words = ("worktree", "add", "--quiet", "--force", "--force", "--detach", str(root), commit)
        git.ask(*words, fault="cannot make the scratch worktree")
    for left_by_a_crash in ("index.lock", "HEAD.lock"):
        (scratch.git.own_folder / left_by_a_crash).unlink(missing_ok=True)
    return scratch


def _check(scratch: Worktree, settings: WorkSettings, old: str, new: str, runner: Runner) -> str:
    """`setup` may be slow, so it runs again only where its lack could be why the check has failed."""

    def show(commit: str) -> None:
        scratch.git.ask("checkout", "--quiet", "--force", "--detach", commit)
        scratch.git.ask("clean", "--quiet", "--force", "--force", "-d")
        scratch.update_submodules()
        scratch.copy_in(settings, replaces=True)

    if not settings["setup"] or scratch.is_set_up(settings):
        show(new)
        if not (output := scratch.run("check", settings, runner)) or not settings["setup"]:
            return output
    scratch.note("setup", None)
    # It needs the network, so it has no sandbox. So it gets none of the work of a member that has one.
    if runner.sandbox:
        scratch.git.ask("clean", "--quiet", "--force", "--force", "-dx")
    show(old if runner.sandbox else new)
    if output := scratch.set_up(settings, runner._replace(sandbox=())):
        if runner.sandbox:
            raise AxError("setup_failed", f"setup fails on {settings['base']} itself: {output}")
        return f"In setup:\n{output}"
    if runner.sandbox:
        scratch.git.ask("checkout", "--quiet", "--force", "--detach", new)
        scratch.update_submodules()
    return scratch.run("check", settings, runner)


def _move(git: Git, lock: int, settings: WorkSettings, old: str, new: str) -> bool:
    """False if the base is no longer at `old`. Where it is checked out, git brings the files along, or refuses."""
    base = settings["base"]
    for own in (git.shared_folder, *git.shared_folder.glob("worktrees/*")):
        if any(path.read_bytes() == os.fsencode(f"refs/heads/{base}\n") for path in own.glob("rebase-*/head-name")):
            raise AxError("base_in_use", f"{base} is in the middle of a rebase. Finish or abort that.")
    holders = [path for path, branch in git.worktrees() if branch == base and path.exists()]
    if holders and Git(settings["folder"]).branch() == base:  # git may know a checkout only by its own folder
        holders.insert(0, Path(settings["folder"]))
    if git.tip(base) != old:
        return False
    mover = Git(holders[0], lock) if holders else git
    words = (*MERGE, "--ff-only", new) if holders else ("update-ref", "-m", "ax land", f"refs/heads/{base}", new, old)
    if (done := mover.run(*words)).returncode and git.tip(base) == old:
        raise mover.failure(done, f"cannot move {base}", "base_in_use")
    return git.contains(git.tip(base), new)
