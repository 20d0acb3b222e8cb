"""What `ax HARNESS` hands to the harness, and what it refuses."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import stand_in
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until

AT_ONCE = {"STAND_IN_SECONDS": "0"}


def test_the_launcher_becomes_the_harness_and_holds_the_name_as_long_as_it_lives(box):
    stand_in.install(box)
    native = ["--model", "-name", 'it\'s $(a) "prompt"\n', "", "--", "--new", "-n"]
    harness = box.start("claude", *native[:2], "--name=api", *native[2:])
    (run,) = stand_in.runs(box, 1)
    assert (run["pid"], run["args"][stand_in.ADDED :]) == (harness.pid, native)
    assert "spawn_agent" not in " ".join(run["args"])
    box.kill_broker()
    assert f"already running (claude, pid {harness.pid}" in box.refusal("claude", "-n", "api")
    os.kill(harness.pid, signal.SIGKILL)
    until(lambda: box.info("api")["state"] == "offline", "release of the name")
    box.ax("claude", "-name", "api", env=AT_ONCE)
    assert "has ended" in box.refusal("send", "user", "from the past", env={"AX_LAUNCH": run["env"]["AX_LAUNCH"]})


@pytest.mark.parametrize(
    "words",
    [
        ["claude", "--help"],
        ["claude", "-p", "hi"],
        ["codex", "-m", "x", "exec", "-n"],
        ["grok", "login"],
        ["opencode", "run"],
    ],
    ids=" ".join,
)
def test_what_is_no_session_passes_straight_through(box, words):
    stand_in.install(box, words[0])
    box.ax(*words, env=AT_ONCE)
    (run,) = stand_in.runs(box)
    assert (run["args"], "AX_LAUNCH" in run["env"], box.state.exists()) == (words[1:], False, False)


def test_a_missing_or_old_harness_says_what_to_install(box):
    assert "npm install -g @openai/codex" in box.refusal("codex", "-name", "web", env={"PATH": str(box.bin)})
    stand_in.install(box, "codex", "0.100.0")
    assert "is at 0.100.0, and AX needs 0.177.0 or newer. Run `npm install" in box.refusal("codex", "-name", "web")


@pytest.mark.parametrize(
    ("words", "env", "reason"),
    [
        (["claude", "--bare"], {}, "hooks"),
        (["claude"], {"AX_CLAUDE_WAKE": "bell"}, '"inbox" or "channel"'),
        (["codex", "--worktree"], {}, "git worktree add"),
        (["codex", "--remote=ws://x"], {}, "private app server"),
        (["codex", "resume", "--last", "--yolo"], {}, "only by its id"),
        (["grok", "--deny", "Bash"], {}, "[permission]"),
        (["grok", "--no-subagents"], {}, "ignores it"),
        (["grok", "--sandbox", "strict"], {}, "without a leader"),
        (["grok"], {"GROK_SANDBOX": "strict"}, "from GROK_SANDBOX"),
        (["opencode", "--pure"], {}, "no plugin"),
        (["opencode"], {"OPENCODE_PURE": "1"}, "no plugin"),
        (["opencode", "attach", "http://localhost:1"], {}, "other OpenCode"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_with_the_reason(box, words, env, reason):
    assert reason in box.refusal(*words, "-name", "api", env=env, code=2)
    assert not box.state.exists()


def test_a_sandbox_in_groks_own_config_is_refused(box):
    (box.home / ".grok").mkdir()
    (box.home / ".grok/config.toml").write_text('\ufeff[sandbox]\r\nprofile = "workspace"\r\n')
    assert "config.toml" in box.refusal("grok", "-name", "api", code=2)


def test_a_deny_of_the_persons_wins_in_opencode(box):
    stand_in.install(box, "opencode")
    (box.root / "opencode.jsonc").write_text('{"permission": {"*": "deny", /* all */ },}')
    box.ax("opencode", "-name", "web", env=AT_ONCE)
    assert json.loads(stand_in.runs(box)[0]["env"]["OPENCODE_CONFIG_CONTENT"])["permission"] == {}
    assert "deny the tools of AX" in box.run("doctor").stdout


SLOW_TO_CREATE_ITS_DATABASE = """#!/bin/sh
cd "$HOME/.local/share/opencode" || exit
case $1 in
--version) ;;
db) echo creating >> opencode.db; sleep 2; echo created >> opencode.db ;;
*) cat opencode.db ;;
esac
"""


def test_opencodes_that_start_together_find_their_database_whole(box):
    box.program("opencode", SLOW_TO_CREATE_ITS_DATABASE)
    with ThreadPoolExecutor() as pool:
        seen = pool.map(lambda name: box.ax("opencode", "-name", name).split(), ["api", "web", "qa"])
    assert list(seen) == [["creating", "created"]] * 3


def test_claudes_channel_route_at_the_mcp_level(box):
    stand_in.install(box)
    box.start("claude", "-name", "api", env=(route := {"AX_CLAUDE_WAKE": "channel"}))
    (run,) = stand_in.runs(box, 1)
    assert "--dangerously-load-development-channels=server:ax" in run["args"]
    folder = run["env"]["AX_LAUNCH"]
    box.ax("_hook", folder, stdin=b'{"hook_event_name": "SessionStart", "session_id": "one"}')
    bridge = McpClient(box.start("_bridge", folder, env=route))
    assert "claude/channel" in bridge.request("initialize")["result"]["capabilities"]["experimental"]
    bridge.request("tools/list")
    message = box.send("api", "by Channel")
    assert (bridge.wake()["text"], box.track(message)["status"]) == ("by Channel", "offered")
    bridge.call("get_message", message_id=message)
    box.reach(box.send("api", "now proved"), "accepted")

    # The model must not be able to play the hook.
    forged = {"name": "hook", "arguments": {"hook_event_name": "Stop"}, "_meta": {"claudecode/toolUseId": "1"}}
    assert "error" in bridge.request("tools/call", **forged)
