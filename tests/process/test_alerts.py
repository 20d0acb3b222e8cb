"""An alert reaches the person, and stops nothing. Put another tmux first on the PATH to try that version."""

import json
import subprocess

import pytest

from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import Tmux, until

from .test_spawn import environment_of, launch_root, shell_of


@pytest.fixture
def here(box, tmux):
    pane = tmux.open(["cat"], box.root)
    tmux.run("select-window", "-t", pane)
    return environment_of(tmux, pane)


@pytest.fixture
def look(box, tmux, here):
    """What the person sees, on a client that is attached."""
    viewer = Tmux(box.root / "viewer.sock", box.env)
    screen = viewer.open(["-u", "TMUX", "tmux", "-S", str(tmux.socket), "attach"], box.root)
    until(lambda: tmux.run("list-clients"), "attached client")
    return lambda: viewer.screen(screen)


@pytest.fixture
def desktop(box):
    for name in ("osascript", "notify-send"):
        box.program(name, f'#!/bin/sh\necho "$@" > {box.root}/desktop')
    return box.root / "desktop"


def test_it_shows_in_tmux_while_the_panes_go_on_and_then_leaves_no_trace(box, tmux, here, look, desktop):
    stand_in.install(box)
    box.ax("send", "user", "hello", env=shell_of(launch_root(box, here)))
    until(lambda: "AX: root wrote to you" in look(), "alert in the status line")
    tmux.keys(here["TMUX_PANE"], "-l", "still-moving")
    assert "AX: root wrote to you" in until(lambda: "still-moving" in (seen := look()) and seen, "the pane's output")
    until(lambda: "AX:" not in look() and "[0]" in look(), "the usual status line")
    assert (tmux.run("show-options", "status-format"), desktop.exists()) == ("", False)


def test_its_text_stays_text(box, here, look):
    text = "#(touch made) #{pane_id} #[fg=red] 100%d ;"
    stand_in.install(box)
    folder = launch_root(box, here)["env"]["AX_LAUNCH"]
    box.ax("_notify", str(box.state), stdin=f'{{"text": "{text}", "launch": "{folder.rpartition("/")[2]}"}}'.encode())
    until(lambda: f"AX: {text}" in look(), "the very text")


def test_a_client_in_control_mode_leaves_it_to_the_desktop(box, tmux, here, desktop):
    command = ["tmux", "-S", tmux.socket, "-C", "attach"]
    client = subprocess.Popen(command, env=tmux.env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    until(lambda: tmux.run("list-clients"), "attached client")
    assert "It has gone to" in box.ax("doctor", "--alert", env=here)
    assert ("test alert" in desktop.read_text(), client.poll()) == (True, None)


@pytest.mark.parametrize("setting", [("status", "off"), ("status-format[0]", "my own")])
def test_a_status_line_that_is_off_or_the_sessions_own_is_left_alone(box, tmux, here, look, desktop, setting):
    tmux.run("set-option", *setting)
    box.ax("doctor", "--alert", env=here)
    assert (desktop.exists(), tmux.run("show-options", "-v", setting[0]).strip()) == (True, setting[1])


def test_the_doctor_says_where_a_test_alert_went_or_what_to_do(box, here, look):
    assert "in the status line" in box.ax("doctor", "--alert", env=here)
    done = box.run("doctor", "--alert", env={"PATH": "/nonesuch"})
    assert (done.returncode, "set `command` under [notify]" in done.stdout) == (1, True)
    box.configure("[notify]\ncommand = 'exit 7'")
    assert "exit status 7" in box.run("doctor", "--alert").stdout
    box.configure("[notify]\ncommand = 'cat'")
    assert '"event": "test"' in box.ax("doctor", "--alert")


def test_alerts_that_come_at_once_all_arrive(box):
    (told := box.root / "told").touch()
    box.configure(f"[notify]\ncommand = 'cat >> {told}'")
    web = McpClient.ready(box, "web")
    questions = {web.send("user", f"question {number}") for number in range(8)}
    until(lambda: told.read_text().count("\n") == len(questions), "alert for each question", 30)
    assert {json.loads(line)["message_id"] for line in told.read_text().splitlines()} == questions
