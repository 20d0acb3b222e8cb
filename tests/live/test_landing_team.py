"""From one request to checked code on the base branch, on real harnesses, with no step by the person."""

import json
import re
import subprocess
import threading

import pytest

from tests.process.test_docs import blocks
from tests.rig.model import Call, Shell

pytestmark = pytest.mark.live

TEAM = """\
team = "shop"
[work]
copy = [".env"]
setup = "cp .env .ready"
check = "test -e .ready && ! grep -l WRONG *.txt"
land = true

[agents.lead]
harness = "claude"

[agents.worker]
harness = "codex"
args = ["-s", "workspace-write"]
branch = "ax/worker"

[agents.coder]
harness = "claude"
args = ["--allowedTools", "Bash"]
headless = true
count = 2
fresh = true
branch = "ax/coder"
"""
TASKS = [("worker", "echo WRONG > api.txt"), ("coder", "echo one >> notes.txt"), ("coder", "echo two >> notes.txt")]
MEND = "grep -v '^[<=>]' notes.txt > kept; mv kept notes.txt; if [ -e api.txt ]; then echo right > api.txt; fi"


def done(request, text="finished"):
    return Call("reply", {"message_id": request, "text": text, "outcome": "done"})


@pytest.mark.parametrize("harness", ["codex"])
def test_a_lead_a_sandboxed_worker_and_a_pool_land_a_feature_with_no_step_by_hand(world, harness):
    lead = world.expect("claude", "shop/lead")
    project, asked, sent_back, all_begun = lead.workspace, [], [], threading.Barrier(len(TASKS))
    for name, text in {"ax.toml": TEAM, "notes.txt": "", ".gitignore": ".env\n.ready\n"}.items():
        (project / name).write_text(text)
    world.make_repository(project)
    (project / ".env").write_text("KEY=secret")

    def plan(letter):
        if "answers" in letter:
            return [done(asked[0], json.dumps([answer["work"]["landed"] for answer in letter["answers"]]))]
        asked.append(letter["message_id"])
        return [Call("send_message", {"target": target, "text": text, "gather": True}) for target, text in TASKS]

    def work(letter):
        if "work" in letter:
            sent_back.append("conflict" if letter["work"]["conflicts"] else letter["work"]["check"])
            return [Shell(MEND), done(re.search(r"msg_\w+", letter["text"])[0])]
        if letter["sender"] == "ax":
            return []
        all_begun.wait(120)  # so that all start from the same base
        return [Shell(letter["text"]), done(letter["message_id"])]

    lead.brain.habit = plan
    world.expect(harness, "shop/worker", project).brain.habit = work
    for name in ("shop/coder-1", "shop/coder-2"):
        world.expect("claude", name).brain.habit = work
    world.ax("up", "--yes", "--detached", cwd=project)

    answer = world.ax("ask", "lead", "the feature", "--timeout", "140", cwd=project)
    assert (json.loads(answer), sorted(sent_back)) == ([True] * 3, ["conflict", "failed"])

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=project, env=world.env, text=True)

    assert (git("show", "main:api.txt"), sorted(git("show", "main:notes.txt").split())) == ("right\n", ["one", "two"])
    assert (git("status", "--porcelain"), git("log", "--all", "--oneline", "--", ".env", ".ready")) == ("", "")
    assert [one for one in world.json("status")["needs_you"] if one["kind"] == "dialog"] == []


@pytest.mark.parametrize("harness", ["codex"])
def test_the_team_of_the_readme_lands_a_task_and_its_sandboxed_coder_resolves_a_conflict(world, harness):
    lead = world.expect("claude", "lead")
    project, coder = lead.workspace, world.expect(harness, "coder", lead.workspace)
    (project / "Makefile").write_text("test:\n\tgrep right api.txt\n")
    world.make_repository(project)
    (project / "ax.toml").write_text(blocks("README", "toml")[0])
    world.ax("up", "--yes", "--detached", cwd=project)
    task = coder.brain.task(Shell("echo right > api.txt"))
    work = world.json("ask", "coder", task, "--timeout", "120", cwd=project)["work"]
    assert (work["check"], work["landed"], (project / "api.txt").read_text()) == ("passed", True, "right\n")

    def meet_a_moved_base(letter):
        if "work" in letter:
            return [Shell(MEND), done(re.search(r"msg_\w+", letter["text"])[0])]
        (project / "notes.txt").write_text("theirs\n")
        world.make_repository(project)
        return [Shell("echo ours > notes.txt"), done(letter["message_id"])]

    coder.brain.habit = meet_a_moved_base
    assert world.json("ask", "coder", "add a note", "--timeout", "120", cwd=project)["work"]["landed"]
    assert (project / "notes.txt").read_text().split() == ["ours", "theirs"]
