"""Running git, and the questions about a repository that several modules ask."""

import fcntl
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.checkout import WORKTREES

_EXCLUSION = f"/{WORKTREES}/".encode()
_TIMEOUT_SECONDS = 600
_REASON_CHARACTERS = 1000
# A hook that runs `ax` has these, and they would outweigh the folder that AX names.
LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A hook may be a file that an agent has edited, and a daemon would inherit AX's lock.
_NOTHING_ELSE = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
# git's settings could otherwise stash, squash, or replace an ignored file.
MERGE = ("merge", "--quiet", "--no-autostash", "--no-squash", "--no-overwrite-ignore", "--no-verify-signatures")


class Git:
    """A command outlives a kill of AX, so it leaves nothing half done. It keeps `lock` held until it ends."""

    def __init__(self, folder: str | Path, lock: int | None = None, *, runs_hooks: bool = False) -> None:
        self.folder = Path(folder)
        self._locks = [] if lock is None else [lock]
        settings = ("core.fsync=committed", *(() if runs_hooks else _NOTHING_ELSE))
        self._options = [word for setting in settings for word in ("-c", setting)]

    def run(self, *words: str, given: str = "") -> subprocess.CompletedProcess[str]:
        env = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES}
        try:
            done = subprocess.run(
                ["git", "-C", str(self.folder), "--no-optional-locks", *self._options, *words],
                input=os.fsencode(given),
                env=env | {"GIT_TERMINAL_PROMPT": "0"},
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,
                pass_fds=self._locks,
            )
        except FileNotFoundError:
            raise AxError("no_worktree", "a branch needs git, which is not on the PATH. Install it.") from None
        except subprocess.TimeoutExpired:
            raise AxError("git_failed", f"in {self.folder}, git took over {_TIMEOUT_SECONDS} s.") from None
        # As text, a carriage return in a file's name would become a line feed.
        return subprocess.CompletedProcess(words, done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))

    def ask(self, *words: str, given: str = "", fault: str = "", code: str = "git_failed") -> str:
        if (done := self.run(*words, given=given)).returncode:
            raise self.failure(done, fault, code)
        return done.stdout.removesuffix("\n")

    def failure(self, done: subprocess.CompletedProcess[str], fault: str = "", code: str = "git_failed") -> AxError:
        lines = [line for line in (done.stderr or done.stdout).splitlines() if not line.startswith("hint:")]
        reason = storable(" ".join(" ".join(lines).split()))[-_REASON_CHARACTERS:] or f"exit code {done.returncode}"
        return AxError(code, f"{fault or 'git has failed'}. In {self.folder}, git says: {reason}")

    def paths(self, command: str, *words: str) -> list[str]:
        return self.ask(command, "-z", *words).split("\0")[:-1]

    def commit_of(self, name: str) -> str:
        """Empty if there is none."""
        return self.run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}").stdout.strip()

    def tip(self, branch: str) -> str:
        if not (commit := self.commit_of(f"refs/heads/{branch}")):
            raise AxError("no_branch", f"the repository of {self.folder} has no branch {branch!r} with a commit.")
        return commit

    def branch(self) -> str:
        """The one that is checked out here, if any is."""
        return self.run("symbolic-ref", "--quiet", "HEAD").stdout.removesuffix("\n").removeprefix("refs/heads/")

    def contains(self, commit: str, ancestor: str) -> bool:
        return not self.run("merge-base", "--is-ancestor", ancestor, commit).returncode

    def changed(self, *between: str) -> list[str]:
        return self.paths("diff", "--name-only", "--no-renames", "--no-relative", "--no-textconv", *between, "--")

    def merged(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree of their merge, and the files that conflict in it. No checkout is touched."""
        done = self.run("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs)
        if "usage: git merge-tree" in done.stderr or "--write-tree" in done.stderr:
            raise AxError("old_git", f"merging needs git 2.38 or later, and this is {self.ask('version')}. Upgrade it.")
        if not done.stdout:
            raise self.failure(done, "cannot try the merge")
        tree, *conflicts = done.stdout.partition("\0\0")[0].removesuffix("\0").split("\0")
        return tree, conflicts or (["."] if done.returncode else [])  # a conflict of folders names no file

    @cached_property
    def identity(self) -> list[str]:
        """Options for a command that may commit, where the person has given git no name."""
        is_known = not self.run("var", "GIT_COMMITTER_IDENT").returncode
        return [] if is_known else ["-c", "user.name=AX", "-c", "user.email=ax@localhost"]

    def commit_tree(self, tree: str, parents: list[str], message: str) -> str:
        signs = self.run("config", "--type=bool", "commit.gpgSign").stdout.strip() == "true"
        options = [*(["-S"] if signs else []), *(word for parent in parents for word in ("-p", parent))]
        return self.ask(*self.identity, "commit-tree", *options, tree, given=f"{message}\n", fault="cannot commit")

    @cached_property
    def own_folder(self) -> Path:
        """git's folder for this worktree alone, which goes when the worktree does."""
        return Path(self.ask("rev-parse", "--absolute-git-dir"))

    @cached_property
    def shared_folder(self) -> Path:
        return (self.folder / self.ask("rev-parse", "--git-common-dir")).resolve()

    def worktrees(self) -> list[tuple[Path, str]]:
        """Each with its branch. The main one is first."""
        found = []
        for entry in self.ask("worktree", "list", "--porcelain").strip().split("\n\n"):
            facts = {key: value for key, _, value in (line.partition(" ") for line in entry.split("\n"))}
            found.append((Path(facts["worktree"]), facts.get("branch", "").removeprefix("refs/heads/")))
        return found

    def default_base(self) -> str:
        """The branch of the main checkout, or the one that a bare repository starts with."""
        if not (branch := Git(self.shared_folder).branch()):
            raise AxError("no_branch", f"no branch is checked out in {self.worktrees()[0][0]}, so there is no base.")
        return branch

    def hide_worktrees(self) -> None:
        """In git's own file, as `git clean` would remove one in the checkout."""
        (path := self.shared_folder / "info/exclude").parent.mkdir(exist_ok=True)
        with open(path, "a+b") as file:
            file.seek(0)
            if _EXCLUSION not in file.read().splitlines():
                file.write(b"\n%s\n" % _EXCLUSION)


@contextmanager
def locked(path: Path, *, waits: bool = True) -> Iterator[int]:
    """Without `waits`, it raises `BlockingIOError` if another has the lock."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        yield file.fileno()


def storable(text: str) -> str:
    """git allows any bytes in a name."""
    return os.fsencode(text).decode(errors="replace")
