"""Machines on real NATS servers, which `ax hub` has set up."""

import asyncio
import json
import re
import shutil
import subprocess
import textwrap
import time
import tomllib
from contextlib import suppress

import nats
import pytest

from agent_exchange._gateway.hub_joining import check_stream
from agent_exchange._gateway.hub_pieces import Pieces, cut
from agent_exchange._protocol.errors import AxError
from tests.conftest import needs
from tests.rig.hub import Hub
from tests.rig.mcp_client import McpClient
from tests.rig.nats_operator import NatsOperator
from tests.rig.sandbox import find_program, free_port, is_listening
from tests.rig.terminal import until

from .test_direct_link import follow, round_trip


@pytest.fixture
def hub(more_boxes):
    needs("nats-server", "openssl")
    return Hub(more_boxes())


@pytest.fixture
def devbox(box, hub, more_boxes):
    hub.join(devbox := more_boxes(), "devbox", "reviewer,user")
    hub.join(box, "laptop")
    return devbox


def texts(box):
    return [entry["text"] for entry in box.call("log") if entry["recipient"] == "user"]


def test_two_machines_talk_and_no_secret_is_left_around(box, hub, devbox):
    McpClient.ready(devbox, "private")
    assert round_trip(box, devbox)["sender"] == "user@laptop"
    assert [agent["name"] for agent in box.json("agents")] == ["reviewer@devbox"]
    assert box.ax("links").startswith("devbox: connected; through the hub;")
    password = tomllib.loads((box.state / "links/hub.toml").read_text())["password"]
    holders = box.files_holding(password)
    assert holders == [box.state / "links/hub.toml"]
    assert not any(password in line for line in box.command_lines() + hub.box.command_lines())
    written = [
        path for path in (*hub.folder.rglob("*"), *holders) if path.suffix in (".conf", ".toml", ".key", ".json")
    ]
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}


def test_machines_that_are_never_there_together_talk(box, hub, devbox):
    devbox.reboot()
    question = box.send("user@devbox", "asked alone", awaited=True)
    until(lambda: hub.stream("laptop").state.messages, "the hub's copy")
    box.reboot()
    until(lambda: texts(devbox) == ["asked alone"], "arrival")
    devbox.ax("reply", question, "answered alone")
    until(
        lambda: devbox.sql("SELECT sent = exported FROM machines WHERE name = 'laptop'") == [(1,)], "the reply's start"
    )
    before = hub.stream("laptop").state.last_seq
    devbox.send("user@laptop", "to be sure that the hub has all before this")
    until(lambda: hub.stream("laptop").state.last_seq > before, "the hub's copy")
    devbox.reboot()
    assert box.ax("wait", question, "--timeout", "30") == "answered alone\n"
    assert box.link("devbox")["connected"] is False


def test_a_machine_that_falls_silent_is_away_within_30_seconds(box, devbox):
    box.reach_link("devbox")
    (gateway,) = devbox.ax_processes("_gateway")
    gateway.suspend()
    box.reach_link("devbox", connected=False, timeout=30)
    devbox.reach_link("laptop", connected=False, timeout=5)
    message = box.send("user@devbox", "after its sleep")
    gateway.resume()
    until(lambda: devbox.call("log", message_id=message), "arrival")
    box.reach_link("devbox")


def test_removing_and_adding_a_machine_loses_no_mail(box, hub, devbox):
    assert "servers have taken the change" in hub.box.ax("hub", "remove", "devbox")
    until(lambda: "refuses this machine's credentials" in devbox.link("laptop").get("reason", ""), "the reason")
    box.send("user@devbox", "to it"), devbox.send("user@laptop", "from it")
    hub.join(devbox, "devbox")
    until(lambda: (texts(devbox), texts(box)) == (["to it"], ["from it"]), "arrival")


def test_a_hub_that_loses_its_store_mends_itself(box, hub, devbox):
    devbox.reboot()
    box.send("user@devbox", "in the hub when it was wiped")
    until(lambda: hub.stream("laptop").state.messages, "the hub's copy")
    hub.wipe()
    until(lambda: texts(devbox) == ["in the hub when it was wiped"], "arrival")


