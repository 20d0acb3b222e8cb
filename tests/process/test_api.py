"""The public Python API."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import agent_exchange
from agent_exchange import Agent, AxError, agents, ask, send


@pytest.fixture(autouse=True)
def _inside(box):
    with mock.patch.dict(os.environ, box.env, clear=True):
        yield


def test_a_program_serves_under_a_name(box):
    with Agent("shout") as agent, ThreadPoolExecutor() as pool:
        assert [(one["name"], one["ready"]) for one in agents()] == [("shout", True)]
        answer = pool.submit(ask, "shout", "hello", timeout=60, sender="ci")
        message = next(iter(agent))
        box.kill_broker()
        message.reply(message.text.upper())
        assert (message.sender, answer.result()) == ("ci", "HELLO")
    assert box.info("shout")["state"] == "offline"


def test_each_message_comes_once_and_an_unfinished_one_can_be_looked_up(box):
    Agent("worker").close()
    sent = [send("worker", f"job {number}", key=f"job {number}") for number in (0, 0, 1)]
    with Agent("worker") as agent:
        assert agent.receive().id == sent[0] == sent[1]
    with Agent("worker") as agent:
        agent.receive().ack()
        assert agent.receive(timeout=0.1) is None
        assert [message.text for message in agent.unfinished()] == ["job 0"]


def test_agents_talk_to_agents(box, web):
    with Agent("script") as agent:
        with pytest.raises(AxError) as late:
            agent.ask("web", "ready?", timeout=0.1, key="k")
        web.call("reply", message_id=web.wake()["message_id"], text="yes")
        assert (late.value.code, agent.ask("web", "ready?", key="k")) == ("timeout", "yes")
        assert agent.send("web", "good") == web.wake()["message_id"]


def test_a_program_writes_to_several(box):
    with Agent("shop/api") as api, Agent("shop/web") as web, ThreadPoolExecutor() as pool:
        assert send("shop/all", "news").split(",") == [api.receive().id, web.receive().id]
        replies = pool.submit(agent_exchange.ask_all, "api,web", "ready?", timeout=60)
        api.receive().reply("yes"), web.receive().ack()
        assert (replies.result()["shop/api"], replies.result()["shop/web"].code) == ("yes", "no_reply")


def test_the_public_names():
    assert agent_exchange.__all__ == [
        "Agent",
        "AxError",
        "Message",
        "agents",
        "ask",
        "ask_all",
        "reply",
        "send",
        "wait",
    ]
    assert all(getattr(agent_exchange, name).__name__ == name for name in agent_exchange.__all__)


def test_an_error_crosses_from_a_process_pool(box):
    program = (
        "import agent_exchange as ax, multiprocessing\n"
        "from agent_exchange._protocol.errors import UsageError\n"
        "import pickle\n"
        "with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "    try: pool.apply_async(ax.send, ('nobody', 'hello')).get(30)\n"
        "    except ax.AxError as error: print(error.code, str(error) == error.message)\n"
        "for error in (UsageError('wrong'), ax.AxError('timeout', 'late', message_id='m')):\n"
        "    print(type(copy := pickle.loads(pickle.dumps(error))) is type(error), copy.as_json() == error.as_json())\n"
    )
    said = subprocess.check_output([sys.executable, "-c", program], env=box.env, text=True)
    assert said.split() == ["unknown_agent", *["True"] * 5]


@pytest.mark.parametrize("call", ["ax.ask", "ax.ask_all", "ax.Agent('me').ask"])
def test_a_bad_timeout_stores_nothing(box, call):
    program = (
        "import agent_exchange as ax\n"
        f"for timeout, call in zip(['5m', float('nan')], [{call}] * 2):\n"
        "    try: call('user', 'hello', timeout=timeout)\n"
        "    except ax.AxError as error: print(error.code)\n"
    )
    said = subprocess.check_output([sys.executable, "-c", program], env=box.env, text=True, timeout=60)
    assert (said.split(), box.call("log")) == (["bad_request"] * 2, [])
