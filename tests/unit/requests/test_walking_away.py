"""What the broker does, and keeps, while the person looks away: dialogs, tokens, budgets, failures and fallbacks."""

import os

import pytest

from agent_exchange._system.release import VERSION
from tests.rig.exchange import Broker, Line
from tests.rig.wire import Wire

from .steps import rest, state_of

DAY = 86_400
ASKED = {"id": "dlg_1", "tool": "Bash", "detail": "rm -r build", "answerable": True}


def tokens(number):
    return {"input": 100 * number, "cached": 10 * number, "output": number}


def meter(number, waker=1):
    return {"id": waker, **tokens(number)}


def end_turn(line, total, ending="completed"):
    line.milestones.append({"number": len(line.milestones) + 1, "ending": ending})
    line.show(meter=meter(total))


def recent(broker, since=0):
    return broker.person.call("recent", since=since)


def approve_team(broker, **members):
    terms = [{"address": f"shop/{name}", **more} for name, more in members.items()]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "1", "members": terms})


# Dialogs.


@pytest.mark.parametrize(("denial", "command"), [(None, "approve"), ("use staging", "deny")])
def test_an_answer_goes_to_the_waker_and_is_confirmed_by_it(broker, web, denial, command):
    web.show(state="waiting", dialog=ASKED)
    assert (broker.info("web")["dialog"], broker.alerts[-1]["dialog"]) == (ASKED, ASKED)
    assert broker.person.call("answerdialog", dialog="dlg_1", denial=denial) is None
    order = web.pushes[-1]
    assert (order["command"], order["dialog"], order["text"]) == (command, "dlg_1", denial or "")
    web.call("done", epoch=web.grant["epoch"], id=order["id"], result="done")
    assert broker.person.answers == [{"ok": {"name": "web", "dialog": "dlg_1", "approved": denial is None}}]


@pytest.mark.parametrize(
    ("result", "error"), [("needless", "dialog_closed"), ("failed", "unconfirmed"), (None, "unconfirmed")]
)
def test_an_answer_that_did_not_count_is_no_success(broker, web, result, error):
    web.show(state="waiting", dialog=ASKED)
    broker.person.call("answerdialog", dialog="dlg_1")
    if result:
        web.call("done", epoch=web.grant["epoch"], id=web.pushes[-1]["id"], result=result)
    broker.wait(10)
    assert [answer["error"] for answer in broker.person.answers] == [error]


def test_an_answer_reaches_no_later_dialog_and_none_that_is_only_shown(broker, web):
    web.show(state="waiting", dialog=ASKED | {"id": "dlg_2", "answerable": False})
    assert broker.person.refusal("answerdialog", dialog="dlg_1").code == "dialog_closed"
    assert broker.person.refusal("answerdialog", dialog="dlg_2").code == "unsupported"
    assert broker.person.refusal("answerdialog", dialog="dlg_2", denial=" ").code == "bad_text"
    assert not [push for push in web.pushes if push["push"] == "command"]


def test_nobody_but_the_person_sees_or_answers_a_dialog_or_reads_last_words(broker, api, web):
    web.show(state="waiting", dialog=ASKED)
    api.show(last_words="Shall I tag it?")
    (script := broker.connect(alias="ci")).send("web")
    (shell := Line(broker, None)).connection.lineage = [os.getpid()]
    shell.call("hello", version=VERSION)
    for line in (api, web, script, shell, broker.enroll("editor", harness="attach", pulls=True)):
        assert line.refusal("answerdialog", dialog="dlg_1").code == "person_only"
        assert not [one for one in line.call("agents", detail=True)["agents"] if {"dialog", "last_words"} & one.keys()]
    assert broker.info("api")["last_words"] == "Shall I tag it?"


