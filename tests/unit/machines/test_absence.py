"""A machine is away, or has lost something. Mail waits, no reason claims more than is known, and nothing runs twice."""

import shutil
from unittest import mock

import pytest

from agent_exchange._mailbox.maintenance import back_up, rebuild
from tests.rig.wire import Switchboard, Wire, identity


def test_mail_waits_for_the_link_and_says_so(wire, laptop, lead, reviewer):
    wire.cut()
    sent = lead.call("send", target="reviewer@devbox", text="later")
    assert sent["note"].startswith("devbox is away, so mail waits")
    (link,) = laptop.person.call("links")
    assert (link["connected"], link["waiting"], link["reason"]) == (False, 1, sent["note"])
    laptop.restart()
    wire.connect()
    assert reviewer.offered() == [sent["message_id"]]


@pytest.mark.parametrize("how", ["cut", "silent", "restarted"])
def test_stale_presence_is_never_shown_as_current(wire, laptop, how):
    assert laptop.info("reviewer@devbox")["state"] == "idle"
    {"cut": wire.cut, "silent": lambda: laptop.wait(29), "restarted": laptop.restart}[how]()
    info = laptop.info("reviewer@devbox")
    assert (info["state"], info["ready"], info["stale"], "is away" in info["note"]) == ("offline", False, True, True)


def test_an_unknown_name_is_refused_by_a_notice_once_the_link_is_back(wire, laptop, lead):
    wire.cut()
    message = lead.send("nobody@devbox", expect_reply=True)
    wire.connect()
    assert laptop.notices("lead") == [
        f"Your message {message} to nobody@devbox is refused: "
        "On devbox: no agent named nobody is shared. See `ax agents`."
    ]
    assert [agent["name"] for agent in laptop.person.call("agents")["agents"]] == ["lead", "reviewer@devbox"]


def test_a_name_that_only_the_far_side_knows_is_found_there(wire, laptop, devbox, lead):
    wire.cut()
    api, message = devbox.launch("shop/api"), lead.send("api@devbox", expect_reply=True)
    wire.connect()
    api.reply(message)
    wire.settle()
    assert (lead.read()["sender"], laptop.person.call("pending")) == ("shop/api@devbox", [])


def test_mail_that_never_left_is_cancelled_or_expires_here(wire, laptop, devbox, lead, reviewer):
    wire.cut()
    cancelled, expiring = lead.send("reviewer@devbox"), lead.send("reviewer@devbox", ttl_seconds=5)
    lead.call("cancel", message_id=cancelled)
    wire.wait(6)
    assert "never left this machine" in laptop.notices("lead")[0]
    wire.connect()
    assert devbox.person.call("log") == []
    laptop.person.call("resolve", message_id=expiring, action="retry")
    wire.settle()
    assert (reviewer.offered(), laptop.status(expiring)) == ([expiring], "offered")


@pytest.mark.parametrize("has_arrived", [False, True])
def test_mail_that_may_have_arrived_is_not_called_expired(wire, laptop, lead, reviewer, has_arrived):
    message = lead.send("reviewer@devbox", ttl_seconds=5, expect_reply=True)
    wire.carry("laptop") if has_arrived else wire.ends["laptop"].collect()
    wire.cut()
    wire.wait(6)
    assert "It may have arrived" in laptop.notices("lead")[0]
    assert (laptop.status(message), laptop.person.call("pending")) == ("queued", [])
    wire.connect()
    assert (laptop.status(message), len(reviewer.offered())) == (("offered", 1) if has_arrived else ("expired", 0))


def test_time_to_live_does_not_depend_on_the_clocks(wire, laptop, devbox, lead):
    devbox.enroll("slow")
    laptop.enroll("slow")
    wire.settle()
    ours, theirs = lead.send("slow@devbox", ttl_seconds=100), devbox.person.send("slow@laptop", ttl_seconds=100)
    wire.wait(95)
    assert (laptop.status(ours), devbox.status(theirs)) == ("queued", "queued")
    wire.wait(10)
    assert (laptop.status(ours), devbox.status(theirs)) == ("expired", "expired")


def test_the_sender_hears_of_a_long_absence_once(wire, laptop, asked):
    wire.wait(1000)
    wire.cut()
    wire.wait(1700)
    assert laptop.notices("lead") == []
    wire.wait(4000)
    (notice,) = laptop.notices("lead")
    assert "is overdue" in notice and "devbox is away" in notice and "busy" not in notice


