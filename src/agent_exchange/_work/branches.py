"""The branches of a repository's members: how each stands to its base and to the others, and removing spent ones."""

from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import Worker, WorkSettings
from agent_exchange._system.checkout import checkout_of

from .git import Git
from .settings import bare_settings
from .worktree import Worktree, branch_for, checked_ref, unfinished_ref

_THREAD_PREFIX = "msg_"


class Branch(NamedTuple):
    name: str
    commit: str
    settings: WorkSettings
    worker: Worker | None = None
    worktree: Path | None = None  # in which it is checked out

    @property
    def thread(self) -> str:
        """Empty unless it was made for one."""
        stem = branch_for(self.worker["branch"], "") if self.worker else ""
        return self.name.removeprefix(stem) if stem and self.name.startswith(stem + _THREAD_PREFIX) else ""

    @property
    def is_being_worked_on(self) -> bool:
        return bool(self.worktree and self.worker and self.worker["is_at_work"])


class Rival(TypedDict):
    branch: str
    member: str
    files: list[str]


class BranchInfo(TypedDict):
    branch: str
    member: str
    commit: str
    base: str
    ahead: int
    behind: int
    dirty: bool
    conflicts: list[str]  # with the base
    conflicts_with: list[Rival]
    checked: bool
    merged: bool
    worktree: NotRequired[str]
    pruned: NotRequired[bool]
    problem: NotRequired[str]  # why it was not


