"""The broker's side of a check, with the test as the checker."""

import pytest

from tests.rig.repository import settings

PASSED = {"branch": "ax/coder", "check": "passed", "landed": True}
FAILED = {"branch": "ax/coder", "check": "failed", "output": "1 test failed", "landed": False}


def report(broker, facts, *, is_sound):
    job = broker.person.call("nextjob", name="shop/coder")
    broker.person.call("checked", name="shop/coder", job=job["id"], facts=facts, is_sound=is_sound)
    return job


@pytest.fixture
def lead(broker):
    return broker.launch("shop/lead").end_turn()


@pytest.fixture
def coder(broker):
    members = [{"address": "shop/coder", "work": settings("/project", check="make test")}, {"address": "shop/lead"}]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "1", "members": members})
    coder = broker.launch("shop/coder", branch="ax/coder").end_turn()
    report(broker, {}, is_sound=True)
    return coder


@pytest.fixture
def answered(lead, coder):
    request = lead.send("coder", expect_reply=True)
    coder.read()
    assert "End your turn" in coder.call("reply", message_id=request, text="all done", outcome="done")["note"]
    coder.end_turn()
    return request


def test_an_answer_waits_for_its_check_through_a_restart_and_its_member_is_left_alone(broker, lead, coder, answered):
    assert [push["push"] for push in coder.pushes].count("check") == 2  # the first was for its setup
    later = lead.send("coder", "another task")
    broker.restart()
    lead, coder = lead.reconnect().show(), coder.reconnect().show()
    broker.wait(7200, ticks=10)
    assert (coder.offers, coder.call("get")["message_id"], broker.notices("shop/coder")) == ([], answered, [])
    assert ("checking its work" in broker.track(answered)["reason"], broker.info("shop/coder")["state"]) == (
        True,
        "busy",
    )
    forged = coder.refusal("checked", name="shop/coder", job="any", facts=PASSED, is_sound=True)
    assert forged.code == "person_only"

    assert report(broker, PASSED, is_sound=True)["summary"] == "all done"
    letter = broker.person.call("wait", message_id=answered)["reply"]
    assert (letter["text"], letter["work"], coder.offered()) == ("all done", PASSED, [later])
    assert broker.person.call("log", message_id=letter["message_id"])[0]["work"] == PASSED


@pytest.mark.parametrize("ends_turn", [True, False])
def test_a_check_waits_for_the_end_of_its_members_turn_but_not_for_ever(broker, lead, coder, ends_turn):
    request = lead.send("coder", expect_reply=True)
    coder.read()
    coder.reply(request, "done, and now for one more edit")
    coder.pushes.clear()
    broker.wait(290, ticks=100)
    assert (broker.person.call("nextjob", name="shop/coder"), coder.pushes) == (None, [])
    assert ("when its turn ends" in broker.track(request)["reason"], broker.upkeep.rest_seconds()) == (True, 0)
    if ends_turn:
        coder.end_turn()
    else:
        broker.wait(11, ticks=3)
    assert [push["push"] for push in coder.pushes] == ["check"]
    report(broker, PASSED, is_sound=True)
    assert broker.track(request)["request"] == "answered"


def test_a_failed_check_goes_back_and_the_third_ends_the_request(broker, lead, coder, answered):
    for facts in (FAILED, {"conflicts": ["shared"]}, FAILED):
        report(broker, facts, is_sound=False)
        assert (coder.read()["work"], coder.offers[-1]["is_plain"], lead.offers) == (facts, False, [])
        assert coder.reply(answered, "mended") == coder.reply(answered, "mended, I say")
        coder.end_turn()
    report(broker, FAILED, is_sound=False)
    letter = lead.read()
    assert (letter["outcome"], letter["work"], broker.track(answered)["request"]) == ("failed", FAILED, "failed")
    assert "not done" in letter["text"]


@pytest.mark.parametrize(("facts", "fault"), [(FAILED, "did not pass"), ({"conflicts": ["shared"]}, "conflicted")])
def test_work_that_goes_back_and_is_never_mended_is_explained_as_that(broker, lead, coder, answered, facts, fault):
    assert broker.person.call("pending")[0]["step"] == "checking"
    report(broker, facts, is_sound=False)
    (request,) = broker.person.call("pending")
    assert (request["step"], fault in request["reason"]) == ("mending", True)
    for _ in ("the facts", "the reminder"):
        coder.read()
        coder.end_turn()
        broker.wait(3)
    ended = broker.track(answered)
    assert (ended["request"], fault in ended["reason"], fault in lead.read()["text"]) == ("failed", True, True)


def test_a_member_has_rested_only_if_it_has_had_no_turn_since_its_check_began(broker, coder, answered):
    broker.person.call("nextjob", name="shop/coder")
    assert broker.person.call("hasrested", name="shop/coder")
    coder.show(state="busy").end_turn()
    assert not broker.person.call("hasrested", name="shop/coder")


def test_nothing_is_run_or_landed_for_a_request_that_was_cancelled(broker, lead, coder, answered):
    job = broker.person.call("nextjob", name="shop/coder")
    lead.call("cancel", message_id=answered)
    assert broker.person.call("checking", name="shop/coder", job=job["id"], line="check") is False
    assert "Stop work" in coder.read()["text"]
    assert report(broker, {"problem": "stopped"}, is_sound=False)["settings"] is None
    assert lead.read()["late"]


def test_the_broker_starts_the_checker_when_the_bridge_has_been_killed(broker, coder, answered):
    coder.hang_up()
    broker.wait(6, ticks=6)
    assert [command[-3] for command in broker.processes_started] == ["_checker"]
    report(broker, PASSED, is_sound=True)
    assert broker.track(answered)["request"] == "answered"


def test_a_checker_that_never_comes_ends_in_the_truth(broker, lead, coder, answered):
    broker.wait(61, ticks=61)
    assert "could not run its checker" in coder.read()["work"]["problem"]


def test_a_failed_setup_holds_mail_until_it_has_been_tried_again(broker, lead, coder):
    members = [{"address": "shop/coder", "work": settings("/project", setup="uv sync")}]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "2", "members": members})
    report(broker, {"output": "no uv"}, is_sound=False)
    sent = lead.call("send", target="coder", text="a task")
    assert ("setup has failed, so" in sent["note"], coder.offers) == (True, [])
    assert "no uv" in broker.info("shop/coder")["note"]
    broker.person.call("setup", name="shop/coder")
    report(broker, {}, is_sound=True)
    assert coder.offered() == [sent["message_id"]]