def test_a_reply_that_is_lost_on_its_way_ends_the_request(wire, laptop, devbox, reviewer, asked):
    wire.cut()
    reviewer.call("cancel", message_id=reviewer.reply(asked))
    wire.connect()
    assert "The work may have been done, so do not repeat" in laptop.notices("lead")[0]
    assert laptop.person.call("pending") == []


def test_unlinking_ends_each_request_with_what_is_known(wire, laptop, lead, asked):
    wire.cut()
    unsent = lead.send("reviewer@devbox")
    assert laptop.person.call("unlink", name="devbox") == {"machines": ["devbox"], "failed": 2}
    assert "may have been acted on" in laptop.track(asked)["reason"]
    assert "before it had left" in laptop.track(unsent)["reason"]
    assert (laptop.person.call("pending"), laptop.person.call("links")) == ([], [])
    assert lead.refusal("send", target="reviewer@devbox", text="x").code == "unknown_agent"
    assert lead.refusal("reply", message_id=asked, text="x").code == "unknown_agent"


def test_one_side_is_linked_anew(wire, laptop, devbox, lead, reviewer, asked):
    wire.cut()
    laptop.person.call("unlink", name="devbox")
    wire = Wire(laptop=laptop, devbox=devbox)
    second = lead.send("reviewer@devbox")
    wire.settle()
    assert reviewer.offered() == [asked, second]


def go_back(broker, backup, how):
    broker.mailbox.database.close()
    for file in broker.home.root.glob("mailbox.db*"):
        file.unlink()
    rebuild(broker.home.mailbox, backup) if how == "restored" else shutil.copy(backup, broker.home.mailbox)
    broker._open()


@pytest.mark.parametrize("how", ["restored", "copied"])
def test_a_request_ends_when_the_far_mailbox_goes_back_in_time(wire, laptop, devbox, lead, reviewer, tmp_path, how):
    back_up(devbox.home.mailbox, tmp_path / "backup")
    message = lead.send("reviewer@devbox", expect_reply=True)
    wire.wait(2)
    go_back(devbox, tmp_path / "backup", how)
    wire.connect()
    wire.wait(2)
    assert "devbox has no record of it any more" in laptop.notices("lead")[0]
    assert devbox.person.call("log", message_id=message) == []


@pytest.mark.parametrize("clock_change", [60, -86_400])
def test_a_sender_that_goes_back_in_time_loses_and_repeats_nothing(wire, laptop, devbox, tmp_path, clock_change):
    wire.cut()
    first = laptop.person.send("reviewer@devbox")
    back_up(laptop.home.mailbox, tmp_path / "backup")
    wire.connect()
    wire.wait(2)
    second = laptop.person.send("reviewer@devbox")
    wire.wait(2)
    go_back(laptop, tmp_path / "backup", "restored")
    laptop.now += clock_change
    third = laptop.person.send("reviewer@devbox")
    wire.connect()
    wire.wait(5)
    assert [entry["message_id"] for entry in devbox.person.call("log")] == [first, second, third]


def test_a_restore_brings_no_ended_link_back(wire, laptop, tmp_path):
    back_up(laptop.home.mailbox, tmp_path / "backup")
    laptop.person.call("unlink", name="devbox")
    laptop.mailbox.database.close()
    rebuild(laptop.home.mailbox, tmp_path / "backup")
    laptop._open()
    assert laptop.person.call("links") == []


def test_machines_from_one_image_differ(machine, laptop, tmp_path):
    (tmp_path / "clone").mkdir(0o700)
    back_up(laptop.home.mailbox, tmp_path / "clone/mailbox.db")
    assert identity(machine("clone")) != identity(laptop)


def test_machines_on_a_hub_need_never_be_there_together(laptop, devbox, lead, reviewer):
    hub = Switchboard(laptop=laptop, devbox=devbox)
    hub.leave("devbox")
    asked, withdrawn = lead.send("reviewer@devbox", expect_reply=True), lead.send("reviewer@devbox", urgent=True)
    hub.settle()
    lead.call("cancel", message_id=withdrawn)
    hub.wait(600)
    hub.leave("laptop")
    assert len(hub.kept["devbox"]) < 5
    hub.join("devbox")
    assert reviewer.offered() == [asked]
    answer = reviewer.reply(asked)
    hub.settle()
    hub.leave("devbox")
    hub.join("laptop")
    assert (lead.offered(), laptop.status(asked)) == ([answer], "acknowledged")


