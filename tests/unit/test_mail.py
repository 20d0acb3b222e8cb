"""Sending, reading and answering, and who may."""

import pytest


def test_a_retry_key_returns_the_first_result(broker, api, web):
    first = api.call("send", target="web", text="once", client_message_id="k")
    broker.restart()
    api = api.reconnect()
    assert api.send("WEB", "once", client_message_id="k") == first["message_id"]
    for other in ({"target": "web", "text": "twice"}, {"target": "user", "text": "once"}):
        assert api.refusal("send", client_message_id="k", **other).code == "key_reused"
    assert len(broker.person.call("log")) == 1


def test_a_reply_and_its_acknowledgment_are_one_transaction(broker, api, web):
    message = api.send("web")
    assert web.refusal("reply", message_id=message, text="x" * 70_000).code == "too_large"
    assert broker.status(message) == "offered"
    reply = web.reply(message)
    assert (broker.status(message), api.offered()) == ("acknowledged", [reply])
    assert api.offers[0]["letter"]["in_reply_to"] == message


def test_a_reply_to_ones_own_message_is_a_follow_up(broker, api, web):
    message = api.send("web", "first")
    follow_up = api.reply(message, "and also")
    assert broker.status(message) == "offered"
    web.call("get", message_id=message)
    letter = web.call("get", message_id=follow_up, thread=True)
    assert [earlier["text"] for earlier in letter["thread"]] == ["first"]


@pytest.mark.parametrize("op", ["get", "ack", "track", "wait", "reply"])
def test_an_agent_cannot_touch_anothers_mail(broker, api, web, op):
    message = api.send("web")
    stranger = broker.launch("stranger")
    text = {"text": "mine now"} if op == "reply" else {}
    assert stranger.refusal(op, message_id=message, **text).code == "unknown_message"
    assert (stranger.call("log"), stranger.call("get")) == ([], {"remaining": 0})
    assert broker.events(message) == ["queued", "offered"]


def test_only_the_recipient_acknowledges(broker, api, web):
    message = api.send("web")
    assert api.refusal("ack", message_id=message).code == "not_recipient"
    api.call("get", message_id=message)
    assert broker.status(message) == "offered"


@pytest.mark.parametrize("op", ["policy", "resolve", "forget"])
def test_the_persons_controls_are_refused_to_an_agent(api, web, op):
    fields = {
        "policy": {"name": "web", "policy": "refuse"},
        "resolve": {"action": "abandon", "message_id": api.send("web")},
        "forget": {"name": "web"},
    }
    assert api.refusal(op, **fields[op]).code == "person_only"


def test_a_pull_gives_unseen_mail_and_then_unacknowledged_mail(broker, api):
    editor = broker.enroll("editor", pulls=True)
    first, second = api.send("editor"), api.send("editor")
    pulled = [editor.call("get") for _ in range(3)]
    assert [(one["message_id"], one["remaining"], "already_fetched" in one) for one in pulled] == [
        (first, 1, False),
        (second, 0, False),
        (first, 1, True),
    ]
    assert broker.events(first) == ["queued", "fetched"]


def test_a_pull_whose_answer_was_lost_gives_the_same_message(broker, api):
    editor = broker.enroll("editor", pulls=True)
    api.send("editor"), api.send("editor")
    assert editor.call("get", key="k") == editor.call("get", key="k")


def test_abandoned_mail_gives_its_recipient_no_text(broker, api, web):
    message = api.send("web", "drop the table")
    broker.person.call("resolve", message_id=message, action="abandon")
    assert "drop" not in str([web.call("get", message_id=message), web.call("log")])
    assert web.call("get", message_id=message)["status"] == "abandoned"


def test_a_waiting_asker_claims_its_reply_which_wakes_nobody(broker, api, web):
    message = api.send("web", awaited=True)
    assert web.offers[0]["letter"]["expects_reply"]
    shell = broker.connect(api.token)
    assert shell.call("wait", message_id=message, seen=2) is None
    reply = web.reply(message, "42")
    assert shell.answers[0]["ok"]["reply"]["text"] == "42"
    assert (broker.status(reply), api.offers) == ("acknowledged", [])


def test_a_reply_that_nobody_claims_wakes_after_all(broker, api, web):
    reply = web.reply(api.send("web", awaited=True))
    assert api.offers == []
    broker.wait(4)
    assert api.offered() == [reply]


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"target": "wbe"}, "unknown_agent", 'Did you mean "web"?'),
        ({"target": "ax"}, "reserved_name", "notices"),
        ({"text": " \n"}, "bad_text", "empty"),
        ({"text": "a\0b"}, "bad_text", "NUL"),
        ({"text": "\ud800"}, "bad_request", "malformed"),
        ({"text": 7}, "bad_request", "`text`"),
        ({"text": "é" * 32_769}, "too_large", "message_bytes limit of 65,536. Write it to a file"),
        ({"ttl_seconds": 0}, "bad_request", "ttl_seconds"),
        ({"ttl_seconds": 604_801}, "bad_request", "ttl_seconds"),
    ],
)
def test_a_bad_send_is_refused_with_its_cause_and_stores_nothing(broker, api, web, fields, code, cause):
    error = api.refusal("send", **{"target": "web", "text": "fine", **fields})
    assert (error.code, cause in error.message) == (code, True), error.message
    assert broker.person.call("log") == []


def test_the_rate_limit_holds_agents_and_not_the_person(broker, api, web):
    broker.configure("[limits]\nsends_per_minute = 2")
    for sender in (api, api, *[broker.person] * 3):
        sender.send("web")
    assert "sends_per_minute" in api.refusal("send", target="web", text="third").message
    broker.wait(60)
    assert api.send("web")


def test_one_full_backlog_blocks_no_other(broker, api, web):
    broker.configure("[limits]\nbacklog = 2")
    api.send("web"), api.send("web")
    assert api.refusal("send", target="web", text="third").code == "backlog_full"
    assert [web.send("api")] == api.offered()


def test_a_thread_past_its_depth_waits_for_the_person(broker, api, web):
    broker.configure("[limits]\nthread_depth = 2")
    deep = web.reply(api.reply(web.reply(api.send("web"))))
    assert deep not in api.offered()
    assert "text" not in api.call("get", message_id=deep)
    assert "thread_depth" in broker.alerts[-1]["text"]
    broker.person.call("resolve", message_id=deep, action="retry")
    assert api.offered()[-1] == deep
    assert [api.reply(deep)] == web.offered()[-1:]


def test_hold_stores_mail_and_refuse_turns_it_away(broker, api, web):
    broker.person.call("policy", name="web", policy="hold")
    held = api.call("send", target="web", text="later")
    assert "ax policy web accept" in held["note"]
    assert (web.offers, web.call("get"), broker.alerts[-1]["event"]) == ([], {"remaining": 0}, "held")
    broker.person.call("policy", name="web", policy="refuse")
    assert api.refusal("send", target="web", text="never").code == "refused"
    assert f"{held['message_id']} to web is refused" in broker.notices("api")[0]
