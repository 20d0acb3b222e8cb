"""`ax link` between two sandboxes, through a real sshd and through plain commands."""

import json
import re
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from agent_exchange._protocol import envelopes
from tests.conftest import needs
from tests.process.test_docs import blocks
from tests.rig.installation import Installation
from tests.rig.mcp_client import McpClient
from tests.rig.processes import for_each
from tests.rig.sshd import Sshd
from tests.rig.terminal import until


@pytest.fixture
def devbox(more_boxes):
    return more_boxes()


@pytest.fixture
def sshd(devbox):
    needs("ssh", "sshd")
    return Sshd(devbox)


@pytest.fixture
def linked(box, devbox):
    box.ax("link", "devbox", "--via", devbox.as_command(), "--as", "laptop")


def follow(box, advice, number=0):
    """Run one of the commands that a message names."""
    command = re.findall(r"`([^`]+)`", advice)[number]
    return subprocess.run(["sh", "-c", command], env=box.env, capture_output=True, text=True, check=True).stdout


def round_trip(box, devbox, reviewer=None):
    reviewer = reviewer or McpClient.ready(devbox, "reviewer")
    until(lambda: box.info("reviewer@devbox").get("ready"), "news of reviewer")
    asker = box.start("ask", "reviewer@devbox", "ping")
    letter = reviewer.wake()
    reviewer.call("reply", message_id=letter["message_id"], text="pong")
    assert asker.communicate(timeout=60)[0] == b"pong\n"
    return letter


def test_the_persons_ssh_finds_ax_in_its_usual_place(box, devbox, sshd):
    sshd.admit(box, "devbox")
    assert box.ax("link", "devbox", "--as", "laptop") == "devbox: connected; we share user.\n"
    assert round_trip(box, devbox)["sender"] == "user@laptop"
    assert [{key: link[key] for key in ("machine", "connected")} for link in devbox.json("links")] == [
        {"machine": "laptop", "connected": True}
    ]
    assert re.search(r"reviewer@devbox +attach +idle", box.ax("agents"))
    assert {"level": "ok", "subject": "link devbox", "text": "connected."} in box.json("doctor")["findings"]
    connections = for_each(box.processes(), psutil.Process.net_connections)
    assert connections and not [one for some in connections for one in some if one.status == "LISTEN"]


def test_an_unknown_host_key_is_named(box, sshd):
    sshd.admit(box, "devbox", knows_host=False)
    advice = box.refusal("link", "devbox")
    assert "The host key of devbox is unknown here. Run `ssh devbox true` once" in advice
    assert box.json("links") == []
    subprocess.run(["ssh", "-o", "StrictHostKeyChecking=accept-new", "devbox", "true"], env=box.env, check=True)
    assert "connected" in follow(box, advice, -1)


def test_a_key_that_needs_an_agent_is_named_and_a_new_login_is_followed(box, devbox, sshd):
    def sign_in(socket):
        # It hides its environment, so the sandbox would not know it for its own.
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", socket], env=box.env, stdout=subprocess.DEVNULL)
        box.on_close += [agent.kill, agent.wait]
        until(socket.exists, "socket of the ssh agent")
        asking = {"SSH_ASKPASS": str(box.program("say", "#!/bin/sh\necho made-up")), "SSH_ASKPASS_REQUIRE": "force"}
        box.env["SSH_AUTH_SOCK"] = str(socket)
        subprocess.run(["ssh-add", "-q", box.home / ".ssh/devbox"], env=box.env | asking, check=True)

    sshd.admit(box, "devbox", passphrase="made-up")
    advice = box.refusal("link", "devbox")
    assert "load it into an agent with `ssh-add`" in advice
    sign_in(box.root / "first.sock")
    assert "connected" in follow(box, advice, -1)
    box.reboot()
    (box.root / "first.sock").unlink(missing_ok=True)
    sign_in(box.root / "second.sock")
    round_trip(box, devbox)


