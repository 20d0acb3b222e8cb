"""Peers and teams in a real kitty, in a real zellij and through the person's `command`, with a stand-in harness."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from select import select

import pytest

from agent_exchange._protocol.config import parse_config
from tests.conftest import needs
from tests.process.test_docs import PAGES, blocks
from tests.rig import stand_in
from tests.rig.advice import quoted
from tests.rig.desktop import Kitty, Prompt, Zellij, start_x_server
from tests.rig.mcp_client import McpClient
from tests.rig.sandbox import Sandbox
from tests.rig.terminal import until

SPAWN = ("spawn", "claude", "-name")


@pytest.fixture
def box(more_boxes):
    """The path of a ticket crosses each terminal, so it holds what one of them might expand."""
    sandbox = more_boxes(Sandbox, state='a "b" $HOME \\ {é}')
    stand_in.install(sandbox, becomes_ready=True)
    return sandbox


@pytest.fixture(scope="module")
def display():
    if sys.platform == "darwin":
        pytest.skip("kitty for macOS cannot run on a private X server")
    needs("kitty", "Xvfb")
    server, name = start_x_server()
    yield name
    server.terminate()
    server.wait()


@pytest.fixture
def prompt(box):
    return Prompt(box)


@pytest.fixture
def kitty(box, display, prompt):
    return Kitty(box, display, prompt.argv)


@pytest.fixture
def zellij(box, tmux, prompt):
    """tmux shows it, so each of its panes also has tmux's variables."""
    return make_zellij(box, prompt).show_in(tmux)


def make_zellij(box, prompt):
    if not (program := shutil.which("zellij")):  # Debian has no package of it, so CI may lack it too
        pytest.skip("zellij must be installed for this")
    if b"--no-focus" in subprocess.check_output([program, "action", "new-pane", "--help"], env=box.env):
        pytest.skip("this is for a zellij that cannot split a chosen pane, such as 0.43.1")
    return Zellij(box, prompt.argv)


def write_team(box, **members):
    tables = "".join(f'[agents.{name}]\nharness = "claude"\nargs = {args}\n' for name, args in members.items())
    (box.root / "ax.toml").write_text(f'team = "shop"\n{tables}')


def use_command(box, *command):
    box.configure(f"[spawn]\ncommand = {json.dumps(command)}")


def terminal_finding(report):
    return next((one["level"], one["text"]) for one in report["findings"] if one["subject"] == "terminal")


def doctor(box, env=None):
    return terminal_finding(json.loads(box.run("doctor", "--json", env=env).stdout))


def launch_lead(box, prompt, *before):
    """Returns its bridge, which has none of the terminal's variables. The prompt stays free."""
    prompt.start(*before, "ax", "claude", "-name", "lead")
    return McpClient(box.start("_bridge", stand_in.runs(box, 1)[0]["env"]["AX_LAUNCH"]))


def test_kitty_opens_a_peer_in_its_callers_tab_and_goes_there_only_when_asked(box, kitty, prompt):
    assert terminal_finding(prompt.json("doctor")) == ("ok", "kitty: an agent launched here can open peers.")
    lead = launch_lead(box, prompt)
    elsewhere = kitty.run("launch", "--type", "tab", "sleep", "600")
    peer = lead.call("spawn_agent", harness="claude", name="peer")["pane"]
    assert stand_in.runs(box, 2)[1]["env"]["KITTY_WINDOW_ID"] == peer
    assert kitty.look() == ([["1", peer], [elsewhere]], elsewhere)
    box.ax("focus", "peer")
    assert kitty.look()[1] == peer

    box.configure("[spawn]\nwindow = true")
    apart = lead.call("spawn_agent", harness="claude", name="apart")
    assert ("new kitty tab, as the config asks" in apart["note"], [apart["pane"]] in kitty.look()[0]) == (True, True)
    assert kitty.look()[1] == peer


def test_kitty_gives_a_team_tabs_of_four_and_shows_why_a_member_failed(box, kitty, prompt):
    write_team(box, **{name: [] for name in "abcde"}, breaks=["--fail"])
    *ready, broken = sorted(prompt.json("up", "--yes"), key=lambda report: report["status"] == "failed")
    assert [report["status"] for report in ready] == ["ready"] * 5
    assert (broken["name"], "unknown option --fail" in broken["note"]) == ("shop/breaks", True)
    until(lambda: [len(tab) for tab in kitty.look()[0]] == [1, 4, 1], "end of the failed member's pane")
    assert kitty.look()[1] != "1"
    assert prompt.run("ax", "down")[0] == 0
    until(lambda: kitty.look()[0] == [["1"]], "end of the team's tabs")


def test_kitty_opens_nothing_once_the_callers_pane_is_gone(box, kitty, prompt):
    lead = launch_lead(box, prompt, "nohup")
    other = kitty.run("launch", "sleep", "600")
    kitty.run("close-window", "--match", "id:1")
    until(lambda: kitty.look()[0] == [[other]], "end of the pane")
    result = lead.call("spawn_agent", harness="claude", name="peer")
    assert (result["phase"], "is gone" in result["note"], kitty.look()[0]) == ("failed", True, [[other]])
    assert "is gone" in box.refusal("focus", "lead")