def test_a_far_machine_learns_neither_a_dialog_nor_last_words(broker, web, api, tmp_path):
    far = Broker(tmp_path / "far")
    wire = Wire(laptop=far, devbox=broker)
    web.show(state="waiting", dialog=ASKED)
    api.show(last_words="Shall I tag it?")
    wire.wait(2)
    assert far.info("web@devbox")["state"] == "waiting"
    assert not [word for word in ("rm -r", "dlg_1", "tag it") if word in str(far.person.call("agents", detail=True))]
    assert far.person.refusal("answerdialog", dialog="dlg_1").code == "dialog_closed"
    far.mailbox.database.close()


# Tokens.


def test_tokens_are_absent_until_a_harness_reports_some(broker, web, request_id):
    web.read()
    web.reply(request_id)
    web.end_turn().show(meter=meter(0))
    assert "tokens" not in broker.info("web") | recent(broker)["ended"][0] | broker.person.call(
        "cost", message_id=request_id
    )
    assert recent(broker)["tokens"] == {}


def test_a_request_costs_the_turns_in_which_it_was_open_and_no_other(broker, api, web):
    end_turn(web, 1)
    request = api.send("web", expect_reply=True)
    web.read()
    web.call("reply", message_id=request, text="on it", outcome="working")
    end_turn(web, 3)
    web.show(state="busy", meter=meter(4)).reply(request)
    assert broker.person.call("cost", message_id=request) is None
    end_turn(web, 7)
    assert broker.person.answers == [{"ok": {"tokens": tokens(6)}}]
    web.show(state="busy", meter=meter(7))
    end_turn(web, 15)
    assert recent(broker)["ended"][0]["tokens"] == tokens(6)
    assert (broker.info("web")["tokens"], broker.info("web")["turn_tokens"]) == (tokens(15), tokens(8))


def test_tokens_that_come_after_their_turn_count_for_it(broker, web, request_id):
    end_turn(web, 1)
    web.read()
    web.reply(request_id)
    web.end_turn().show(meter=meter(3)).show(meter=meter(4))
    assert (recent(broker)["ended"][0]["tokens"], broker.info("web")["turn_tokens"]) == (tokens(3), tokens(3))


def test_no_restart_loses_tokens_or_counts_them_twice(broker, web):
    end_turn(web, 2)
    broker.restart()
    (web := web.reconnect()).show(meter=meter(2))
    end_turn(web, 5)
    web.show(meter=meter(1, waker=2))
    assert broker.info("web")["tokens"] == tokens(6)


def test_tokens_add_up_by_agent_and_team_since_a_time(broker, web):
    end_turn(web, 50)
    broker.wait(DAY + 1)
    for number, name in enumerate(("shop/a", "shop/b"), 1):
        end_turn(broker.launch(name), number)
    assert recent(broker, broker.now - 60)["tokens"] == tokens(3) | {
        "agents": {"shop/a": tokens(1), "shop/b": tokens(2)},
        "teams": {"shop": tokens(3)},
    }
    assert ("tokens" in broker.info("web"), recent(broker)["tokens"]["input"]) == (False, 5300)


@pytest.mark.parametrize("release", ["a day passes", "the limit is raised"])
def test_an_agent_over_its_budget_is_not_woken_until_it_is_under_it(broker, api, web, request_id, release):
    broker.configure("[limits]\ntokens_per_day = 500")
    web.read()
    end_turn(web, 5)
    later = api.call("send", target="web", text="more")
    broker.wait(600)
    assert (web.offered(), broker.info("web")["ready"], state_of(broker, request_id)) == ([request_id], False, "open")
    assert ["tokens_per_day" in text for text in (later["note"], *broker.notices("api"))] == [True, True]
    assert [alert["event"] for alert in broker.alerts] == ["budget"]
    broker.configure("[limits]\ntokens_per_day = 600" if "raised" in release else "[limits]\ntokens_per_day = 500")
    broker.wait(1 if "raised" in release else DAY)
    assert web.offered()[1] == later["message_id"]


# Failures.


