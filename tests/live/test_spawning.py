"""Real harnesses open one another."""

import subprocess

import pytest

from tests.rig.model import Call
from tests.rig.terminal import until
from tests.rig.world import OTHERS

pytestmark = pytest.mark.live


def open_peers(lead, *peers):
    """The person asks, and approves each launch. The task follows each at once."""
    actions = []
    for peer in peers:
        actions.append(Call("spawn_agent", {"harness": peer.harness, "name": peer.name, "cwd": str(peer.workspace)}))
        actions.append(Call("send_message", {"target": peer.name, "text": f"a task for {peer.name}"}))
    lead.tell(*actions)
    for count, peer in enumerate(peers):
        lead.reach("waiting")
        lead.approve()
        until(lambda count=count: len(lead.brain.results_of("send_message")) > count, f"launch of {peer.name}")
        peer.pane = lead.brain.results_of("spawn_agent")[count]["pane"]
    expected = {f"{peer.name} read: a task for {peer.name}" for peer in peers}
    until(lambda: expected <= set(lead.brain.texts()), "replies", 120)


def test_each_harness_launches_and_is_launched(world):
    lead = world.launch("claude", "first")
    for harness, launches_left in (("codex", 7), ("grok", 6), ("opencode", 5)):
        open_peers(lead, peer := world.expect(harness, harness))
        assert world.json("spawn-status", peer.name) == {
            "name": harness,
            "phase": "started",
            "ready": True,
            "launches_left": launches_left,
            "pane": peer.pane,
        }
        world.tmux.run("break-pane", "-d", "-s", peer.pane)  # for room
        peer.rest()
        lead = peer
    assert "spawn_depth" in lead.call(Call("spawn_agent", {"harness": "claude", "name": "too-deep"}), approving=True)

    # Launched again by the person, it is a root.
    lead.exit()
    assert world.json("spawn-status", lead.name)["phase"] == "exited"
    lead.brain.results.clear()
    open_peers(lead.start().ready(), world.expect("claude", "last"))


def test_pass_env_reaches_a_peer_from_every_harness(world, harness):
    """Some harnesses give an MCP server only a few of their variables."""
    world.configure('[spawn]\npass_env = ["MY_API_KEY"]\n')
    lead = world.expect(harness, "lead").start(env={"MY_API_KEY": "made-up", "MY_OTHER_KEY": "kept"}).ready()
    open_peers(lead, peer := world.expect("claude", "peer"))
    inherited = peer.process().environ()
    assert (inherited.get("MY_API_KEY"), inherited.get("MY_OTHER_KEY")) == ("made-up", None)


def test_a_caller_behind_a_gateway_opens_no_peer_that_would_bypass_it(world):
    gateway = world.env["ANTHROPIC_BASE_URL"] + "/"
    lead = world.expect("claude", "lead").start(env={"ANTHROPIC_BASE_URL": gateway}).ready()
    result = lead.call(Call("spawn_agent", {"harness": "claude", "name": "peer"}), approving=True)
    assert ("failed" in result, "ANTHROPIC_BASE_URL. " in result, "pass_env" in result) == (True, True, True), result
    assert (gateway in result, len(list(world.state.glob("launches/*")))) == (False, 1)


@pytest.mark.parametrize("other", OTHERS)
def test_claude_code_opens_each_other_harness_and_they_ask_one_another(world, other):
    open_peers(lead := world.launch("claude", "lead"), peer := world.expect(other, "peer"))
    world.tmux.run("break-pane", "-d", "-s", peer.pane)  # for room
    peer.rest()
    peer.tell(Call("send_message", {"target": "lead", "text": "a question back"}))
    until(lambda: peer.brain.texts() == ["a task for peer", "lead read: a question back"], "reply to the peer")
    assert (len(lead.brain.wakes), len(peer.brain.wakes)) == (2, 2)


def test_a_lead_collects_replies_from_three_worktrees(world):
    lead = world.expect("claude", "lead")
    peers = [world.expect(harness, f"peer-{harness}") for harness in ("claude", "codex", "grok")]
    git = ["git", "-C", lead.workspace, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    steps = [["init"], ["commit", "--allow-empty", "-m", "Start"], *(["worktree", "add", p.workspace] for p in peers)]
    for step in steps:
        subprocess.run([*git, *step], env=world.env, check=True, capture_output=True)
    world.tmux.run("set-option", "-g", "default-size", "600x50")
    world.tmux.run("set-option", "default-size", "600x50")
    open_peers(lead.start().ready(), *peers)
    assert [peer.info()["workspace"] for peer in peers] == [str(peer.workspace) for peer in peers]
    assert [len(peer.brain.wakes) for peer in peers] == [1, 1, 1]


def test_mail_waits_while_a_peer_is_at_a_trust_dialog(world):
    lead = world.launch("codex", "lead")
    (untrusted := world.root / "it's #1; $HOME").mkdir()
    world.make_repository(untrusted)  # or Claude Code would look for one further up, as far as /tmp
    peer = world.expect("claude", "peer", untrusted)
    request = {"harness": "claude", "name": "peer", "cwd": str(untrusted)}
    lead.call(Call("spawn_agent", request), approving=True)
    peer.pane = lead.brain.results_of("spawn_agent")[0]["pane"]
    sent = world.call("send", target="peer", text="after the dialog")
    peer.shows("trust this folder")
    status = world.json("spawn-status", "peer")
    assert (status["phase"], status["ready"], "dialog" in sent["note"]) == ("started", False, True)
    peer.dialect.trust(world.tmux, peer.pane)
    peer.read_once(sent["message_id"])
