"""On the real Codex CLI and Grok Build: what a pane shows, who may take mail, and when an agent counts as idle."""

import json
import time

import pytest

from tests.rig.model import Call, Delegate, Fail, Shell
from tests.rig.terminal import until

pytestmark = pytest.mark.live

both = pytest.mark.parametrize("harness", ["codex", "grok"])


def has_title(agent, start):
    def title():
        return agent.world.tmux.run("display", "-p", "-t", agent.pane, "#{pane_title}")

    return until(lambda: title().startswith(f"{start} "), f"title {start}", 15)


def model_got(agent, text):
    return any(text in json.dumps(turn.raw) for turn in agent.brain.turns)


@both
def test_the_title_is_the_agents_name_unless_the_person_has_set_one(world, harness):
    agent = world.launch(harness, "api")
    assert has_title(agent, "api")
    assert agent.brain.turns == []

    agent.type(agent.dialect.NEW)
    agent.reach("detached")
    agent.tell()
    until(lambda: agent.brain.turns, "turn")
    agent.rest()
    world.ax("rebind", "api")
    agent.ready().ask("in the new conversation")
    assert has_title(agent, "api")
    agent.exit()
    assert has_title(agent.start().ready(), "api")

    agent.type("/rename my-own")
    agent.shows({"codex": "· my-own", "grok": "─ my-own ─"}[harness])
    agent.exit()
    agent.start().ready().ask("after the resume")
    assert has_title(agent, "my-own")


@both
def test_a_subagent_cannot_take_its_parents_mail(world, harness):
    agent = world.launch(harness, "api")
    agent.brain.ignores_wakes = True
    message = world.send("api", "for the main agent")
    until(lambda: agent.brain.wakes, "wake")
    agent.rest()
    agent.tell(Delegate(Call("get_message", {})))
    if harness == "grok":
        agent.shows(agent.dialect.SUBAGENT_DIALOG)
        time.sleep(1)
        agent.keys(*agent.dialect.APPROVE_SUBAGENT)
    until(lambda: agent.brain.results, "report of the subagent")
    assert "AX is for the main agent" in agent.brain.results[0][1]
    assert "fetched" not in world.events(message)
    agent.rest()
    agent.brain.ignores_wakes = False
    world.ax("resolve", message, "retry")
    world.reach(message, "acknowledged")


@both
def test_an_agent_takes_mail_after_a_failed_turn_and_a_compaction(world, harness):
    agent = world.launch(harness, "api")
    agent.tell(Fail(400))
    agent.shows("The request is not valid")
    agent.reach("failed")
    agent.ask("after the failure")
    turns = len(agent.brain.turns)
    agent.type(agent.dialect.COMPACT)
    agent.shows({"codex": "Context compacted", "grok": "Compaction completed"}[harness])
    agent.reach("idle")
    assert len(agent.brain.turns) == turns
    agent.ask("after the compaction")


def test_grok_draws_the_message_and_gives_its_model_none_of_it(world):
    agent = world.launch("grok", "api")
    (agent.workspace / "secret.txt").write_text("the-secret-itself")
    agent.brain.ignores_wakes = True
    message = world.send("api", "only-for-the-eye @secret.txt\nits second line")
    for drawn in (f"AX message {message}", "│ only-for-the-eye @secret.txt", "│ its second line"):
        agent.shows(drawn)
    until(lambda: agent.brain.wakes, "wake")
    agent.rest()
    agent.exit()
    agent.start().ready().call(Call("list_agents", {}))
    assert message in agent.conversation()
    assert not model_got(agent, "only-for-the-eye")
    assert not model_got(agent, "the-secret-itself")


@pytest.mark.parametrize("setting", ["combine_queued_prompts = true", 'follow_up_behavior = "steer"'])
def test_grok_gives_its_model_no_drawn_text_however_it_treats_its_queue(world, setting):
    with (world.home / ".grok/config.toml").open("a") as config:
        config.write(f"\n[ui]\n{setting}\n")
    agent = world.launch("grok", "api")
    agent.brain.ignores_wakes = True
    agent.tell(Shell("sleep 3"))
    agent.reach("busy")
    messages = [world.send("api", f"only-for-the-eye {number}") for number in range(3)]
    until(lambda: len(agent.brain.wakes) >= len(messages), "wakes", 20)
    agent.rest()
    assert agent.brain.wakes == messages
    assert not model_got(agent, "only-for-the-eye")


def test_grok_is_idle_after_the_turn_that_a_backgrounded_command_starts(world):
    agent = world.launch("grok", "api")
    agent.tell(Shell("sleep 18"))  # Grok waits 15 s for a command
    until(lambda: len(agent.brain.turns) == 3, "turn at the command's end")
    agent.rest()
    agent.reach("idle")
    time.sleep(2)
    assert agent.info()["state"] == "idle"
