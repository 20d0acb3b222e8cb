"""Advice that takes real processes to follow: launching, spawning and teams."""

import re
import shlex

import pytest

from tests.conftest import needs
from tests.rig import stand_in
from tests.rig.terminal import until

from .test_spawn import environment_of


@pytest.fixture(autouse=True)
def _harness(box):
    needs("tmux")
    stand_in.install(box, becomes_ready=True)


@pytest.fixture
def here(box, tmux):
    return environment_of(tmux, tmux.open(["sleep", "600"], box.root))


def advised(advice, start):
    return shlex.split(re.search(f"`ax ({start}[^`]*)`", advice)[1])


def launch(box, *words, **options):
    box.start(*words, **options)
    until(lambda: box.info(words[words.index("-name") + 1]).get("ready"), "readiness")


def test_the_first_hints_start_an_agent(box):
    launch(box, *advised(box.ax("agents"), "claude"))
    assert box.ax(*advised(box.refusal("agnets", code=2), "agents")).count("api") == 1
    assert "Launch an agent" in box.ax(*advised(box.refusal("agnets", code=2), "help"))
    box.ax(*advised(box.refusal("inbox", code=2), "log"))


def test_an_offline_agent_comes_back_in_each_way_that_is_named(box):
    launch(box, "claude", "-name", "api")
    box.ax(*advised(box.refusal("forget", "api"), "stop"))
    launch(box, *advised(box.run("send", "api", "hello").stderr, "claude"))
    box.ax("stop", "api")
    box.start(*advised(box.refusal("focus", "api"), "resume"))
    until(lambda: box.info("api")["ready"], "readiness")
    box.ax("stop", "api")
    launch(box, *advised(box.refusal("rebind", "api"), "claude"))


def test_with_no_terminal_both_ways_open_the_peer(box):
    advice = box.refusal("spawn", "claude", "-name", "peer")
    launch(box, *advised(advice, "claude"))
    opened = box.ax(*advised(advice, "spawn"), "claude", "-name", "other", re.findall(r"--\w+", advice)[1])
    until(lambda: box.info("other").get("ready"), "readiness")
    assert "attach -t" in box.ax(*advised(opened, "focus"))


def test_a_spawn_that_failed_is_tried_again(box, here):
    gone = here | {"TMUX_PANE": "%999"}
    advice = box.run("spawn", "claude", "-name", "peer", env=gone).stdout
    different = box.refusal("spawn", "claude", "-name", "peer", "--model", "other", env=here)
    assert "failed" in box.ax(*advised(different, "spawn-status"))
    box.ax(*advised(advice, "forget"))
    box.ax("spawn", "claude", "-name", "peer", env=here)
    until(lambda: box.info("peer").get("ready"), "readiness")


def test_a_running_agent_is_brought_into_its_team(box, here):
    (project := box.home / "shop").mkdir()
    launch(box, "claude", "-name", "api", cwd=project)
    box.ax(*advised(box.refusal("up", cwd=project), "init"), cwd=project)
    done = box.run("up", "--yes", cwd=project, env=here)
    box.ax(*advised(done.stdout + done.stderr, "stop"), cwd=project)
    box.ax(*advised(done.stdout + done.stderr, "up"), cwd=project, env=here)
    assert box.info("shop/api")["ready"]


def test_a_restore_points_to_the_command_that_makes_its_file(box):
    box.send("user", "kept")
    (box.root / "notes").write_text("not a backup")
    box.ax(*advised(box.refusal("restore", "notes"), "backup"), "copy")
    assert "Messages in it: 1" in box.ax("restore", "copy")


def test_a_job_that_outlives_its_agent_is_refused_and_not_told_how_to_pass_for_the_person(box):
    refusal = box.refusal("agents", env={"AX_LAUNCH": str(box.state / "launches/0123456789ab")})
    assert ("has ended" in refusal, "AX_LAUNCH" in refusal) == (True, False)