def test_the_servers_permissions_keep_a_machine_to_its_own_name(box, hub, devbox):
    hub.add("ci")
    mail = {"kind": "mail", "id": "msg_" + "0" * 16, "sender": "user", "target": "user", "text": "forged", "ttl": 99}
    numbers = dict.fromkeys(("imported", "confirmed", "previous"), 0) | {"envelopes": [[2**52, 0, mail]]}
    (identity,) = box.sql("SELECT mailbox FROM identity")[0]
    parcel = json.dumps({"kind": "parcel", "version": 2, "mailbox": identity, "to": None, **numbers}).encode()
    refusals = []

    async def note(error):
        refusals.append(str(error))

    async def misbehave():
        async with hub.signed_in("ci", error_cb=note) as ci:
            for subject in ("ax.mail.devbox.laptop", "ax.live._all.laptop", "$JS.API.CONSUMER.MSG.NEXT.AX.devbox"):
                await ci.publish(subject, parcel)
            for subject in ("ax.mail.devbox.*", "_INBOX.devbox.>"):
                await ci.subscribe(subject)
            await ci.publish("$JS.API.STREAM.PURGE.AX")
            async with asyncio.timeout(30):
                while len(refusals) < 6:
                    await asyncio.sleep(0.05)
            assert ["permissions violation" in one for one in refusals] == [True] * 6
            # The server itself may publish anywhere: to a pull's reply address, or for a push consumer.
            jetstream, own = ci.jetstream(timeout=1), {"name": "ci", "durable_name": "ci"}
            with suppress(nats.errors.Error):
                await jetstream.add_consumer(
                    "AX", **own, filter_subject="ax.mail.ci.*", deliver_subject="ax.mail.devbox.laptop"
                )
            with suppress(nats.errors.Error):
                await jetstream.add_consumer("AX", **own, filter_subject="ax.mail.ci.*")
            for target in ("ax.mail.devbox.laptop", "ax.live._all.laptop"):
                await jetstream.publish("ax.mail.ci.ci", parcel)
                await ci.publish("$JS.API.CONSUMER.MSG.NEXT.AX.ci", b"1", reply=target)
            await ci.publish("$JS.API.STREAM.INFO.AX", reply="ax.mail.devbox.phantom")
            await asyncio.sleep(1)

    asyncio.run(misbehave())
    box.send("user@devbox", "genuine")
    until(lambda: texts(devbox), "arrival")
    assert texts(devbox) == ["genuine"]
    assert devbox.link("phantom") == {}


