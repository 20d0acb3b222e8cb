"""Expiry, overdue mail, notices, retention and a clock that jumps."""

import pytest

DAY = 86_400


def test_queued_mail_expires_and_can_be_retried(broker, api, web):
    web.show(deferred="Not now.")
    message = api.send("web", ttl_seconds=10)
    broker.wait(11)
    assert broker.status(message) == "expired"
    assert "text" not in web.show().call("get", message_id=message)
    assert api.offers[0]["letter"]["sender"] == "ax"
    broker.person.call("resolve", message_id=message, action="retry")
    assert web.offered() == [message]


def test_mail_whose_wake_is_out_does_not_expire(broker, api, web):
    message = api.send("web", ttl_seconds=10)
    broker.wait(11)
    assert broker.status(message) == "offered"


def test_notices_merge_pass_every_limit_and_cause_no_other(broker, api, web):
    broker.configure("[limits]\nbacklog = 2")
    api.show(deferred="Not now."), web.show(deferred="Not now.")
    messages = [api.send("web", ttl_seconds=1), api.send("web", ttl_seconds=2)]
    broker.person.send("api"), broker.person.send("api")
    broker.wait(3)
    broker.wait(20 * DAY)
    (notice,) = broker.notices("api")
    assert all(message in notice for message in messages)
    assert broker.info("api")["backlog"] == 1


def test_unread_mail_is_overdue_once_even_while_its_recipient_is_busy(broker, api, web):
    message = api.send("web")
    web.show(state="busy").receipt("accepted")
    broker.wait(1799)
    assert broker.notices("api") == []
    broker.wait(2)
    broker.wait(4000)
    (notice,) = broker.notices("api")
    assert notice.count(f"{message} to web is overdue") == 1
    assert broker.alerts[0]["event"] == "stuck"


def test_a_long_task_is_overdue_only_once_its_agent_has_been_idle(broker, api, web):
    api.send("web")
    web.show(state="busy").receipt("delivered")
    broker.wait(5000)
    web.show(state="idle")
    broker.wait(1700)
    assert broker.notices("api") == []
    broker.wait(200)
    assert "the turn that read it has not completed" in broker.notices("api")[0]


def test_mail_to_an_offline_agent_is_not_overdue(broker, api, web):
    web.call("leave")
    message = api.send("web")
    broker.wait(6 * DAY)
    assert (broker.status(message), broker.notices("api")) == ("queued", [])


def test_retention_takes_finished_mail_alone(broker, api, web):
    done, unfinished = api.send("web", "old heron"), api.send("web", "open heron")
    web.call("ack", message_id=done)
    broker.wait(29 * DAY)
    assert broker.status(done) == "acknowledged"
    broker.wait(2 * DAY)
    assert [entry["message_id"] for entry in broker.person.call("log", search="heron")] == [unfinished]
    assert broker.info("web")["ready"]


def test_a_jump_of_the_clock_costs_no_mail_and_no_agent(broker, api, web):
    done = api.send("web")
    web.call("ack", message_id=done)
    web.show(deferred="Not now.")
    message = api.send("web")
    broker.now += 365 * DAY
    broker.upkeep.clock_jumped(365 * DAY)
    broker.wait(1)
    assert (broker.status(done), broker.notices("api")) == ("acknowledged", [])
    assert web.show().offered() == [done, message]


def jump(broker, seconds):
    broker.now += seconds
    broker.upkeep.clock_jumped(seconds)


@pytest.mark.parametrize(("seconds", "status"), [(3600, "expired"), (-3600, "queued")])
def test_a_time_to_live_that_its_sender_chose_runs_through_a_sleep(broker, api, web, seconds, status):
    web.show(deferred="Not now.")
    message = api.send("web", ttl_seconds=60)
    jump(broker, seconds)
    broker.wait(1)
    assert broker.status(message) == status
    broker.wait(60)
    assert broker.status(message) == "expired"


@pytest.mark.parametrize(("ending", "seconds"), [("completed", 3), ("failed", 61)])
def test_a_clock_that_is_set_back_postpones_no_reminder(broker, api, web, ending, seconds):
    message = api.send("web", expect_reply=True)
    web.read()
    web.end_turn(ending)
    jump(broker, -DAY)
    broker.wait(seconds)
    assert "reminded" in broker.events(message)


def test_retention_strands_no_gathered_answer(broker, api, web):
    broker.configure("[limits]\nretention_days = 1\noverdue_seconds = 999999")
    slow = broker.enroll("slow", harness="attach", pulls=True)
    first, second = (
        copy["message_id"] for copy in api.call("send", target="web,slow", text="?", gather=True)["messages"]
    )
    web.reply(first, "early")
    broker.wait(2 * DAY)
    slow.reply(second, "late")
    while "answers" not in (letter := api.read()):
        api.end_turn()
    assert [answer["text"] for answer in letter["answers"]] == ["early", "late"]


@pytest.mark.parametrize("change", ["launched anew", "rebound", "interrupted first"])
def test_mail_whose_turn_never_ended_is_not_finished_by_another_conversation(broker, api, web, change):
    message = api.send("web")
    web.read()
    if change == "interrupted first":
        web.end_turn("interrupted")
    if change == "rebound":
        web.show("second")
        broker.person.call("rebind", name="web")
    else:
        web.call("leave")
        web = broker.enroll("web", new=True).lease().show("second")
    web.milestones.append({"number": 9, "ending": "completed"})
    web.show("second")
    assert broker.status(message) == "fetched"


def test_a_turn_that_retried_and_then_succeeded_is_not_cut_short(broker, api, web):
    request, note = api.send("web", expect_reply=True), api.send("web")
    web.call("get"), web.call("get")
    web.milestones.append({"number": 1, "ending": "failed", "cause": "rate_limit", "retrying": True})
    web.show(state="busy")
    assert "usage limit" in broker.notices("api")[0]
    web.reply(request)
    web.end_turn()
    broker.wait(1000)
    assert (broker.status(note), broker.notices("web")) == ("acknowledged", [])


def test_the_person_is_told_when_they_are_needed_unless_they_turn_that_off(broker, api, web):
    def need_them():
        api.send("user")
        web.show(state="waiting")
        api.send("web")
        web.show(conversation="second")
        web.show()

    need_them()
    assert [(alert["event"], alert["agent"]) for alert in broker.alerts] == [
        ("mail", "api"),
        ("waiting", "web"),
        ("detached", "web"),
    ]
    broker.configure("[notify]\nenabled = false")
    need_them()
    assert len(broker.alerts) == 3
