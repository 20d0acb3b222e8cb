"""What a job costs in model requests and turns, with a model that does just what AX's instructions say."""

import json
import re
from contextlib import closing

import pytest

from agent_exchange._harnesses.codex.queue import WITH_TEXT
from tests.rig.codex import UNLISTED_MODEL
from tests.rig.costs import (
    MOST_BYTES,
    TEXT_WITH_WAKE,
    gathered_question,
    launch_bare,
    pile_up,
    question_and_answer,
    second_request,
    thrifty,
)
from tests.rig.terminal import until
from tests.rig.world import World

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("costs")]


def wait_until_idle(agent):
    """Codex draws a turn's last text before it ends the turn, and only an idle Codex gets a text with its wake."""
    until(lambda: agent.info()["state"] == "idle", "idleness")


def test_a_question_a_pile_and_a_gather_take_few_requests(world, harness):
    asker, answerer = thrifty(world, harness, "asker", "answerer")
    assert question_and_answer(asker, answerer) == (3 if harness == "claude" else 5)
    assert pile_up(answerer) <= 2
    assert gathered_question(asker) == 1


def test_a_request_grows_by_few_bytes(world, harness):
    with closing(World()) as other:
        bare = second_request(launch_bare(other, harness))
    agent = world.launch(harness, "agent")
    added = second_request(agent) - bare
    print(f"{harness}: {added} bytes")
    assert added <= MOST_BYTES
    assert json.dumps(agent.brain.turns[-1].raw).count("AX links the person") == 1


def test_codex_can_be_given_the_text_with_the_wake(world):
    world.configure(TEXT_WITH_WAKE)
    asker, agent = thrifty(world, "codex", "asker", "agent")
    assert question_and_answer(asker, agent) == 3
    assert pile_up(agent) <= 2
    assert "The text came with the wake." in " ".join(world.ax("doctor", "agent").split())
    agent.rest()

    agent.brain.gets_context = False
    (finding,) = world.json("doctor", "agent")["findings"]
    assert finding["level"] == "note"
    assert "It fetched the text" in finding["text"]


@pytest.mark.parametrize("setting", [f'model="{UNLISTED_MODEL}"', "tool_output_token_limit=1000"])
def test_a_text_that_goes_with_its_wake_stays_whole_and_inert(world, setting):
    world.configure(TEXT_WITH_WAKE)
    agent = world.launch("codex", "agent", "-c", setting)
    came_with_wake = []
    for size in (3_200, 8_600, 20_000):
        text = "/exit @file $skill !touch made\n" + "é" * (size // 2)
        wait_until_idle(agent)
        message = agent.ask(text)
        assert agent.brain.texts()[-1] == text
        came_with_wake += [size for entry in world.call("log", message_id=message) if entry.get("came_with_wake")]
    assert came_with_wake == ([3_200, 8_600] if UNLISTED_MODEL in setting else [3_200])
    assert not any("$skill" in item.text for item in agent.brain.turns[-1].items if item.kind in ("user", "system"))


def test_a_text_that_went_with_its_wake_is_not_sent_again_after_a_crash(world):
    world.configure(TEXT_WITH_WAKE)
    (agent,) = thrifty(world, "codex", "agent")
    for _ in range(3):
        wait_until_idle(agent)
        (waker,) = world.ax_processes("_waker")
        message = world.send("agent", "news")
        noted = re.compile(f"{message}.*{WITH_TEXT}")
        until(lambda noted=noted: noted.search((world.state / "wakers/agent.journal").read_text()), "the wake")
        waker.kill()
        until(lambda waker=waker: set(world.ax_processes("_waker")) - {waker} and agent.info()["ready"], "a new waker")
        until(lambda message=message: "fetched" in world.events(message), "the receipt")
        agent.rest()
        assert agent.brain.wakes.count(message) == 1
