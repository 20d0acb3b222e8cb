"""The rules of `ax spawn`, on a real tmux server, with a stand-in for the harness."""

import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

from agent_exchange._protocol.errors import AxError
from tests.conftest import needs
from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import Tmux, until

AWKWARD = "a b 'c' \"d\" #{pane_id} #(touch x) $HOME $(id)\nnext;"


@pytest.fixture(autouse=True)
def _harness(box):
    stand_in.install(box)


@pytest.fixture
def here(box, tmux):
    """The environment of a shell in a pane."""
    return environment_of(tmux, tmux.open(["sleep", "600"], box.root))


def environment_of(tmux, pane):
    return {"TMUX": tmux.run("display", "-p", "#{socket_path},#{pid},0").strip(), "TMUX_PANE": pane}


def panes(tmux, fields="#{pane_id}"):
    return tmux.run("list-panes", "-a", "-F", fields).splitlines()


def spawn(box, env, name, *words):
    return json.loads(box.run("spawn", "claude", "-name", name, "--json", *words, env=env).stdout)


def shell_of(run):
    return {"AX_LAUNCH": run["env"]["AX_LAUNCH"]}


def launch_root(box, env):
    count = len(stand_in.runs(box))
    box.start("claude", "-name", "root", env=env)
    return stand_in.runs(box, count + 1)[-1]


def test_the_pane_opens_beside_the_noted_one_and_takes_no_focus(box, tmux, here):
    root = launch_root(box, here)
    tmux.run("new-window", "sleep", "600")
    focus = tmux.run("display", "-p", "#{pane_id}")
    result = spawn(box, shell_of(root), "peer")
    assert (result["phase"] in ("pane_created", "started"), result["ready"], result["launches_left"]) == (
        True,
        False,
        7,
    )
    place = {
        line.split()[0]: line.split()[1:] for line in panes(tmux, "#{pane_id} #{window_id} #{pane_top} #{pane_active}")
    }
    assert place[result["pane"]] == [*place[here["TMUX_PANE"]][:2], "0"]
    assert tmux.run("display", "-p", "#{pane_id}") == focus
    peer = stand_in.runs(box, 2)[1]
    box.kill_broker()
    assert f"{result['pane']} {peer['pid']}" in panes(tmux, "#{pane_id} #{pane_pid}")
    assert box.json("spawn-status", "peer")["phase"] == "started"


def test_arguments_and_directory_arrive_untouched_and_never_cross_the_terminal(box, tmux, here):
    (folder := box.root / AWKWARD).mkdir()
    native = ["--permission-mode", "plan", AWKWARD, ";", ""]
    spawn(box, here, "peer", f"--cwd={folder}", *native)
    (run,) = stand_in.runs(box, 1)
    assert (run["cwd"], run["args"][stand_in.ADDED :]) == (str(folder), native)
    command = shlex.split(panes(tmux, "#{pane_start_command}")[-1])
    assert (command[0], command[-2], Path(command[-1]).parent) == (sys.executable, "_pane", box.state / "tickets")


def test_a_peer_gets_the_callers_settings_but_not_its_secrets_identity_or_bypass(box, tmux, here):
    tmux.run("set-environment", "-g", "CODEX_HOME", "/of/the/server")
    mine = {"CLAUDE_CONFIG_DIR": str(box.root / AWKWARD), "PATH": f"{box.env['PATH']}:/mine", "MY_API_KEY": "hunter2"}
    box.start("claude", "-name", "root", "--dangerously-skip-permissions", env=here | mine)
    (root,) = stand_in.runs(box, 1)
    bridge = McpClient(box.start("_bridge", root["env"]["AX_LAUNCH"], env={"MY_API_KEY": "hunter2"}, cwd="/"))
    bridge.call("spawn_agent", harness="claude", name="peer", args=[AWKWARD])
    peer = stand_in.runs(box, 2)[1]
    assert (peer["cwd"], peer["args"][stand_in.ADDED :]) == (root["cwd"], [AWKWARD])
    assert all(peer["env"][name] == root["env"][name] for name in ("CLAUDE_CONFIG_DIR", "PATH", "AX_HOME"))
    assert {"MY_API_KEY", "CODEX_HOME"} & peer["env"].keys() == set()
    assert peer["env"]["AX_LAUNCH"] != root["env"]["AX_LAUNCH"]
    assert not box.files_holding("hunter2")


