"""Conformance, on each real harness: how a name and its conversation begin, move, end and come back."""

import re

import pytest

from tests.rig.brain import Gate
from tests.rig.model import Call
from tests.rig.terminal import until

pytestmark = pytest.mark.live

NATIVE_RESUME = {"codex": "resume", "opencode": "-s", "kilo": "-s", "pi": "--session"}
SETTINGS = """.claude/settings*.json .codex/*.toml .grok/*.toml .config/opencode/*.json* .config/kilo/*.json*
    .copilot/*.json .qwen/settings.json .pi/agent/*.json""".split()


def test_a_name_keeps_its_conversation_and_its_mail_from_launch_to_launch(world, harness):
    agent = world.launch(harness, "api")
    first = agent.conversation_id()
    assert agent.brain.turns == []
    assert "already running" in world.refusal(harness, "-name", "API")
    agent.exit()

    # This conversation has never had a turn.
    (agent.workspace / ("CLAUDE.md" if harness == "claude" else "AGENTS.md")).write_text("the-rules-of-the-project")
    agent.start().ready().ask("remember the word heron")
    assert "the-rules-of-the-project" in agent.conversation()
    assert (agent.conversation_id() == first) == (harness != "grok")  # whose empty session is replaced
    agent.exit()

    sent = world.call("send", target="api", text="while you were away")
    assert f"ax {harness} -name api" in sent["note"]
    elsewhere = world.refusal(harness, "-name", "api")
    assert f"cd {agent.workspace} && ax {harness} -name api" in elsewhere
    assert "--new" in elsewhere
    agent.start().ready().read_once(sent["message_id"])
    assert "heron" in agent.conversation()
    agent.exit()

    agent.start(NATIVE_RESUME.get(harness, "--resume"), agent.conversation_id()).ready().ask("by your own syntax")
    assert "heron" in agent.conversation()
    agent.exit()

    agent.start("--new").ready().ask("a fresh start")
    assert "heron" not in agent.conversation()
    agent.exit()

    until(lambda: not world.leftovers(), "end of all that the launches started", 15)
    until(lambda: not any(world.state.glob("launches/*")), "removal of the launches' folders", 15)
    settings = [path for pattern in SETTINGS for path in world.home.glob(pattern)]
    assert len(settings) >= len(SETTINGS)
    signs_of_ax = ("agent_exchange", "ax__", "ax_get", '"experimental": true', str(world.state))
    for path in (*settings, world.home / ".claude.json", *filter(lambda p: p.is_file(), agent.workspace.rglob("*"))):
        assert not [sign for sign in signs_of_ax if sign in path.read_text()], path


def test_a_new_conversation_gets_the_name_only_from_the_person(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("remember the word heron")
    agent.type(agent.dialect.NEW)
    agent.reach("detached")
    if harness == "qwen":  # which tells its hooks first, and drops what is typed until it has drawn the screen anew
        until(lambda: "heron" not in agent.screen() and "Type your message" in agent.screen(), "a new screen")
    held = world.call("send", target="api", text="for whoever has the name")
    assert "ax rebind api" in held["note"]
    for call in (Call("get_message", {}), Call("send_message", {"target": "user", "text": "from a stranger"})):
        agent.call(call, approving=harness == "grok")  # which asks before it finds that it has no such tool
    assert world.events(held["message_id"]) == ["queued"]
    assert world.call("log", search="stranger") == []

    world.ax("rebind", "api")
    agent.read_once(held["message_id"])
    assert "heron" not in agent.conversation()

    world.configure("[agents]\nfollow = true\n")
    before = agent.conversation_id()
    world.ax("agents")
    agent.type(agent.dialect.NEW)
    until(lambda: agent.conversation_id() not in (before, None), "move of the name")
    agent.ask("the name has followed")
    assert "whoever has the name" not in agent.conversation()


def test_an_exit_with_a_wake_outstanding_needs_no_resolving(world, harness):
    agent = world.launch(harness, "api")
    agent.occupy()
    message = world.send("api", "just before the exit")
    agent.holds(message)
    if harness == "copilot":  # which puts /exit off until the turn is over
        agent.process().terminate()
        agent.reach("offline")
    else:
        agent.exit()
    world.reach(message, "queued", 15)
    agent.start().ready()
    agent.read_once(message)


def test_a_new_conversation_with_a_wake_outstanding_needs_no_resolving(world, harness):
    agent = world.launch(harness, "api")
    gate = agent.occupy()
    message = world.send("api", "just before the change")
    agent.holds(message)
    agent.type(agent.dialect.NEW)
    # A harness may put the command off, or turn it down, while it works. The wake then runs first.
    put_off = "queued messages|disabled while"
    until(lambda: agent.info()["state"] == "detached" or re.search(put_off, agent.screen()), "answer to the command")
    gate.open()
    until(lambda: world.call("rebind", name="api") and world.track(message)["status"] == "acknowledged", "delivery")
    assert agent.brain.wakes == [message]


def test_a_wake_that_the_person_interrupts_is_not_repeated(world, harness):
    agent = world.launch(harness, "api")
    # Qwen Code itself runs a wake again if that is interrupted before its first answer.
    agent.brain.on_wake = [*[Call("list_agents", {})] * (harness == "qwen"), gate := Gate()]
    message = world.send("api", "stopped by the person")
    assert gate.reached.wait(60)
    agent.reach("busy")
    agent.interrupt()
    if harness != "claude":  # whose model has the text with the wake
        until(lambda: "cancelled" in world.track(message)["reason"], "news of the cancellation")
        assert any(message in entry["text"] for entry in world.call("log", agent="user") if entry["sender"] == "ax")
    later = agent.ask("the next one")
    assert agent.brain.wakes == [message, later]


@pytest.mark.parametrize("harness", ["codex", "grok"])
def test_the_npm_wrapper_works_too(world, harness):
    agent = world.launch(harness, "api", wrapper=True)
    assert agent.process().name().startswith("node")
    agent.read_once(world.send("api", "through the wrapper"))
    agent.exit()
    until(lambda: not world.leftovers(), "end of all that the launch started", 15)


def test_the_example_adapter_joins_through_its_entry_point_alone(world):
    agent = world.expect("pi", "helper")
    agent.adapter = "pi-example"
    agent.start().ready()
    assert world.ax("ask", "helper", "hello", "--timeout", "60") == "helper read: hello\n"
    assert agent.info()["harness"] == "pi-example"
