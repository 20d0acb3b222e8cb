"""The client of the Agent Client Protocol, with an agent that the person names in the config."""

import json
from pathlib import Path

import pytest

from tests.rig.acp_schema import SDK, check_frames
from tests.rig.terminal import until


@pytest.fixture
def box(box):
    box.add_scripted_harness()
    return box


def reach(box, name, state):
    until(lambda: box.info(name)["state"] == state, f"{name} being {state}")


def dialog_of(box, name):
    return until(lambda: box.info(name).get("dialog"), "dialog")


def test_a_conversation_goes_on_after_each_sleep_and_no_mail_is_a_prompt(box):
    box.configure("[limits]\nsleep_seconds = 0\n")
    box.ax("scripted", "-name", "api", "--headless", "--asks", "--role", "reads @secret.txt")
    first = box.json("ask", "api", "write a.txt one\nsay I wrote it\ndone /clear @a.txt")
    assert first["text"] == "/clear @a.txt"
    reach(box, "api", "asleep")
    assert box.ax("ask", "api", "sh cat a.txt\ndone {out}") == "one\n"
    reach(box, "api", "asleep")
    (conversation,) = box.scripted_conversations().values()
    assert [('Your name is "api"' in text, "@" in text) for text in conversation["prompts"]] == [(True, False)] * 2
    assert box.info("api")["tokens"] == {"input": 200, "cached": 60, "output": 20}
    assert "session/load" in check_frames(box.home / "acp-agent/frames.jsonl")


def test_a_dialog_is_answered_once_and_a_turn_is_interrupted(box):
    box.ax("scripted", "-name", "api", "--headless")
    for answer, words, result in (("approve", (), "ran"), ("deny", ("use make",), "denied")):
        message = box.send("api", "permit echo ran\ndone {out}", expect_reply=True)
        dialog = dialog_of(box, "api")
        assert (dialog["tool"], dialog["detail"]) == ("execute", "echo ran")
        box.ax(answer, dialog["id"], *words)
        assert box.ax("wait", message) == f"{result}\n"
    for steps in ("permit touch never", "hang"):
        box.reach(box.send("api", steps), "fetched")
        reach(box, "api", "busy" if steps == "hang" else "waiting")
        box.ax("interrupt", "api")
        reach(box, "api", "idle")
    (conversation,) = box.scripted_conversations().values()
    assert sum("use make" in text for text in conversation["prompts"]) == 1
    assert not (box.root / "never").exists()
    assert "session/cancel" in check_frames(box.home / "acp-agent/frames.jsonl")


def test_a_run_ends_with_the_answer_or_with_the_agents_own_words(box):
    assert box.ax("run", "scripted", "hello") == "echo: hello\n"
    assert "out of cheese" in box.refusal("run", "scripted", "exit 3 out of cheese")
    assert "Authentication required" in box.refusal("run", "scripted", "hello", "--", "--signed-out")
    assert "Key expired" in box.refusal("run", "scripted", "error -32000 Key expired")


def test_a_run_that_is_not_done_keeps_its_true_ending_and_leaves_nothing_that_needs_the_person(box):
    assert (
        box.run("run", "scripted", "question Which?").returncode,
        box.run("run", "scripted", "stop").returncode,
    ) == (4, 1)
    status = box.json("status")
    assert (status["needs_you"], [request["ending"] for request in status["ended"]]) == ([], ["failed", "cancelled"])
    assert "no reply" in status["ended"][0]["reason"]


def test_a_failed_turn_delays_the_request_and_an_agent_that_forgets_gets_a_new_conversation(box):
    box.configure("[limits]\nsleep_seconds = 0\n")
    box.ax("scripted", "-name", "api", "--headless", "--forgets", "--mode=bypassPermissions")
    assert box.sql("SELECT level FROM agents WHERE name = 'api'") == [("unguarded",)]
    assert "spawn_unapproved" in box.ax(
        "ask", "api", 'call spawn_agent {"harness": "scripted", "name": "x"}\ndone {out}'
    )
    reach(box, "api", "asleep")
    message = box.send("api", "error 429 Slow down, at https://example.invalid/?key=secret", expect_reply=True)
    assert until(lambda: box.info("api").get("failure"), "failure") == "rate_limit"
    reason = box.track(message)["reason"]
    assert ("Slow down" in reason, "secret" in reason, len(box.scripted_conversations())) == (True, False, 2)


def test_an_agent_on_the_official_sdk_is_woken_asks_and_is_resumed(box):
    command = ["node", str(Path(__file__).parents[1] / "rig/sdk_agent.mjs"), str(SDK)]
    box.configure(f"[limits]\nsleep_seconds = 0\n[harnesses.sdk]\nacp = {json.dumps(command)}\n")
    box.ax("sdk", "-name", "api", "--headless")
    for opening in ("new", "resumed"):
        message = box.send("api", "ls", expect_reply=True)
        box.ax("approve", dialog_of(box, "api")["id"])
        assert box.ax("wait", message) == f"{opening} yes -32601\n"
        reach(box, "api", "asleep")


def test_a_mistake_in_the_table_or_the_launch_is_named(box):
    assert "Add --headless" in box.refusal("scripted", "-name", "api", code=2)
    assert "send its task as mail" in box.refusal("scripted", "-name", "api", "--headless", "do it", code=2)
    (finding,) = (
        one for one in json.loads(box.run("doctor", "--json").stdout)["findings"] if one["subject"] == "scripted"
    )
    assert finding["level"] == "ok"
    mistakes = {
        "mine": ('acp = "mine --acp"', "as a list of words"),
        "Mine": ('acp = ["mine"]', "small letters"),
        "near": ('acp = ["./mine"]', "whole path"),
        "gone": ('acp = ["no-such-program"]', "no program 'no-such-program'"),
        "claude": ('acp = ["mine"]', "another name"),
        "mute": ('acp = ["sh", "-c", "echo Visit the login page; exit 1"]', "Visit the login page"),
    }
    for name, (entry, words) in mistakes.items():
        box.configure(f"[harnesses.{name}]\n{entry}\n")
        assert words in box.refusal(name, "-name", "api", "--headless")