@pytest.mark.parametrize(
    ("cause", "remedy"), [("policy", "policy"), ("context", "compact"), ("model", "choose another"), ("hook", "hook")]
)
@pytest.mark.parametrize("was_read", [True, False])
def test_a_lasting_failure_ends_the_request_at_once_and_is_never_retried(broker, web, cause, remedy, was_read):
    request = broker.person.send("web", awaited=True)
    web.read() if was_read else web.receipt("accepted")
    web.end_turn("failed", cause=cause, detail="sk-secret")
    failure = broker.person.call("wait", message_id=request)["failure"]
    assert (failure["error"], remedy in failure["message"], "may have been done" in failure["message"]) == (
        "no_reply",
        True,
        was_read,
    )
    broker.wait(DAY)
    assert (len(web.offers), broker.info("web")["state"]) == (1, "failed")
    web.end_turn()
    rest(broker)
    assert (len(web.offers), broker.info("web")["state"], recent(broker)["ended"][0]["ending"]) == (1, "idle", "failed")


def test_unread_mail_outlasts_a_lasting_failure_and_comes_after_a_turn_succeeds(broker, api, web):
    note = api.send("web", "for your information")
    web.receipt("accepted")
    web.end_turn("failed", cause="context")
    broker.wait(DAY)
    assert web.offered() == [note]
    web.end_turn()
    rest(broker)
    assert web.offered() == [note, note]


def test_a_lasting_failure_ends_only_the_request_that_its_turn_had(broker, api, web, request_id):
    web.read()
    behind = api.send("web", expect_reply=True)
    web.receipt("accepted")
    web.end_turn("failed", cause="policy")
    assert (state_of(broker, request_id), state_of(broker, behind)) == ("failed", "open")


def test_a_usage_limit_is_tried_again_when_it_resets_and_not_before(broker, web, request_id):
    web.receipt("accepted")
    web.end_turn("failed", cause="usage_limit", resets_at=broker.now + 3 * DAY)
    assert ("resets on" in broker.info("web")["note"], "resets_at" in broker.info("web")) == (True, True)
    broker.wait(3 * DAY - 1)
    assert len(web.offers) == 1
    broker.wait(10)
    assert web.offered() == [request_id, request_id]


# Fallbacks.


@pytest.fixture
def team(broker):
    approve_team(
        broker, lead={}, main={"fallback": "shop/spare", "tokens_per_day": 500}, spare={"fallback": "shop/main"}
    )
    return [broker.launch(f"shop/{name}").end_turn() for name in ("lead", "main", "spare")]


@pytest.mark.parametrize("cause", ["usage_limit", "billing", "sign_in", "budget"])
def test_a_fallback_takes_over_with_the_thread_and_the_progress(broker, team, cause):
    lead, main, spare = team
    request = lead.send("main", "add the export", expect_reply=True)
    main.read()
    lead.call("reply", message_id=request, text="as CSV", outcome="info")
    main.read()
    main.call("reply", message_id=request, text="half of it is written", outcome="working")
    end_turn(main, 5) if cause == "budget" else main.end_turn("failed", cause=cause)
    letter = spare.read()
    handover = letter["taken_over_from"]
    assert (letter["message_id"], letter["sender"], letter["text"]) == (request, "lead", "add the export")
    assert (handover["name"], handover["progress"]) == ("main", "half of it is written")
    assert handover["thread"] == [{"sender": "lead", "text": "as CSV"}]
    assert f"Stop work on {request}" in "".join(broker.notices("shop/main"))
    assert not [notice for notice in broker.notices("shop/lead") if "delayed" in notice]
    spare.reply(request)
    answer = lead.offers[-1]["letter"]
    assert (answer["sender"], answer["in_place_of"], state_of(broker, request)) == ("spare", "main", "answered")


def test_a_request_moves_only_once(broker, team):
    lead, main, spare = team
    request = lead.send("main", expect_reply=True)
    main.receipt("accepted")
    main.end_turn("failed", cause="billing").end_turn()
    spare.receipt("accepted")
    spare.end_turn("failed", cause="billing")
    assert (main.offered(), broker.person.call("pending")[0]["target"]) == ([request], "shop/spare")