def test_the_two_lines_that_ax_names_turn_on_kittys_remote_control(box, display, prompt, tmux):
    # It was started from tmux, where no peer of its own belongs.
    outer = Prompt(box, "outer")
    tmux.open(outer.argv, box.root)
    outer.start(*Kitty.command(box, display, prompt.argv, config=""))
    refusal = prompt.json(*SPAWN, "peer")
    lines = re.search(r"two lines `(.+?)` and `(.+?)` to kitty.conf", refusal["message"])
    level, finding = terminal_finding(prompt.json("doctor"))
    assert (refusal["error"], level, lines[0] in finding) == ("no_terminal", "note", True)
    write_team(box, api=[])
    assert lines[0] in prompt.run("ax", "up", "--yes")[1]
    assert lines[0] not in prompt.run("ax", "up", "--detached")[1]
    assert all(f"`{line}`" in PAGES["spawning"].read_text() for line in lines.groups())

    restarted = Prompt(box, "restarted")
    outer.start(*Kitty.command(box, display, restarted.argv, config="\n".join(lines.groups())))
    assert restarted.json(*SPAWN, "peer")["pane"] == stand_in.runs(box, 2)[1]["env"]["KITTY_WINDOW_ID"]


def test_a_terminal_inside_kitty_wins_and_inherited_variables_do_not_count(box, kitty, prompt):
    needs("tmux")
    in_tmux = Prompt(box, "in-tmux")
    kitty.run("launch", "tmux", "new-session", *in_tmux.argv)
    assert "KITTY_LISTEN_ON" in in_tmux.run("env")[1]
    assert in_tmux.json(*SPAWN, "peer")["pane"] == "%1"
    inherited = dict(re.findall(r"^(KITTY_\w+)=(.*)", prompt.run("env")[1], re.MULTILINE))
    assert "set `command` under [spawn]" in box.refusal(*SPAWN, "other", env=inherited)
    assert len(kitty.look()[0][0]) == 2


def test_zellij_inside_kitty_wins(box, display, prompt):
    zellij = make_zellij(box, prompt)
    Kitty(box, display, zellij.command)
    zellij.await_focus("0")
    assert "new zellij tab" in prompt.json(*SPAWN, "peer")["note"]


def test_the_doctor_sees_that_kitty_does_not_answer(kitty, prompt):
    kitty.look()
    kitty.socket.unlink()
    level, finding = terminal_finding(prompt.json("doctor"))
    assert (level, "restart kitty" in finding) == ("note", True)


def test_zellij_opens_a_named_tab_and_goes_there_only_when_asked(box, zellij, prompt):
    assert terminal_finding(prompt.json("doctor")) == ("ok", "zellij: an agent launched here can open peers.")
    result = launch_lead(box, prompt).call("spawn_agent", harness="claude", name="peer")
    assert "new zellij tab named peer" in result["note"]
    assert stand_in.runs(box, 2)[1]["env"]["ZELLIJ_PANE_ID"] == result["pane"]
    assert zellij.tabs() == ["first", "peer"]
    zellij.await_focus("0")
    box.ax("focus", "peer")
    zellij.await_focus(result["pane"])

    assert "Give its tab that name" in box.refusal("focus", "lead")
    zellij.run("go-to-tab", "1")
    zellij.run("rename-tab", "lead")
    zellij.run("go-to-tab", "2")
    zellij.await_focus(result["pane"])
    box.ax("focus", "lead")
    zellij.await_focus("0")


def test_zellij_gives_each_member_a_tab_even_when_nobody_is_attached(box, zellij, prompt, tmux):
    tmux.run("kill-pane", "-t", zellij.viewer)
    zellij.await_focus(None)
    write_team(box, lead=[], api=[])
    status, printed = prompt.run("ax", "up", "--yes")
    assert (status, zellij.tabs()) == (0, ["first", "shop/lead", "shop/api"])
    attach = shlex.split(quoted(printed, "zellij attach"))
    tmux.open([zellij.executable, *attach[1:]], box.root)
    until(zellij.focused, "attached client")
    box.ax("focus", "shop/lead")
    zellij.await_focus(box.json("spawn-status", "shop/lead")["pane"])
    box.ax("down")
    until(lambda: zellij.tabs() == ["first"], "end of the team's tabs")


def test_a_renamed_zellij_session_opens_nothing_until_it_has_its_name_back(box, zellij, prompt):
    zellij.run("rename-session", "other")
    until(lambda: not zellij.tabs(), "end of the old name")
    result = prompt.json(*SPAWN, "first")
    assert (result["phase"], terminal_finding(prompt.json("doctor"))[0]) == ("failed", "note")
    remedy = shlex.split(quoted(result["note"], "zellij"))
    # zellij takes a moment to see that the old name is free.
    until(lambda: prompt.run(zellij.executable, *remedy[1:])[0] == 0, "renaming")
    until(zellij.tabs, "return of the old name")
    assert "new zellij tab named second" in prompt.json(*SPAWN, "second")["note"]