def test_a_machine_that_rejoins_a_hub_with_a_fresh_mailbox_is_met_anew(machine, laptop, devbox, lead, reviewer):
    hub = Switchboard(laptop=laptop, devbox=devbox)
    lead.send("reviewer@devbox", expect_reply=True)
    hub.wait(2)
    hub.leave("devbox")
    fresh = hub.machines["devbox"] = machine("fresh")
    successor = fresh.launch("reviewer")
    fresh.person.call("link", name="(hub)", route="hub", dialling={})
    hub.join("devbox")
    assert "has a new mailbox. It may have been acted on" in laptop.notices("lead")[0]
    second = lead.send("reviewer@devbox")
    hub.settle()
    assert successor.offered() == [second]


def test_time_in_the_hub_counts_against_the_time_to_live(laptop, devbox, lead, reviewer):
    hub = Switchboard(laptop=laptop, devbox=devbox)
    hub.leave("devbox")
    late, in_time = (lead.send("reviewer@devbox", ttl_seconds=ttl) for ttl in (60, 6000))
    hub.settle()
    hub.leave("laptop")
    hub.join("devbox", waited=600)
    assert (reviewer.offered(), devbox.status(late)) == ([in_time], "expired")


def test_mail_that_waited_does_not_follow_a_name_to_another_project(wire, devbox, lead, reviewer):
    wire.cut()
    message = lead.send("reviewer@devbox", "drop the old tables")
    wire.wait(60)
    reviewer.call("leave")
    successor = devbox.launch("reviewer", workspace="/another", new=True)
    wire.connect()
    assert (successor.offers, "has moved to another project" in devbox.track(message)["reason"]) == ([], True)


@pytest.mark.parametrize("cause", ["reply withdrawn", "forgotten there"])
def test_a_late_wait_for_what_will_never_come_ends(wire, laptop, devbox, reviewer, cause):
    message = laptop.person.send("reviewer@devbox")
    wire.settle()
    reviewer.read()
    wire.settle()
    wire.cut()
    if cause == "reply withdrawn":
        reviewer.call("cancel", message_id=reviewer.reply(message))
    else:
        reviewer.end_turn()
        devbox.wait(40 * 86_400)
    laptop.person.call("wait", message_id=message)
    wire.connect()
    assert "failure" in laptop.person.call("wait", message_id=message)


def test_mail_from_a_restored_sender_is_held_where_it_arrives(wire, laptop, devbox, reviewer, tmp_path):
    wire.cut()
    message = laptop.person.send("reviewer@devbox")
    back_up(laptop.home.mailbox, tmp_path / "backup")
    laptop.person.call("cancel", message_id=message)
    go_back(laptop, tmp_path / "backup", "restored")
    wire.connect()
    assert (reviewer.offers, "On devbox: it comes from an older copy" in laptop.track(message)["reason"]) == ([], True)


def test_a_repeat_to_a_restored_mailbox_is_held(wire, laptop, devbox, lead, reviewer, tmp_path):
    back_up(devbox.home.mailbox, tmp_path / "backup")
    has_run = lead.send("reviewer@devbox")
    wire.carry("laptop")
    wire.cut()
    never_left = lead.send("reviewer@devbox")
    wire.wait(5)
    with mock.patch("time.time", lambda: devbox.now):
        go_back(devbox, tmp_path / "backup", "restored")
    wire.connect()
    assert ["older copy" in devbox.track(one)["reason"] for one in (has_run, never_left)] == [True, False]


def test_a_machine_with_a_direct_link_is_not_also_reached_through_the_hub(laptop, devbox, lead, reviewer):
    laptop.person.call("link", name="box", route="accepted", mailbox=identity(devbox))
    devbox.person.call("link", name="laptop", route="accepted", mailbox=identity(laptop))
    Switchboard(laptop=laptop, devbox=devbox)
    assert "linked as box" in lead.call("send", target="reviewer@devbox", text="x")["note"]
