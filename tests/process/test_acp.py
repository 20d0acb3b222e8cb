"""The client of the Agent Client Protocol, with an agent that the person names in the config."""

import pytest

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


def test_a_run_ends_with_the_answer_or_with_the_agents_own_words(box):
    assert box.ax("run", "scripted", "hello") == "echo: hello\n"
    assert "out of cheese" in box.refusal("run", "scripted", "exit 3 out of cheese")
    assert "Authentication required" in box.refusal("run", "scripted", "hello", "--", "--signed-out")
    assert "Key expired" in box.refusal("run", "scripted", "error -32000 Key expired")
