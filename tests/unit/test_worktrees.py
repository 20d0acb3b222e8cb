"""A member's worktree, in real repositories."""

import pytest

from agent_exchange._work import switch_to
from agent_exchange._work.worktree import Worktree
from tests.rig.repository import commit, git, isolate_git, new_repository, settings, worktree, write


@pytest.fixture
def project(tmp_path, monkeypatch):
    isolate_git(monkeypatch)
    return new_repository(tmp_path / "a project")


def test_each_thread_has_a_branch_from_the_newest_base_and_finds_its_work_again(project):
    folder = worktree(project, "ax/coder")
    write(project, {"key": "secret"})
    Worktree(folder).copy_in(settings(project, copy=["key"]))
    first = switch_to(str(folder), "ax/coder", "msg_1", None)
    write(folder, {"new\rfile": "first"})
    newest = commit(project, {"shared": "two\n"})
    second = switch_to(str(folder), "ax/coder", "msg_2", "main")
    assert (git(folder, "rev-parse", second), git(folder, "status", "-s")) == (newest, "?? key")
    assert switch_to(str(folder), "ax/coder", "msg_1", "main") == first != second
    assert ((folder / "new\rfile").read_text(), git(folder, "status", "-s")) == ("first", "?? key")


def test_a_merge_that_is_half_done_waits_for_its_thread_and_is_in_no_commit(project):
    folder = worktree(project, "coder")
    switch_to(str(folder), "coder", "msg_1", "main")
    commit(folder, {"shared": "mine\n"})
    theirs = commit(project, {"shared": "theirs\n"})
    Worktree(folder).begin_merge("main")
    write(folder, {"notes": "so far"})
    switch_to(str(folder), "coder", "msg_2", "main")
    assert not (folder / "notes").exists()
    assert "<<<<<<<" not in git(project, "log", "--all", "-p", "-m")
    switch_to(str(folder), "coder", "msg_1", "main")
    assert (Worktree(folder).merging, Worktree(folder).unresolved()) == (theirs, ["shared"])
    assert (folder / "notes").read_text() == "so far"