def test_a_mistaken_request_costs_no_name_and_no_launch(box, tmux, here):
    lead = McpClient.attach(box, "lead", env=here)
    for arguments, cause in [
        ({"cwd": "."}, "absolute path"),
        ({"cwd": "/nonesuch"}, "that exists"),
        ({"harness": "vim"}, "Choose from"),
        ({"name": "user"}, "reserved"),
        ({"args": ["--bare"]}, "hooks"),
        ({"args": ["--help"]}, "starts no session"),
        ({"args": ["a\0"]}, "NUL"),
    ]:
        with pytest.raises(AxError, match=cause):
            lead.call("spawn_agent", **{"harness": "claude", "name": "peer"} | arguments)
    assert (box.json("spawn-status"), len(panes(tmux))) == ([], 2)


def test_ten_identical_requests_open_one_pane(box, tmux, here):
    callers = [box.start("spawn", "claude", "-name", "peer", "--json", env=here) for _ in range(10)]
    assert {json.loads(caller.communicate()[0])["launches_left"] for caller in callers} == {7}
    assert (len(stand_in.runs(box, 1)), len(panes(tmux))) == (1, 3)
    assert spawn(box, here, "peer", "--model", "other")["error"] == "name_in_use"


def test_a_name_with_a_conversation_is_not_spawned(box, here):
    McpClient.ready(box, "web").close()
    message = spawn(box, here, "web")["message"]
    assert ("-name web" in message, "ax forget web" in message) == (True, True)
    box.ax("forget", "web")
    assert spawn(box, here, "web")["launches_left"] == 7


def test_a_tree_has_eight_launches_and_a_depth_of_three(box, tmux, here):
    tmux.run("resize-window", "-t", here["TMUX_PANE"], "-x", "80")
    root = caller = launch_root(box, here)
    for level in (1, 2, 3):
        assert spawn(box, shell_of(caller), f"level{level}")["launches_left"] == 8 - level
        caller = stand_in.runs(box, level + 1)[-1]
    assert spawn(box, shell_of(caller), "level4")["error"] == "spawn_depth"
    results = [spawn(box, shell_of(root), f"wide{number}") for number in range(6)]
    assert [result.get("launches_left", result.get("error")) for result in results] == [4, 3, 2, 1, 0, "spawn_budget"]
    assert "new tmux window, as there was no room" in results[4]["note"]
    assert spawn(box, here, "by-the-person")["launches_left"] == 7

    stand_in.runs(box, 10)
    for run in (root, caller):
        os.kill(run["pid"], signal.SIGKILL)
    until(lambda: box.info("root")["state"] == "offline", "end of the root")
    assert spawn(box, shell_of(launch_root(box, here)), "afresh")["launches_left"] == 7
    earlier = box.json("spawn-status", "level3")
    assert (earlier["phase"], "ax claude -name level3" in earlier["note"]) == ("exited", True)


def test_the_config_can_ask_for_a_window(box, tmux, here):
    box.configure("[spawn]\nwindow = true")
    tmux.run("new-session", "-d", "sleep", "600")
    result = spawn(box, here, "peer")
    assert "new tmux window, as the config asks" in result["note"]
    assert f"{result['pane']} $0 1" in panes(tmux, "#{pane_id} #{session_id} #{window_panes}")


