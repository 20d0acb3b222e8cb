"""Processes of two versions do not talk. What the last release has started keeps running, and its mail waits."""

import re

import pytest

from agent_exchange._protocol.errors import AxError
from tests.conftest import has_failed, needs
from tests.rig.hub import Hub
from tests.rig.mcp_client import McpClient
from tests.rig.sshd import Sshd
from tests.rig.terminal import until
from tests.rig.world import MAIN, World

from .conftest import upgrade

LARGE = "".join(f"line {number} of the café's log\n" for number in range(4000))


def test_an_attached_client_is_told_to_restart_and_then_gets_its_mail(old_box):
    box = old_box()
    web = McpClient.ready(box, "web")
    upgrade(box)
    sent = box.call("send", target="web", text="After the upgrade")
    advice = "web attached with another version of AX, so its mail waits until it is restarted."
    assert (sent["note"], box.info("web")["ready"]) == (advice, False)
    assert advice in " ".join(box.ax("agents").split())
    with pytest.raises(AxError, match=advice):
        web.send("user", "From the old bridge")
    assert (web.process.poll(), web.wakes.empty(), box.events(sent["message_id"])) == (None, True, ["queued"])
    web.close()
    assert McpClient.attach(box, "web").wake()["text"] == "After the upgrade"


@pytest.fixture
def world(old_box, request):
    yield (world := old_box(World))
    if has_failed(request):
        print(world.report())


@pytest.mark.live
def test_its_agents_keep_running_and_the_command_that_is_shown_restarts_them(world):
    agents = [agent.ready() for agent in [world.expect(harness, harness).start() for harness in MAIN]]
    for agent in agents:
        agent.ask("Before the upgrade")
    upgrade(world)
    waiting = {agent: world.send(agent.name, "After the upgrade") for agent in agents}
    shown = re.findall(r"restart it with `([^`]+)`", " ".join(world.ax("agents").split()))
    assert len(shown) == len(agents)
    for agent in agents:
        agent.type("Typed after the upgrade")
        until(lambda one=agent: "Typed after the upgrade" in one.conversation(), f"a turn of {agent.name}")
        agent.rest()
        assert world.events(waiting[agent]) == ["queued"]
    for agent, message in waiting.items():
        (command,) = (one for one in shown if agent.name in one)
        pane = world.tmux.open(["sh", "-c", command], world.root)
        until(
            lambda pane=pane: "[y/N]" in world.tmux.screen(pane), "a question, as AX cannot see whether it is at work"
        )
        world.tmux.keys(pane, "y", "Enter")
        until(agent.has_ended, f"end of {agent.name}")
        agent.pane = pane
        agent.ready().read_once(message)
        assert "Before the upgrade" in agent.conversation()


def over_ssh(laptop, devbox, more_boxes):
    needs("ssh", "sshd")
    (sshd := Sshd(devbox)).admit(laptop, "devbox")
    laptop.ax("link", "devbox", "--as", "laptop")
    return sshd


def over_a_hub(laptop, devbox, more_boxes):
    needs("nats-server", "openssl")
    (hub := Hub(more_boxes())).join(laptop, "laptop")
    hub.join(devbox, "devbox")
    return hub


def upgrade_and_restore(box):
    box.ax("backup", "old.db")
    box.reboot()
    for file in box.state.glob("mailbox.db*"):
        file.unlink()
    box.installed.reinstall()
    box.ax("restore", "old.db", "--deliver")


def upgrade_and_repair(box):
    box.stop_broker()
    with (box.state / "mailbox.db").open("r+b") as mailbox:
        mailbox.write(bytes(100))
    box.installed.reinstall()
    box.ax("repair")


def says(box, machine, words):
    try:
        until(lambda: words in box.link(machine).get("reason", ""), repr(words))
    except TimeoutError as error:
        raise TimeoutError(f"{error}: {box.link(machine)}") from None


@pytest.mark.parametrize(
    ("join", "first", "advice", "upgrade_second"),
    [
        # The release keeps nothing of a call that it has refused, so it can only point to the side that dials.
        (over_ssh, "laptop", "`ax links` on laptop shows why", upgrade_and_repair),
        (over_ssh, "devbox", "Upgrade AX on laptop", upgrade),
        (over_a_hub, "laptop", "Upgrade AX on this machine", upgrade_and_restore),
    ],
)
def test_a_link_says_which_machine_to_upgrade_and_its_mail_then_crosses(
    old_box, more_boxes, join, first, advice, upgrade_second
):
    laptop, devbox = (boxes := {"laptop": old_box(), "devbox": old_box()}).values()
    carrier = join(laptop, devbox, more_boxes)
    api, reviewer = McpClient.ready(laptop, "api"), McpClient.ready(devbox, "reviewer")
    until(lambda: laptop.info("reviewer@devbox").get("ready"), "news of reviewer")
    question = api.send("reviewer@devbox", "Is it sound?", expect_reply=True)
    reviewer.call("get_message", message_id=reviewer.wake()["message_id"])
    laptop.reach(question, "fetched")
    carrier.kill()
    laptop.reach_link("devbox", connected=False), devbox.reach_link("laptop", connected=False)
    reviewer.call("reply", message_id=question, text="It is.")
    laptop.refusal("ask", "reviewer@devbox", "Read this", "-", "--timeout", "0.1", stdin=LARGE.encode(), code=3)
    api.close(), reviewer.close()

    (second,) = boxes.keys() - {first}
    old_gateways = boxes[first].ax_processes("_gateway")
    upgrade(boxes[first])
    carrier.start()
    until(lambda: not set(old_gateways) & set(boxes[first].ax_processes("_gateway")), "end of the old gateway")
    says(boxes[first], second, "Upgrade AX there")
    says(boxes[second], first, advice)
    meanwhile = devbox.send("api@laptop", "Sent between the upgrades")
    assert (laptop.link("devbox")["waiting"], devbox.link("laptop")["waiting"]) == (1, 2)

    carrier.kill()  # or a call from the other side could start AX halfway through
    upgrade_second(boxes[second])
    carrier.start()
    api, reviewer = McpClient.attach(laptop, "api"), McpClient.attach(devbox, "reviewer")
    answer = api.wake(60)
    assert (answer["in_reply_to"], answer["text"]) == (question, "It is.")
    api.call("ack_message", message_id=answer["message_id"])
    assert api.wake()["message_id"] == meanwhile
    text = reviewer.read_whole(reviewer.wake())
    assert (text.startswith("Read this"), text.rstrip().endswith(LARGE.rstrip())) == (True, True)
    laptop.reach(question, "acknowledged")
    assert laptop.call("pending", name="api") == []


def test_clients_wait_out_a_long_upgrade_of_the_mailbox_and_say_why(old_box):
    box = old_box()
    message = box.send("user", "Stored before")
    box.stop_broker()
    box.installed.reinstall()
    gate = box.root / "gate"
    held_up = f"        while not Path({str(gate)!r}).exists(): __import__('time').sleep(0.05)\n        step = "
    box.installed.change("_mailbox/migrations.py", "        step = ", held_up)
    box.installed.change("_client/connection.py", "TIMEOUT_SECONDS = 10.0", "TIMEOUT_SECONDS = 2.0")
    clients = [box.start("log", "--json") for _ in range(2)]
    for client in clients:
        assert b"is brought to this version's format" in client.stderr.readline()
    gate.touch()
    for client in clients:
        printed, complaints = client.communicate(timeout=60)
        assert (client.returncode, message.encode() in printed, complaints) == (0, True, b"")
