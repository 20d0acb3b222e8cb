"""What a release has stored opens whole: by itself, from a backup, and after damage."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.rig.installation import RELEASES, Installation
from tests.rig.mcp_client import McpClient
from tests.rig.sandbox import Sandbox
from tests.rig.terminal import until

FORMATS = {"0.1.0": 1, "0.2.0": 2, "0.3.0": 3}
WORDING = {"reason", "note"}
# A backup cannot know what became of its waiting mail, so that takes two more steps.
PROGRESS = {"events", "status"}


def records(box, form, last=math.inf):
    """Up to the `last` message. A new broker may add its own, such as the answers that a group has so far."""
    log = [json.loads(line) for line in box.ax("log", "--all", "--json").splitlines()]
    log = [entry for number, entry in enumerate(log) if number < last or entry["sender"] != "ax"]
    found = log + box.json("agents") + box.call("log", search="caf")
    return found + (box.call("pending") if form >= 2 else []) + (box.call("links") if form >= 3 else [])


def fill(box, form):
    """Mail of every status that lasts, for agents of every kind. Returns the ids of what is unfinished."""
    web, editor = McpClient.ready(box, "web"), McpClient.ready(box, "editor", woken=False)
    editor.send("web", "Review the café's locking 🦊")
    web.call("reply", message_id=web.wake()["message_id"], text="Line one\r\nline 'two'")
    editor.call("get_message")
    box.ax("resolve", box.send("editor", "Withdrawn"), "abandon")
    box.reach(box.send("editor", "Too late", ttl_seconds=0.1), "expired")
    web.send("user", "For the person")
    box.ax("attach", "-name", "gone")
    box.send("gone", "For a name that is forgotten")
    box.ax("forget", "gone")
    ids = {"request": box.send("editor", "An open request", awaited=True)}
    editor.call("get_message", message_id=ids["request"])
    if form >= 2:
        for_web, for_editor = box.call("send", target="web,editor", text="Vote", gather=True)["messages"]
        web.call("reply", message_id=web.wake()["message_id"], text="Yes")
        box.reach(for_web["message_id"], "acknowledged")
        editor.call("get_message", message_id=for_editor["message_id"])
        ids["vote"] = for_editor["message_id"]
    box.reach(box.ax("send", "web", "Taken, and unread", "--from", "ci").strip(), "accepted")
    box.ax("policy", "editor", "hold")
    ids["held"] = box.send("editor", "Held by the policy")
    web.close(), editor.close()
    # They are listed as offline a moment before their senders are told.
    until(lambda: not box.sql("SELECT 1 FROM launches"), "end of the agents")
    return ids | {"waiting": box.send("web", "Still waiting", client_message_id="kept")}


def leave_mail_for_another_machine(box, scripts):
    with closing(Sandbox(scripts)) as laptop:
        laptop.ax("link", "devbox", "--via", box.as_command(), "--as", "laptop")
        box.ax("link", "laptop", "--share", "web")
    box.reach_link("laptop", connected=False)
    box.send("user@laptop", "Under way")


@pytest.fixture(scope="module", params=[pytest.param(one, marks=pytest.mark.xdist_group(one)) for one in RELEASES])
def stored(request, source_of, tmp_path_factory):
    """A mailbox as a killed broker of that release has left it, with its log."""
    folder, form = tmp_path_factory.mktemp("stored"), FORMATS[request.param]
    scripts = Installation(folder / "env", source_of(request.param)).scripts
    with closing(Sandbox(scripts)) as box:
        ids = fill(box, form)
        if form >= 3:
            leave_mail_for_another_machine(box, scripts)
        before, count = records(box, form), len(box.call("log"))
        with closing(sqlite3.connect(box.state / "mailbox.db")) as mailbox:
            assert mailbox.execute("PRAGMA user_version").fetchone() == (form,)
            mailbox.execute("VACUUM INTO ?", [str(folder / "backup.db")])
        box.reboot()
        files = [shutil.copy(box.state / name, folder) for name in ("mailbox.db", "mailbox.db-wal")]
    return SimpleNamespace(form=form, ids=ids, records=before, count=count, files=files, backup=folder / "backup.db")


def by_itself(box, stored):
    for file in stored.files:
        shutil.copy(file, box.state)


def restored(box, stored):
    box.ax("restore", stored.backup, "--deliver")


def repaired(box, stored):
    (box.state / "mailbox.db").write_bytes(bytes(100) + stored.backup.read_bytes()[100:])
    assert "ax repair" in box.refusal("agents")
    box.ax("repair")


@pytest.mark.parametrize("bring_back", [by_itself, restored, repaired])
def test_a_mailbox_opens_whole_and_its_work_goes_on(box, stored, bring_back):
    box.state.mkdir(0o700)
    bring_back(box, stored)
    ignored = WORDING | (PROGRESS if bring_back is restored else set())
    for old, new in zip(stored.records, records(box, stored.form, stored.count), strict=True):
        assert {key: new.get(key) for key in old.keys() - ignored} == {key: old[key] for key in old.keys() - ignored}
    assert (box.sql("PRAGMA foreign_key_check"), box.sql("PRAGMA integrity_check")) == ([], [("ok",)])

    ids = stored.ids
    assert box.send("web", "Still waiting", client_message_id="kept") == ids["waiting"]
    web, editor = McpClient.attach(box, "web"), McpClient.ready(box, "editor", woken=False)
    while (letter := web.wake())["message_id"] != ids["waiting"]:
        web.call("ack_message", message_id=letter["message_id"])
    assert "text" not in editor.call("get_message", message_id=ids["held"])
    box.call("policy", name="editor", policy="accept")
    assert editor.call("get_message", message_id=ids["held"])["text"] == "Held by the policy"

    assert ids["request"] in [request["message_id"] for request in box.call("pending")]
    editor.call("reply", message_id=ids["request"], text="Its answer")
    if stored.form >= 2:
        editor.call("reply", message_id=ids["vote"], text="No")
        added = [entry["message_id"] for entry in box.call("log")[stored.count :] if entry["sender"] == "ax"]
        answers = [one for message in added for one in box.call("get", message_id=message).get("answers", ())]
        assert [(one["target"], one["text"]) for one in answers] == [("web", "Yes"), ("editor", "No")]
    assert box.call("pending") == []