def test_without_its_pane_nothing_opens(box, tmux, here):
    assert spawn(box, {}, "peer")["error"] == "no_terminal"
    root = launch_root(box, here)
    tmux.run("kill-pane", "-t", here["TMUX_PANE"])
    assert (spawn(box, shell_of(root), "first")["phase"], len(panes(tmux))) == ("failed", 1)

    tmux.run("kill-server")
    until(lambda: not box.processes("tmux.sock"), "end of the server")
    restarted = Tmux(tmux.socket, box.env)
    assert restarted.open(["sleep", "600"], box.root) == here["TMUX_PANE"]
    result = spawn(box, shell_of(root), "second")
    assert (result["phase"], result["launches_left"], len(panes(restarted))) == ("failed", 6, 2)
    assert "is gone" in box.ax("spawn-status", "second")


def test_a_launch_that_fails_in_its_pane_says_why(box, here):
    stand_in.install(box, version="1.0.0")
    spawn(box, here, "peer")
    until(lambda: box.json("spawn-status", "peer")["phase"] == "failed", "failure")
    assert "AX needs 2.1.228 or newer" in box.ax("spawn-status", "peer")


def test_an_unconfirmed_split_is_never_retried(box, here):
    tries = box.root / "tries"
    box.program(
        "tmux", f'#!/bin/sh\ncase "$*" in *split*) echo >> {tries}; exit;; esac\nexec {shutil.which("tmux")} "$@"'
    )
    results = [spawn(box, here, "peer") for _ in range(2)]
    assert [(result["phase"], result["launches_left"]) for result in results] == [("uncertain", 7)] * 2
    assert ("Do not try another name" in results[0]["note"], tries.read_text()) == (True, "\n")
    assert spawn(box, here, "peer", "--model", "other")["error"] == "name_reserved"


@pytest.mark.parametrize(
    ("script", "phase", "note"),
    [
        ('sh -c "$4" > /dev/null 2>&1 & echo "opened NEW-ID"', "started", ""),
        ("echo gone", "failed", "is gone"),
        ("echo 'Not authorized to send Apple events to iTerm2. (-1743)' >&2; exit 1", "failed", "Automation"),
        ("echo 'AppleEvent timed out. (-1712)' >&2; exit 1", "uncertain", "Do not try another name"),
    ],
    ids=["opened", "gone", "denied", "silent"],
)
def test_iterm2_through_a_stand_in_osascript(box, script, phase, note):
    box.program("osascript", f'#!/bin/sh\nprintf "%s\\n" "$3" "$2" > {box.root}/asked\n{script}\n')
    spawn(box, {"TERM_PROGRAM": "iTerm.app", "ITERM_SESSION_ID": "w0t0p0:THE-ID"}, "peer", AWKWARD)
    until(lambda: box.json("spawn-status", "peer")["phase"] == phase, f"phase {phase}")
    assert note in box.ax("spawn-status", "peer")
    session, applescript = (box.root / "asked").read_text().split("\n", 1)
    assert (session, "THE-ID" in applescript, "split vertically" in applescript) == ("THE-ID", False, True)


def test_an_iterm2_peer_starts_in_a_login_shell(box):
    start_up = "export FROM_PROFILE=yes"
    for name in (".profile", ".zprofile"):
        (box.home / name).write_text(start_up)
    box.program(
        "osascript", f'#!/bin/sh\nenv -i HOME={box.home} sh -c "$4" </dev/null >/dev/null 2>&1 &\necho opened NEW\n'
    )
    spawn(box, {"TERM_PROGRAM": "iTerm.app", "ITERM_SESSION_ID": "w0t0p0:THE-ID"}, "peer")
    assert stand_in.runs(box, 1)[0]["env"]["FROM_PROFILE"] == "yes"


