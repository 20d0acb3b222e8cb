"""No work is lost, and the base is only ever where the person put it or at a commit that passed the check."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from unittest import mock

import pytest

from agent_exchange._protocol.errors import AxError
from agent_exchange._work.answers import examine
from agent_exchange._work.commands import Runner
from agent_exchange._work.git import Git
from agent_exchange._work.landing import land
from agent_exchange._work.worktree import Worktree
from tests.rig.repository import commit, git, isolate_git, new_repository, settings, worktree, write

MEMBERS = ("ann", "bob", "cy")


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Nothing that lands clears up after itself, and a git command outlives a kill. So this is as good as one."""
    steps, run = itertools.count(), Git.run

    def run_or_die(self, *words, **options):
        if next(steps) >= step:
            raise Killed
        return run(self, *words, **options)

    with mock.patch.object(Git, "run", run_or_die), suppress(Killed):
        yield


class Project:
    """Its check fails where both `left` and `right` are, and notes each commit that passes."""

    def __init__(self, folder, seed=0):
        self.root, self.passed, self.random = (
            new_repository(folder / "a project"),
            folder / "passed",
            random.Random(seed),
        )
        self.passed.touch()
        write(self.root, {"key": "secret"})
        check = f"test -e key && ! ls left right && git rev-parse HEAD >> '{self.passed}'"
        self.settings = settings(self.root, check=check, copy=["key"])
        self.worktrees = {name: worktree(self.root, name) for name in MEMBERS}
        for path in self.worktrees.values():
            Worktree(path).copy_in(self.settings)
        self.persons = {self.base}  # where the person has put the base
        self.commits, self.unsaved, self.texts = {self.base}, {}, map(str, itertools.count())
        self.written = {}  # by member, each file that only it writes

    @property
    def base(self):
        return git(self.root, "rev-parse", "main")

    def land(self, member, watch=lambda line: None):
        tip = git(self.root, "rev-parse", member)
        try:
            work = land(self.settings, member, tip, Runner(watch=watch))
        except AxError as error:
            assert error.code == "base_in_use", error
            return {"landed": False}
        assert work["landed"] == (tip in git(self.root, "rev-list", "main")), work
        return work

    def answer(self, member, answer_id):
        folder = str(self.worktrees[member])
        job = {"id": answer_id, "workspace": folder, "folder": folder, "settings": self.settings, "summary": "Work"}
        return examine(job, member, Runner())

    # The steps.

    def member_works(self):
        member, text = self.random.choice(MEMBERS), next(self.texts)
        self.written[member, f"file-{text}"] = text
        contested = self.random.choice(["shared", "left" if member == "ann" else "right", f"file-{text}"])
        write(self.worktrees[member], {f"file-{text}": text, contested: text})
        if self.random.random() < 0.7 and not Worktree(self.worktrees[member]).merging:
            self.commits.add(commit(self.worktrees[member], {f"file-{text}": text, contested: text}))

    def member_answers_through_a_kill(self):
        member, answer_id = self.random.choice(MEMBERS), next(self.texts)
        with killed_at(self.random.randrange(70)):
            self.answer(member, answer_id)
        self.assert_sound()
        work, _ = self.answer(member, answer_id)
        self.commits.add(work["commit"])

    def landing_is_killed(self):
        with killed_at(self.random.randrange(35)):
            self.land(self.random.choice(MEMBERS))

    def base_moves_during_a_check(self):
        moments = [self.random.choice(["check", "landing"])]

        def move(line):
            if line in moments and (line == "check" or next(calls)):
                moments.clear()
                self.person_commits()

        calls = itertools.count()
        self.land(self.random.choice(MEMBERS), move)

    def two_land_at_once(self):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.land, self.random.sample(MEMBERS, 2)))

    def person_commits(self):
        if git(self.root, "branch", "--show-current") == "main":
            self.persons.add(made := commit(self.root, {f"persons-{next(self.texts)}": "theirs"}))
            self.commits.add(made)

    def person_leaves_changes(self):
        name = self.random.choice(["shared", "notes", "left"])
        self.unsaved[name] = f"unsaved {next(self.texts)}"
        write(self.root, self.unsaved)

    def person_drops_changes(self):
        git(self.root, "checkout", "--", ".")
        git(self.root, "clean", "-fq", "--", "notes", "left")
        self.unsaved.clear()

    def person_is_in_a_rebase(self):
        self.person_drops_changes()
        git(self.root, "switch", "-q", "main")
        before = self.base
        git(self.root, "-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD")
        self.land(self.random.choice(MEMBERS))
        assert self.base == before
        git(self.root, "rebase", "--abort")

    def person_changes_branch(self):
        is_on_base = git(self.root, "branch", "--show-current") == "main"
        git(self.root, "switch", "-q", *(["--detach"] if is_on_base else ["main"]), check=False)

    def assert_sound(self):
        assert self.base in self.persons or self.base in self.passed.read_text()
        assert not {"left", "right"} <= set(git(self.root, "ls-tree", "--name-only", "main").split())
        assert self.commits <= set(git(self.root, "rev-list", "--branches").split())
        assert self.persons <= set(git(self.root, "rev-list", "main").split())
        self.persons.add(self.base)  # so it never goes back
        history = git(self.root, "log", "--branches", "-p", "-m")
        assert ("secret" in history, "<<<<<<<" in history) == (False, False)
        assert {name: (self.root / name).read_text() for name in self.unsaved} == self.unsaved
        changed = {line.split()[-1] for line in git(self.root, "status", "--porcelain").splitlines()}
        assert changed == {"key", *self.unsaved}
        for (member, name), text in self.written.items():
            assert (self.worktrees[member] / name).read_text() == text


