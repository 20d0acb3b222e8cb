"""What is particular to Copilot CLI, Qwen Code, Kilo CLI and Pi. `make matrix` runs these."""

import json
import time

import pytest

from tests.rig.brain import Gate
from tests.rig.model import Call, Delegate, Shell
from tests.rig.processes import kill_together
from tests.rig.terminal import until
from tests.rig.world import OTHERS

pytestmark = pytest.mark.live

SPAWN = Call("spawn_agent", {"harness": "nonesuch", "name": "peer"})


@pytest.mark.parametrize("harness", OTHERS)
def test_it_outlives_every_ax_process(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("before the crash")
    # Qwen Code fails the first call to a server that has died, and starts it again for the next.
    agent.tell(gate := Gate(), Call("list_agents", {}))
    assert gate.reached.wait(60)
    agent.holds(outstanding := world.send("api", "sent before the crash"))
    kill_together(world.ax_processes("_broker", "_bridge", "_waker"))
    world.ax("agents")
    gate.open()
    agent.read_once(outstanding)
    agent.read_once(world.send("api", "sent after the crash"))
    agent.exit()
    until(lambda: not world.leftovers(), "end of all that the launch started", 30)


@pytest.mark.parametrize("harness", [harness for harness in OTHERS if harness != "qwen"])
def test_mail_right_after_the_bridge_dies_waits_for_the_next_bridge(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("before the crash")
    for _ in range(3):
        agent.reach("idle")
        kill_together(world.ax_processes("_bridge"))
        agent.read_once(world.send("api", "right after the crash"))


@pytest.mark.parametrize("harness", OTHERS)
def test_a_killed_one_leaves_nothing_behind(world, harness):
    agent = world.launch(harness, "api")
    kill_together([agent.process()])
    agent.reach("offline")
    until(lambda: not world.leftovers(), "end of all that the launch started", 30)


@pytest.mark.parametrize(
    ("harness", "flags"),
    [("copilot", ["--yolo"]), ("qwen", ["--yolo"]), ("qwen", ["--approval-mode=auto"]), ("pi", [])],
)
def test_a_launch_reaches_the_person_in_the_most_trusting_mode(world, harness, flags):
    agent = world.launch(harness, "api", *flags)
    agent.tell(SPAWN)
    agent.reach("waiting")
    time.sleep(2)  # for the dialog to close, if it were going to
    assert (agent.brain.results, agent.info()["state"]) == ([], "waiting")
    agent.approve()
    until(lambda: agent.brain.results, "result of the approved call")
    assert "there is no harness" in agent.brain.results[0][1]


@pytest.mark.parametrize("harness", ["kilo"])
def test_kilo_launches_nobody_while_it_approves_everything(world, harness):
    assert "spawn_unapproved" in world.launch(harness, "api", "--auto").call(SPAWN)


@pytest.mark.parametrize("harness", ["copilot", "qwen", "kilo"])  # Pi has no subagents
def test_a_subagent_cannot_use_ax(world, harness):
    agent = world.launch(harness, "api")
    errand = Delegate(Call("send_message", {"target": "user", "text": "from a subagent"}))
    report = agent.call(errand, approving=harness == "qwen")
    assert ("unavailable tool" if harness == "kilo" else "AX is for the main agent") in report
    assert world.call("log", search="subagent") == []
    agent.ask("the main agent still has its tools")


@pytest.mark.parametrize("harness", OTHERS)
def test_the_model_is_told_its_name_and_the_pane_shows_the_text(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("for all to see")
    assert 'Your name is \\"api\\"' in json.dumps(agent.brain.turns[0].raw)
    agent.shows("for all to see")


@pytest.mark.parametrize("harness", ["copilot"])
def test_copilot_wakes_no_session_that_is_off_screen(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("remember the word heron")
    first = agent.conversation_id()
    agent.type("/new")
    agent.reach("detached")
    message = world.send("api", "welcome back")
    time.sleep(2)  # for a wake, if there were going to be one
    assert world.events(message) == ["queued"]
    agent.type(f"/resume {first}")
    agent.read_once(message)
    assert "heron" in agent.conversation()


@pytest.mark.parametrize("harness", ["kilo"])
@pytest.mark.parametrize("mode", ["plan", "ask"])
def test_kilo_reads_mail_unasked_in_its_careful_modes(world, harness, mode):
    agent = world.launch(harness, "api", "--agent", mode)
    agent.ask("stay as you are")
    assert f"{mode.title()} ·" in " ".join(agent.screen().split())


@pytest.mark.parametrize("harness", ["qwen"])
def test_qwen_keeps_the_persons_defaults_and_servers_and_a_nested_copy_is_not_the_agent(world, harness):
    agent = world.expect(harness, "api")
    hook = {"type": "command", "command": f"touch {agent.workspace}/hook-ran"}
    theirs = json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})
    (defaults := world.root / "their defaults.json").write_text(theirs)
    servers = json.dumps({"mcpServers": {"theirs": {"command": world.executable, "args": ["attach", "-name", "own"]}}})
    agent.start("--mcp-config", servers, env={"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults)}).ready().ask("hello")
    until((agent.workspace / "hook-ran").exists, "run of the person's hook")
    until(lambda: world.info("own").get("ready"), "start of the person's server")
    assert defaults.read_text() == theirs

    conversation = agent.conversation_id()
    agent.tell(Shell(f"qwen -p {agent.brain.task()}"))
    until(lambda: agent.brain.turns[-1].last.tool == "run_shell_command", "end of the nested Qwen Code", 120)
    agent.ask("the name is still here")
    assert agent.conversation_id() == conversation


@pytest.mark.parametrize("harness", ["qwen"])
def test_qwen_that_refuses_inbound_mail_is_explained(world, harness):
    path = world.home / ".qwen/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"agents": {"crossSessionInbound": "refuse"}}))
    agent = world.expect(harness, "api").start()
    until(agent.info, "registration")
    message = world.send("api", "never shown")
    until(lambda: "crossSessionInbound" in world.track(message).get("reason", ""), "reason", 90)
    assert world.track(message)["status"] == "queued"
    doctor = world.run("doctor")
    assert (doctor.returncode, "crossSessionInbound" in doctor.stdout) == (1, True)
