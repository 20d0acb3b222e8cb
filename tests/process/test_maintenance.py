"""A mailbox that is moved, overwritten or damaged, and `ax backup`, `ax restore` and `ax repair`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_exchange._mailbox.maintenance import find_damage, rebuild
from agent_exchange._protocol.errors import AxError
from tests.rig.mcp_client import McpClient

PAGE = 4096


def texts(box):
    return [entry["text"] for entry in box.call("log", limit=1000) if entry["sender"] != "ax"]


def deliver(box, agent, text):
    message = box.send("web", text)
    assert agent.wake()["text"] == text
    agent.call("ack_message", message_id=message)
    return message


def zero_page(box, number):
    with open(box.state / "mailbox.db", "r+b") as file:
        file.seek((number - 1) * PAGE)
        file.write(bytes(PAGE))


def move(box):
    (box.state / "mailbox.db").rename(box.root / "moved.db")


def remove(box):
    (box.state / "mailbox.db").unlink()


def remove_with_its_log(box):
    for path in box.state.glob("mailbox.db*"):
        path.unlink()


def remove_its_log(box):
    (box.state / "mailbox.db-wal").unlink()


def replace(box):
    (box.root / "backup.db").rename(box.state / "mailbox.db")


@pytest.mark.parametrize("displace", [move, remove, remove_with_its_log, remove_its_log, replace])
def test_no_send_is_confirmed_to_a_displaced_mailbox_and_a_repair_loses_nothing(box, web, displace):
    deliver(box, web, "in the backup")
    box.ax("backup", "backup.db")
    deliver(box, web, "after the backup")
    displace(box)
    with pytest.raises(AxError, match="ax repair"):
        web.send("user", "never confirmed")
    box.stop_broker()
    assert "ax repair" in box.refusal("send", "web", "nor this")
    box.ax("repair")
    deliver(box, web, "after the repair")
    assert (texts(box), web.wakes.empty()) == (["in the backup", "after the backup", "after the repair"], True)


@pytest.mark.parametrize("contents", ["a backup", "garbage", "nothing"])
def test_no_send_is_confirmed_to_an_overwritten_mailbox_and_no_task_runs_again(box, web, contents):
    box.ax("policy", "web", "hold")
    box.send("web", "waiting at the backup")
    box.ax("backup", "backup.db")
    box.ax("policy", "web", "accept")
    web.call("ack_message", message_id=web.wake()["message_id"])
    written = {"a backup": (box.root / "backup.db").read_bytes(), "garbage": b"junk" * 50_000, "nothing": b""}[contents]
    (box.state / "mailbox.db").write_bytes(written)
    assert "ax repair" in box.refusal("send", "web", "never confirmed")
    box.stop_broker()
    assert (box.state / "mailbox.db").read_bytes() == written
    box.ax("repair")
    box.ax("policy", "web", "accept")
    deliver(box, web, "after the repair")
    assert ("never confirmed" in texts(box), web.wakes.empty()) == (False, True)


def test_agents_carry_on_in_an_empty_mailbox_if_the_person_wants_one(box, web):
    deliver(box, web, "unwanted")
    remove(box)
    advice = box.refusal("agents")
    box.ax("broker", "stop")
    os.unlink(advice.rpartition("remove ")[2].strip().removesuffix("."))
    deliver(box, web, "afresh")
    assert texts(box) == ["afresh"]


def test_a_restore_loses_no_newer_mail_and_repeats_no_task(box, web):
    box.ax("policy", "web", "hold")
    box.send("web", "waiting at the backup")
    box.ax("attach", "-name", "old")
    assert box.json("backup", "backup.db")["messages"] == 1
    box.ax("policy", "web", "accept")
    web.call("ack_message", message_id=web.wake()["message_id"])
    box.ax("forget", "old")
    box.ax("attach", "-name", "later")
    waiting = box.send("later", "newer than the backup")
    assert box.json("restore", "backup.db")["held"] == []
    deliver(box, web, "after the restore")
    assert texts(box) == ["waiting at the backup", "newer than the backup", "after the restore"]
    assert [agent["name"] for agent in box.json("agents")] == ["later", "old", "web"]
    assert McpClient.attach(box, "later").wake()["message_id"] == waiting
    assert (len(box.call("log", search="backup")), web.wakes.empty()) == (2, True)


@pytest.mark.parametrize("release", ["resolve", "repair"])
def test_mail_that_only_a_backup_knows_is_held_until_the_person_releases_it(box, release):
    box.ax("attach", "-name", "web")
    message = box.send("web", "may have run since")
    box.ax("backup", "backup.db")
    box.stop_broker()
    remove_with_its_log(box)
    assert message in box.ax("restore", "backup.db")
    web = McpClient.ready(box, "web")
    deliver(box, web, "passes it")
    assert f"ax resolve {message} retry" in box.track(message)["reason"]
    box.ax(*{"resolve": ["resolve", message, "retry"], "repair": ["repair", "--deliver"]}[release])
    assert web.wake()["message_id"] == message


def test_a_backup_is_one_private_file_and_replaces_only_a_backup(box, web):
    (box.root / "notes.txt").write_text("mine")
    for wrong in ("notes.txt", str(box.state / "mailbox.db"), ".", "no/such/folder.db"):
        assert "Choose another file" in box.refusal("backup", wrong)
    for wrong in ("notes.txt", "missing.db", "."):
        assert "ax backup" in box.refusal("restore", wrong)
    for _ in range(2):
        box.ax("backup", "it's a ?#%.db", umask=0)
    assert [(path.name, path.stat().st_mode & 0o777) for path in box.root.glob("*it's*")] == [("it's a ?#%.db", 0o600)]
    assert (box.root / "notes.txt").read_text() == "mine"
    box.ax("restore", "it's a ?#%.db")


@pytest.mark.parametrize("words", [["backup", "file.db"], ["restore", "file.db"], ["repair"]], ids=" ".join)
def test_they_are_refused_in_an_agents_shell(box, web, words):
    assert "only the person" in box.refusal(*words, env={"AX_LAUNCH": str(next(box.state.glob("launches/*")))})


@pytest.fixture
def stored(box):
    """A stopped mailbox with three messages. Returns a way to put it back as it was."""
    box.ax("attach", "-name", "web")
    for number in range(3):
        box.send("web", f"heron {number}")
    box.call("log", search="heron")
    box.stop_broker()
    whole = (box.state / "mailbox.db").read_bytes()

    def reset():
        box.stop_broker()
        for path in box.state.glob("*mailbox.db*"):
            path.unlink()
        (box.state / "mailbox.db").write_bytes(whole)

    return reset


def test_a_zeroed_page_anywhere_is_found_and_repaired(box, stored):
    pages = {"the list of tables": 1} | dict(box.sql("SELECT name, rootpage FROM sqlite_master WHERE rootpage"))
    assert len(pages) > 30
    for name, page in pages.items():
        stored()
        zero_page(box, page)
        damaged = (box.state / "mailbox.db").read_bytes()
        assert "ax repair" in find_damage(box.state / "mailbox.db").message, name
        (kept,) = map(Path, rebuild(box.state / "mailbox.db").kept)
        assert (kept.read_bytes() == damaged, find_damage(box.state / "mailbox.db")) == (True, None), name
        found = box.sql(
            "SELECT name, status, text FROM messages JOIN deliveries USING (seq)"
            " JOIN agents a ON a.id = recipient JOIN texts ON message = seq"
        )
        if name == "texts":
            assert len(box.call("log", statuses=["abandoned"])) == 3
        else:
            assert found == [("web", "queued", f"heron {number}") for number in range(3)], name


@pytest.mark.parametrize("name", ["messages", "search_data"])
def test_the_doctor_finds_damage_and_its_remedy_works(box, stored, name):
    zero_page(box, box.sql(f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")[0][0])
    verdict = box.run("doctor")
    assert (verdict.returncode, "ax repair" in verdict.stdout) == (1, True)
    assert "ax repair" in box.refusal("backup", "backup.db")
    box.ax("repair")
    box.ax("doctor")
    assert len(box.call("log", search="heron")) == 3
    assert McpClient.attach(box, "web").wake()["text"] == "heron 0"


def test_a_repair_saves_the_rows_around_a_damaged_page_and_a_backup_fills_the_gap(box):
    for number in range(60):
        box.send("user", f"heron {number} " + "x" * 900)
    box.ax("backup", "backup.db")
    box.stop_broker()
    data = (box.state / "mailbox.db").read_bytes()
    zero_page(box, data.index(b"heron 30 xxx") // PAGE + 1)
    assert 1 <= len(lost := box.json("repair")["lost_texts"]) <= 4
    (notice,) = [entry["text"] for entry in box.call("log", limit=1000) if entry["sender"] == "ax"]
    assert all(f"{message} to user is abandoned: its text was lost" in notice for message in lost)
    box.ax("restore", "backup.db")
    assert [text.split()[1] for text in texts(box)] == [str(number) for number in range(60)]


def test_the_remedy_for_a_read_only_mailbox_works(box):
    """Root may write anything, so the commands then run as another user of a namespace."""
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if as_user and (not shutil.which("unshare") or subprocess.run([*as_user, "true"]).returncode):
        pytest.skip("needs a user other than root")
    box.executable = str(box.program("as-user", f'#!/bin/sh\nexec {" ".join(as_user)} {box.executable} "$@"\n'))
    box.ax("send", "user", "before")
    box.stop_broker()
    (box.state / "mailbox.db").chmod(0o400)
    assert "chmod 600" in box.refusal("send", "user", "refused")
    (box.state / "mailbox.db").chmod(0o600)
    box.ax("broker", "stop")
    box.ax("send", "user", "after")
    assert texts(box) == ["before", "after"]
