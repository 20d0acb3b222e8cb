"""The process beside a member that sets up its worktree and examines its answers. It ends when it has no job left.

It descends from no harness and shows no credential, so the broker takes facts from it that it takes from no agent.
"""

import os
from functools import partial
from typing import cast

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Checked, Checking, HasRested, NextJob
from agent_exchange._protocol.work import Job, Work, WorkSettings
from agent_exchange._system.checkout import checkout_of
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.process import poll
from agent_exchange.adapter import Arguments, Launch, _registry

from .answers import examine
from .commands import Runner
from .git import storable
from .worktree import Worktree

# Its forerunner may be just ending, and the broker takes the lock for a moment to see whether it is free.
_LOCK_SECONDS = 1
_MOST_FILES = 50
_PATH_CHARACTERS = 300


def serve(home: Home, member: str) -> int:
    if poll(lambda: try_lock(home.checker_lock(member)), _LOCK_SECONDS) is None:
        return 0
    with Client(home) as client:
        while job := client.call(NextJob(member)):
            job["settings"] = settings = _if_in_project(job)
            sandbox = _join_launch(home, job) if settings else []
            watch = partial(_report_progress, client, member, job["id"])
            runner = Runner(tuple(sandbox), watch, partial(_has_rested, client, member))
            if "summary" in job:
                work, is_sound = examine(job, member, runner)
            else:
                work = Work(output=_set_up(job["workspace"], settings, runner) if settings else "")
                is_sound = not work["output"]
            client.call(Checked(member, job["id"], _for_a_letter(work), is_sound))
    return 0


def _if_in_project(job: Job) -> WorkSettings | None:
    """The person may have launched the member's name by hand in another repository."""
    settings, its = job["settings"], checkout_of(job["workspace"])
    approved = settings and checkout_of(settings["folder"])
    return None if its and approved and its.repository != approved.repository else settings


def _join_launch(home: Home, job: Job) -> list[str]:
    """Returns the words of its sandbox. With the launch's variable, `ax stop` ends this process and its commands."""
    folder = LaunchFolder(home.launch_folder(job["launch"]))
    if os.environ.get(LAUNCH_VARIABLE) != str(folder.path):  # it has the broker's bare environment
        os.environ.update({name: value for name, value in (folder.record.inherited_env or {}).items() if value})
        os.environ.update({LAUNCH_VARIABLE: str(folder.path), "AX_HOME": str(home.root)})
    harness = _registry.load(folder.record.adapter)
    arguments = Arguments(job["options"], harness.valued, harness.optional, harness.variadic, harness.switches)
    return harness.sandbox(Launch(folder.path), arguments) if job["is_guarded"] else []


def _report_progress(client: Client, member: str, job_id: str, line: str) -> None:
    try:
        is_wanted = client.call(Checking(member, job_id, line))
    except AxError:  # the work goes on while there is no broker
        return
    if not is_wanted:
        raise AxError("withdrawn", "its request had ended, so AX stopped.")


def _has_rested(client: Client, member: str) -> bool:
    try:
        return client.call(HasRested(member))
    except AxError:
        return False


def _set_up(workspace: str, settings: WorkSettings, runner: Runner) -> str:
    """A sandbox has no network, which `setup` needs. So it runs outside one until the member has worked there."""
    try:
        with Worktree.around(workspace).held() as worktree:
            worktree.copy_in(settings)
            if worktree.is_set_up(settings):
                return ""
            is_base = worktree.git.contains(worktree.git.tip(settings["base"]), "HEAD") and not worktree.uncommitted()
            is_untouched = is_base or worktree.recall("setup") is None
            with worktree.noting_leftovers(runner):
                return worktree.set_up(settings, runner._replace(sandbox=()) if is_untouched else runner)
    except (AxError, OSError) as error:
        return str(error)


def _for_a_letter(work: Work) -> Work:
    """A model pays for each name."""
    if more := len(work.get("files", [])[_MOST_FILES:]):
        work["more_files"] = more
    shown = dict(work)
    for key, value in work.items():
        if isinstance(value, list):
            shown[key] = [storable(path)[-_PATH_CHARACTERS:] for path in value[:_MOST_FILES]]
        elif isinstance(value, str):
            shown[key] = storable(value)
    return cast(Work, shown)
