"""What a script and a Python program see of each outcome."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from agent_exchange._protocol.errors import AxError


def test_a_refusal_is_printed_and_fails_the_command(box, web):
    asker = box.start("ask", "web", "deploy it")
    web.call("reply", message_id=(request := web.wake()["message_id"]), text="I cannot do this", outcome="failed")
    assert (asker.communicate(timeout=30)[0], asker.returncode) == (b"I cannot do this\n", 1)
    again = json.loads(box.run("wait", request, "--json").stdout)
    assert (again["error"], again["text"]) == ("declined", "I cannot do this")
    assert re.search(r"user → web  failed.*web → user \(failed\)", box.ax("log"), re.DOTALL)


def test_progress_and_a_question_lead_to_the_answer_by_the_printed_commands(box, web):
    asker = box.start("ask", "web", "run the tests", "--from", "ci")
    request = web.wake()["message_id"]
    web.call("reply", message_id=request, text="On it", outcome="working")
    assert asker.stderr.readline() == b"ax: web (working): On it\n"
    assert "Progress: On it" in box.ax("pending")
    web.call("reply", message_id=request, text="Which branch?", outcome="question")
    printed, advice = asker.communicate(timeout=30)
    assert (printed, asker.returncode) == (b"Which branch?\n", 4)
    reply, wait = (shlex.split(line.replace("TEXT", "main")) for line in re.findall(r": +ax (.*)", advice.decode()))
    box.ax(*reply)
    web.call("reply", message_id=web.wake()["message_id"], text="All pass", outcome="done")
    assert box.ax(*wait) == "All pass\n"


def test_an_outcome_that_does_not_exist_is_refused(box, web):
    box.send("web", "a task")
    with pytest.raises(AxError, match="one of: done, failed"):
        web.call("reply", message_id=web.wake()["message_id"], text="ok", outcome="finished")


PROGRAM = """
from agent_exchange import AxError, ask, reply, wait
try:
    ask("web", "deploy it")
except AxError as error:
    print(error.code, error.details["text"])
    reply(error.details["reply_id"], "staging", outcome="info")
    try:
        wait(error.details["message_id"])
    except AxError as error:
        print(error.code, error.details["text"])
"""


def test_python_raises_a_question_and_a_refusal(box, web):
    box.ax("agents")
    program = subprocess.Popen([sys.executable, "-c", PROGRAM], env=box.env, stdout=subprocess.PIPE, text=True)
    for text, outcome in (("Where?", "question"), ("No access", "failed")):
        web.call("reply", message_id=web.wake()["message_id"], text=text, outcome=outcome)
    assert program.communicate(timeout=30)[0] == "question Where?\ndeclined No access\n"
