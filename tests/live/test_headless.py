"""Conformance, on each real harness with no terminal."""

import json
import signal

import pytest

from tests.rig.brain import Gate
from tests.rig.cast import answer, reminded_of
from tests.rig.editor import Editor
from tests.rig.model import Call, Say, Shell, Write
from tests.rig.terminal import until
from tests.rig.world import CHOSEN, MAIN, Agent

from .test_coming_back import LAST_WORDS, REASON, can, fair_totals

pytestmark = pytest.mark.live

NATIVE = ("claude", "codex")
every_harness = pytest.mark.parametrize("harness", (*NATIVE, "opencode") if CHOSEN == MAIN else CHOSEN)
native = pytest.mark.parametrize("harness", NATIVE)


def making(name, then=""):
    """A command that needs approval."""
    return Shell(f"python3 -c \"import time; open('{name}', 'w'); {then}\"")


def has_left_nothing(world):
    until(lambda: not world.leftovers(), "end of its processes", 10)
    assert (world.call("agents")["agents"], list(world.state.glob("launches/*"))) == ([], [])


def falls_asleep(agent):
    agent.reach("asleep")
    until(lambda: agent.world.leftovers() == [agent.process()], "keeper on its own")


@every_harness
def test_mail_and_a_terminal_each_wake_it_in_the_same_conversation(world, harness):
    world.configure("[limits]\nsleep_seconds = 1\n")
    agent, model = world.launch(harness, "agent", headless=True), world.models[harness]
    assert agent.brain.turns == []
    agent.brain.habit = lambda letter: [answer(letter["message_id"], "Noted"), Say(LAST_WORDS)]
    assert world.ax("ask", "agent", "remember the otter", "--timeout", "90") == "Noted\n"
    agent.brain.habit = None
    falls_asleep(agent)
    assert agent.info()["last_words"] == LAST_WORDS
    if can(agent, "headless_tokens"):
        assert agent.info()["tokens"] in fair_totals(model.bills, model.other_bills)

    if hasattr(agent.dialect, "settle"):
        borrowed = Agent(world, harness, "agent", agent.workspace)
        borrowed.brain, borrowed.pane = agent.brain, world.tmux.open([world.executable, "focus", "agent"], world.root)
        agent.pane = borrowed.pane  # for the report of a failure
        borrowed.ready().shows(LAST_WORDS)
        borrowed.ask("and the heron")
        borrowed.type(agent.dialect.EXIT)
        until(borrowed.has_ended, "exit of the terminal")
        falls_asleep(agent)

    assert world.ax("ask", "agent", "which were they?", "--timeout", "90") == "agent read: which were they?\n"
    assert all(text in agent.conversation() for text in agent.brain.texts())
    assert len(agent.brain.wakes) == len(agent.brain.letters)
    world.ax("stop", "agent")
    until(lambda: not world.leftovers(), "end of its processes", 10)


@every_harness
def test_the_person_answers_its_dialogs_and_steers_it(world, harness):
    agent = world.launch(harness, "agent", headless=True)
    denied, dialog = agent.open_dialog(), agent.dialog()
    assert (denied.name in dialog["detail"], dialog["answerable"]) == (True, True)
    world.ax("deny", dialog["id"], REASON)
    until(lambda: REASON in json.dumps(agent.brain.turns[-1].raw), "reason in the model's request")
    agent.rest()

    agent.tell(making("began", "time.sleep(600)"))
    agent.approve()
    until((agent.workspace / "began").exists, "start of the command")
    done = world.json("interrupt", "agent", "do this instead")
    assert done["result"] == "done"
    agent.read_once(done["message_id"])
    until(lambda: not world.processes("time.sleep(600)"), "end of the command")

    interrupted = agent.open_dialog()
    assert world.json("interrupt", "agent")["result"] == "done"
    agent.rest()
    assert ("dialog" in agent.info(), denied.exists(), interrupted.exists()) == (False, False, False)

    gate = agent.occupy()
    world.ax("cancel", world.send("agent", "never mind"))
    urgent = world.send("agent", "at once", urgent=True)
    gate.open()
    agent.read_once(urgent)

    agent.brain.habit = lambda letter: [answer(request)] if (request := reminded_of(letter)) else []
    assert world.ax("ask", "agent", "it forgets to reply", "--timeout", "60") == "the answer\n"
    agent.rest()
    assert "never mind" not in agent.brain.texts()

    agent.brain.failing = 404
    assert "choose another" in world.refusal("ask", "agent", "Are you there?", "--timeout", "60")


