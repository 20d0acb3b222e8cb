"""Expiry, overdue mail, notices, retention and a clock that jumps."""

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
    message = api.send("web", ttl_seconds=60)
    broker.now += 365 * DAY
    broker.upkeep.clock_jumped(365 * DAY)
    broker.wait(1)
    assert (broker.status(done), broker.notices("api")) == ("acknowledged", [])
    assert web.show().offered() == [done, message]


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
