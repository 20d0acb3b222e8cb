"""A conversation is reopened with its restrictions and in its worktree, and a stop leaves nothing behind."""

import json
import re
import shutil
import subprocess

import pytest

from tests.conftest import needs
from tests.process.test_team_commands import UP, launch, own_args
from tests.rig import stand_in
from tests.rig.terminal import until

BYPASS = "--dangerously-skip-permissions"
DENIALS = ["--disallowedTools", "Read(./.env)", "--settings", '{"permissions": {"deny": ["Bash"]}}']
SECRET = '{"env": {"KEY": "hunter2"}}'
AT_ONCE = {"STAND_IN_SECONDS": "0"}


@pytest.fixture
def project(box):
    needs("tmux", "git")
    stand_in.install(box, becomes_ready=True)
    (folder := box.home / "project").mkdir()
    box.make_repository(folder)
    return folder


def converse(box, project, *words, name="api"):
    launch(box, name, *words, cwd=project)
    box.ax("stop", name)


def resumed_with(box):
    box.ax("resume", "api", "--detached")
    box.ax("stop", "api")
    return own_args(stand_in.runs(box)[-1])


def git(box, folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words]
    return subprocess.run(command, env=box.env, check=True, capture_output=True, text=True).stdout


def test_a_resume_has_the_deny_lists_and_a_relaunch_by_hand_drops_only_what_loosens(box, project):
    given = [BYPASS, *DENIALS, "--append-system-prompt-file", "rules.md"]
    converse(box, project, "a prompt", *given)
    assert resumed_with(box) == given
    converse(box, project, "--model", "big", "--", "a prompt")
    assert own_args(stand_in.runs(box)[-1]) == ["--model", "big", *given[1:], "--", "a prompt"]
    assert resumed_with(box) == ["--model", "big", *given[1:]]
    converse(box, project, "--forget-options")
    assert resumed_with(box) == []


def test_what_was_not_stored_must_be_typed_again(box, project):
    converse(box, project, BYPASS, "--settings", SECRET)
    assert "--settings VALUE" in box.refusal("claude", "-name", "api", cwd=project)
    assert "as a comment" in box.refusal("init", cwd=project)
    assert "lists no agent" in box.refusal(*UP, cwd=project)
    command = box.refusal("resume", "api").splitlines()[1].replace("VALUE", f"'{SECRET}'")
    assert len(stand_in.runs(box)) == 1
    subprocess.run(command, shell=True, env=box.env | AT_ONCE, check=True)
    assert (own_args(stand_in.runs(box)[1]), box.files_holding("hunter2")) == ([BYPASS, "--settings", SECRET], [])


def test_options_that_an_earlier_release_stored_are_resumed_only_if_they_are_whole(box, project):
    converse(box, project)

    def store(options):
        box.stop_broker()
        box.sql(f"UPDATE agents SET options = '{json.dumps(options)}' WHERE name = 'api'")

    for options, hint in [
        ({}, "no record"),
        ({"kept": [[BYPASS]], "secret": ["--disallowedTools"]}, f"{BYPASS} --disallowedTools VALUE"),
        ({"kept": [["--append-system-prompt-file"]], "secret": []}, "--append-system-prompt-file VALUE"),
        ({"kept": [["--unheard-of"]], "secret": []}, "--unheard-of VALUE"),
    ]:
        store(options)
        assert hint in box.refusal("resume", "api")
    store({"kept": [["--restricted"], ["--model", "big"]], "secret": []})
    assert resumed_with(box) == ["--restricted", "--model", "big"]


def test_up_asks_before_a_member_loses_a_restriction_that_it_got_by_hand(box, project):
    (project / "ax.toml").write_text('[agents.api]\nharness = "claude"\n')
    box.ax(*UP, cwd=project)
    box.ax("down", cwd=project)
    converse(box, project, "--restricted", name="project/api")
    refused = box.run("up", "--detached", cwd=project)
    assert (refused.returncode, "will lose its earlier options --restricted" in refused.stdout) == (1, True)


@pytest.mark.parametrize("made_by", ["ax", "the person"])
def test_a_member_resumes_in_its_worktree_in_a_rebase_and_on_another_branch(box, project, made_by):
    worktree = project / ".ax-worktrees/review" if made_by == "ax" else box.home / "review"
    if made_by != "ax":
        git(box, project, "worktree", "add", "-b", "review", worktree)
    (project / "ax.toml").write_text('[agents.api]\nharness = "claude"\nbranch = "review"\n')
    pause = ["-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD"]
    for steps in ([pause], [["rebase", "--abort"], ["switch", "-c", "fix"]], []):
        box.ax(*UP, cwd=project)
        box.ax("down", cwd=project)
        for step in steps:
            git(box, worktree, *step)
    assert [run["cwd"] for run in stand_in.runs(box)] == [str(worktree)] * 3
    assert git(box, worktree, "branch", "--show-current") == "fix\n"


def test_a_worktree_stays_hidden_after_a_clean_and_a_moved_one_keeps_its_index(box, project):
    (project / ".git/info/exclude").write_text("no-line-end")
    converse(box, project, "--branch", "fix")
    git(box, project, "clean", "-fdx")
    assert git(box, project, "status", "--porcelain") == ""
    ((worktree := project / ".ax-worktrees/fix") / "staged").write_text("work")
    git(box, worktree, "add", "staged")
    moved = worktree.rename(box.home / "moved")

    def follow(remedy):
        refusal = box.refusal("claude", "-name", "api", "--branch", "fix", "--new", cwd=project)
        command = re.search(rf"`(git [^`]* {remedy} [^`]*)`", refusal)[1].replace("NEW_PATH", str(moved))
        subprocess.run(command, shell=True, env=box.env, check=True)
        converse(box, project, "--branch", "fix", "--new")
        return stand_in.runs(box)[-1]["cwd"]

    assert (follow("repair"), git(box, moved, "status", "--porcelain")) == (str(moved), "A  staged\n")
    shutil.rmtree(moved)
    assert follow("remove") == str(worktree)


def test_a_stop_needs_only_the_process_and_spares_other_agents_and_the_persons_panes(box, project):
    launch(box, "api")
    launch(box, "other")
    api, other = ({**box.env, "AX_LAUNCH": run["env"]["AX_LAUNCH"]} for run in stand_in.runs(box, 2))
    subprocess.run("sleep 701 &", shell=True, env=api)
    subprocess.run("sleep 702 &", shell=True, env=other)
    subprocess.run(["tmux", "new-session", "-d", "sleep", "703"], env=api, check=True)
    until(lambda: "sleep 703" in box.command_lines(), "pane")
    record = box.state / api["AX_LAUNCH"] / "launch.json"
    record.write_text(json.dumps({"process": json.loads(record.read_text())["process"], "carried": {}}))
    assert box.json("stop", "api") == [{"name": "api", "status": "stopped"}]
    assert sorted(line for line in box.command_lines() if line.startswith("sleep 70")) == ["sleep 702", "sleep 703"]
