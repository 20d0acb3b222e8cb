"""Every request ends in an answer or a true reason, with at most one reminder."""

from unittest import mock

import pytest

from agent_exchange._system.process import Condition

from .steps import ignore, only_acknowledge, rest, state_of, stay_silent


@pytest.mark.parametrize(
    ("habit", "reason"), [(ignore, "did not read"), (stay_silent, "with no reply"), (only_acknowledge, "with no reply")]
)
def test_one_reminder_and_then_the_sender_is_told(broker, api, web, request_id, habit, reason):
    habit(web)
    rest(broker)
    (reminder,) = broker.notices("web")
    assert (request_id in reminder, "locking" in reminder, broker.notices("api")) == (True, False, [])
    habit(web)
    rest(broker)
    (notice,) = broker.notices("api")
    assert (request_id in notice, reason in notice, state_of(broker, request_id)) == (True, True, "failed")
    assert broker.person.call("wait", message_id=request_id)["failure"]["error"] == "no_reply"
    stay_silent(api)
    broker.wait(86_400, ticks=3)
    assert (len(web.offers), len(api.offers)) == (2, 1)
    # A late answer is still an answer.
    assert [web.reply(request_id)] == api.offered()[1:]


def test_an_acknowledgment_does_not_end_a_request_while_its_recipient_works(broker, web):
    question = broker.person.send("web", awaited=True)
    web.read()
    assert "still waits" in web.call("ack", message_id=question)["note"]
    broker.wait(40 * 86_400, ticks=3)
    assert ("failure" in broker.person.call("wait", message_id=question), len(web.offers)) == (False, 1)
    web.reply(question, "42")
    assert broker.person.call("wait", message_id=question)["reply"]["text"] == "42"


def test_an_acknowledgment_is_final_where_no_turns_are_seen(broker, api):
    editor = broker.enroll("editor", harness="attach", pulls=True)
    editor.call("ack", message_id=(question := api.send("editor", expect_reply=True)))
    assert f"{question} to editor has ended with no reply: editor acknowledged it" in broker.notices("api")[0]


def test_mail_that_expects_no_reply_is_finished_by_its_turn(broker, api, web):
    message = api.send("web")
    stay_silent(web)
    broker.wait(86_400, ticks=3)
    assert (broker.status(message), broker.events(message)[-1]) == ("acknowledged", "finished")
    assert (len(web.offers), api.offers) == (1, [])


def test_waiting_for_such_mail_later_makes_a_request_of_it(broker, web):
    message = broker.person.send("web")
    stay_silent(web)
    assert "failure" not in broker.person.call("wait", message_id=message)
    rest(broker)
    assert message in broker.notices("web")[0]


@pytest.mark.parametrize(
    ("cause", "words"), [("rate_limit", "usage limit"), ("sign_in", "sign in again"), ("billing", "billing")]
)
def test_a_failed_turn_is_told_once_and_tried_again_less_and_less_often(broker, api, web, request_id, cause, words):
    pauses = []
    for _ in range(6):
        web.receipt("accepted")
        web.end_turn("failed", cause=cause, detail="HTTP {it} said")
        began, offers = broker.now, len(web.offers)
        while len(web.offers) == offers:
            broker.wait(10)
        pauses.append(broker.now - began)
    assert (pauses, set(web.offered())) == ([60, 120, 240, 480, 900, 900], {request_id})
    (notice,), (alert,) = broker.notices("api"), broker.alerts
    texts = [notice, api.call("send", target="web", text="x")["note"], alert["text"], broker.info("web")["note"]]
    assert [(words in text, "HTTP {it} said" in text) for text in texts] == [(True, False)] * 2 + [(True, True)] * 2
    web.call("get", message_id=request_id), web.reply(request_id), web.end_turn()
    assert "note" not in broker.info("web")


@pytest.mark.parametrize("expect_reply", [True, False])
def test_mail_that_a_failed_turn_had_read_gets_a_reminder_once_any_turn_succeeds(broker, api, web, expect_reply):
    message = api.send("web", "the task", expect_reply=expect_reply)
    web.receipt("delivered")
    web.end_turn("failed")
    rest(broker)
    assert (len(web.offers), len(broker.notices("api"))) == (1, expect_reply)
    web.end_turn()
    rest(broker)
    (reminder,) = broker.notices("web")
    assert (message in reminder, "the task" in reminder, web.offered().count(message)) == (True, False, 1)


def test_reminders_do_not_pile_up_while_turns_fail_and_end_with_the_messages_time(broker, api, web, request_id):
    for _ in range(5):
        web.receipt("delivered")
        web.end_turn("failed")
        broker.wait(900)
    assert [notice.count(request_id) for notice in broker.notices("web")] == [1]
    web.receipt("delivered")
    web.end_turn("failed")
    broker.wait(8 * 86_400)
    broker.wait(900)
    assert (len(web.offers), state_of(broker, request_id)) == (6, "failed")


def test_a_failure_and_its_retry_outlive_the_broker(broker, api, web, request_id):
    web.receipt("accepted")
    web.end_turn("failed")
    broker.restart()
    successor = web.reconnect()
    successor.show()
    broker.wait(61)
    assert (successor.offered(), broker.events(request_id).count("turn_failed")) == ([request_id], 1)


