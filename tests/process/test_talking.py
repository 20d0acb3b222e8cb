"""`ax send`, `ask`, `wait` and `reply`, as scripts use them."""

import json
import re
import signal

import pytest

from agent_exchange._protocol.errors import AxError
from tests.rig.mcp_client import McpClient
from tests.rig.terminal import until


def test_several_scripts_ask_at_once_and_each_gets_its_own_reply(box, web):
    askers = [box.start("ask", "web", f"question {number}", "-", "--from", "ci") for number in range(4)]
    for asker in askers:
        asker.stdin.write(b"a\r\nb\n")
        asker.stdin.close()
    for _ in askers:
        letter = web.wake()
        assert (letter["sender"], letter["expects_reply"]) == ("ci", True)
        web.call("reply", message_id=letter["message_id"], text=letter["text"].upper())
    printed = [(asker.stdout.read(), asker.stderr.read(), asker.wait()) for asker in askers]
    assert printed == [(b"QUESTION %d\n\nA\r\nB\n" % number, b"", 0) for number in range(4)]


def test_an_ask_survives_a_restart_of_the_broker(box, web):
    asker = box.start("ask", "web", "still listening?")
    message = web.wake()["message_id"]
    box.kill_broker()
    web.call("reply", message_id=message, text="yes")
    assert asker.communicate(timeout=30) == (b"yes\n", b"")


def test_an_ask_fails_at_once_when_no_reply_can_come(box, web):
    asker = box.start("ask", "web", "anything?")
    web.call("ack_message", message_id=web.wake()["message_id"])
    assert (b"acknowledged with no reply" in asker.communicate(timeout=30)[1], asker.returncode) == (True, 1)
    box.ax("policy", "web", "hold")
    assert "expired" in box.refusal("ask", "web", "soon?", "--ttl", "0.2")
    box.ax("policy", "web", "refuse")
    assert "refused" in box.refusal("ask", "web", "ever?")


def test_a_repeated_key_for_mail_that_failed_fails_the_command(box, web):
    box.ax("policy", "web", "hold")
    message = box.ax("send", "web", "soon", "--key", "k", "--ttl", "0.1").strip()
    box.reach(message, "expired")
    advice = box.refusal("send", "web", "soon", "--key", "k", "--ttl", "0.1")
    box.ax("policy", "web", "accept")
    box.ax(*re.search(r"`ax (resolve .*?)`", advice)[1].split())
    assert web.wake()["message_id"] == message


def test_a_time_out_or_ctrl_c_says_how_to_go_on(box, web):
    advice = box.refusal("ask", "web", "slow one", "--timeout", "0.2", "--key", "k", code=3)
    message = web.wake()["message_id"]
    assert f"ax wait {message}" in advice
    assert f"ax cancel {message}" in advice

    waiter = box.start("ask", "web", "another")
    web.call("reply", message_id=message, text="at last")
    other = web.wake()["message_id"]
    box.ax("agents")  # by now it is waiting
    waiter.send_signal(signal.SIGINT)
    assert (f"ax wait {other}" in waiter.communicate()[1].decode(), waiter.returncode) == (True, 130)
    assert box.ax("wait", message) == box.ax("ask", "web", "slow one", "--key", "k") == "at last\n"


def test_on_a_terminal_an_ask_shows_the_stage_and_obeys_no_escape(box, web, tmux):
    pane = tmux.open([box.executable, "ask", "web", "hello"], box.root)
    until(lambda: "offered" in tmux.screen(pane), "spinner")
    web.call("reply", message_id=web.wake()["message_id"], text="\x1b[2Jgone?")
    until(lambda: "\\x1b[2Jgone?" in tmux.run("capture-pane", "-p", "-S", "-", "-t", pane), "reply")


@pytest.mark.parametrize("command", ["send", "ask"])
def test_large_input_is_read_in_parts(box, web, command):
    diff = "+ a line é\r\n" * (780_000 if command == "send" else 6_000)
    waiting = ["--timeout", "0"] if command == "ask" else []
    box.run(command, "web", "check the locking", "-", *waiting, stdin=diff.encode())
    assert web.read_whole(web.wake()) == f"check the locking\n\n{diff}"


def test_a_large_answer_is_printed_whole_and_only_piped_input_may_be_large(box):
    asker, diff = box.start("ask", "user", "the log, please", "--from", "ci"), b"a line\n" * 20_000
    (request,) = until(lambda: box.call("log"), "request")
    box.ax("reply", request["message_id"], "-", stdin=diff)
    assert asker.communicate(timeout=30)[0] == diff
    assert "over 10 MB" in box.refusal("send", "user", "-", stdin=diff * 80)
    assert "message_bytes" in box.refusal("send", "user", "x" * 65_537)


