"""On each real harness: its edits are seen, and its model hears of a collision once, without being woken."""

import time

import pytest

from tests.rig.editor import Editor
from tests.rig.model import Call, Shell, Write
from tests.rig.terminal import until

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("shared-files")]

# The others write in their own folder without asking.
EDIT_DIALOGS = {"claude": "Do you want to", "grok": "always-approve"}
AWKWARD = "a @secret.txt $(touch ran) <b>.txt"


def write(actor, name, *then):
    actor.agent.tell(Write(name), *then)
    if dialog := EDIT_DIALOGS.get(actor.name):
        actor.agent.approve(dialog)
    until(lambda: name in actor.agent.info().get("files", ()), f"edit of {name} by {actor.name}", 20)


def more_work(actor):
    """Grok has no way into a running turn that could not start another, so it hears with an AX tool's result."""
    return [Shell("sleep 3"), *[Call("delivery_status", {})] * (actor.name == "grok")]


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
            write(actor, AWKWARD, *(work := more_work(actor)))
            finish(actor, before + len(work) + 2)
            assert times_warned(actor, rival) == 1
            assert actor.agent.info()["collisions"] == [{"path": AWKWARD, "with": rival.name, "kind": "overwrite"}]
            actor.agent.ask("anything new?")
            assert times_warned(actor, rival) == 1
        heard = actor.agent.conversation().partition("AX warning")[2]
        assert "a @secret.txt $(touch ran) " in heard
        assert ("<b>" in heard, "never-attached" in heard, (folder / "ran").exists()) == (False, False, False)

    cast.play(scene)
    assert len([alert for alert in cast.alerts("collision") if "before-" in alert["text"]]) == len(cast.actors)


def test_a_busy_earlier_editor_hears_within_its_turn(cast):
    def scene(actor):
        before = len(actor.brain.turns)
        with Editor(actor.world, f"during-{actor.name}") as rival:
            write(actor, "busy.txt", *(work := more_work(actor)))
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
            write(actor, "idle.txt")
            finish(actor, before + 2)
            rival.edit(actor.agent.workspace / "idle.txt")
            time.sleep(2)  # for a wake, if there were going to be one
            assert len(actor.brain.turns) == before + 2
            for text in ("the next message", "the one after"):
                actor.agent.ask(text)
                assert times_warned(actor, rival) == 1

    cast.play(scene)