def test_a_peer_with_another_provider_is_refused_until_pass_env_passes_the_variables(box, tmux, here):
    tmux.run("set-environment", "-g", "OPENAI_API_KEY", "of-the-terminal")
    secrets = {"ANTHROPIC_API_KEY": "hunter2", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9/hunter2"}

    def spawn_from_root(number):
        box.start("claude", "-name", f"root{number}", env=here | secrets | {"STRIPE_API_KEY": "the project's own"})
        root = stand_in.runs(box, number + 1)[-1]
        bridge = McpClient(box.start("_bridge", root["env"]["AX_LAUNCH"], env=secrets))
        return bridge.call("spawn_agent", harness="claude", name="peer")

    refused = spawn_from_root(0)
    assert (refused["phase"], len(stand_in.runs(box))) == ("failed", 1)
    for words in (": ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL, OPENAI_API_KEY. ", "`pass_env`", "`ax forget peer`"):
        assert words in refused["note"]
    box.configure(f"[spawn]\npass_env = {[*secrets, 'OPENAI_API_KEY']}")
    box.ax("forget", "peer")
    spawn_from_root(1)
    env = stand_in.runs(box, 3)[-1]["env"]
    assert (secrets.items() <= env.items(), "OPENAI_API_KEY" in env) == (True, False)
    assert not box.files_holding("hunter2")
    assert "hunter2" not in "".join(panes(tmux, "#{pane_start_command}"))


def test_a_refused_spawn_makes_no_worktree(box, here, web):
    (project := box.root / "project").mkdir()
    box.make_repository(project)
    assert spawn(box, here, "web", "--cwd", project, "--branch", "fix")["error"] == "name_in_use"
    assert [path.name for path in project.iterdir()] == [".git"]


def test_peers_share_the_width_and_then_go_to_another_window(box, tmux, here):
    results = [spawn(box, here, f"peer{number}") for number in range(6)]
    windows = {}
    for window, width in map(str.split, panes(tmux, "#{window_id} #{pane_width}")[1:]):
        windows.setdefault(window, []).append(int(width))
    first, second = windows.values()
    assert (len(first), len(second), min(first) >= 40, max(first) - min(first) <= 3) == (4, 3, True, True)
    assert ["window" in result.get("note", "") for result in results] == [False] * 3 + [True] * 3


def test_a_peer_that_ends_at_once_leaves_its_last_output_and_no_pane(box, tmux, here):
    tmux.run("set-option", "-g", "remain-on-exit", "off")
    stand_in.install(box, becomes_ready=True)
    spawn(box, here, "peer", "--fail")
    until(lambda: "unknown option --fail" in box.json("spawn-status", "peer").get("note", ""), "reason")
    assert (len(panes(tmux)), "peer" in box.ax("agents")) == (2, False)
    spawn(box, here, "other")
    until(lambda: box.info("other")["ready"] and not box.ax_processes("_attend"), "readiness")
    box.ax("stop", "other")
    until(lambda: len(panes(tmux)) == 2, "end of its pane")


def test_a_members_peer_joins_its_team_with_a_role_and_a_worktree(box, here):
    box.make_repository(box.root)
    box.start("claude", "-name", "shop/lead", env=here)
    shell = shell_of(stand_in.runs(box, 1)[0])
    assert spawn(box, shell, "qa", "--role", "Tests", "--branch", "qa")["name"] == "shop/qa"
    run = stand_in.runs(box, 2)[1]
    assert (run["cwd"], run["args"][stand_in.ADDED :]) == (str(box.root / ".ax-worktrees/qa"), [])
    assert (box.info("shop/qa")["role"], box.info("shop/qa")["branch"]) == ("Tests", "qa")


def test_a_detached_session_is_used_only_when_it_is_asked_for(box):
    needs("tmux")
    assert "--detached" in spawn(box, {}, "peer")["message"]
    assert spawn(box, {}, "peer", "--detached")["phase"] in ("pane_created", "started")
    assert (stand_in.runs(box, 1)[0]["args"][stand_in.ADDED :], box.default_tmux("list-sessions", "-F", "#S")) == (
        [],
        "ax\n",
    )
