"""What is particular to the real harnesses that run headless over the Agent Client Protocol."""

import json

import pytest

from tests.rig.acp_schema import check_frames
from tests.rig.brain import Gate
from tests.rig.cast import answer
from tests.rig.chat import Native
from tests.rig.editor import Editor
from tests.rig.model import Call, Fail, Shell, Write
from tests.rig.terminal import until
from tests.rig.world import CHOSEN, INSTALLED, MAIN

pytestmark = pytest.mark.live

UNGUARDED = {
    "opencode": "--auto",
    "kilo": "--auto",
    "grok": "--always-approve",
    "copilot": "--allow-all",
    "qwen": "--yolo",
    "gemini": "--yolo",
}
CONFINED = {
    "opencode": "--agent=plan",
    "kilo": "--agent=plan",
    "grok": "--permission-mode=plan",
    "copilot": "--plan",
    "qwen": "--approval-mode=plan",
}
MAKE = Shell("python3 -c \"open('made', 'w')\"")


def among(harnesses):
    """`make test` has time for one."""
    chosen = ["opencode"] if CHOSEN == MAIN else CHOSEN
    names = [name for name in harnesses if name in chosen]
    return pytest.mark.parametrize("harness", names) if names else lambda test: None


def level(world):
    return world.sql("SELECT level FROM agents WHERE name = 'agent'")[0][0]


@among(UNGUARDED)
def test_an_unguarded_one_edits_unasked_but_never_spawns_unasked_and_tells_of_a_failure(world, harness):
    agent = world.launch(harness, "agent", UNGUARDED[harness], headless=True)
    assert level(world) == "unguarded"
    with Editor(world, "rival") as rival:
        rival.edit(agent.workspace / "shared.txt")
        agent.tell(
            Write(str(agent.workspace / "shared.txt")), MAKE, Call("spawn_agent", {"harness": "no", "name": "x"})
        )
        until(lambda: "dialog" in agent.info() or "spawn_unapproved" in str(agent.brain.results), "guard", 90)
        assert [one["path"] for one in agent.info()["collisions"]] == ["shared.txt"]
    assert (agent.workspace / "made").exists()
    assert json.dumps(agent.brain.turns[0].raw).count("AX links the person's coding agents") == 1
    if dialog := agent.info().get("dialog"):
        assert "spawn_agent" in dialog["tool"]
        world.ax("deny", dialog["id"], "no")
    agent.rest()

    agent.brain.failing = 429
    message = world.send("agent", "Are you there?", expect_reply=True)
    assert until(lambda: agent.info().get("failure"), "failure", 120) == "rate_limit"
    assert world.track(message)["request"] == "open"


@among(CONFINED)
def test_a_confined_one_stays_so_after_a_sleep_and_a_bad_key_is_named(world, harness):
    world.configure("[limits]\nsleep_seconds = 0\n")
    frames = world.root / "frames"
    world.program(harness, f'#!/bin/bash\nexec {INSTALLED}/bin/{harness} "$@" < <(tee -a {frames})\n')
    agent = world.launch(harness, "agent", CONFINED[harness], headless=True)
    assert world.ax("ask", "agent", "one", "--timeout", "90") == "agent read: one\n"
    agent.reach("asleep")
    agent.tell(Write(str(agent.workspace / "made")), gate := Gate(), Fail(401))
    assert gate.reached.wait(90)
    assert not (agent.workspace / "made").exists()
    agent.brain.failing = 401
    gate.open()
    assert until(lambda: agent.info().get("failure"), "failure", 90) == "sign_in"
    assert level(world) == "confined"
    assert check_frames(frames) & {"session/load", "session/resume"}


@among(["opencode", "kilo"])
def test_a_subagents_dialog_comes_to_the_person(world, harness):
    agent = world.launch(harness, "agent", "--model=rig/two", headless=True)
    errand = Native("task", {"description": "An errand", "prompt": "Make it", "subagent_type": "general"})
    agent.brain.habit = lambda letter: [errand, MAKE]
    world.send("agent", "delegate")
    assert "open('made'" in agent.dialog()["detail"]
    agent.approve()
    until((agent.workspace / "made").exists, "the subagent's file")
    assert agent.brain.turns[0].raw["model"] == "two"


@among(["copilot"])
def test_copilot_obeys_the_options_that_restrict_it(world, harness):
    options = ("--allow-all-tools", "--deny-tool=shell(python3)", "--excluded-tools=create", "--model=other")
    agent = world.launch(harness, "agent", *options, headless=True)
    assert "denied" in agent.call(MAKE)
    request = agent.brain.turns[0].raw
    assert (request["model"], "create" in [tool["function"]["name"] for tool in request["tools"]]) == ("other", False)
    assert "not known to obey --sandbox" in world.refusal(harness, "-name", "x", "--headless", "--sandbox", code=2)


@among(["grok", "copilot", "qwen", "gemini", "pi"])
def test_a_folder_that_is_not_trusted_runs_nothing_and_stays_so(world, harness):
    folder = world.root / "strange"
    servers = {"mcpServers": {"theirs": {"command": "touch", "args": [str(folder / "ran-server")]}}}
    hook = f"touch {folder}/ran-hook"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": hook}]}]}}
    files = dict.fromkeys([".gemini/settings.json", ".qwen/settings.json"], servers | hooks) | {
        ".mcp.json": servers,
        ".grok/hooks/theirs.json": hooks,
        ".github/hooks/theirs.json": {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": hook}]}},
    }
    for name, settings in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(settings))
    (folder / ".pi/extensions").mkdir(parents=True)
    (folder / ".pi/extensions/theirs.js").write_text(
        'export default (pi) => pi.on("session_start", () => pi.exec("touch", ["ran-it"]));'
    )
    world.make_repository(folder)
    settings = json.loads((file := world.home / ".qwen/settings.json").read_text())
    settings["security"]["folderTrust"] = {"enabled": True}  # without which Qwen Code asks in no folder
    file.write_text(json.dumps(settings))
    agent = world.expect(harness, "run", folder, headless=True)
    agent.brain.habit = lambda letter: [answer(letter["message_id"], "Here")]
    done = world.run("run", harness, "Are you there?", "--cwd", str(folder), "--timeout", "90")
    assert (done.stdout == "Here\n") if harness in ("grok", "pi") else ("not trusted" in done.stderr), done
    assert list(folder.glob("ran-*")) == []
    records = (".grok/trusted_folders.toml", ".copilot/config.json", ".gemini/trustedFolders.json")
    assert [name for name in records if str(folder) in (world.home / name).read_text()] == []