STEPS = [
    *[Project.member_works] * 4,
    *[Project.member_answers_through_a_kill, Project.base_moves_during_a_check, Project.two_land_at_once] * 2,
    *(Project.landing_is_killed, Project.person_commits, Project.person_leaves_changes),
    *(Project.person_drops_changes, Project.person_is_in_a_rebase, Project.person_changes_branch),
]


@pytest.fixture(autouse=True)
def _own_git(monkeypatch):
    isolate_git(monkeypatch)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_work_kills_and_the_persons_own_doings(tmp_path, seed):
    project = Project(tmp_path, seed)
    for step in [*[Project.member_works] * 3, *project.random.sample(STEPS, len(STEPS))]:
        step(project)
        project.assert_sound()


def test_a_landing_that_is_killed_at_each_step_is_finished_by_the_next(project):
    project.commits.add(commit(project.worktrees["ann"], {"new": "work"}))
    project.person_commits()
    for step in itertools.count():
        with killed_at(step):
            assert project.land("ann")["landed"]
            break
        project.assert_sound()
    assert (step > 15, (project.root / "new").read_text()) == (True, "work")


def test_of_two_branches_that_fail_only_together_one_lands(project):
    for member, name in (("ann", "left"), ("bob", "right")):
        commit(project.worktrees[member], {name: "x"})
    with ThreadPoolExecutor(2) as pool:
        results = sorted(pool.map(project.land, ("ann", "bob")), key=lambda work: work["landed"])
    assert [(work["landed"], work["check"]) for work in results] == [(False, "failed"), (True, "passed")]
    project.assert_sound()


def test_a_conflict_is_resolved_by_editing_files_alone_and_no_marker_or_copied_file_lands(project):
    folder = project.worktrees["ann"]
    write(folder, {"shared": "mine\n"})
    commit(project.root, {"shared": "theirs\n"})
    for answer_id in "12":  # the second time, it has left the markers in
        work, is_sound = project.answer("ann", answer_id)
        assert (work["conflicts"], is_sound, "<<<<<<<" in (folder / "shared").read_text()) == (["shared"], False, True)
    write(folder, {"shared": "both\n"})
    work, is_sound = project.answer("ann", "3")
    assert (work["landed"], is_sound, (project.root / "shared").read_text()) == (True, True, "both\n")
    assert "+both" in git(project.root, "diff", work["since"], work["commit"])

    commit(project.worktrees["bob"], {"key": "secret"})
    assert "only copied in" in project.land("bob")["problem"]


def test_a_new_file_counts_as_work_if_the_member_may_have_made_it_during_a_check(project):
    project.settings |= {"check": "echo mine > late"}
    write(project.worktrees["ann"], {"first": "x"})
    assert [project.answer("ann", answer_id)[0]["files"] for answer_id in "12"] == [["first"], ["late"]]


def test_setup_runs_again_for_a_branch_that_needs_it_and_never_on_sandboxed_work(project):
    project.settings |= {"setup": "cp shared built", "check": "cmp shared built"}
    commit(project.worktrees["ann"], {"new": "x"})
    commit(project.worktrees["bob"], {"shared": "needs more\n"})
    assert project.land("ann")["landed"]
    sandboxed = land(project.settings, "bob", git(project.root, "rev-parse", "bob"), Runner(sandbox=("env",)))
    assert (sandboxed["check"], project.land("bob")["landed"]) == ("failed", True)


def test_gits_own_reason_is_given_and_no_identity_is_needed(project):
    write(project.worktrees["ann"], {"-odd \n näme": "x"})
    git(project.root, "config", "commit.gpgSign", "true")
    git(project.root, "config", "gpg.program", "false")
    work, is_sound = project.answer("ann", "1")
    assert ("gpg failed to sign" in work["problem"], is_sound) == (True, False)
    git(project.root, "config", "commit.gpgSign", "false")
    git(project.root, "config", "user.useConfigOnly", "true")
    work, _ = project.answer("ann", "2")
    assert (work["files"], work["landed"]) == (["-odd \n näme"], True)

    write(project.root, {".git/hooks/post-checkout": "#!/bin/sh\necho git-lfs is missing >&2; exit 2"})
    (project.root / ".git/hooks/post-checkout").chmod(0o755)
    with pytest.raises(AxError, match=r"post-checkout hook has failed.*git-lfs is missing"):
        worktree(project.root, "dee")


def test_a_bare_repository_with_linked_checkouts_and_a_submodule(tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    origin = new_repository(tmp_path / "origin")
    git(origin, "submodule", "add", "-q", str(new_repository(tmp_path / "library")), "library")
    git(origin, "commit", "-qm", "Add a library")
    git(tmp_path, "clone", "-q", "--bare", "origin", "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "-q", str(checkout := tmp_path / "main"), "main")
    write(checkout, {".worktreeinclude": "\ufeff.env\r\n", ".env": "secret"})
    approved = settings(checkout, check="test -e library/shared -a -e .env")
    tip = commit(worktree(checkout, "ann"), {"new": "work"})
    assert land(approved, "ann", tip, Runner()) == {"landed": True, "check": "passed"}
    assert (checkout / "new").read_text() == "work"