def test_the_command_gets_axs_own_appended_and_may_last_as_long_as_its_window(box):
    box.program("my-terminal", f'#!/bin/sh\nprintf "%s\\n" "$WEZTERM_PANE" "$@" > {box.root}/given\nshift; "$@"\n')
    use_command(box, "my-terminal", "two $words")
    level, finding = doctor(box)
    assert (level, f"peers open through {box.bin}/my-terminal" in finding) == ("ok", True)
    box.start("claude", "-name", "lead", env={"WEZTERM_PANE": "7"})
    lead = McpClient(box.start("_bridge", stand_in.runs(box, 1)[0]["env"]["AX_LAUNCH"], env={"MY_KEY": "hunter2"}))
    result = lead.call("spawn_agent", harness="claude", name="peer", args=["the task"])
    assert (result["phase"] in ("pane_created", "started"), "`command`" in result["note"]) == (True, True)
    peer, given = stand_in.runs(box, 2)[1], (box.root / "given").read_text().splitlines()
    assert (given[:2], given[-2], "the task" in given) == (["7", "two $words"], "_pane", False)
    assert ("the task" in peer["args"], "MY_KEY" in peer["env"]) == (True, False)
    assert "does not know the pane" in box.refusal("focus", "peer")


def test_keys_that_were_typed_as_the_pane_opened_do_not_reach_the_harness(box):
    keyboard, tty = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(tty, "rb") as unread:
        keys.write(b"y\n")
        until(lambda: select([unread], [], [], 0)[0], "typed line")
        use_command(box, "sh", "-c", '"$@" < "$0"', os.ttyname(tty))
        box.ax(*SPAWN, "peer")
        stand_in.runs(box, 1)
        assert select([unread], [], [], 0)[0] == []


def test_a_member_whose_screen_cannot_be_read_is_named_while_it_waits(box):
    use_command(box, "env")
    write_team(box, asks=["--dialog"])
    with box.start("up", "--yes") as up:
        assert any(b"shop/asks: not ready yet. AX cannot see its screen" in line for line in up.stdout)
        box.ax("down")
    printed = box.run("up", "--timeout", "1s").stdout
    assert ("Look at its terminal" in printed, "ax focus" in printed) == (True, False)


def test_a_team_opens_through_a_command_that_returns_at_once(box):
    use_command(box, "sh", "-c", '"$@" &', "sh")
    write_team(box, lead=[], api=[])
    assert [report["status"] for report in box.json("up", "--yes")] == ["ready"] * 2
    assert [run["env"].get("TMUX") for run in stand_in.runs(box)] == [None] * 2
    assert [report["status"] for report in box.json("down")] == ["stopped"] * 2


def test_a_command_may_open_a_terminal_that_ax_knows(box, display):
    use_command(box, *Kitty.command(box, display, []))
    assert box.json(*SPAWN, "peer")["pane"] == "1"
    stand_in.runs(box, 1)
    assert box.ax("focus", "peer") == ""


def test_the_command_is_only_for_a_terminal_that_ax_cannot_drive(box, tmux, prompt):
    use_command(box, "env")
    tmux.open(prompt.argv, box.root)
    assert prompt.json(*SPAWN, "inside")["pane"] == "%2"
    inherited = dict(re.findall(r"^(TMUX|TMUX_PANE)=(.*)", prompt.run("env")[1], re.MULTILINE))
    assert doctor(box, inherited | {"TMUX_PANE": "%99"})[0] == "note"
    os.kill(int(inherited["TMUX"].split(",")[1]), signal.SIGKILL)
    until(lambda: not box.processes("tmux.sock"), "end of the server")
    assert "`command`" in box.json(*SPAWN, "after", env=inherited)["note"]


@pytest.mark.parametrize(
    ("command", "cause", "level"),
    [
        (["wezterm start --"], "each argument is a string of its own", "note"),
        ([""], "there is no program ''", "note"),
        (["sh", "-c", "echo no display >&2; exit 3"], "status 3 (no display)", "ok"),
    ],
    ids=["one string", "empty", "fails"],
)
def test_a_command_that_opens_nothing_says_why(box, command, cause, level):
    use_command(box, *command)
    result = json.loads(box.run(*SPAWN, "peer", "--json").stdout)
    assert (result["phase"], cause in result["note"], doctor(box)[0]) == ("failed", True, level)


def test_the_manuals_commands_are_valid_settings():
    lines = re.findall(r"command = .*", "".join(blocks("spawning", "toml")))
    examples = [f"[spawn]\n{line}" for line in lines]
    assert [parse_config(block.encode(), "").spawn.command[0] for block in examples] == ["wezterm", "ghostty", "open"]
