"""From a request to the base branch, with scripted agents in a real repository."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.conftest import needs
from tests.process.test_console import console
from tests.rig.repository import commit, git, isolate_git, new_repository, write
from tests.rig.terminal import until

TEAM = """\
team = "shop"

[agents.ann]
harness = "scripted"
headless = true
branch = "ax/ann"

[agents.bob]
harness = "scripted"
headless = true
branch = "ax/bob"
"""
# It waits while the person's home has `hold`, and fails on `bad`, or on `left` together with `right`.
CHECK = "touch ~/checking; while test -e ~/hold; do sleep 0.05; done; test -e built && ! cat bad && ! ls left right"


@pytest.fixture
def project(box, monkeypatch):
    needs("git")
    isolate_git(monkeypatch)
    box.add_scripted_harness()
    write(folder := new_repository(box.home / "a project"), {".env": "secret", "key": "secret"})
    return folder


def up(box, project, team=TEAM, env=None, **work):
    work = {"copy": [".env", "key"], "setup": "cp .env built", "check": CHECK, **work}
    table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in work.items())
    write(project, {"ax.toml": f"{team}\n[work]\n{table}"})
    return box.run("up", "--detached", "--yes", cwd=project, env=env)


def sent_back(box, count):
    """The facts of each answer that has gone back to its member."""

    def found():
        facts = [entry["work"] for entry in box.call("log") if entry["sender"] == "ax" and "work" in entry]
        return len(facts) >= count and facts

    return until(found, "return of an answer", 60)


def tell(box, member, steps, thread=None):
    """The scripted member reads no notice, so the person tells it what to do about one."""
    box.send(member, steps, joins=thread)


def done(request):
    return f"call reply {json.dumps({'message_id': request, 'text': 'mended', 'outcome': 'done'})}"


def test_a_pool_lands_three_tasks_through_a_failed_check_and_a_conflict(box, project):
    pool = '[agents.coder]\nharness = "scripted"\nheadless = true\nfresh = true\ncount = 2\nbranch = "ax/coder"\n'
    started = up(
        box, project, f'team = "shop"\n{pool}', {"ONLY_HERE": "1"}, land=True, check=f"[ $ONLY_HERE ] && {CHECK}"
    )
    assert (started.returncode, "code that agents wrote" in started.stdout) == (0, True), started
    write(project, {"ax.toml": (project / "ax.toml").read_text().replace("! cat bad", "true")})  # nobody approves this
    slow = box.send("shop/coder", f"await {box.home}/go\nwrite shared mine\ndone", expect_reply=True)
    box.reach(slow, "fetched")
    first = box.json("ask", "shop/coder", "write shared theirs\ndone Change shared")["work"]
    assert (first["files"], first["check"], first["landed"], first["dirty"]) == (["shared"], "passed", True, False)
    faulty = box.send("shop/coder", "write bad it-is-broken\nwrite new x\ndone", expect_reply=True)
    assert "it-is-broken" in sent_back(box, 1)[0]["output"]
    write(box.home, {"go": ""})
    assert sent_back(box, 2)[1]["conflicts"] == ["shared"]
    for request, steps in ((faulty, "sh rm bad"), (slow, "write shared both")):
        tell(box, "shop/coder", f"{steps}\n{done(request)}", request)
        assert box.json("wait", request)["work"]["landed"]
    assert [(project / name).read_text() for name in ("shared", "new")] == ["both", "x"]
    assert "secret" not in git(project, "log", "--all", "-p", "-m")
    assert f"at {first['commit'][:10]}, 1 file, check passed, landed" in box.ax("log")

    box.ax("down", "--yes", cwd=project)
    assert {branch["pruned"] for branch in box.json("branches", "--prune", cwd=project)} == {True}
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    box.ax("resume", "shop/coder-1")
    assert (project / ".ax-worktrees/ax/coder-1/built").read_text() == "secret"


def test_a_check_outlasts_kills_and_a_stop_and_leaves_no_process(box, project):
    box.configure("[limits]\nsleep_seconds = 0\n")
    stray = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(600)' a-stray-child &"
    assert up(box, project, land=True, check=f"echo at work; {stray} {CHECK}").returncode == 0
    write(box.home, {"hold": ""})
    request = box.send("shop/ann", "write new x\ndone", expect_reply=True)

    def reach_check():
        until((box.home / "checking").exists, "start of the check", 60)
        (box.home / "checking").unlink()

    reach_check()
    box.kill_broker()
    until(lambda: box.info("shop/ann").get("running") == "check: at work", "progress of the check")
    assert box.sql("SELECT sleep FROM launches JOIN agents ON agent = agents.id WHERE name = 'ann'") == [("awake",)]
    for checker in box.ax_processes("_checker"):
        checker.send_signal(signal.SIGKILL)
    reach_check()
    box.ax("stop", "shop/ann", "--yes")
    assert (box.processes("a-stray-child"), box.track(request)["request"]) == ([], "open")
    (box.home / "hold").unlink()
    box.ax("resume", "shop/ann")
    program = f"import agent_exchange as ax; print(ax.wait({request!r}).work['landed'])"
    assert subprocess.check_output([sys.executable, "-c", program], env=box.env, cwd=box.root) == b"True\n"
    assert ((project / "new").read_text(), box.processes("a-stray-child")) == ("x", [])


def test_what_a_member_edits_after_its_done_is_checked_and_an_edit_by_the_check_shows(box, project):
    assert up(box, project, check="grep right new && echo formatted > new").returncode == 0
    work = box.json("ask", "shop/ann", "write new wrong\ndone\nsh sleep 1\nwrite new right")["work"]
    assert (work["check"], git(project, "show", f"{work['commit']}:new"), work["dirty"]) == ("passed", "right", True)
    assert not any(branch["checked"] for branch in box.json("branches", cwd=project))


def test_what_setup_or_a_check_leaves_is_committed_only_once_the_member_changes_it(box, project):
    work = {"setup": "ln -s ../../cache cache && echo made > lock", "check": "date > report", "land": True}
    assert up(box, project, **work).returncode == 0
    for member, name in (("ann", "first"), ("ann", "lock"), ("bob", "second"), ("bob", "third")):
        work = box.json("ask", f"shop/{member}", f"write {name} mine\ndone")["work"]
        assert (work["files"], work["dirty"], work["landed"]) == ([name], False, True)
    assert (project / ".ax-worktrees/ax/bob/lock").read_text() == "mine"
    box.ax("down", cwd=project)
    assert [branch["pruned"] for branch in box.json("branches", "--prune", cwd=project)] == [True, True]
    # Any of these could have been made by the person while the command ran.
    kept = project / ".git/ax-leftovers"
    assert [path.read_text() for path in kept.glob("bob-*/lock")] == ["made\n"]
    assert sorted(path.name for path in kept.glob("ann-*/*")) == ["cache", "report"]


def test_work_that_the_persons_checkout_keeps_from_landing_needs_them_until_it_lands(box, project):
    box.configure("[notify]\ncommand = 'cat >> ~/alerts'\n")
    assert up(box, project, land=True).returncode == 0
    box.ax("ask", "shop/bob", "write other x\ndone the first")
    write(project, {"new": "the person's own"})
    box.ax("ask", "shop/ann", "write new x\ndone the second")

    screen = box.ax("status")
    assert ("[landed] the first" in screen, "[on its branch] the second" in screen) == (True, True), screen
    (need,) = box.json("status")["needs_you"]
    assert (need["kind"], need["agent"], "Run `ax land ax/ann`" in screen) == ("unlanded", "shop/ann", True)
    until(lambda: (box.home / "alerts").exists() and "unlanded" in (box.home / "alerts").read_text(), "alert")

    assert "would be overwritten" in box.run("land", "ax/ann", cwd=project).stdout
    (project / "new").unlink()
    box.ax("land", "ax/ann", cwd=project)
    assert (box.json("status")["needs_you"], (project / "new").read_text()) == ([], "x")


def test_a_failed_setup_holds_mail_and_a_check_has_a_time_limit(box, project):
    failed = up(box, project, setup="cat ~/needed", check="yes", timeout_seconds=2)
    assert (failed.returncode, "needed: No such file" in failed.stdout) == (1, True), failed
    request = box.send("shop/ann", "write new x\ndone", expect_reply=True)
    assert "setup has failed" in box.track(request)["reason"]
    write(box.home, {"needed": ""})
    box.ax("up", "ann", "--detached", cwd=project)
    output = sent_back(box, 1)[0]["output"]
    assert (len(output) < 5000, "stopped after 2 s" in output) == (True, True)


def test_the_person_lands_and_what_fails_goes_back_as_a_request(box, project):
    assert up(box, project).returncode == 0
    for member, name in (("ann", "left"), ("bob", "right")):
        work = box.json("ask", f"shop/{member}", f"write shared {member}\nwrite {name} x\ndone")["work"]
        assert (work["check"], work["landed"]) == ("passed", False)
    listed = box.ax("branches", cwd=project)
    assert (listed.count(" checked"), 'ax/ann and ax/bob conflict with each other in "shared"' in listed) == (2, True)
    assert [need["kind"] for need in box.json("status")["needs_you"] if need["kind"] != "collision"] == ["conflict"]

    async def look():
        async with console(box) as (person, _):
            await person.sees("ax/ann and ax/bob conflict with each other")

    asyncio.run(look())
    box.ax("policy", "shop/bob", "hold")

    write(box.home, {"hold": ""})
    (box.home / "checking").unlink()
    with box.start("land", "ann", cwd=project) as killed:
        until((box.home / "checking").exists, "start of the check")
        os.kill(killed.pid, signal.SIGKILL)
    until(lambda: not box.processes("~/hold"), "end of the check")
    (box.home / "hold").unlink()
    write(project, {".gitignore": "the person's own"})
    ann, bob = json.loads(box.run("land", "--all", "--json", cwd=project).stdout)
    assert (ann["landed"], bob["conflicts"], (project / ".gitignore").read_text()) == (
        True,
        ["shared"],
        "the person's own",
    )
    assert box.track(bob["request"])["request"] == "open"

    assert "<<<<<<<" in (project / ".ax-worktrees/ax/bob/shared").read_text()
    box.ax("policy", "shop/bob", "accept")
    sent_back(box, 1)  # it has said done with the markers still in
    tell(box, "shop/bob", f"write shared both\n{done(bob['request'])}")
    assert sent_back(box, 2)[1]["check"] == "failed"
    tell(box, "shop/bob", f"sh rm right\n{done(bob['request'])}")
    box.ax("wait", bob["request"])
    assert "landed" in box.ax("land", "ax/bob", cwd=project)
    assert (project / "shared").read_text() == "both"


def test_a_lead_lands_a_fresh_members_branches_and_a_conflict_goes_back_to_its_thread(box, project):
    assert up(box, project, f"{TEAM}fresh = true\n").returncode == 0
    tasks = "".join(f"ask bob write shared {text}\\ndone\n" for text in ("first", "second"))
    landed = box.ax("ask", "shop/ann", f"{tasks}sh ax land bob --json\ndone {{out}}")
    first, second = json.loads(landed)
    assert (first["landed"], second["conflicts"]) == (True, ["shared"])
    assert (sent_back(box, 1)[0]["branch"], sent_back(box, 1)[0]["conflicts"]) == (second["branch"], ["shared"])


def test_all_leaves_out_the_branch_of_a_request_that_failed(box, project):
    assert up(box, project, f"{TEAM}fresh = true\n").returncode == 0
    assert box.run("ask", "shop/bob", "write half done\nfailed I give up").returncode == 1
    box.ax("ask", "shop/bob", "write whole done\ndone")
    landing = box.run("land", "--all", cwd=project)
    assert (landing.returncode, "left out" in landing.stderr) == (0, True), landing
    assert ((project / "half").exists(), (project / "whole").exists()) == (False, True)


def test_a_member_at_work_keeps_only_the_branch_that_it_is_on(box, project):
    assert up(box, project, f"{TEAM}fresh = true\n", land=True).returncode == 0
    landed = box.json("ask", "shop/bob", "write new x\ndone")["work"]["branch"]
    box.reach(request := box.send("shop/bob", "hang", expect_reply=True), "fetched")
    pruned = [branch["branch"] for branch in box.json("branches", "--prune", cwd=project) if branch["pruned"]]
    assert (pruned, request in git(project, "branch")) == ([landed], True)


def test_with_no_work_table_nothing_is_committed(box, project):
    box.ax("scripted", "-name", "api", "--headless", "--branch", "api", cwd=project)
    tip = commit(project / ".ax-worktrees/api", {"new": "x"})
    work = box.json("ask", "api", "write other x\ndone")["work"]
    assert (work["commit"], work["files"], work["dirty"], "check" in work) == (tip, ["new"], True, False)
    box.ax("stop", "api")
    assert [branch["pruned"] for branch in box.json("branches", "--prune", cwd=project)] == [False]
    box.ax("init", cwd=project)
    assert '# copy = [".env"]' in (project / "ax.toml").read_text()


def test_each_mistake_in_the_table_is_named(box, project):
    for table, fault in {
        'chek = "make"': "Did you mean check?",
        'land = "yes"': "in [work]: Expected `bool`",
        'copy = ["../x"]': "paths below",
        'base = "mian"': "no branch 'mian'",
    }.items():
        write(project, {"ax.toml": f"{TEAM}[work]\n{table}\n"})
        assert fault in box.refusal("up", "--yes", cwd=project)