def test_a_passing_rate_limit_moves_nothing_but_one_that_lasts_does(broker, team):
    lead, main, spare = team
    request = lead.send("main", expect_reply=True)
    for moved in ([], [request]):
        main.receipt("accepted")
        main.end_turn("failed", cause="rate_limit")
        assert spare.offered() == moved
        broker.wait(61)


def test_new_requests_go_to_the_fallback_until_the_limit_resets(broker, team):
    lead, main, spare = team
    main.end_turn("failed", cause="usage_limit", resets_at=broker.now + DAY)
    during = lead.send("main", expect_reply=True)
    broker.wait(DAY + 10)
    after = lead.send("main", expect_reply=True)
    assert (spare.offered(), main.offered()) == ([during], [after])


def test_a_request_waits_for_a_fallback_that_is_ready(broker, team):
    lead, main, spare = team
    spare.show(tools=False)
    request = lead.send("main", expect_reply=True)
    main.receipt("accepted")
    main.end_turn("failed", cause="billing")
    assert broker.person.call("pending")[0]["target"] == "shop/main"
    assert spare.show().offered() == [request]


def test_a_fallback_with_wider_permissions_needs_consent(broker, team, api):
    _, main, spare = team
    spare.show(level="unguarded")
    request = api.send("shop/main", expect_reply=True)
    main.receipt("accepted")
    main.end_turn("failed", cause="billing")
    assert (spare.offered(), "ax allow api shop/spare" in broker.track(request)["reason"]) == ([], True)
    broker.person.call("allow", sender="api", recipient="shop/spare")
    assert spare.offered() == [request]


@pytest.mark.parametrize(("shared", "moves"), [("shop/main", False), ("shop/all", True)])
def test_a_far_request_moves_only_to_a_fallback_that_is_shared(broker, team, tmp_path, shared, moves):
    _, main, spare = team
    far = Broker(tmp_path / "far")
    wire = Wire(laptop=far, devbox=broker)
    broker.person.call("link", name="laptop", share=shared)
    request = far.person.send("shop/main@devbox", awaited=True)
    wire.wait(1)
    main.read()
    main.end_turn("failed", cause="billing")
    assert spare.offered() == [request] * moves
    if moves:
        spare.read()
        spare.reply(request)
        wire.wait(1)
        assert far.person.call("wait", message_id=request)["reply"]["sender"] == "shop/spare@devbox"
    far.mailbox.database.close()


# What has ended.


def test_each_ending_is_listed_with_its_answer_or_reason(broker, api, web):
    for outcome in ("done", "failed"):
        request = api.send("web", f"to be {outcome}", expect_reply=True)
        web.read()
        web.call("reply", message_id=request, text=f"it is {outcome}", outcome=outcome)
        broker.wait(1)
    api.call("cancel", message_id=api.send("web", "no longer wanted", expect_reply=True))
    api.send("web", "still open", expect_reply=True)
    assert [(one["ending"], one["preview"], one.get("answer")) for one in recent(broker)["ended"]] == [
        ("cancelled", "no longer wanted", None),
        ("declined", "to be failed", "it is failed"),
        ("done", "to be done", "it is done"),
    ]
    assert len(recent(broker, broker.now - 0.5)["ended"]) == 1


def test_a_name_follows_a_conversation_that_carries_its_task_on_and_no_other(broker, web, request_id):
    web.read()
    assert web.show("second", continues="another").refusal("reply", message_id=request_id, text="x").code == "detached"
    web.show("third", continues="first").reply(request_id)
    assert state_of(broker, request_id) == "answered"


def test_a_turn_that_has_gone_over_the_budget_can_be_interrupted(broker, web):
    broker.configure("[limits]\ntokens_per_day = 1")
    web.show(state="busy", meter=meter(1))
    broker.person.call("interrupt", name="web")
    assert web.pushes[-1]["command"] == "interrupt"


def test_an_agent_whose_turn_has_failed_is_not_idle_while_it_cannot_be_woken(broker, web):
    web.end_turn("failed", cause="sign_in").show(problem="it keeps sending the refused wake.")
    assert (broker.info("web")["state"], broker.info("web")["ready"]) == ("failed", False)