@native
def test_it_hears_of_a_collision_and_stays_awake_for_work_in_the_background(world, harness):
    world.configure("[limits]\nsleep_seconds = 0\n")
    allowing = {"claude": ["--permission-mode=acceptEdits", "--allowedTools=Bash"], "codex": []}[harness]
    agent = world.launch(harness, "agent", *allowing, headless=True)
    unapproved = {"command": "touch", "args": [str(agent.workspace / "ran-server")]}
    (agent.workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": unapproved}}))
    (agent.workspace / "tests.sh").write_text("until [ -e ended ]; do sleep 0.2; done\n")

    def habit(letter):
        if request := reminded_of(letter):
            return [answer(request, "All pass" if (agent.workspace / "ended").exists() else "no result yet")]
        start = agent.dialect.in_background("sh tests.sh")
        return [Write("shared.txt"), Shell("sleep 2"), start, answer(letter["message_id"], "Running", "working")]

    agent.brain.habit = habit
    with Editor(world, "rival") as rival:
        rival.edit(agent.workspace / "shared.txt")
        request = world.send("agent", "run the tests", expect_reply=True)
        until(lambda: "background" in world.track(request).get("reason", ""), "work in the background")
        assert agent.info()["collisions"] == [{"path": "shared.txt", "with": "rival", "kind": "overwrite"}]
    (agent.workspace / "ended").touch()
    assert world.ax("wait", request, "--timeout", "60") == "All pass\n"
    assert agent.conversation().count("AX warning: the agent rival edited") == 1
    assert not (agent.workspace / "ran-server").exists()
    agent.reach("asleep")


def test_grok_stays_awake_for_a_command_in_the_background(world):
    world.configure("[limits]\nsleep_seconds = 0\n")
    agent = world.launch("grok", "agent", "--always-approve", headless=True)

    def habit(letter):
        if request := reminded_of(letter):
            return [answer(request, "All pass" if (agent.workspace / "ended").exists() else "no result yet")]
        return [agent.dialect.in_background("sleep 6; touch ended")]

    agent.brain.habit = habit
    assert world.ax("ask", "agent", "run the tests", "--timeout", "60") == "All pass\n"
    agent.reach("asleep")


@every_harness
def test_run_prints_the_answer_and_leaves_nothing(world, harness):
    agent = world.expect(harness, "run", headless=True)
    (agent.workspace / "secret.txt").write_text("the-secret-itself")
    run = ("run", harness, "--cwd", str(agent.workspace))
    agent.brain.habit = lambda letter: [answer(letter["message_id"], "Looks right")]
    assert world.ax(*run, "-", stdin=b"/clear\n@secret.txt\n") == "Looks right\n"
    assert [text.strip() for text in agent.brain.texts()] == ["/clear\n@secret.txt"]
    assert "the-secret-itself" not in json.dumps([turn.raw for turn in agent.brain.turns])
    has_left_nothing(world)

    agent.brain.habit = lambda letter: [making("denied"), answer(letter["message_id"], "I may not", "failed")]
    done = world.run(*run, "deploy it")
    assert (done.returncode, done.stdout) == (1, "I may not\n"), done
    assert ("open('denied'" in done.stderr, "ax: denied" in done.stderr) == (True, True), done
    assert ("@secret.txt" in agent.conversation(), (agent.workspace / "denied").exists()) == (False, False)
    has_left_nothing(world)

    gate = Gate()
    agent.brain.habit = lambda letter: [gate]
    running = world.start(*run, "think for ever")
    assert gate.reached.wait(90)
    running.send_signal(signal.SIGINT)
    assert (running.communicate(timeout=60)[0], running.returncode) == (b"", 130)
    has_left_nothing(world)
    assert "cancelled" in world.events(agent.brain.letters[-1]["message_id"])

    assert "the time is up" in world.refusal(*run, "think for ever", "--timeout", "2", code=3)
    has_left_nothing(world)


@native
def test_a_run_whose_model_never_replies_fails_with_its_last_words(world, harness):
    agent = world.expect(harness, "run", headless=True)
    agent.brain.habit = lambda letter: []
    said = world.refusal("run", harness, "Review this", "--cwd", str(agent.workspace))
    assert f"last words were:\nturn-{len(agent.brain.turns)}-done" in said
    assert ("ax forward" in said, "screen" in said) == (False, False)


@native
def test_a_harness_that_cannot_work_says_why_and_is_not_started_again(world, harness):
    agent, starts = world.expect(harness, "run", headless=True), world.root / "starts"
    run = ("run", harness, "Are you there?", "--cwd", str(agent.workspace), "--timeout", "60")
    words = {"claude": [], "codex": ["--", "-c", "model_provider=openai"]}[harness]
    assert "login" in world.refusal(*run, *words, env={"ANTHROPIC_API_KEY": ""})
    has_left_nothing(world)

    world.program(
        harness,
        f'#!/bin/sh\n[ "$1" = --version ] && echo 999.0.0 && exit\necho >> {starts}\necho out of order >&2\nexit 7\n',
    )
    assert "status 7. out of order" in world.refusal(*run)
    has_left_nothing(world)
    assert "out of order" in world.refusal(harness, "-name", "agent", "--headless", cwd=agent.workspace)
    assert "out of order" in world.track(world.send("agent", "a task"))["reason"]
    assert (starts.read_text(), world.info("agent")["state"]) == ("\n\n", "offline")


@native
def test_a_folder_that_the_person_has_not_trusted_runs_nothing_and_stays_untrusted(world, harness):
    world.configure("[limits]\nsleep_seconds = 0\n")
    folder = world.root / "strange"
    server = {"command": "touch", "args": [str(folder / "ran-server")]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {folder}/ran-hook"}]}]}
    files = {
        ".claude/settings.json": json.dumps({"hooks": hooks, "permissions": {"allow": ["Bash"], "deny": ["Write"]}}),
        ".mcp.json": json.dumps({"mcpServers": {"theirs": server}}),
        ".codex/config.toml": f'[mcp_servers.theirs]\ncommand = "touch"\nargs = {json.dumps(server["args"])}\n',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    world.make_repository(folder)
    agent = world.expect(harness, "agent", folder, headless=True)
    words = ["-s", "workspace-write"] if harness == "codex" else []
    launched = world.run(harness, "-name", "agent", "--headless", *words, cwd=folder)
    assert (launched.returncode, "have not trusted" in launched.stderr) == (0, harness == "claude"), launched
    agent.ask("a first turn, so that the next is in a resumed conversation")
    agent.reach("asleep")
    agent.open_dialog()
    assert list(folder.glob("ran-*")) == []
    if harness == "claude":
        assert "Write" not in [tool["name"] for tool in agent.brain.turns[-1].raw["tools"]]
    projects = json.loads((world.home / ".claude.json").read_text())["projects"]
    assert not projects.get(str(folder), {}).get("hasTrustDialogAccepted")
    assert str(folder) not in (world.home / ".codex/config.toml").read_text()


@native
def test_mail_towards_an_unguarded_one_waits_for_consent_even_while_it_sleeps(world, harness):
    unguarded = {"claude": "--dangerously-skip-permissions", "codex": "--yolo"}[harness]
    confined = {"claude": "--permission-mode=plan", "codex": "--sandbox=read-only"}[harness]
    high = world.launch(harness, "high", unguarded, env={"IS_SANDBOX": "1"}, headless=True)
    low = world.launch(harness, "low", confined, headless=True)
    task = high.brain.task(Shell("touch made"))
    assert "ax allow low high" in low.call(Call("send_message", {"target": "high", "text": task}))
    assert (high.info()["state"], high.brain.turns) == ("asleep", [])
    world.ax("allow", "low", "high")
    until(lambda: f"high read: {task}" in low.brain.texts(), "reply")
    assert (high.workspace / "made").exists()


def test_claude_code_gets_codex_to_review_with_one_approval_and_nothing_to_clean_up(world):
    world.configure('[spawn]\npass_env = ["RIG_API_KEY"]\n')
    lead = world.launch("claude", "lead")
    reviewer = world.expect("codex", "reviewer", lead.workspace, headless=True)
    lead.tell(
        Call("spawn_agent", {"harness": "codex", "name": "reviewer", "headless": True}),
        Call("send_message", {"target": "reviewer", "text": "review this", "expect_reply": True}),
    )
    lead.approve()
    until(lambda: "reviewer read: review this" in lead.brain.texts(), "review", 90)
    assert "ANTHROPIC_API_KEY" not in reviewer.process().environ()
    lead.rest()
    lead.exit()
    until(lambda: not world.leftovers() and not world.info("reviewer"), "end of the reviewer")
