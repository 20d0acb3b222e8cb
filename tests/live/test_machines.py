"""Real harnesses on two machines, each with its own home and, where the system allows, its own network."""

import pytest

from tests.conftest import has_failed, needs
from tests.rig.hub import Hub
from tests.rig.model import Call
from tests.rig.sshd import Sshd
from tests.rig.terminal import until
from tests.rig.world import World

pytestmark = pytest.mark.live


@pytest.fixture
def worlds(network, more_boxes, request):
    made = []
    for side in (network.near, network.far):
        with side.entered():
            made.append(more_boxes(World))
    yield made
    if has_failed(request):
        print(*(world.report() for world in made), sep="\n\n")


@pytest.mark.parametrize("carrier", ["sshd", "hub"])
def test_claude_asks_codex_on_another_machine(network, worlds, more_boxes, carrier):
    needs("ssh", "sshd", "nats-server", "openssl")
    laptop, devbox = worlds
    with network.far.entered():
        reviewer = devbox.expect("codex", "reviewer").start()
        if carrier == "hub":
            (hub := Hub(more_boxes(), host=network.far.address)).join(devbox, "devbox", "reviewer")
        else:
            Sshd(devbox, network.far.address).admit(laptop, "devbox")
    with network.near.entered():
        lead = laptop.expect("claude", "lead").start()
        hub.join(laptop, "laptop", "") if carrier == "hub" else laptop.ax("link", "devbox", "--as", "laptop")
    lead.ready(), reviewer.ready()
    until(lambda: laptop.info("reviewer@devbox").get("ready"), "news of reviewer")
    assert '"name":"reviewer@devbox","harness":"codex","state":"idle"' in lead.call(Call("list_agents", {}))

    lead.tell(Call("send_message", {"target": "reviewer@devbox", "text": "check the locking"}))
    until(lambda: "reviewer read: check the locking" in lead.brain.texts(), "reply")
    request, reply = reviewer.brain.letters[-1], lead.brain.letters[-1]
    assert (request["sender"], request["expects_reply"]) == ("lead@laptop", True)
    assert (reply["sender"], reply["in_reply_to"]) == ("reviewer@devbox", request["message_id"])
    reviewer.read_once(request["message_id"])
    lead.read_once(reply["message_id"])
    devbox.reach(reply["message_id"], "acknowledged")
    assert laptop.events(request["message_id"]) == devbox.events(request["message_id"])
    assert laptop.json("pending") == devbox.json("pending") == []


@pytest.mark.xdist_group("stage")
def test_a_far_senders_address_in_a_wake_mentions_no_file(agent, box):
    (agent.workspace / "laptop").write_text("CONTENT-OF-THE-FILE")
    box.ax("link", "devbox", "--via", agent.world.as_command(), "--as", "laptop")
    try:
        assert (
            box.ax("ask", f"{agent.name}@devbox", "from afar", "--timeout", "60") == f"{agent.name} read: from afar\n"
        )
        agent.read_once(agent.brain.letters[-1]["message_id"])
    finally:
        agent.world.ax("unlink", "laptop")
    assert "from user@laptop" in agent.conversation() and "CONTENT-OF-THE-FILE" not in agent.conversation()
