"""On each real harness: its edits are seen, and its model hears of a collision once, without being woken."""

import subprocess
import time

import pytest

from tests.rig.editor import Editor
from tests.rig.model import Call, Shell, Write
from tests.rig.terminal import until
from tests.rig.world import MAIN

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("shared-files")]

# The others write in their own folder without asking.
EDIT_DIALOGS = {
    "claude": "Do you want to",
    "grok": "always-approve",
    "copilot": "Do you want to",
    "qwen": "Yes, allow once",
}
AWKWARD = "a @secret.txt $(touch ran) <b>.txt"


def write(agent, name, *then):
    agent.tell(Write(str(agent.workspace / name) if agent.harness == "qwen" else name), *then)
    if dialog := EDIT_DIALOGS.get(agent.harness):
        agent.approve(dialog)
    until(lambda: name in agent.info().get("files", ()), f"edit of {name} by {agent.name}", 20)


def more_work(actor):
    """Grok and Kilo have no way into a turn that could not start another, so they hear with an AX tool's result."""
    return [Shell("sleep 3"), *[Call("delivery_status", {})] * (actor.name in ("grok", "kilo"))]


def times_warned(actor, rival):
    return actor.agent.conversation().count(f"AX warning: the agent {rival.name} edited")


def finish(actor, requests):
    """The turn ends after these many requests of the model in all, so that no warning has cost one."""
    until(lambda: len(actor.brain.turns) >= requests, "last request")
    actor.agent.rest()
    actor.agent.reach("idle")
    assert len(actor.brain.turns) == requests


def test_the_later_editor_hears_within_its_turn_and_the_path_stays_data(cast):
    def scene(actor):
        folder, before = actor.agent.workspace, len(actor.brain.turns)
        (folder / "secret.txt").write_text("never-attached")
        with Editor(actor.world, f"before-{actor.name}") as rival:
            rival.edit(folder / AWKWARD)
            write(actor.agent, AWKWARD, *(work := more_work(actor)))
            finish(actor, before + len(work) + 2)
            assert times_warned(actor, rival) == 1
            assert actor.agent.info()["collisions"] == [{"path": AWKWARD, "with": rival.name, "kind": "overwrite"}]
            actor.agent.ask("anything new?")
            assert times_warned(actor, rival) == 1
        heard = actor.agent.conversation().partition("AX warning")[2]
        assert "a @secret.txt $(touch ran) " in heard
        assert ("<b>" in heard, "never-attached" in heard, (folder / "ran").exists()) == (False, False, False)

    def times_alerted():
        return sum("before-" in alert["text"] for alert in cast.alerts("collision"))

    cast.play(scene)
    until(lambda: times_alerted() >= len(cast.actors), "alert for each collision")
    assert times_alerted() == len(cast.actors)


def test_a_busy_earlier_editor_hears_within_its_turn(cast):
    def scene(actor):
        before = len(actor.brain.turns)
        with Editor(actor.world, f"during-{actor.name}") as rival:
            write(actor.agent, "busy.txt", *(work := more_work(actor)))
            until(lambda: len(actor.brain.turns) > before + 1, "start of the command")
            for _ in range(2):
                rival.edit(actor.agent.workspace / "busy.txt")
            finish(actor, before + len(work) + 2)
            assert times_warned(actor, rival) == 1

    cast.play(scene)


def test_an_idle_earlier_editor_hears_only_with_its_next_message(cast):
    def scene(actor):
        before = len(actor.brain.turns)
        with Editor(actor.world, f"after-{actor.name}") as rival:
            write(actor.agent, "idle.txt")
            finish(actor, before + 2)
            rival.edit(actor.agent.workspace / "idle.txt")
            time.sleep(2)  # for a wake, if there were going to be one
            assert len(actor.brain.turns) == before + 2
            for text in ("the next message", "the one after"):
                actor.agent.ask(text)
                assert times_warned(actor, rival) == 1

    cast.play(scene)


def test_four_harnesses_in_one_checkout_each_hear_of_it_and_of_each_other(world):
    subprocess.run(["git", "init", "-q", folder := world.workspace()], env=world.env, check=True)
    started = [world.expect(harness, harness, folder).start() for harness in MAIN]
    agents = [agent.ready() for agent in started]
    for agent in agents:
        assert agent.brain.turns == []
        (folder / "shared.txt").unlink(missing_ok=True)  # some will not overwrite a file that they have not read
        write(agent, "shared.txt")
        agent.rest()
        agent.reach("idle")
    assert [len(agent.brain.turns) for agent in agents] == [2] * len(agents)
    for agent in agents:
        agent.ask("anything new?")
        others, heard = {other.name for other in agents} - {agent.name}, agent.conversation()
        assert set(agent.info()["shares_checkout"]) == others
        assert heard.count("works in your git checkout") == 1
        assert [heard.count(f"the agent {other} edited") for other in others] == [1] * len(others)
    assert world.ax("agents").count('both edited "shared.txt"') == 6
