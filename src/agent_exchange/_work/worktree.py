"""One linked worktree: making it ready to work in, committing what is left in it, and changing its branch."""

import filecmp
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import WorkSettings
from agent_exchange._system.checkout import WORKTREES

from .commands import Runner
from .git import MERGE, Git, locked

_INCLUDES = ".worktreeinclude"
_SET_ASIDE = "ax-leftovers"
_MARKERS = "-G^(<{7,}|>{7,})( |$)"


class Worktree:
    def __init__(self, root: Path, lock: int | None = None) -> None:
        self.root = root
        self.git = Git(root, lock)

    @classmethod
    def around(cls, folder: str) -> "Worktree":
        root = Path(Git(folder).ask("rev-parse", "--show-toplevel", fault="the worktree is gone"))
        if Path(folder).is_relative_to(root / WORKTREES):  # git has found the project itself
            raise AxError("no_worktree", f"{folder} is no longer in a worktree. `ax resume` makes that again.")
        return cls(root)

    @property
    def is_ours(self) -> bool:
        return WORKTREES in self.root.parts

    @contextmanager
    def held(self, *, waits: bool = True) -> Iterator["Worktree"]:
        """Against AX's other processes."""
        with locked(self.git.own_folder / "ax.lock", waits=waits) as lock:
            yield Worktree(self.root, lock)

    def recall(self, subject: str) -> Any:
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.git.own_folder / f"ax-{subject}.json").read_bytes())
        return None

    def note(self, subject: str, facts: object) -> None:
        """Where no commit takes it along, and no sandboxed agent can write."""
        with open(draft := self.git.own_folder / f"ax-{subject}.new", "w") as file:
            json.dump(facts, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_suffix(".json"))

    # Making it ready.

    def copy_in(self, settings: WorkSettings, *, replaces: bool = False) -> None:
        source, wanted = files_to_copy(settings)
        if not wanted:
            return
        if not (earlier := self._copied()).issuperset(wanted):
            self.note("copied", sorted(earlier.union(wanted)))  # first, so that no kill leaves one unknown
        tracked = set(self.git.paths("ls-files"))
        for path in wanted:
            original, copy = source / path, self.root / path
            is_stale = not os.path.lexists(copy) or (replaces and copy.lstat().st_mtime != original.lstat().st_mtime)
            # A link that a branch has in place of a folder could lead anywhere.
            if is_stale and path not in tracked and copy.parent.resolve().is_relative_to(self.root):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                shutil.copy2(original, copy, follow_symlinks=False)

    def remove_own_files(self, settings: WorkSettings) -> None:
        """Leftovers, and copies that are still like the person's. git removes no worktree with an untracked file."""
        untracked = self._untracked()
        self._set_aside(self._leftovers(untracked))
        source, wanted = files_to_copy(settings)
        for path in self._copied().intersection(wanted, untracked):
            with suppress(OSError):
                if filecmp.cmp(source / path, self.root / path, shallow=False):
                    (self.root / path).unlink()

    def _copied(self) -> set[str]:
        return set(self.recall("copied") or ())

    def update_submodules(self) -> None:
        if (self.root / ".gitmodules").exists():
            Git(self.root).ask("submodule", "update", "--init", "--recursive", fault="cannot fetch the submodules")

    def is_set_up(self, settings: WorkSettings) -> bool:
        return bool(self.recall("setup") == settings["setup"])

    def set_up(self, settings: WorkSettings, runner: Runner) -> str:
        """Returns the output of a setup that fails."""
        self.update_submodules()
        if not (failure := self.run("setup", settings, runner)):
            self.note("setup", settings["setup"])
        return failure

    def run(self, step: Literal["setup", "check"], settings: WorkSettings, runner: Runner) -> str:
        if not settings[step]:
            return ""
        folder = self.root / Git(settings["folder"]).ask("rev-parse", "--show-prefix")
        return runner.failure_of(step, settings[step], folder, settings["timeout_seconds"])

    # Leftovers: the new files that a command has made, and git does not ignore. They are nobody's work until changed.

    @contextmanager
    def noting_leftovers(self, runner: Runner) -> Iterator[None]:
        others = (before := self._untracked()) - self._leftovers(before)
        yield
        if (made := self._untracked() - others) and runner.is_alone():
            self.note("leftovers", {path: self._stamp(path) for path in made})

    def make_way_for(self, name: str) -> None:
        """git checks out no commit that has a file in the place of an untracked one."""
        if self.recall("leftovers") and (leftovers := self._leftovers(self._untracked())):
            self._set_aside(leftovers.intersection(self.git.changed("HEAD", name)))

    def _set_aside(self, paths: set[str]) -> None:
        """Never deleted, as the person may have made one by hand while the command ran."""
        if not paths:
            return
        (shelf := self.git.shared_folder / _SET_ASIDE).mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{self.root.name}-", dir=shelf))
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.root / path, folder / path)

    def _leftovers(self, untracked: Iterable[str]) -> set[str]:
        noted = self.recall("leftovers") or {}
        return {path for path in untracked if path in noted and noted[path] == self._stamp(path)}

    def _untracked(self) -> set[str]:
        return {path for path in self.git.paths("ls-files", "--others", "--exclude-standard") if not path.endswith("/")}

    def _stamp(self, path: str) -> int:
        """No program can set this time back."""
        return (self.root / path).lstat().st_ctime_ns

    # What is in it.

    def uncommitted(self) -> list[str]:
        """Without leftovers, and the files that AX has copied in."""
        entries = self.git.paths("status", "--porcelain", "--no-renames", "-uall")
        own = self._copied() | self._leftovers(entry[3:] for entry in entries if entry[0] == "?")
        return [entry[3:] for entry in entries if entry[3:] not in own or entry[0] not in "?A"]

    @property
    def merging(self) -> str:
        """The commit whose merge has been begun here."""
        return self.git.commit_of("MERGE_HEAD")

    def unresolved(self) -> list[str]:
        """The files with conflict markers that neither side has."""
        if merging := self.merging:
            suspects = self.git.changed(_MARKERS, merging)
        else:
            suspects = self.git.changed("--diff-filter=U")
        return sorted(set(suspects).intersection(self.git.changed(_MARKERS, "HEAD"))) if suspects else []

    def _stage(self) -> str:
        """Returns the tree. A repository inside this one ends in a slash, and is left out."""
        files = "".join(f"{path}\0" for path in self.uncommitted() if not path.endswith("/"))
        self.git.ask("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=files)
        if copied := self._copied():
            added = copied.intersection(self.git.changed("--cached", "--diff-filter=A", "HEAD"))
            self.git.ask("update-index", "--force-remove", "-z", "--stdin", given="".join(f"{one}\0" for one in added))
        return self.git.ask("write-tree")

    def commit(self, message: str) -> None:
        """All that is left, once nothing is `unresolved`. That concludes a merge."""
        if self._stage() != self.git.ask("rev-parse", "HEAD^{tree}") or self.merging:
            words = ("commit", "--quiet", "--cleanup=whitespace", "--file=-")
            self.git.ask(*self.git.identity, *words, given=message, fault="cannot commit")

    def begin_merge(self, name: str) -> None:
        """For a member whose sandbox keeps it from git's index. It then has only to edit the files."""
        if self.merging:
            return
        self.make_way_for(name)
        done = self.git.run(*self.git.identity, *MERGE, "--no-commit", "--no-ff", name)
        if done.returncode and not self.merging:
            raise self.git.failure(done, "cannot begin the merge")
        with suppress(AxError):  # they may be what conflicts
            self.update_submodules()

    # Changing its branch.

    def leave_branch(self, member_branch: str) -> None:
        """A merge that is half done is kept as a tree, as no commit may have its markers."""
        branch = self.git.branch()
        if branch and (merging := self.merging):
            self.git.ask("update-ref", f"{unfinished_ref(branch)}/theirs", merging)
            self.git.ask("update-ref", f"{unfinished_ref(branch)}/files", self._stage())
            self.git.ask("reset", "--quiet", "--hard")
            return
        if unresolved := self.unresolved():
            raise AxError("conflict", f"{self.root / unresolved[0]} has conflict markers. Resolve them there.")
        self.commit("Keep what was left uncommitted")
        if not branch:
            self.git.ask("branch", "--force", f"{member_branch}-kept-{self.git.commit_of('HEAD')[:12]}")

    def take_merge_up(self, branch: str) -> None:
        """One that was left half done, or that `ax land` has asked for."""
        if self.git.commit_of(f"{(kept := unfinished_ref(branch))}/theirs"):
            self.begin_merge(f"{kept}/theirs")
            if not self.git.run("rev-parse", "--quiet", "--verify", f"{kept}/files").returncode:
                self.git.ask("read-tree", "--reset", "-u", f"{kept}/files")
            self.git.ask("update-ref", "--stdin", given=f"delete {kept}/files\ndelete {kept}/theirs\n")


def unfinished_ref(branch: str) -> str:
    return f"refs/ax/unfinished/{branch}"


def checked_ref(branch: str) -> str:
    """The last of its commits that passed the check."""
    return f"refs/ax/checked/{branch}"


def files_to_copy(settings: WorkSettings) -> tuple[Path, list[str]]:
    """The person's checkout, and those of its untracked files that `copy` or `.worktreeinclude` names."""
    git = Git(settings["folder"])
    if (top := git.run("rev-parse", "--show-toplevel")).returncode:  # a bare repository has no files
        return git.folder, []
    root = Path(top.stdout.removesuffix("\n"))
    found = git.paths("ls-files", "--others", "--full-name", "--", *settings["copy"]) if settings["copy"] else []
    if (root / _INCLUDES).is_file():
        found += Git(root).paths("ls-files", "--others", "--ignored", f"--exclude-from={_INCLUDES}")
    return root, [path for path in found if not path.endswith("/")]


def branch_for(member_branch: str, thread: str) -> str:
    """Not below the member's branch, which git would not allow."""
    return f"{member_branch}-{thread}"


def switch_to(folder: str, member_branch: str, thread: str, base: str | None) -> str:
    """Put this worktree on the thread's branch, and return that. With no `base`, it is the main checkout's branch."""
    branch, worktree = branch_for(member_branch, thread), Worktree.around(folder)
    # Only a switch waits for the lock, as a check of this very branch may be holding that.
    with worktree.held() if worktree.git.branch() != branch else nullcontext(worktree) as worktree:
        git = worktree.git
        if git.branch() != branch:
            is_new = not git.commit_of(f"refs/heads/{branch}")
            target = ["--create", branch, git.tip(base or git.default_base())] if is_new else [branch]
            worktree.leave_branch(member_branch)
            worktree.make_way_for(target[-1] if is_new else f"refs/heads/{branch}")
            git.ask("switch", "--quiet", "--no-guess", *target, fault=f"cannot switch to {branch}")
            worktree.update_submodules()
        worktree.take_merge_up(branch)
    Path(folder).mkdir(parents=True, exist_ok=True)
    return branch