@pytest.mark.parametrize(("words", "stdin"), [(["-"], b"caf\xe9"), (["-"], "hi".encode("utf-16")), ([b"caf\xe9"], b"")])
def test_input_that_is_not_utf_8_is_refused_with_that_cause(box, words, stdin):
    assert "UTF-8" in box.refusal("send", "user", *words, stdin=stdin)


def test_an_agent_writes_to_the_person_who_is_told_and_answers(box):
    told = box.root / "told"
    box.configure(f"[notify]\ncommand = 'cat > {told}'")
    web = McpClient.ready(box, "web")
    question = web.send("user", "may I drop the column?")
    alert = json.loads(until(lambda: told.exists() and told.read_text(), "notification"))
    assert (alert["event"], alert["agent"], alert["message_id"]) == ("mail", "web", question)
    reply = box.json("reply", question, "yes")
    assert (web.wake()["message_id"], box.json("status", question)["status"]) == (reply["message_id"], "acknowledged")


def test_without_a_command_the_desktop_is_told(box):
    box.program("osascript", f'#!/bin/sh\nprintf "%s" "$3" > {box.root}/told\n')
    McpClient.ready(box, "web").send("user", "hello")
    until(lambda: (box.root / "told").exists() and "web wrote to you" in (box.root / "told").read_text(), "alert")


def test_an_ask_says_at_once_that_its_agent_is_offline_and_waits_on(box):
    box.ax("attach", "-name", "web")
    asker = box.start("ask", "web", "are you there?", "--from", "ci")
    assert b"web is offline" in asker.stderr.readline()
    web = McpClient.attach(box, "web")
    assert "note" not in web.call("reply", message_id=web.wake()["message_id"], text="now I am")
    assert asker.communicate(timeout=30) == (b"now I am\n", b"")


def test_a_request_is_listed_forwarded_and_answered_by_another_agent(box, web):
    other = McpClient.ready(box, "other")
    asker = box.start("ask", "web", "review\nthis \x1b[2J")
    message = web.wake()["message_id"]
    web.call("get_message", message_id=message)
    assert re.search(rf"user waits for web +fetched .* {message}\n +review this \\x1b", box.ax("pending"))
    assert (box.json("pending", "other"), box.json("pending", "web")[0]["target"]) == ([], "web")
    box.ax("forward", message, "other")
    assert f"Stop work on {message}" in web.wake()["text"]
    with pytest.raises(AxError, match="another agent"):
        web.call("reply", message_id=message, text="too late")
    other.call("reply", message_id=other.wake()["message_id"], text="done")
    assert asker.communicate(timeout=30)[0] == b"done\n"
    assert "No request" in box.ax("pending")


def test_a_cancelled_ask_fails_and_its_reader_is_told(box, web):
    asker = box.start("ask", "web", "never mind")
    web.call("get_message", message_id=(message := web.wake()["message_id"]))
    assert "told to stop" in box.ax("cancel", message)
    assert (b"abandoned" in asker.communicate(timeout=30)[1], asker.returncode, web.wake()["urgent"]) == (True, 1, True)


def test_the_advice_for_an_agent_that_cannot_be_interrupted_works(box, web):
    advice = box.refusal("interrupt", "web", "stop")
    assert box.call("log") == []
    box.ax(*re.search(r"`ax (send .*?)`", advice)[1].split())
    assert web.wake()["urgent"]


def test_a_notice_holds_no_mail_up_on_a_channel_that_is_not_yet_proved(box, web):
    box.ax("attach", "-name", "gone")
    web.send("gone", "too late", ttl_seconds=0.1)
    assert web.wake()["sender"] == "ax"
    assert box.send("web", "behind the notice") == web.wake()["message_id"]


def test_an_ask_of_several_prints_each_answer_under_its_sender(box, web):
    api = McpClient.ready(box, "api")
    for flags in ([], ["--json"]):
        asker = box.start("ask", "api,web", "ready?", *flags)
        web.call("reply", message_id=web.wake()["message_id"], text="yes\napi:")
        api.call("ack_message", message_id=api.wake()["message_id"])
        out, err = asker.communicate(timeout=30)
        assert asker.returncode == 1
        if not flags:
            assert (out, b"api: " in err) == (b"web:\n  yes\n  api:\n", True)
    replies = json.loads(out)["replies"]
    assert [(one["target"], one.get("text"), one.get("error")) for one in replies] == [
        ("api", None, "no_reply"),
        ("web", "yes\napi:", None),
    ]


def test_a_second_name_is_never_taken_for_text_in_silence(box, web):
    McpClient.ready(box, "api")
    assert "@api,web" in box.refusal("send", "@api", "@web", "hello", code=2)
    assert box.call("log") == []
    assert "api alone" in box.run("send", "api", "@web", "hello").stderr
    assert (len(box.ax("send", "@api,web", "hello").split()), web.wake()["text"]) == (2, "hello")
