"""The broker as a process: its start and end, bad frames, bad disks, and its files."""

import json
import os
import resource
import signal
import socket
import sqlite3
import stat
import time
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

import psutil
import pytest

from agent_exchange._broker.server import peer_of
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import MAX_FRAME_BYTES
from agent_exchange._system.home import Home
from agent_exchange._system.release import VERSION
from tests.rig import stand_in
from tests.rig.installation import Installation
from tests.rig.mcp_client import McpClient
from tests.rig.processes import for_each
from tests.rig.sandbox import Sandbox
from tests.rig.terminal import until

HELLO = b'{"op":"hello","version":"%s"}\n' % VERSION.encode()


def dial(box):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(20)
    connection.connect(str(Home.at(box.state).socket))
    return connection


def round_trip(box, agent):
    message = box.send("web", "still there?")
    assert agent.wake()["message_id"] == message
    agent.call("ack_message", message_id=message)


def test_twenty_clients_at_once_get_one_broker(box):
    clients = [box.start("send", "user", f"number {number}") for number in range(20)]
    assert [(client.communicate()[1], client.returncode) for client in clients] == [(b"", 0)] * 20
    until(lambda: len(box.ax_processes("_broker")) == 1, "single broker", 10)
    assert (box.state / "broker.log").read_text().count("started") == 1
    assert len(box.call("log")) == 20


def test_an_unused_broker_exits_and_a_stopped_one_comes_back_for_its_agents(box):
    box.configure("[broker]\nidle_seconds = 0.5")
    web = McpClient.ready(box, "web")
    stopped = box.json("broker", "stop")["pid"]
    until(lambda: box.broker_pid() not in (None, stopped), "new broker")
    round_trip(box, web)
    web.close()
    until(lambda: not box.processes(), "exit of the broker")
    assert box.json("broker", "status")["running"] is False


def test_stopped_processes_cost_no_mail_and_no_agent(box, web):
    web.process.send_signal(signal.SIGSTOP)
    message = box.send("web", "while you were stopped")
    box.kill_broker()
    box.reach(message, "uncertain")
    assert box.info("web")["state"] != "offline"
    web.process.send_signal(signal.SIGCONT)
    assert web.wake()["message_id"] == message
    web.call("ack_message", message_id=message)

    os.kill(broker := box.broker_pid(), signal.SIGSTOP)
    with pytest.raises(AxError) as silence:
        web.send("user", "into the silence")
    os.kill(broker, signal.SIGCONT)
    assert silence.value.code == "outcome_unknown"
    web.send("user", "into the silence", **silence.value.details)
    assert (len(box.call("log", search="silence")), web.wakes.empty()) == (1, True)


def test_bad_frames_get_an_error_and_trouble_nobody_else(box, web):
    send = b'{"op":"send","target":"web","client_message_id":"k","text":%s}'
    frames = [b"", b"\0", b"\xff", b"[]", b'{"op":7}', b'{"op":"about","x":' + b"[" * 200_000, send % b'"\\ud800"']
    frames += [send % b"null", send % b'"a\\u0000"', send % b'"\xc3"', b'{"op":"send"']
    with dial(box) as connection, connection.makefile("rb") as answers:
        connection.sendall(HELLO + b"\n".join(frames) + b"\n")
        assert [("error" in json.loads(answers.readline())) for _ in range(len(frames) + 1)] == [False] + [True] * 11
    with dial(box) as half_written:
        half_written.sendall(HELLO + send % b'"whole but for its newline"')
    with dial(box) as endless:
        with suppress(ConnectionError):
            endless.sendall(b"x" * (MAX_FRAME_BYTES + 1))
        assert b"too_large" in endless.recv(1000)
    with pytest.raises(AxError, match="`message_id` is far too long"):
        box.call("ack", message_id="x" * MAX_FRAME_BYTES)
    assert box.call("log") == []
    round_trip(box, web)


def test_a_client_that_never_reads_costs_little_and_blocks_nobody(box, web):
    box.send("user", "x" * 60_000)
    broker = psutil.Process(box.broker_pid())
    before = broker.memory_info().rss
    with dial(box) as deaf:
        deaf.settimeout(2)
        with pytest.raises(TimeoutError):
            deaf.sendall(HELLO + b'{"op":"log"}\n' * 2_000_000)
        round_trip(box, web)
        assert broker.memory_info().rss - before < 20 << 20


