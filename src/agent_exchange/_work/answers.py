"""What AX finds in a member's worktree when it says `done`, and what it does about that.

The facts are noted as they are found. So a checker that is killed can be followed by another, which goes on from there.
"""

from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.work import Job, Work, WorkSettings
from agent_exchange._system.checkout import checkout_of

from .commands import Runner
from .git import MERGE
from .landing import land
from .worktree import Worktree, checked_ref


def examine(job: Job, member: str, runner: Runner) -> tuple[Work, bool]:
    """The facts, and whether the work is sound. If it is not, it goes back to the member."""
    settings = job["settings"]
    try:
        if not settings:
            worktree = _worktree_of(job)
            return _facts(worktree, worktree.git.default_base()), True
        with _worktree_of(job).held() as worktree:
            return _Answer(worktree, job["id"], settings, runner).examine(
                f"{job['summary']}\n\nCommitted by AX for {member}.\n".replace("\0", "")
            )
    except (AxError, OSError) as error:
        return Work(landed=False, problem=str(error)), not settings


def _worktree_of(job: Job) -> Worktree:
    """A harness may have moved itself into another linked worktree of the repository."""
    given, present = checkout_of(job["workspace"]), checkout_of(job["folder"])
    has_moved = given and present and present.repository == given.repository and (present.root / ".git").is_file()
    return Worktree.around(str(present.root) if present and has_moved else job["workspace"])


def _facts(worktree: Worktree, base: str) -> Work:
    git = worktree.git
    commit, tip = git.commit_of("HEAD"), git.tip(base)
    since = git.ask("merge-base", tip, commit, fault=f"the branch shares no commit with {base}")
    files = git.changed(since, commit)
    return Work(
        branch=git.branch(),
        commit=commit,
        base=base,
        since=since,
        files=files,
        dirty=bool(worktree.uncommitted()),
        conflicts=git.merged(tip, commit)[1] if files and since != tip else [],
        landed=False,
    )


def _is_sound(work: Work) -> bool:
    return not (work.get("conflicts") or work.get("problem") or work.get("check") == "failed")


class _Answer:
    def __init__(self, worktree: Worktree, answer_id: str, settings: WorkSettings, runner: Runner) -> None:
        self._worktree, self._id, self._settings, self._runner = worktree, answer_id, settings, runner
        self._base = f"refs/heads/{settings['base']}"
        self._fails_merged = f"the check passes on the branch alone, and fails once {settings['base']} is merged in."

    def examine(self, message: str) -> tuple[Work, bool]:
        worktree, noted = self._worktree, self._worktree.recall("answer")
        work: Work = noted["work"] if noted and noted["id"] == self._id else self._note(self._check(message))
        if _is_sound(work) and self._settings["land"] and work["files"]:
            if work["dirty"] and not worktree.is_ours:
                return work | {"problem": "AX commits only in a worktree that it made. Commit what is left."}, False
            try:
                work |= land(self._settings, work["branch"], work["commit"], self._runner)
            except (AxError, OSError) as error:  # the member cannot mend this
                remedy = f"To land it later, run `ax land {work['branch']}`."
                return work | {"problem": f"{str(error).rstrip('.')}. {remedy}"}, True
            work = self._note(work | {"problem": self._fails_merged} if work.get("check") == "failed" else work)
        if worktree.is_ours and work["landed"]:  # so that its next task starts from the newest base
            worktree.make_way_for(self._base)
            worktree.git.run(*MERGE, "--ff-only", self._base)
            with suppress(AxError):
                worktree.update_submodules()
        elif worktree.is_ours and (work["conflicts"] or work.get("problem") == self._fails_merged):
            worktree.begin_merge(self._base)
        elif work["conflicts"] and not worktree.merging:
            work["problem"] = f"AX begins a merge only in a worktree that it made. Merge {work['base']} yourself."
        return work, _is_sound(work)

    def _note(self, work: Work) -> Work:
        self._worktree.note("answer", {"id": self._id, "work": work})
        return work

    def _check(self, message: str) -> Work:
        worktree, settings = self._worktree, self._settings
        if (branch := worktree.git.branch()) in ("", settings["base"]):
            raise AxError("no_branch", f"{worktree.root} is on no branch of its own. Finish any rebase, or go back.")
        if unresolved := self._commit(branch, message):
            return _facts(worktree, settings["base"]) | {"conflicts": unresolved}
        work = _facts(worktree, settings["base"])
        if work["conflicts"] or not settings["check"] or not (work["files"] or work["dirty"]):
            return work
        with worktree.noting_leftovers(self._runner):
            if output := worktree.run("check", settings, self._runner):
                return work | {"check": "failed", "output": output}
        if worktree.git.changed(work["commit"]):  # the check itself may have edited a file, or someone else meanwhile
            work["dirty"] = True
        if not work["dirty"]:
            worktree.git.ask("update-ref", checked_ref(branch), work["commit"])
        return work | {"check": "passed"}

    def _commit(self, branch: str, message: str) -> list[str]:
        """Returns the files whose conflict markers are in the way."""
        worktree = self._worktree
        if (unresolved := worktree.unresolved()) or not worktree.is_ours:
            return unresolved
        worktree.commit(message)
        worktree.take_merge_up(branch)
        if worktree.merging and not (unresolved := worktree.unresolved()):
            worktree.commit(f"Merge {self._settings['base']}\n")
        return unresolved