@pytest.mark.parametrize("read", [True, False])
def test_an_interrupt_is_told_to_the_sender_and_brings_no_reminder(broker, api, web, request_id, read):
    web.read() if read else web.receipt("cancelled")
    web.end_turn("interrupted")
    broker.wait(86_400, ticks=3)
    (notice,) = broker.notices("api")
    assert ("has ended with no reply" in notice, len(web.offers)) == (True, 1)
    assert api.call("wait", message_id=request_id)["failure"]["error"] == "no_reply"


def test_an_exit_is_told_to_the_sender_and_a_resume_brings_a_reminder(broker, api, web, request_id):
    web.read()
    web.call("leave")
    assert "web is offline" in broker.notices("api")[0]
    web = broker.launch("web")
    rest(broker)
    assert request_id in web.read()["text"]
    assert (web.reply(request_id), state_of(broker, request_id))[1] == "answered"


@pytest.mark.parametrize("loss", ["compaction", "rebind", "new"])
def test_an_agent_that_has_lost_its_memory_is_briefed_once(broker, api, web, request_id, loss):
    web.read()
    awaited = web.send("user", "may I\ndrop it?", expect_reply=True)
    if loss == "compaction":
        web.end_turn(None, compacted=True)
    elif loss == "rebind":
        web.show("second").call("rebind", name="web")
    else:
        web.call("leave")
        web = broker.launch("web", new=True)
    briefing = web.call("agents", by_tool=True)["briefing"]
    assert briefing["owed"] == [{"message_id": request_id, "sender": "api", "preview": "review the locking"}]
    assert (briefing["you"], [(one["message_id"], one["preview"]) for one in briefing["awaiting"]]) == (
        "web",
        [(awaited, "may I drop it?")],
    )
    assert "briefing" not in web.call("agents", by_tool=True)


def test_a_briefing_goes_with_a_wake_that_carries_its_text(broker, api, web):
    web.end_turn(None, compacted=True)
    for _ in range(2):
        api.send("web")
        web.receipt("delivered")
    assert ["briefing" in offer["letter"] for offer in web.offers] == [True, False]


def test_a_tool_result_says_that_mail_waits(api, web):
    api.send("web"), api.send("web")
    assert (web.call("outstanding", by_tool=True)["unread"], "unread" in api.call("agents", by_tool=True)) == (2, False)


def test_a_dialog_raises_an_alert_with_or_without_mail(broker, web):
    web.show(state="waiting").show(state="waiting", permission_mode="plan")
    assert [alert["event"] for alert in broker.alerts] == ["waiting"]


def test_mail_waits_for_a_suspended_harness_and_says_so(broker, api, web):
    with mock.patch.object(broker, "condition_of", return_value=Condition.SUSPENDED):
        sent = api.call("send", target="web", text="after fg")
        broker.wait(1)
        assert ("`fg`" in sent["note"], broker.info("web")["ready"], web.offers) == (True, False, [])
    broker.wait(1)
    assert web.offered() == [sent["message_id"]]


def test_forgetting_a_name_ends_its_requests_both_ways(broker, api, web, request_id):
    only_acknowledge(web)
    web.send("api", expect_reply=True)
    web.call("leave")
    broker.person.call("forget", name="web")
    assert (broker.person.call("pending"), f"{request_id} to web is abandoned" in str(broker.notices("api"))) == (
        [],
        True,
    )


def test_a_question_that_a_waiting_command_takes_leaves_nobody_waiting(broker, web):
    asked = broker.person.send("web", awaited=True)
    web.read()
    question = web.call("reply", message_id=asked, text="anything else?", expect_reply=True)["message_id"]
    assert broker.person.call("wait", message_id=asked)["reply"]["text"] == "anything else?"
    assert (broker.person.call("pending"), question in broker.notices("web")[0]) == ([], True)


def test_an_agent_is_told_when_its_question_to_the_person_expires(broker, web):
    job = broker.person.send("web")
    web.read()
    question = web.call("reply", message_id=job, text="which one?", expect_reply=True)["message_id"]
    web.end_turn()
    broker.wait(8 * 86_400)
    assert f"{question} to user is expired" in broker.notices("web")[0]


def test_a_short_time_to_live_does_not_end_work_that_has_begun(broker, api, web):
    request = api.send("web", expect_reply=True, ttl_seconds=30)
    web.read(), web.end_turn("failed")
    broker.wait(61), rest(broker)
    assert (state_of(broker, request), "cut short" in broker.notices("web")[0]) == ("open", True)


def test_an_asker_is_told_when_its_answer_is_held_and_when_that_expires(broker, api, web):
    broker.configure("[limits]\nthread_depth = 1")
    opening = web.send("api")
    api.read()
    question = api.call("reply", message_id=opening, text="which one?", expect_reply=True)["message_id"]
    api.end_turn(), web.read()
    answer = web.reply(question)
    assert f"its reply {answer} is held" in api.read()["text"]
    api.end_turn()
    broker.wait(8 * 86_400)
    assert f"its reply {answer} is expired" in api.read()["text"]


def test_a_flood_of_notices_names_every_request_and_keeps_each_instruction_whole(broker, api, web, request_id):
    broker.configure("[limits]\nsends_per_minute = 0")
    broker.launch("worker").call("leave")
    web.read(), web.show(state="busy", deferred="it is busy")
    failed = [web.send("worker", f"job {number}", expect_reply=True) for number in range(60)]
    broker.person.call("forget", name="worker")
    broker.do_all_chores()
    broker.person.call("cancel", message_id=request_id)
    flood, stop = sorted(broker.notices("web"), key=len, reverse=True)
    assert (all(one in flood for one in failed), len(flood) < 6000, f"Stop work on {request_id}" in stop) == (True,) * 3
