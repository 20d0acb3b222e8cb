"""The public Python API."""

import os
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
    assert agent_exchange.__all__ == ["Agent", "AxError", "Message", "agents", "ask", "ask_all", "send"]
    assert all(getattr(agent_exchange, name).__name__ == name for name in agent_exchange.__all__)