class Repository:
    def __init__(self, folder: str, workers: list[Worker]) -> None:
        """Of `workers`, it takes those that work in it."""
        Git(folder).ask("rev-parse", "--git-dir", fault="this needs a git repository", code="no_repository")
        self._folder, self.git = folder, Git(Git(folder).shared_folder)
        self._workers = [worker for worker in workers if self._has(worker["workspace"])]

    def _has(self, workspace: str) -> bool:
        """Even after its worktree has been removed."""
        checkout = checkout_of(workspace)
        return (checkout and checkout.repository) == self.git.folder or Path(workspace).is_relative_to(self.git.folder)

    def _settings(self, worker: Worker | None) -> WorkSettings:
        """A branch with none of its own does not get past the team's check."""
        approved = (one["settings"] for one in [*filter(None, [worker]), *self._workers])
        return next(filter(None, approved), None) or bare_settings(self._folder, self.git.default_base())

    def branches(self) -> list[Branch]:
        """Those of its members."""
        listing = self.git.ask("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
        tips = {name: commit for commit, _, name in (line.partition(" ") for line in listing.split("\n"))}
        worktrees = self.git.worktrees()
        holders = {name: path for path, name in worktrees if path.exists()}
        found: dict[str, Branch] = {}
        for worker in self._workers:
            settings, own = self._settings(worker), worker["branch"]
            checkout = checkout_of(worker["workspace"])
            present = checkout.branch if checkout and checkout.root != worktrees[0][0] else ""
            for name, commit in tips.items():
                is_its = name in (own, present) or name.startswith(
                    (branch_for(own, _THREAD_PREFIX), branch_for(own, "kept-"))
                )
                if is_its and name != settings["base"]:
                    found.setdefault(name, Branch(name, commit, settings, worker, holders.get(name)))
        return list(found.values())

    def unmerged(self) -> list[Branch]:
        """With one question to git for each base, as a pool leaves a merged branch for each of its requests."""
        branches, ahead = self.branches(), {}
        for base in {branch.settings["base"] for branch in branches}:
            words = ("for-each-ref", "--format=%(refname:lstrip=2)", f"--no-merged=refs/heads/{base}", "refs/heads")
            ahead[base] = set(self.git.ask(*words).split("\n"))
        return [branch for branch in branches if branch.name in ahead[branch.settings["base"]]]

    def named(self, name: str) -> list[Branch]:
        """A member's or a pool's branches, or else the one of this name."""
        branches, wanted = self.branches(), name.removeprefix("@").lower()
        members = [one for one in self._workers if wanted in _names_of(one)]
        if members:
            return [branch for branch in branches if branch.worker in members]
        if not (commit := self.git.commit_of(f"refs/heads/{name}")):
            raise AxError("no_branch", f"{name[:100]!r} is no branch here, and no agent with one. See `ax branches`.")
        return [branch for branch in branches if branch.name == name] or [Branch(name, commit, self._settings(None))]

    def is_merged(self, branch: Branch) -> bool:
        return self.git.contains(self.git.tip(branch.settings["base"]), branch.commit)

    def is_dirty(self, branch: Branch) -> bool:
        if self.git.ask("for-each-ref", f"{unfinished_ref(branch.name)}/files"):
            return True
        worktree = branch.worktree and Worktree(branch.worktree)
        return bool(worktree and (worktree.uncommitted() or worktree.merging))

    def describe(self, branches: list[Branch]) -> list[BranchInfo]:
        rivals = self.rivals(branches)
        return [self._describe(branch, rivals[branch.name]) for branch in branches]

    def _describe(self, branch: Branch, rivals: list[Rival]) -> BranchInfo:
        base = self.git.tip(branch.settings["base"])
        behind, ahead = map(
            int, self.git.ask("rev-list", "--left-right", "--count", f"{base}...{branch.commit}").split()
        )
        info = BranchInfo(
            branch=branch.name,
            member=member_of(branch),
            commit=branch.commit,
            base=branch.settings["base"],
            ahead=ahead,
            behind=behind,
            dirty=self.is_dirty(branch),
            conflicts=self.git.merged(base, branch.commit)[1] if ahead and behind else [],
            conflicts_with=rivals,
            checked=self.git.commit_of(checked_ref(branch.name)) == branch.commit,
            merged=not ahead,
        )
        return {**info, "worktree": str(branch.worktree)} if branch.worktree else info

    def _files_of(self, branch: Branch) -> set[str]:
        with suppress(AxError):  # it shares no commit with the base
            return set(self.git.changed(f"refs/heads/{branch.settings['base']}...{branch.commit}"))
        return set()

    def rivals(self, branches: list[Branch]) -> dict[str, list[Rival]]:
        """For each, the others that it would conflict with in files that both have changed."""
        found: dict[str, list[Rival]] = {branch.name: [] for branch in branches}
        files = {branch.name: self._files_of(branch) for branch in branches}
        for one, other in combinations([branch for branch in branches if files[branch.name]], 2):
            shared = files[one.name] & files[other.name]
            if shared and (conflicts := sorted(shared.intersection(self.git.merged(one.commit, other.commit)[1]))):
                found[one.name].append(Rival(branch=other.name, member=member_of(other), files=conflicts))
                found[other.name].append(Rival(branch=one.name, member=member_of(one), files=conflicts))
        return found

    def ask_for_merge(self, branch: Branch) -> bool:
        """Of the base, for a member that may be unable to run git. False where AX does not commit for it."""
        worktree = branch.worktree and Worktree(branch.worktree)
        if not (branch.worker and branch.worker["settings"]) or (worktree and not worktree.is_ours):
            return False
        if not self.git.commit_of(theirs := f"{unfinished_ref(branch.name)}/theirs"):
            self.git.ask("update-ref", theirs, self.git.tip(branch.settings["base"]))
        if worktree and not branch.is_being_worked_on and not worktree.uncommitted():
            with suppress(BlockingIOError), worktree.held(waits=False) as held:
                if held.git.branch() == branch.name:
                    held.take_merge_up(branch.name)
        return True

    def prune(self, branch: Branch) -> bool:
        """Only what is merged and clean, and never a worktree that its member runs in or that AX did not make."""
        if not self.is_merged(branch) or self.is_dirty(branch):
            return False
        if branch.worker and branch.worker["is_at_work"] and not _is_left_behind(branch, branch.worker):
            return False
        if branch.worktree:
            if not Worktree(branch.worktree).is_ours or (branch.worker and branch.worker["is_running"]):
                return False
            Worktree(branch.worktree).remove_own_files(branch.settings)
            self.git.ask("worktree", "remove", str(branch.worktree), fault="cannot remove its worktree")
        refs = (
            f"refs/heads/{branch.name} {branch.commit}",
            checked_ref(branch.name),
            f"{unfinished_ref(branch.name)}/theirs",
        )
        self.git.ask("update-ref", "--stdin", given="".join(f"delete {ref}\n" for ref in refs))
        return True


def _is_left_behind(branch: Branch, worker: Worker) -> bool:
    """It was for an earlier thread. A worktree that is on no branch may be in a rebase of this one."""
    checkout = checkout_of(worker["workspace"])
    return bool(branch.thread and checkout and checkout.branch not in ("", branch.name))


def member_of(branch: Branch) -> str:
    return branch.worker["name"] if branch.worker else ""


def _names_of(worker: Worker) -> set[str]:
    names = {worker["address"].lower(), worker["address"].lower().rpartition("/")[2]}
    return names | {pool for pool, _, number in (name.rpartition("-") for name in names) if number.isdigit()}
