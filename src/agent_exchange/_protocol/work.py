"""A member's work on its branch: what the person has agreed to do with it, and what AX has seen of it."""

from typing import Literal, NotRequired, TypedDict


class WorkSettings(TypedDict):
    """The table `[work]`, as it was approved for one member."""

    folder: str  # in the person's checkout. `copy` starts there, and the commands run in its twin
    base: str
    copy: list[str]
    setup: str
    check: str
    land: bool
    timeout_seconds: float  # for each of the two commands


class Work(TypedDict, total=False):
    """The facts that come with `done`. Where git could not be asked, there is only `problem`."""

    branch: str
    commit: str
    base: str
    since: str  # the commit at which it left the base. `git diff SINCE COMMIT` shows the work, even once it has landed
    files: list[str]  # in which those two differ
    more_files: int
    dirty: bool
    conflicts: list[str]  # with the base
    check: Literal["passed", "failed"]
    landed: bool
    output: str  # the end of what a failed check printed
    problem: str  # what else kept it from being committed, checked or landed


class Job(TypedDict):
    """What a member's checker is to do next."""

    id: str  # of the answer that is to be checked, or of the launch whose worktree is to be set up
    workspace: str
    folder: str  # where the member really works
    launch: str
    settings: WorkSettings | None  # with none, it only looks
    is_guarded: bool  # the person has not freed its harness from its sandbox
    options: list[str]  # of its harness
    summary: NotRequired[str]  # the start of the answer. A job with none is a setup


class Worker(TypedDict):
    """An agent that has a branch."""

    name: str
    address: str
    workspace: str
    branch: str
    is_running: bool
    is_at_work: bool
    settings: WorkSettings | None
    setup: NotRequired[Literal["running", "failed"]]
    output: NotRequired[str]  # the last line of a setup that is running, or the end of one that has failed
