"""Three jobs, and what each costs a model that does just what AX's instructions say. The benchmark uses them too."""

import json
import time

from .mcp_client import McpClient
from .model import Call
from .terminal import until

PILE = 8
MOST_BYTES = 3400
TEXT_WITH_WAKE = "[agents]\ntext_with_wake = true\n"
_QUIET_SECONDS = 2  # for a needless turn to show itself


def thrifty(world, harness, *names):
    agents = [world.expect(harness, name).start() for name in names]
    for agent in agents:
        agent.ready().brain.is_thrifty = True
    return agents


def question_and_answer(asker, answerer):
    """The model requests of the two woken turns. The answer is held back until the turn that asked has ended."""
    world, before = asker.world, len(answerer.brain.turns)
    world.ax("policy", answerer.name, "hold")
    asker.call(Call("send_message", {"target": answerer.name, "text": "Which port?"}))
    before += len(asker.brain.turns)
    world.ax("policy", answerer.name, "accept")
    until(lambda: f"{answerer.name} read: Which port?" in asker.brain.texts(), "the answer")
    _settle(asker, answerer)
    return len(asker.brain.turns) + len(answerer.brain.turns) - before


def pile_up(agent):
    """The turns that it takes to read, in order, news that came while the agent was busy."""
    gate = agent.occupy()
    before, texts = agent.brain.turns_ended, [f"News number {number}." for number in range(PILE)]
    messages = [agent.world.send(agent.name, text) for text in texts]
    agent.holds(messages[0])
    time.sleep(1)
    gate.open()
    for message in messages:
        agent.world.reach(message, "acknowledged")
    _settle(agent)
    assert agent.brain.texts()[-PILE:] == texts
    assert [text for text in agent.brain.texts() if text in texts] == texts
    return agent.brain.turns_ended - before


def gathered_question(asker):
    """The wakes of an agent that asks three peers at once."""
    peers = [McpClient.ready(asker.world, f"peer{number}") for number in range(3)]
    target = ",".join(f"peer{number}" for number in range(3))
    asker.call(Call("send_message", {"target": target, "text": "Which port?", "gather": True}))
    before = len(asker.brain.wakes)
    for number, peer in enumerate(peers):
        peer.call("reply", message_id=peer.call("get_message")["message_id"], text=f"Port {number}.")
        time.sleep(0.5)
    until(lambda: "answers" in asker.brain.letters[-1], "the answers")
    _settle(asker)
    assert [answer["text"] for answer in asker.brain.letters[-1]["answers"]] == ["Port 0.", "Port 1.", "Port 2."]
    return len(asker.brain.wakes) - before


def bare_command(harness):
    """Without --no-daemon, Codex would first install a shared daemon."""
    return [harness, "--no-daemon"] if harness == "codex" else [harness]


def launch_bare(world, harness):
    agent = world.expect(harness, "agent")
    agent.pane = world.tmux.open(bare_command(harness), agent.workspace)
    agent.dialect.settle(world.tmux, agent.pane)
    return agent


def second_request(agent):
    """The bytes of the request that a second prompt leads to."""
    for prompt in ("Hello.", "Go on."):
        agent.type(prompt)
        until(lambda prompt=prompt: agent.brain.turns and prompt in agent.conversation(), "the request")
        agent.rest()
    return len(json.dumps(agent.brain.turns[-1].raw, ensure_ascii=False, separators=(",", ":")).encode())


def _settle(*agents):
    time.sleep(_QUIET_SECONDS)
    for agent in agents:
        agent.rest()