def test_connections_that_come_and_go_leave_no_descriptors(box, web):
    broker = psutil.Process(box.broker_pid())
    before = broker.num_fds()
    for _ in range(200):
        box.call("agents")
    until(lambda: broker.num_fds() <= before, "release of the descriptors", 10)
    descriptors = psutil.Process(web.process.pid).num_fds()
    for _ in range(5):
        box.kill_broker()
        round_trip(box, web)
    assert psutil.Process(web.process.pid).num_fds() <= descriptors + 3


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs a way to limit another process's files")
def test_on_a_full_disk_a_send_fails_whole_and_later_ones_work(box, web):
    limits = resource.prlimit(box.broker_pid(), resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert "cannot use the mailbox" in box.refusal("send", "web", "no room")
    resource.prlimit(box.broker_pid(), resource.RLIMIT_FSIZE, limits)
    assert box.call("log") == []
    round_trip(box, web)


@pytest.mark.parametrize(
    ("offset", "damage", "cause"),
    [
        (0, b"not a database at all", "ax repair"),
        (100, b"\xff" * 400, "ax repair"),
        (18, b"\x03", "Make it writable"),  # the header's mark of a file that may only be read, even by root
        (60, (99).to_bytes(4, "big"), "newer AX"),
    ],
    ids=["garbage", "corrupt", "read-only", "newer"],
)
def test_a_mailbox_that_cannot_be_used_is_named_and_left_untouched(box, offset, damage, cause):
    box.ax("send", "user", "precious")
    box.ax("broker", "stop")
    until(lambda: not box.processes(), "exit of the broker")
    with open(mailbox := box.state / "mailbox.db", "r+b") as file:
        file.seek(offset)
        file.write(damage)
    damaged = mailbox.read_bytes()
    assert cause in (refusal := box.refusal("send", "user", "more"))
    assert str(mailbox) in refusal
    assert mailbox.read_bytes() == damaged


def test_a_version_1_mailbox_opens_whole(box):
    box.configure("[limits]\nretention_days = 1000000")
    with closing(sqlite3.connect(box.state / "mailbox.db")) as mailbox:
        mailbox.executescript(Path(__file__).with_name("mailbox-v1.sql").read_text())
    assert [(agent["name"], agent["harness"], agent["policy"]) for agent in box.json("agents")] == [
        ("api", "claude", "accept"),
        ("tester", "grok", "hold"),
        ("web", "attach", "accept"),
    ]
    entries = [entry for entry in box.call("log") if entry["sender"] != "ax"]
    assert [(entry["text"], entry["status"]) for entry in entries] == [
        ("Review the café's locking 🦊", "acknowledged"),
        ("Line one\r\nline 'two'", "accepted"),
        ("Withdrawn", "abandoned"),
        ("May have been taken", "uncertain"),
        ("Still waiting", "queued"),
    ]
    assert entries[1]["in_reply_to"] == entries[0]["message_id"]
    assert box.events(entries[0]["message_id"]) == ["queued", "offered", "accepted", "fetched", "acknowledged"]
    assert box.call("log", search="lock") == entries[:1]
    assert box.send("web", "Still waiting", client_message_id="kept") == entries[4]["message_id"]
    assert box.json("spawn-status", "tester")["launches_left"] == 7
    assert box.info("api")["workspace"] == "/project"
    assert '"api" is a conversation of claude.' in box.refusal("attach", "-name", "api")
    box.ax("resolve", entries[3]["message_id"], "abandon")
    assert McpClient.attach(box, "web").wake()["text"] == "Still waiting"


def test_an_old_bridge_never_brings_an_old_broker_back(box, web, tmp_path):
    newer = Installation(tmp_path)
    newer.reinstall("99.0.0")
    old, box.executable = box.executable, str(newer.scripts / "ax")
    box.ax("agents")
    box.kill_broker()
    until(box.broker_pid, "a broker that the bridge starts")
    assert (box.json("broker", "status")["version"], "restarted" in box.json("agents")[0]["note"]) == ("99.0.0", True)
    box.executable = old
    assert "Use the `ax` of 99.0.0" in box.refusal("agents")


def test_the_last_good_settings_outlive_the_broker(box):
    box.configure("[limits]\nmessage_bytes = 20")
    web = McpClient.ready(box, "web")
    box.configure("[limits]\nbaklog = 5")
    box.kill_broker()
    web.send("web", "short enough")
    assert web.wake()["text"] == "short enough"
    with pytest.raises(AxError, match="limit of 20"):
        web.send("user", "x" * 21)
    assert "baklog" in box.refusal("agents")
    box.configure("")
    assert box.send("user", "x" * 21)


def test_an_agent_with_200_unread_wakes_is_woken_after_a_restart(box, web):
    round_trip(box, web)
    for number in range(200):
        last = box.send("web", f"unread {number}")
        web.wake()
    box.reach(last, "accepted")
    box.ax("broker", "stop")
    round_trip(box, web)


def test_a_waker_that_was_once_unauthorized_comes_back(box, web):
    box.sql("UPDATE launches SET token_hash = 'wrong ' || token_hash")
    box.kill_broker()
    until(lambda: "not connected" in box.info("web").get("note", ""), "refusal of the waker")
    time.sleep(0.5)  # for several refusals
    box.sql("UPDATE launches SET token_hash = substr(token_hash, 7)")
    round_trip(box, web)


def limit_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


@pytest.mark.parametrize("requests", [b"", HELLO, HELLO + b'{"op":"watch"}\n'], ids=["silent", "idle", "staying"])
def test_at_the_limit_of_open_files_commands_and_mail_go_on(box, requests):
    box.ax("agents", preexec_fn=limit_files)
    web, broker = McpClient.ready(box, "web"), psutil.Process(box.broker_pid())
    with ExitStack() as crowd:
        connections = [crowd.enter_context(dial(box)) for _ in range(400)]
        for connection in connections:
            with suppress(ConnectionError):
                connection.sendall(requests)
        assert [agent["name"] for agent in box.json("agents")] == ["web"]
        round_trip(box, web)
        assert broker.num_fds() < 256
        if b"watch" in requests:
            assert "ulimit -n" in box.refusal("ask", "web", "may I wait too?")
    assert (box.broker_pid(), "Too many open files" in (box.state / "broker.log").read_text()) == (broker.pid, False)


def test_the_broker_answers_while_ps_and_a_fork_hang(tmp_path):
    """As on macOS, where a look at a process runs `ps`."""
    hanging, installation = tmp_path / "hanging", Installation(tmp_path / "env")
    hang = f'    while "_broker" in sys.argv and os.path.exists({str(hanging)!r}):\n        time.sleep(0.1)\n'
    installation.change("_system/process.py", 'HAS_PROC = sys.platform == "linux"', "HAS_PROC = False")
    # A new connection has to wait for the list of all processes, which says whose it is.
    spared = f'        if "-A" in argv and open({str(hanging)!r}).read(): break\n'
    installation.change("_system/process.py", "    env = {", f"{hang}{spared}    env = {{")
    installation.change("_broker/background.py", "    try:\n", f"    import os, sys\n{hang}    try:\n")
    box = Sandbox(installation.scripts)
    try:
        box.configure("[notify]\ncommand = 'true'")
        stand_in.install(box)
        harness, web = box.start("claude", "-name", "api"), McpClient.ready(box, "web")
        stand_in.runs(box, 1)
        web.call("list_agents")
        hanging.touch()
        with dial(box):
            time.sleep(1.5)  # for a tick
            web.send("user", "which raises an alert")
        hanging.write_text("but for the list")
        assert "already running" in box.refusal("claude", "-name", "api")
        round_trip(box, web)
        hanging.unlink()
        harness.kill()  # and nobody reaps it
        until(lambda: box.info("api")["state"] == "offline", "release of the name")
    finally:
        box.close()


def test_a_month_of_sleep_costs_no_mail_and_no_agent(tmp_path):
    slept, installation = tmp_path / "slept", Installation(tmp_path / "env")
    clock = f"time.time = lambda real=time.time: real() + os.path.exists({str(slept)!r}) * 30 * 86_400\n"
    installation.change("_broker/daemon.py", "_JUMP_SECONDS = 5\n", f"_JUMP_SECONDS = 5\n{clock}")
    box = Sandbox(installation.scripts)
    try:
        web = McpClient.ready(box, "web")
        box.ax("policy", "web", "hold")
        message = box.send("web", "sent before the lid closed")
        slept.touch()
        time.sleep(2.5)
        box.ax("policy", "web", "accept")
        assert web.wake()["message_id"] == message
        sent, offered = (datetime.fromisoformat(step["at"]) for step in box.track(message)["events"])
        assert (offered - sent).days == 30
    finally:
        box.close()


def test_a_long_state_folder_with_spaces_works():
    box = Sandbox(state="a folder's long name #1 " * 8)
    try:
        round_trip(box, McpClient.ready(box, "web"))
        box.ax("broker", "stop")
    finally:
        box.close()


def test_everything_is_private_whatever_the_umask(box):
    web = McpClient(box.start("attach", "-name", "web", "--wake", "channel", umask=0))
    web.request("tools/list")
    round_trip(box, web)
    box.run("ask", "web", "-", "--timeout", "0", stdin=b"x" * 70_000, umask=0)
    paths = [box.state, *box.state.rglob("*")]
    assert len(paths) > 12
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []

    (record,) = box.state.glob("launches/*/launch.json")
    token = json.loads(record.read_text())["token"]
    shown = str([web.call("list_agents"), box.command_lines(), for_each(box.processes(), psutil.Process.environ)])
    assert (token in shown, box.files_holding(token)) == (False, [record])


def test_a_state_folder_that_others_can_write_is_refused(box):
    box.state.mkdir()
    box.state.chmod(0o770)
    assert "other users can write" in box.refusal("agents")
    assert list(box.state.iterdir()) == []


def test_a_peer_of_another_user_is_turned_away(tmp_path):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert peer_of(ours) == (os.geteuid(), os.getpid())
    installation = Installation(tmp_path)
    installation.change("_broker/server.py", "return uid, pid", "return uid + 1, pid")
    box = Sandbox(installation.scripts)
    try:
        box.start("_broker", str(box.state)).stdout.read()
        with dial(box) as connection, suppress(ConnectionError):
            connection.sendall(HELLO)
            assert connection.recv(100) == b""
    finally:
        box.close()


def test_an_idle_exchange_writes_nothing(box, web):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in box.state.rglob("*")}

    round_trip(box, web)
    time.sleep(3)  # for the search index and the checkpoint
    before = stamps()
    time.sleep(3)
    assert stamps() == before
