"""Grok's leader now and then loses a frame, and says nothing. AX recovers a call, approval or queued wake."""

import pytest

from tests.rig import grok
from tests.rig.lossy_leader import LossyLeader
from tests.rig.processes import kill_together
from tests.rig.terminal import until

pytestmark = pytest.mark.live


def behind_relay(world, *to_lose):
    """A Grok agent whose waker has connected anew."""
    agent = world.launch("grok", "api")
    relay = LossyLeader(world)
    relay.to_lose += to_lose
    kill_together(world.ax_processes("_waker"))
    until(lambda: not relay.to_lose and agent.info()["ready"], "readiness after the losses", 45)
    return agent, relay


def test_mail_is_read_once_after_lost_calls_a_lost_wake_and_a_lost_approval(world):
    agent, relay = behind_relay(world, "get_leader_info", "sessions/list", "update_mcp_servers", "mcp/list")
    relay.to_lose += ["session/prompt", "prompt_history", "allow-once"]
    agent.read_once(message := world.send("api", "through the losses"))
    assert (relay.to_lose, world.events(message).count("fetched")) == ([], 1)


def test_a_command_whose_end_no_event_reports_does_not_keep_the_agent_busy(world):
    agent, relay = behind_relay(world, "sessions/list")
    relay.to_withhold.append("ended_at")
    agent.tell(grok.in_background("sleep 4"))
    until(lambda: len(agent.brain.turns) == 3 and not relay.to_withhold, "turn at the command's end")
    agent.rest()
    agent.reach("idle")


def test_a_wake_that_was_taken_for_lost_and_arrives_after_all_repeats_no_task(world):
    agent, relay = behind_relay(world, "sessions/list")
    gate = agent.occupy()
    relay.to_lose.append("session/prompt")
    world.reach(message := world.send("api", "only once"), "accepted")
    relay.deliver_late()
    gate.open()
    world.reach(message, "acknowledged")
    agent.ask("the next one")
    assert [entry["text"] for entry in world.call("log", agent="user")].count("api read: only once") == 1
    assert world.events(message).count("fetched") == 1
