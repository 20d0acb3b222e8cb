"""Keepers, pools and `ax run` as real processes, with a scripted agent for a harness."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.rig.advice import follow, quoted
from tests.rig.terminal import until

POOL = """\
team = "shop"
[agents.coder]
harness = "scripted"
headless = true
count = 2
fresh = true
"""


@pytest.fixture
def box(box):
    box.add_scripted_harness()
    return box


def reach(box, name, state):
    until(lambda: box.info(name).get("state") == state, f"{name} being {state}")


def harnesses(box):
    return box.processes("acp_agent.py")


def test_a_sleeping_agent_is_one_shell_whose_keys_are_on_no_disk(box):
    box.ax("scripted", "-name", "api", "--headless", env={"MY_API_KEY": "hunter2"})
    reach(box, "api", "asleep")
    (keeper,) = box.processes("_keeper")
    until(lambda: keeper.cmdline()[0] == "/bin/sh", "a shell")
    assert (harnesses(box), box.files_holding("hunter2")) == ([], [])
    box.kill_broker()
    assert box.ax("ask", "api", 'sh test "$MY_API_KEY" && echo kept\ndone {out}') == "kept\n"
    box.ax("stop", "api")
    until(lambda: not harnesses(box) and not box.processes("_keeper"), "end of its processes")


def test_after_its_keeper_is_killed_the_sender_is_told_and_nothing_runs_twice(box):
    box.ax("scripted", "-name", "api", "--headless")
    message = box.send("api", "sh echo ran >> runs\nhang", expect_reply=True)
    until((box.root / "runs").exists, "the task")
    box.processes("_keeper")[0].kill()
    reach(box, "api", "offline")
    until(lambda: not harnesses(box) and "exited" in box.events(message), "end of the harness, and word of that")
    sent = box.call("send", target="api", text="done the next", expect_reply=True)
    follow(box, quoted(sent["note"], "ax resume"))
    assert (box.ax("wait", sent["message_id"]), (box.root / "runs").read_text()) == ("the next\n", "ran\n")
    assert len(box.scripted_conversations()) == 1


def test_a_harness_that_exits_is_not_started_again_and_needs_the_person(box):
    box.configure("[notify]\ncommand = 'cat >> ~/alerts'\n")
    box.ax("scripted", "-name", "api", "--headless")
    box.send("api", "exit 3 out of cheese", awaited=True)
    reach(box, "api", "offline")
    until(lambda: (box.home / "alerts").exists() and "harness has failed" in (box.home / "alerts").read_text(), "alert")
    (need,) = box.json("status")["needs_you"]
    assert (need["kind"], need["agent"], "out of cheese" in need["text"]) == ("offline", "api", True)
    note = box.call("send", target="api", text="the next")["note"]
    assert "out of cheese" in box.run(*quoted(note, "ax spawn-status").split()[1:]).stdout
    until(lambda: not box.processes("_keeper"), "end of the keeper")


def test_a_members_dialog_is_listed_once_and_found_by_the_name_of_its_pool(box):
    (box.root / "ax.toml").write_text(POOL)
    box.ax("up", "--yes")
    box.ax("stop", "coder-1")
    box.send("shop/coder", "permit rm -rf build")
    until(lambda: "dialog" in box.info("shop/coder-2"), "dialog")
    assert [(need["kind"], need["agent"]) for need in box.json("status")["needs_you"]] == [("dialog", "shop/coder-2")]
    assert "shop/coder-2 asks to use" in box.refusal("approve", "coder")


def test_a_fresh_pool_outlives_a_reboot_and_shrinks_with_its_file(box):
    (box.root / "ax.toml").write_text(POOL)
    box.ax("up", "--yes")
    box.reboot()
    sent = [box.call("send", target="shop/coder", text=f"done {n}", expect_reply=True) for n in range(3)]
    follow(box, quoted(sent[0]["note"], "ax up"))
    assert [box.ax("wait", one["message_id"]) for one in sent] == ["0\n", "1\n", "2\n"]
    box.ax("wait", box.call("reply", message_id=sent[0]["message_id"], text="more", expect_reply=True)["message_id"])
    read = sorted([letter["text"] for letter in one["letters"]] for one in box.scripted_conversations().values())
    assert read == [["done 0", "more"], ["done 1"], ["done 2"]]

    box.call("policy", name="shop/coder-2", policy="hold")
    waiting = box.send("shop/coder-2", "done by the other", expect_reply=True)
    (box.root / "ax.toml").write_text(POOL.replace("count = 2", "count = 1"))
    assert "Its requests will go to shop/coder." in box.ax("up", "--yes")
    assert (box.ax("wait", waiting), box.info("shop/coder")["members"]) == ("by the other\n", ["shop/coder-1"])


def test_the_recipe_for_ci_serves_two_jobs_at_once_and_fails_the_one_whose_review_fails(box):
    page = (Path(__file__).parents[2] / "docs/headless.md").read_text()
    (recipe,) = re.findall(r"```sh\n(git diff origin.*?)```", page, re.DOTALL)
    box.program("git", "#!/bin/sh\ncat the-diff")
    jobs = {}
    for name, other, outcome in (("good", "bad", "done"), ("bad", "good", "failed")):
        (checkout := box.root / name).mkdir()
        steps = f"sh touch begun\nawait ../{other}/begun\nsh pwd\n{outcome} {{out}}\n"
        (checkout / "the-diff").write_text(steps)
        script = ["sh", "-ec", recipe.replace("codex", "scripted")]
        jobs[checkout] = subprocess.Popen(script, cwd=checkout, env=box.env, stdout=subprocess.PIPE, text=True)
    results = [(job.communicate(timeout=120)[0], job.returncode) for job in jobs.values()]
    assert results == [(f"{checkout}\n", code) for checkout, code in zip(jobs, (0, 1), strict=True)]
    assert (box.json("agents"), len(box.json("status")["ended"])) == ([], 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_however_a_run_ends_its_agent_ends_too(box, number):
    with box.start("run", "scripted", "sh touch begun\nhang") as run:
        until((box.root / "begun").exists, "the task")
        run.send_signal(number)
        assert run.wait(60) == (130 if number == signal.SIGINT else -number)
    until(lambda: not harnesses(box) and not box.call("agents")["agents"], "end of the agent")
    assert box.call("pending") == []


def test_a_run_asks_on_its_terminal(box, tmux):
    run = [box.executable, "run", "scripted", "permit echo al''lowed\ndone {out}"]
    pane = tmux.open(["sh", "-c", '"$@"; exec sleep 600', "sh", *run], box.root)
    until(lambda: "[y/N]" in tmux.screen(pane), "question")
    tmux.keys(pane, "y", "Enter")
    until(lambda: "allowed" in tmux.screen(pane), "answer")


def test_a_spawned_agent_has_none_of_its_callers_secrets_and_ends_with_its_root(box):
    box.ax("scripted", "-name", "lead", "--headless", env={"MY_SECRET": "hunter2"})
    task = 'sh ax spawn scripted -name peer --headless\nask peer sh echo "secret: $MY_SECRET" > seen\ndone'
    message = box.send("lead", task, expect_reply=True)
    box.ax("wait", message, "--timeout", "90")
    assert (box.root / "seen").read_text() == "secret: \n"
    box.ax("stop", "lead")
    until(lambda: not box.info("peer") and not box.processes("_keeper"), "end of the peer")