def make_stream(hub, **settings):
    """As another machine could. Returns what the server made of it."""

    async def make():
        async with hub.signed_in("ci") as ci:
            config = {"name": "AX", "subjects": ["ax.mail.*.*"], "retention": "workqueue"} | settings
            return json.loads((await ci.request("$JS.API.STREAM.CREATE.AX", json.dumps(config).encode(), 5)).data)

    hub.add("ci")
    return asyncio.run(make())["config"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("republish", {"src": ">", "dest": "_INBOX.ci.>"}),
        ("subjects", ["ax.mail.*.*", "ax.live.>"]),
        ("retention", "limits"),
        ("allow_rollup_hdrs", True),
        ("allow_msg_schedules", True),
        ("subject_delete_marker_ttl", 10**10),  # which nats-py does not know
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_a_stream_with_a_setting_that_is_not_known_to_be_safe_is_not_used(box, hub, name, value):
    if name not in make_stream(hub, **{name: value}):
        pytest.skip(f"this nats-server is too old for {name}")
    said = box.refusal("link", "--hub", hub.add("laptop"), "--share", "all")
    assert (name in said, "delete it" in said, box.json("links")) == (True, True, [])


def test_a_stream_with_other_limits_is_used(box, hub):
    make_stream(hub, description="ours", max_bytes=1 << 24, max_age=10**15, storage="memory", deny_purge=True)
    assert "Linked" in box.run("link", "--hub", hub.add("laptop"), "--share", "all").stderr


def test_a_setting_of_a_later_server_is_accepted_only_while_it_is_off():
    ours = {"name": "AX", "subjects": ["ax.mail.*.*"], "retention": "workqueue"}
    check_stream(ours | {"allow_novelty": False})
    with pytest.raises(AxError, match="allow_novelty"):
        check_stream(ours | {"allow_novelty": True})


def test_the_first_link_says_what_is_wrong(box, hub, more_boxes):
    def refusal(text):
        (box.root / "try.toml").write_text(text)
        said = box.refusal("link", "--hub", "try.toml", "--share", "all")
        assert password not in said and box.json("links") == []
        return said

    good = hub.add("laptop").read_text()
    password = tomllib.loads(good)["password"]
    other = Hub(more_boxes())
    assert "refuses this machine's credentials" in refusal(good.replace(password, password[::-1]))
    assert "cannot prove that it is the hub" in refusal(good.replace(str(hub.ports[0]), str(other.ports[0]), 1))
    assert "does not permit" in refusal(good.replace('machine = "laptop"', 'machine = "devbox"'))
    assert "is not a hub file" in refusal(good.replace("tls://", f"tls://laptop:{password}@"))
    assert "is not a hub file" in refusal(good.replace("password", "pasword"))
    assert "is not a hub file" in refusal(re.sub("certificate = .*", 'certificate = "none"', good))
    hub.kill()
    assert "Cannot reach the hub" in refusal(good)


def test_a_hub_from_the_last_release_gets_its_new_permissions_by_the_advice(box, hub):
    words = "link", "--hub", str(hub.add("laptop")), "--share", "all"
    hub.kill()
    users = hub.folder / "users.conf"
    users.write_text(users.read_text().replace('"$JS.API.CONSUMER.INFO.AX.laptop", ', ""))
    hub.start()
    follow(hub.box, box.refusal(*words), -1)
    box.ax(*words)


def holds_no_name(box):
    return "Another machine holds the name laptop" in box.link("devbox").get("reason", "")


def test_only_one_machine_holds_a_name(box, hub, devbox, more_boxes):
    new, words = more_boxes(), ("link", "--hub", str(hub.add("laptop")), "--share", "all")
    assert "Another machine holds the name laptop" in new.refusal(*words)
    box.reach_link("devbox")
    box.ax("backup", "backup.db")
    new.ax("restore", str(box.root / "backup.db"))
    assert "Another machine holds the name laptop" in new.refusal(*words)
    box.reboot()
    new.ax(*words)
    question = new.send("user@devbox", "asked on the new one", awaited=True)
    until(lambda: texts(devbox), "arrival")
    new.reboot()
    devbox.ax("reply", question, "for the new one")
    until(lambda: holds_no_name(box), "the reason")
    assert re.search("problem +link devbox", box.run("doctor").stdout)
    assert (new.ax("wait", question, "--timeout", "30"), texts(box)) == ("for the new one\n", [])


def test_a_copy_of_the_whole_state_folder_stays_off_the_hub(box, devbox, more_boxes):
    box.reach_link("devbox")
    shutil.copytree(box.state, (copy := more_boxes()).state, ignore=shutil.ignore_patterns("*.sock"))
    until(lambda: holds_no_name(copy), "the reason")
    box.reboot(), copy.reboot()
    until(lambda: holds_no_name(copy), "the reason, while the original is off")
    box.reach_link("devbox")


def test_members_go_back_to_the_hub_when_their_direct_link_ends(box, devbox):
    box.ax("link", "devbox", "--via", devbox.as_command(), "--as", "laptop")
    box.ax("unlink", "devbox"), devbox.ax("unlink", "laptop")
    box.send("user@devbox", "there"), devbox.send("user@laptop", "back")
    until(lambda: (texts(devbox), texts(box)) == (["there"], ["back"]), "arrival")


def with_storage(size):
    return lambda settings: settings.replace("jetstream {", f"max_payload: 16KB\njetstream {{ max_file_store: {size},")


def test_a_small_hub_carries_large_mail(box, more_boxes):
    needs("nats-server", "openssl")
    hub, text = Hub(more_boxes(), change=with_storage("20MB")), "é" * 30_000
    hub.join(devbox := more_boxes(), "devbox"), hub.join(box, "laptop")
    message = box.send("user@devbox", text)
    until(lambda: texts(devbox), "arrival")
    assert devbox.call("get", message_id=message)["text"] == text
    full = Hub(more_boxes(), change=with_storage("1MB"))
    assert "raise `max_file_store`" in box.refusal("link", "--hub", full.add("laptop"))


def test_a_packet_is_dropped_if_one_of_its_pieces_is_lost():
    pieces, (first, second, *rest) = Pieces(), cut(b"{0123456789}", 4)
    assert not any(pieces.join("a", piece) for piece in (first, *rest))
    assert [pieces.join("a", piece) for piece in (first, first, second, *rest)][-1] == b"{0123456789}"


def test_a_pasted_certificate_may_be_indented(box, hub):
    text = (file := hub.add("laptop")).read_text()
    pasted = textwrap.indent(tomllib.loads(text)["certificate"], "    ")
    file.write_text(re.sub("certificate = .*", f"certificate = '''\n{pasted}'''", text))
    box.ax("link", "--hub", str(file), "--share", "all")
    assert (box.state / "links/hub.toml").read_text() == text


def start_service(host, port, users):
    (host.root / "theirs.conf").write_text(f"listen: 127.0.0.1:{port}\njetstream {{ store_dir: store }}\n{users}\n")
    subprocess.Popen([find_program("nats-server"), "-c", "theirs.conf"], cwd=host.root, env=host.env)
    until(lambda: is_listening("127.0.0.1", port), "start of the server")


@pytest.mark.parametrize("kind", ["own users", "token"])
def test_an_existing_service_works(box, more_boxes, kind):
    needs("nats-server")
    operator, devbox, port = more_boxes(), more_boxes(), free_port()
    operator.ax("hub", "init", f"nats://127.0.0.1:{port}", "--existing", "--dir", "ours")
    files = {name: operator.json("hub", "add", name, "--dir", "ours")["file"] for name in ("laptop", "devbox")}
    users = "include ours/users.conf\naccounts { AGENTS { jetstream: enabled, users: $AX_USERS } }"
    if kind == "token":
        users = "authorization { token: made-up }"
        for name, file in files.items():  # as Notepad would save it
            with open(file, "w", encoding="utf-8-sig", newline="\r\n") as saved:
                saved.write(f'machine = "{name}"\nservers = ["nats://127.0.0.1:{port}"]\ntoken = "made-up"\n')
    start_service(operator, port, users)
    for side, name in ((box, "laptop"), (devbox, "devbox")):
        side.ax("link", "--hub", files[name], "--share", "all")
    round_trip(box, devbox)


def test_a_creds_file_signs_in_and_mistakes_in_it_are_named(box, more_boxes):
    needs("nats-server")
    operator, devbox, port = NatsOperator(), more_boxes(), free_port()
    start_service(more_boxes(), port, operator.server_settings())

    def link(machine, credentials):
        settings = f"machine = '{machine}'\nservers = ['nats://127.0.0.1:{port}']\ncredentials = '''{credentials}'''\n"
        (file := box.root / f"{machine}.toml").write_text(settings, newline="\r\n")
        return "link", "--hub", str(file), "--share", "all"

    good = operator.new_credentials()
    for wrong in ("~/laptop.creds", *good.split("\n\n"), good.replace("\nSUA", "\nSU")):
        assert "whole text of a .creds file, not its path" in box.refusal(*link("laptop", wrong))
    assert "Ask whoever runs" in box.refusal(*link("laptop", NatsOperator().new_credentials()))
    box.ax(*link("laptop", good))
    devbox.ax(*link("devbox", textwrap.indent(operator.new_credentials(), "    ")))
    round_trip(box, devbox)


def test_leaving_the_hub_removes_its_credentials_and_its_gateway(box, devbox):
    box.ax("unlink", "--hub")
    until(lambda: not box.ax_processes("_gateway"), "end of the gateway")
    devbox.reach_link("laptop", connected=False, timeout=10)
    assert (box.json("links"), (box.state / "links/hub.toml").exists()) == ([], False)


@pytest.mark.parametrize(
    ("words", "cause", "code"),
    [
        ("init a b", "three or more", 2),
        ("init a a a", "named twice", 2),
        ("init me:secret@a", "with no password", 2),
        ('init a"b', "HOST or HOST:PORT", 2),
        ("add laptop", "Run `ax hub init`", 1),
        ("init --dir .", "is not an empty folder", 1),
    ],
)
def test_mistakes_are_named(box, words, cause, code):
    assert cause in box.refusal("hub", *words.split(), code=code)


def test_mail_runs_out_inside_the_hub_while_its_sender_is_away(box, hub, devbox):
    devbox.reboot()
    box.send("user@devbox", "too late", ttl_seconds=3), box.send("user@devbox", "in time")
    until(lambda: box.sql("SELECT sent = exported FROM machines WHERE name = 'devbox'") == [(1,)], "their start")
    time.sleep(0.5)  # for the hub to take them
    box.reboot()
    time.sleep(3)
    reader = devbox.call("receive")
    assert (reader["text"], devbox.call("log")[0]["status"]) == ("in time", "expired")


def test_what_is_shared_changes_without_the_file(box, devbox):
    follow(devbox, devbox.refusal("link", "laptop", "--share", "user", code=2).replace("ADDRESSES", "reviewer"))
    until(lambda: box.run("send", "user@devbox", "hello").returncode, "the new roster")
