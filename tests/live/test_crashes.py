"""AX's processes, and the harnesses' backends, are killed or replaced under running sessions."""

from contextlib import closing

import pytest

from agent_exchange._harnesses.grok import SOCKET as LEADER_SOCKET
from agent_exchange._harnesses.grok.leader import Leader
from tests.conftest import has_failed
from tests.rig.brain import Gate
from tests.rig.installation import Installation
from tests.rig.model import Call
from tests.rig.processes import kill_together
from tests.rig.terminal import until
from tests.rig.world import MAIN, World

pytestmark = pytest.mark.live


def backend_of(world, harness):
    return world.processes(*{"codex": ["app-server"], "grok": ["agent", "--relay-on-demand"]}[harness])


def test_every_harness_outlives_every_ax_process(world):
    world.configure("[broker]\nidle_seconds = 1\n")
    started = [world.expect(harness, harness).start() for harness in MAIN]
    claude, codex, *_ = agents = [agent.ready() for agent in started]
    gate = codex.occupy()
    outstanding = world.send("codex", "sent before the crash")
    world.reach(outstanding, "accepted")

    kill_together(world.ax_processes("_broker", "_bridge", "_waker"))
    world.ax("agents")
    # The 5 s that this may take are the benchmark's to show.
    until(lambda: all(agent.info()["ready"] for agent in agents[1:]), "return of messaging")
    gate.open()
    codex.read_once(outstanding)
    assert "gate-passed" in codex.conversation()
    for agent in agents[1:]:
        agent.read_once(world.send(agent.name, "sent after the crash"))

    claude.tell()
    until(lambda: claude.brain.turns, "turn of Claude Code")
    claude.rest()
    held = world.call("send", target="claude", text="needs the person")
    assert "/mcp reconnect ax" in held["note"]
    assert "/mcp reconnect ax" in world.ax("agents")
    claude.type("/mcp reconnect ax")
    claude.read_once(held["message_id"])

    for agent in agents:
        agent.exit()
    until(lambda: not world.leftovers() and not world.ax_processes("_broker"), "end of every process", 30)


@pytest.mark.parametrize("harness", ["codex", "grok"])
def test_a_killed_backend_is_replaced_and_its_wake_runs_once(world, harness):
    agent = world.launch(harness, "api")
    agent.ask("before the crash")
    agent.occupy()
    message = world.send("api", "waiting in the backend's queue")
    world.reach(message, "accepted")
    kill_together(backend_of(world, harness))
    agent.read_once(message)
    agent.ask("after the crash")
    agent.exit()
    until(lambda: not world.leftovers(), "end of the new backend", 15)


@pytest.mark.parametrize("harness", ["codex", "grok", "opencode"])
def test_a_wake_whose_receipt_was_lost_settles_itself(world, harness):
    """The waker is made to forget the receipt, and the broker to have never had it."""
    agent = world.launch(harness, "api")
    agent.brain.ignores_wakes = True
    message = world.send("api", "taken, and then the crash")
    until(lambda: agent.brain.wakes, "wake")
    agent.rest()
    kill_together(world.ax_processes("_broker", "_waker"))
    journal = world.state / "wakers/api.journal"
    journal.write_text("".join(line for line in journal.read_text().splitlines(True) if '"accepted"' not in line))
    world.sql("UPDATE deliveries SET status = 'uncertain', timeline = replace(timeline, 'accepted', 'uncertain')")
    world.reach(message, "accepted")
    agent.brain.ignores_wakes = False
    later = agent.ask("the barrier has gone")
    assert agent.brain.wakes == [message, later]


def test_a_killed_harness_leaves_nothing_behind(world):
    agents = [world.launch(harness, harness) for harness in ("claude", "codex", "grok")]
    kill_together([agent.process() for agent in agents])
    until(lambda: not world.leftovers(), "end of all that the launches started", 30)
    assert [agent.info()["state"] for agent in agents] == ["offline"] * 3


@pytest.fixture
def installed(tmp_path, request):
    installation = Installation(tmp_path)
    yield installation, (world := World(scripts=installation.scripts))
    if has_failed(request):
        print(world.report())
    world.close()


@pytest.mark.parametrize(
    ("harness", "module", "call"),
    [
        ("codex", "queue.py", "thread/queue/add"),
        ("grok", "session.py", "_x.ai/session/update_mcp_servers"),
        ("opencode", "plugin.js", "client.session.promptAsync"),
    ],
)
def test_a_native_call_that_has_gone_is_named_and_the_harness_still_runs(installed, harness, module, call):
    installation, world = installed
    installation.change(f"_harnesses/{harness}/{module}", f'"{call}"', f'"{call}Gone"')
    agent = world.expect(harness, "api").start()
    agent.dialect.settle(world.tmux, agent.pane)
    message = world.send("api", "cannot be delivered")
    until(lambda: f"lacks the call {call}Gone" in world.track(message).get("reason", ""), "reason")
    assert world.track(message)["status"] == "queued"
    agent.tell()
    until(lambda: agent.brain.turns, "turn")


def test_a_reinstall_of_the_same_version_needs_no_closed_session(installed):
    installation, world = installed
    claude, codex = world.launch("claude", "api"), world.launch("codex", "web")
    gate = codex.occupy()
    confirmed = world.send("web", "confirmed before the reinstall")
    world.reach(confirmed, "accepted")

    installation.reinstall()
    world.kill_broker()
    until(lambda: claude.info()["ready"] and codex.info()["ready"], "reconnection")
    assert world.events(confirmed) == ["queued", "offered", "accepted"]
    gate.open()
    codex.read_once(confirmed)
    claude.tell(Call("send_message", {"target": "web", "text": "across the reinstall"}))
    until(lambda: "web read: across the reinstall" in claude.brain.texts(), "reply")


def test_running_harnesses_carry_on_through_a_repair_and_a_restore(world):
    started = [world.expect(harness, harness).start() for harness in MAIN]
    agents = [agent.ready() for agent in started]
    gates = [agent.occupy() for agent in agents]
    outstanding = [world.send(agent.name, "sent before the mishap") for agent in agents]
    for agent, message in zip(agents, outstanding, strict=True):
        agent.holds(message)
    world.ax("backup", "backup.db")
    (world.state / "mailbox.db").unlink()
    assert "ax repair" in world.refusal("send", "claude", "never confirmed")
    world.ax("repair")
    for agent, gate, message in zip(agents, gates, outstanding, strict=True):
        agent.ready()
        gate.open()
        agent.read_once(message)

    world.ax("restore", "backup.db")
    for agent, message in zip(agents, outstanding, strict=True):
        later = agent.ask("sent after the restore")
        assert agent.brain.wakes == [message, later]


def test_a_call_waits_for_the_server_that_grok_has_dropped(world):
    """Grok drops it when its TUI reconnects, which cannot be brought about. So this takes it away by the same call."""
    agent = world.launch("grok", "api")
    agent.tell(gate := Gate(), Call("send_message", {"target": "user", "text": "across the gap"}))
    assert gate.reached.wait(60)
    bridges = world.ax_processes("_bridge")
    with closing(Leader(*world.state.glob(f"launches/*/{LEADER_SOCKET}"))) as leader:
        no_servers = {"sessionId": agent.conversation_id(), "mcpServers": []}
        leader.send_once({"id": 1, "method": "_x.ai/session/update_mcp_servers", "params": no_servers})
        until(
            lambda: not agent.info()["ready"] or set(world.ax_processes("_bridge")) - set(bridges), "news of the loss"
        )
    gate.open()
    agent.rest()
    assert [entry["text"] for entry in world.call("log", agent="user")] == ["across the gap"]