def test_a_machine_without_ax_is_named(box, devbox, sshd):
    sshd.admit(box, "devbox")
    (devbox.home / ".local/bin/ax").unlink()
    assert "There is no `ax` on devbox, on its PATH or in ~/.local/bin" in box.refusal("link", "devbox")
    assert "connected" in box.ax("link", "devbox", "--via", f"ssh devbox {devbox.executable}")


def test_a_noisy_login_script_is_named_and_passed_over(box, devbox, sshd):
    sshd.admit(box, "devbox")
    devbox.program("ax", f'#!/bin/sh\nprintf "Welcome!\\n\\033[2Jno line end"\nexec {devbox.executable} "$@"')
    done = box.run("link", "devbox")
    assert 'a login script on devbox prints "Welcome! \\\\x1b[2Jno line end"' in done.stderr
    round_trip(box, devbox)


def test_a_host_that_is_down_is_named(box, sshd):
    sshd.admit(box, "devbox")
    sshd.kill()
    assert "Connection refused" in box.refusal("link", "devbox")


def test_a_link_to_oneself_is_refused(box):
    assert "this machine's own mailbox" in box.refusal("link", "me", "--via", "ax")
    assert box.json("links") == []


def test_a_name_that_leads_to_another_mailbox_gets_no_mail(box, devbox, linked, more_boxes):
    devbox.reboot()
    box.reach_link("devbox", connected=False)
    for file in devbox.state.glob("mailbox.db*"):
        file.unlink()
    devbox.reboot()
    until(lambda: "another mailbox" in box.link("devbox").get("reason", ""), "the reason")
    box.send("user@devbox", "for the old one")
    advice = box.refusal("link", "devbox")
    assert "now leads to another mailbox" in advice and devbox.call("log") == []
    assert "have now ended: 1" in follow(box, advice)
    assert "connected" in box.ax("link", "devbox", "--via", devbox.as_command())


@pytest.mark.parametrize(("step", "where"), [(-1, "there"), (1, "on this machine")])
def test_a_link_between_two_versions_says_which_machine_to_upgrade(box, step, where):
    greeting = f'{{"version": {envelopes.VERSION + step}, "mailbox": "{"0" * 32}", "you": "laptop"}}'
    other = box.program("other-ax", f"#!/bin/sh\necho 'ax-link {greeting}'\nread line\n")
    assert f"Upgrade AX {where}." in box.refusal("link", "devbox", "--via", other)
    assert box.json("links") == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["me@dev.example.org"], "--via 'ssh me@dev.example.org ax'"),
        (["devbox", "--via", "ssh 'devbox"], "No closing quotation"),
        (["devbox", "--via", ""], "needs a command"),
        (["devbox", "--as", "user"], "--as NAME"),
        (["--hub", "x.toml"], "--share"),
        ([], "either MACHINE or --hub"),
    ],
)
def test_mistakes_are_named(box, words, cause):
    assert cause in box.refusal("link", *words, code=2)


def test_the_documented_key_can_do_nothing_but_link_under_its_name(box, devbox, sshd):
    (line,) = blocks("machines", "text")
    sshd.admit(box, "devbox", options=line.partition(" ssh-ed25519")[0])
    McpClient.ready(devbox, "secret")
    assert "devbox knows this machine as laptop" in box.run("link", "devbox", "--as", "ci").stderr
    assert round_trip(box, devbox)["sender"] == "user@laptop"
    assert "shares no agent" in box.refusal("send", "secret@devbox", "hello")
    command = ["ssh", "devbox", "touch", str(devbox.root / "made")]
    subprocess.run(command, env=box.env, stdin=subprocess.DEVNULL, capture_output=True)
    assert not (devbox.root / "made").exists()


