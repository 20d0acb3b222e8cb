"""Offers, receipts, leases and the uncertain barrier."""

import pytest


def test_four_facts_are_recorded_each_with_its_time(broker, api, web):
    message = api.send("@WEB")
    for step in (lambda: web.receipt("accepted"), lambda: web.call("get"), lambda: web.call("ack", message_id=message)):
        broker.now += 1
        step()
    events = broker.track(message)["events"]
    assert [step["event"] for step in events] == ["queued", "offered", "accepted", "fetched", "acknowledged"]
    assert [step["at"][17:19] for step in events] == ["00", "00", "01", "02", "03"]
    assert api.offers == []


def test_the_receipt_releases_the_next_message(api, web):
    first, second = api.send("web"), api.send("web")
    assert web.offered() == [first]
    assert first in api.call("track", message_id=second)["reason"]
    web.receipt("accepted")
    assert web.offered() == [first, second]


def test_a_fetch_settles_the_open_attempt(broker, api, web):
    first, second = api.send("web"), api.send("web")
    web.call("get", message_id=first)
    assert web.offered() == [first, second]
    web.receipt("declined", web.offers[0]["attempt"])
    assert (broker.status(first), broker.events(first)[-1]) == ("fetched", "declined")


def test_nothing_is_said_before_it_is_on_disk(broker, api, web):
    api.post("send", target="web", text="lost with the broker")
    assert (api.answers, web.offers) == ([], [])
    broker.restart()
    assert broker.person.call("log") == []


def test_a_failed_commit_takes_back_every_answer(broker, api, web):
    with broker.failing_commits():
        api.post("send", target="web", text="in the same batch")
        assert broker.person.refusal("send", target="web", text="never stored").code == "storage"
    assert ([answer["error"] for answer in api.answers], web.offers) == (["storage"], [])
    assert broker.person.call("log") == []
    assert [api.send("web")] == web.offered()


def test_a_stale_waker_cannot_confirm_a_new_offer(broker, api, web):
    successor = web.reconnect().show()
    message = api.send("web")
    attempt = successor.offers[0]["attempt"]
    for epoch in (web.grant["epoch"], successor.grant["epoch"]):
        assert web.refusal("receipt", epoch=epoch, attempt=attempt, outcome="accepted").code == "stale_lease"
    assert (broker.status(message), web.offers) == ("offered", [])


def test_a_receipt_for_an_earlier_attempt_does_not_confirm_the_next(broker, api, web):
    message = api.send("web")
    web.receipt("declined")
    web.show().receipt("accepted", web.offers[0]["attempt"])
    assert (broker.status(message), len(web.offers)) == ("offered", 2)


def test_a_waker_cannot_confirm_anothers_mail(broker, api, web):
    message = api.send("web")
    api.receipt("accepted", web.offers[0]["attempt"])
    assert broker.status(message) == "offered"


def test_an_uncertain_wake_is_not_repeated_and_bars_later_mail(broker, api, web):
    first = api.send("web")
    web.hang_up()
    web = web.reconnect().show()
    second = api.call("send", target="web", text="later")
    broker.wait(3600)
    assert (broker.status(first), web.offers) == ("uncertain", [])
    assert f"ax resolve {first} retry" in second["note"]
    assert f"{first} to web is uncertain" in broker.notices("api")[0]


@pytest.mark.parametrize(("evidence", "offered"), [("accepted", [1]), ("declined", [0]), ("died", [0])])
def test_native_evidence_settles_uncertainty(api, web, evidence, offered):
    messages = [api.send("web"), api.send("web")]
    web.hang_up()
    web = web.reconnect()
    web.receipt(evidence, web.grant["unsettled"][0]["attempt"])
    assert web.show().offered() == [messages[index] for index in offered]


@pytest.mark.parametrize(("action", "offered"), [("retry", 0), ("abandon", 1)])
def test_the_person_settles_uncertainty(broker, api, web, action, offered):
    messages = [api.send("web"), api.send("web")]
    web.receipt("uncertain")
    broker.person.call("resolve", message_id=messages[0], action=action)
    assert web.offered()[1:] == [messages[offered]]


def test_a_confirmed_handoff_stays_confirmed_across_a_restart(broker, api, web):
    message = api.send("web")
    web.receipt("accepted")
    broker.restart()
    broker.wait(60, ticks=10)
    web = web.reconnect()
    web.receipt("uncertain", f"{message}.1")
    assert (broker.status(message), web.show().offers) == ("accepted", [])


def test_an_offer_whose_waker_never_comes_back_turns_uncertain(broker, api, web):
    message = api.send("web")
    broker.restart()
    broker.wait(1)
    assert broker.status(message) == "offered"
    broker.wait(5, ticks=5)
    assert broker.status(message) == "uncertain"


def test_a_wake_that_died_is_offered_anew_but_not_once_it_was_read(broker, api, web):
    message = api.send("web")
    web.receipt("accepted")
    web.receipt("died")
    assert web.show().offered() == [message, message]
    web.call("get", message_id=message)
    web.receipt("died")
    assert (len(web.show().offers), broker.status(message)) == (2, "fetched")


def test_a_cancelled_wake_is_reported_and_not_repeated(broker, api, web):
    message = api.send("web")
    web.receipt("cancelled")
    assert web.show().offered() == [message]
    assert "cancelled" in broker.notices("api")[0]


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        ({"deferred": "It is at work."}, "It is at work."),
        ({"problem": "its backend is gone."}, "cannot be woken: its backend is gone."),
        ({"tools": False}, "is starting"),
        ({"conversation": "second"}, "ax rebind web"),
    ],
)
def test_mail_that_cannot_be_offered_waits_with_a_reason(broker, api, web, view, reason):
    web.show(**view)
    message = api.send("web")
    assert web.offers == []
    assert reason in broker.track(message)["reason"]
    assert web.show().offered() == [message]


def test_a_missing_waker_is_restarted_less_and_less_often(broker):
    line = broker.enroll("web", waker=["its", "command"])
    broker.home.launch_folder(line.connection.caller.launch).mkdir(parents=True)
    broker.wait(1)
    assert broker.processes_started == [["its", "command"]]
    broker.wait(100, ticks=100)
    assert len(broker.processes_started) == 7
