"""What AX's plugins tell of OpenCode, Kilo, Copilot and Pi, beyond what every harness has to."""

import pytest

from tests.live.test_coming_back import can, fair_totals
from tests.rig.chat import Native
from tests.rig.model import Call, Delegate, Shell
from tests.rig.terminal import until

pytestmark = pytest.mark.live


def dialog_of(agent, words):
    return until(lambda: words in (dialog := agent.info().get("dialog", {})).get("detail", "") and dialog, "dialog")


@pytest.mark.parametrize("harness", ["copilot", "kilo"])
def test_mail_is_read_while_a_command_runs_in_the_background(world, harness):
    agent = world.launch(harness, "agent")
    agent.call(agent.dialect.in_background("sleep 601"))
    agent.ask("are you there?")
    gate = agent.occupy()
    agent.interrupt()
    agent.read_once(world.send("agent", "after Esc"))
    gate.open()
    agent.clear_draft()
    agent.call(agent.dialect.in_background("sleep 601"))
    agent.brain.answers = False
    request = world.send("agent", "take your time", expect_reply=True)
    until(lambda: "in the background" in world.track(request).get("reason", ""), "reason for the wait")
    world.call("cancel", message_id=request)
    for command in world.processes("sleep", "601"):
        if command.name() == "sleep":
            command.terminate()
    agent.reach("idle")


@pytest.mark.parametrize("harness", ["opencode", "kilo", "copilot", "pi"])
def test_other_dialogs_and_the_tokens_of_subagents_and_summaries(world, harness):
    agent, model = world.launch(harness, "agent"), world.models[harness]
    agent.tell(Call("spawn_agent", {"harness": "nonesuch", "name": "peer", "args": ["--yolo"]}))
    dialog = dialog_of(agent, "--yolo")
    assert ("spawn_agent" in dialog["tool"], dialog["answerable"]) == (True, can(agent, "answer"))
    agent.approve()
    until(lambda: agent.brain.results, "result of the call")
    agent.rest()

    titles = model.other_bills[:]
    if harness != "pi":
        agent.call(Delegate(Call("list_agents", {})))
    before = len(model.bills + model.other_bills)
    agent.type(agent.dialect.COMPACT)
    until(lambda: len(model.bills + model.other_bills) > before, "summary")

    def is_all_counted():
        return agent.info().get("tokens") in fair_totals(model.bills + model.other_bills[len(titles) :], titles)

    until(is_all_counted, "billed tokens", 10)
    if harness != "pi":
        agent.reach("idle")
        agent.tell(agent.dialect.question("Which port?"))
        dialog = dialog_of(agent, "Which port?")
        assert not dialog["answerable"]
        world.refusal("approve", dialog["id"])


@pytest.mark.parametrize("harness", ["opencode"])
def test_a_subagents_dialog_can_be_answered(world, harness):
    agent = world.launch(harness, "agent")
    errand = agent.brain.task(Shell("python3 -c \"open('made', 'w')\""))
    agent.tell(Native("task", {"description": "An errand", "prompt": errand, "subagent_type": "general"}))
    world.ax("approve", dialog_of(agent, "open('made'")["id"])
    until((agent.workspace / "made").exists, "run of the command")


@pytest.mark.parametrize("harness", ["copilot"])
def test_the_tools_that_the_person_excludes_stay_excluded(world, harness):
    agent = world.launch(harness, "agent", "--excluded-tools", "bash")
    agent.ask("which tools have you?")
    tools = {tool["function"]["name"] for tool in agent.brain.turns[-1].raw["tools"]}
    assert tools & {"bash", "extensions_manage", "open_canvas", "view"} == {"view"}