def test_it_survives_a_reboot_of_either_side(box, devbox, sshd):
    sshd.admit(box, "devbox")
    box.ax("link", "devbox", "--as", "laptop")
    sshd.kill(), devbox.reboot()
    box.reach_link("devbox", connected=False)
    done = box.run("send", "user@devbox", "while it is down")
    assert "devbox is away, so mail waits" in done.stderr
    assert [one for one in box.run("doctor").stdout.splitlines() if re.match("problem +link devbox", one)]
    sshd.start()
    until(lambda: devbox.call("log"), "arrival")
    box.reboot()
    back = devbox.send("user@laptop", "while the laptop is off")
    box.ax("links")
    until(lambda: box.call("log", message_id=back), "arrival")
    assert len(devbox.call("log")) == len(box.call("log")) == 2


@pytest.mark.parametrize("side", ["dials", "accepts"])
def test_it_survives_an_upgrade_of_one_side_that_keeps_the_link_version(more_boxes, tmp_path, side):
    installation = Installation(tmp_path)
    upgraded, other = more_boxes(scripts=installation.scripts), more_boxes()
    box, devbox = (upgraded, other) if side == "dials" else (other, upgraded)
    box.ax("link", "devbox", "--via", devbox.as_command())
    old = upgraded.ax_processes("_gateway")
    installation.reinstall("9.0.0")
    upgraded.ax("agents")
    assert upgraded.json("broker", "status")["version"] == "9.0.0"
    round_trip(box, devbox)
    assert not set(old) & set(upgraded.ax_processes("_gateway"))


def test_both_sides_say_which_has_the_older_link_version(box, more_boxes, tmp_path):
    devbox = more_boxes(scripts=(installation := Installation(tmp_path)).scripts)
    box.ax("link", "devbox", "--via", devbox.as_command(), "--as", "laptop")
    installation.reinstall("9.0.0")
    installation.change("_protocol/envelopes.py", "\nVERSION = ", "\nVERSION = 1 + ")
    devbox.ax("agents")
    until(lambda: "Upgrade AX on this machine." in box.link("devbox").get("reason", ""), "advice on the older side")
    until(lambda: "Upgrade AX there." in devbox.link("laptop").get("reason", ""), "advice on the newer side")


def test_a_dead_network_is_noticed_within_30_seconds_and_survived(box, devbox, network):
    needs("ssh", "sshd")
    with network.far.entered():
        sshd = Sshd(devbox, network.far.address)
    sshd.admit(box, "devbox")
    with network.near.entered():
        box.ax("link", "devbox", "--as", "laptop")
    frozen = [] if network.is_real else sshd.sessions()
    network.plug(is_in=False) if network.is_real else for_each(frozen, psutil.Process.suspend)
    lost_on_the_way, began = box.send("user@devbox", "into the void"), time.monotonic()
    for side, other in ((box, "devbox"), (devbox, "laptop")):
        side.reach_link(other, connected=False, timeout=began + 30 - time.monotonic())
    network.plug(is_in=True) if network.is_real else sshd.cut()
    until(lambda: devbox.call("log", message_id=lost_on_the_way), "arrival")


def test_a_shared_ssh_connection_that_has_died_is_passed_over(box, devbox, sshd):
    sshd.admit(box, "devbox")
    with (box.home / ".ssh/config").open("a") as config:
        config.write(f"ControlMaster auto\nControlPath {(master := box.root / 'master')}\n")
    box.ax("link", "devbox", "--as", "laptop")
    box.reboot(), sshd.cut()
    subprocess.Popen(["ssh", "-N", "devbox"], env=box.env, stdin=subprocess.DEVNULL)
    until(master.exists, "the shared connection")
    for_each(sshd.sessions(), psutil.Process.suspend)
    box.reach_link("devbox")


def test_only_one_copy_of_a_mailbox_holds_a_link(box, devbox, linked, more_boxes):
    def is_kept_off(side):
        return "Another copy of this mailbox holds the name laptop" in side.link("devbox").get("reason", "")

    box.ax("backup", "backup.db")
    (new := more_boxes()).ax("restore", str(box.root / "backup.db"))
    until(lambda: is_kept_off(new), "the reason")
    assert box.link("devbox")["connected"]
    assert "connected" in follow(new, new.link("devbox")["reason"])
    until(lambda: is_kept_off(box), "the reason on the old one")
    round_trip(new, devbox)


