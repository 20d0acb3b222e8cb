"""Urgent mail, and requests that are cancelled, forwarded or interrupted."""

import pytest

from .steps import only_acknowledge, rest, stay_silent


def test_urgent_mail_passes_waiting_mail_and_an_open_attempt(api, web):
    first, second = api.send("web"), api.send("web")
    urgent = [api.send("web", urgent=True) for _ in range(2)]
    assert (web.offered(), web.call("get")["message_id"]) == ([first, urgent[0]], urgent[0])
    web.receipt("accepted", web.offers[0]["attempt"]), web.receipt("accepted")
    assert web.offered() == [first, *urgent, second]


def test_urgent_mail_passes_a_deferral_only_where_the_harness_can_steer(api, web):
    web.show(deferred="At work.")
    api.send("web")
    urgent = api.send("web", urgent=True)
    assert (list(web.offers), web.show(deferred="At work.", steers=True).offered()) == ([], [urgent])


@pytest.mark.parametrize("habit", [None, stay_silent, only_acknowledge])
def test_a_cancelled_request_is_withdrawn_and_a_reader_is_told_to_stop(broker, api, web, request_id, habit):
    if habit:
        habit(web)
    assert web.refusal("cancel", message_id=request_id).code == "not_sender"
    for _ in range(2):
        assert api.call("cancel", message_id=request_id)["status"] == "abandoned"
    assert [offer["letter"].get("urgent") for offer in web.offers[1:]] == [True] * bool(habit)
    rest(broker)
    assert ("Reminder" in str(broker.notices("web")), api.offers, broker.person.call("pending")) == (False, [], [])


def test_an_asker_is_told_when_the_person_withdraws_its_request_or_its_answer(broker, api, web, request_id):
    api.show(deferred="Not now.")
    broker.person.call("cancel", message_id=request_id)
    other = api.send("web", expect_reply=True)
    broker.person.call("cancel", message_id=web.reply(other))
    assert all(message in broker.notices("api")[0] for message in (request_id, other))


def test_a_failed_request_can_be_forwarded_and_the_new_recipient_sees_no_other_mail(broker, api, web):
    earlier = web.send("api", "between us")
    question = api.call("reply", message_id=earlier, text="review it", expect_reply=True)["message_id"]
    for _ in range(2):
        stay_silent(web)
        rest(broker)
    other = broker.launch("other")
    assert api.refusal("forward", message_id=question, target="other").code == "person_only"
    broker.person.call("forward", message_id=question, target="other")
    assert "between us" not in str([other.offers, other.call("get", message_id=question, thread=True)])
    answer = other.reply(question)
    assert api.call("get", message_id=answer)["in_reply_to"] == question
    assert broker.person.refusal("forward", message_id=question, target="web").code == "finished"


def test_nothing_is_offered_during_an_interrupt_and_then_the_persons_text_is_first(broker, api, web):
    waiting = api.send("web")
    web.receipt("accepted")
    assert api.refusal("interrupt", name="web").code == "person_only"
    assert broker.person.call("interrupt", name="web", text="stop") is None
    order = web.pushes[-1]
    web.receipt("died"), web.show()
    assert web.offered() == [waiting]
    web.call("done", epoch=web.grant["epoch"], id=order["id"], result="done")
    web.receipt("accepted")
    assert web.offered()[1:] == [broker.person.answers[0]["ok"]["message_id"], waiting]


@pytest.mark.parametrize("withdrawal", [{"op": "cancel"}, {"op": "forward", "target": "worker"}])
def test_a_reader_is_told_to_stop_once_if_the_text_was_on_its_way(broker, api, web, request_id, withdrawal):
    broker.launch("worker").end_turn()
    attempt, options = web.offers[0]["attempt"], dict(withdrawal)
    broker.person.call(options.pop("op"), message_id=request_id, **options)
    web.receipt("delivered", attempt), web.receipt("delivered", attempt)
    assert [f"Stop work on {request_id}" in notice for notice in broker.notices("web")] == [True]