def test_large_input_is_read_there_in_parts(box, devbox, linked):
    reviewer, content = McpClient.ready(devbox, "reviewer"), "a line with é\n".encode() * 690_000
    until(lambda: box.info("reviewer@devbox"), "news of reviewer")
    box.run("ask", "reviewer@devbox", "look", "-", "--timeout", "0", stdin=content)
    assert reviewer.read_whole(reviewer.wake()) == f"look\n\n{content.decode()}"


def test_a_bad_peer_harms_neither_the_broker_nor_another_link(box, devbox, linked):
    pid = devbox.broker_pid()
    peer = devbox.start("link", "--accept", "rogue", bufsize=0)
    for is_first in (True, False):
        peer = peer if is_first else devbox.start("link", "--accept", "rogue", bufsize=0)
        peer.stdout.readline()
        peer.stdin.write(
            b"ax-link " + json.dumps({"version": 2, "mailbox": "0" * 32, "is_first": is_first}).encode() + b"\n"
        )
        assert peer.stdout.readline() == b'ax-link {"refusal":""}\n'
    peer.stdin.write(b'{"op":"stop"}\n\xff\xfe\n"]]},"op":"stop"\n' + b"[" * 500_000 + b"\n")
    until(lambda: "AX refused a packet from rogue" in devbox.link("rogue").get("reason", ""), "the refusal")
    peer.communicate(b"x" * 2_000_000, timeout=30)
    round_trip(box, devbox)
    assert devbox.broker_pid() == pid


def test_unlinking_ends_the_gateway_and_the_far_side_cannot_come_back(box, devbox, linked):
    devbox.ax("unlink", "laptop")
    until(lambda: "has been ended" in box.link("devbox").get("reason", ""), "the reason")
    assert devbox.json("links") == []
    assert "connected" in box.ax("link", "devbox")
    follow(devbox, box.ax("unlink", "devbox"))
    until(lambda: not box.ax_processes("_gateway") and not devbox.processes("--accept"), "end of the gateways")


def test_the_side_that_accepts_can_narrow_what_it_shares(box, devbox, linked):
    assert devbox.ax("link", "laptop", "--share", "reviewer") == "laptop: connected; we share reviewer.\n"
    devbox.reboot()
    round_trip(box, devbox)
    assert "shares no agent" in box.refusal("send", "user@devbox", "hello")


@pytest.mark.parametrize("words", ["link devbox", "link --accept x", "unlink devbox", "hub init"])
def test_an_agents_shell_may_not_link(box, web, words):
    (folder,) = box.state.glob("launches/*")
    assert "only the person" in box.refusal(*words.split(), env={"AX_LAUNCH": str(folder)})


def test_with_no_link_no_gateway_runs_and_nothing_of_links_is_loaded(box):
    log = box.root / "imports"
    with log.open("w") as errors:
        command = [sys.executable, "-X", "importtime", "-m", "agent_exchange"]
        broker = subprocess.Popen([*command, "_broker", box.state], env=box.env, stderr=errors)
        until(box.broker_pid, "start of the broker")
        for words in ("send user hello", "agents", "log"):
            subprocess.run([*command, *shlex.split(words)], env=box.env, stderr=errors, stdout=errors, check=True)
    assert box.ax_processes("_gateway") == []
    box.ax("broker", "stop")
    broker.wait(30)
    loaded = log.read_text() + (box.state / "broker.log").read_text()
    assert ("_broker.mail.sending" in loaded, "Traceback" in loaded) == (True, False)
    assert re.findall(r"\S*(?:_broker\.links|_gateway|envelopes|crossing_rules|_cli\.machines|nats)\b\S*", loaded) == []


def test_less_can_be_shared_while_the_other_machine_is_away(box, sshd):
    sshd.admit(box, "devbox")
    box.ax("link", "devbox")
    sshd.kill()
    box.refusal("link", "devbox", "--share", "")
    assert box.link("devbox")["shared"] == []
