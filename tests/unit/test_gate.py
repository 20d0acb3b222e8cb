"""A text that is withheld leaves by no door, and mail that someone awaits is never turned away."""

import pytest

SECRET = "drop the table"


def hold(broker, reply):
    broker.person.call("policy", name="api", policy="hold")
    return reply()


def too_deep(broker, reply):
    broker.configure("[limits]\nthread_depth = 1")
    return reply(after_a_follow_up=True)


def abandon(broker, reply):
    broker.person.call("resolve", message_id=(message := reply()), action="abandon")
    return message


def refuse(broker, reply):
    message = reply()
    broker.person.call("policy", name="api", policy="refuse")
    return message


def run_out(broker, reply):
    message = reply()
    broker.now += 8 * 86_400  # with no tick
    return message


@pytest.fixture
def exchange(broker, api, web):
    """A question of api's, and a way for web to answer it."""
    api.show(deferred="Not now.")
    question = api.send("web", awaited=True)

    def reply(after_a_follow_up=False):
        if after_a_follow_up:
            api.reply(question, "and another thing")
        return web.reply(question, SECRET)

    return question, reply


@pytest.mark.parametrize("withhold", [hold, too_deep, abandon, refuse, run_out])
def test_a_withheld_text_leaves_by_no_door(broker, api, exchange, withhold):
    question, reply = exchange
    answer = withhold(broker, reply)
    seen = [
        api.call("wait", message_id=question),
        broker.person.call("wait", message_id=question),
        api.call("log"),
        api.call("ack", message_id=answer),
        api.call("get", message_id=answer),
        api.call("get", message_id=question, thread=True),
        api.call("get"),
        api.show().offers,
    ]
    assert SECRET not in str(seen)
    assert not {"fetched", "acknowledged"} & set(broker.events(answer))


@pytest.mark.parametrize(("withhold", "remedy"), [(hold, "ax policy api accept"), (too_deep, "retry")])
def test_a_waiter_is_told_of_a_held_reply_and_gets_it_once_it_is_released(broker, api, exchange, withhold, remedy):
    question, reply = exchange
    answer = withhold(broker, reply)
    step = api.call("wait", message_id=question)
    assert (remedy in step["reason"], "failure" in step) == (True, False)
    assert api.call("wait", message_id=question, seen=len(step["events"]), reason=step["reason"]) is None
    broker.person.call("policy", name="api", policy="accept")
    if withhold is too_deep:
        broker.person.call("resolve", message_id=answer, action="retry")
    assert api.answers[0]["ok"]["reply"]["text"] == SECRET


def test_a_waiter_is_told_of_a_reply_that_was_withdrawn(broker, api, exchange):
    question, reply = exchange
    abandon(broker, reply)
    assert api.call("wait", message_id=question)["failure"]["error"] == "abandoned"


def test_a_held_message_cannot_be_answered(broker, api, web):
    broker.person.call("policy", name="web", policy="hold")
    message = api.send("web")
    refusal = web.refusal("reply", message_id=message, text="done")
    assert (refusal.code, "ax policy web accept" in refusal.message) == ("held", True)
    assert (broker.events(message), api.offers) == (["queued"], [])


@pytest.mark.parametrize("status", ["expired", "refused", "abandoned"])
def test_a_repeated_key_gives_the_true_status_and_advice_that_works(broker, api, web, status):
    web.show(deferred="Not now.")
    request = {"target": "web", "text": "once", "ttl_seconds": 10}
    message = api.send(client_message_id="k", **request)
    if status == "expired":
        broker.now += 11
    elif status == "refused":
        broker.person.call("policy", name="web", policy="refuse")
        broker.person.call("policy", name="web", policy="accept")
    else:
        broker.person.call("resolve", message_id=message, action="abandon")
    again = api.call("send", client_message_id="k", **request)
    assert (again["message_id"], again["status"], "new key" in again["note"]) == (message, status, True)
    assert [api.send(client_message_id="new", **request)] == web.show().offered()


@pytest.mark.parametrize("alias", [None, "ci"])
def test_old_replies_give_way_to_new_ones_and_trouble_nobody(broker, web, alias):
    broker.configure("[limits]\nbacklog = 3")
    asker = broker.connect(alias=alias)
    replies = []
    for _ in range(5):
        replies.append(web.reply(asker.send("web")))
    assert [broker.status(reply) for reply in replies] == ["expired"] * 2 + ["queued"] * 3
    broker.wait(8 * 86_400)
    assert ([broker.status(reply) for reply in replies], broker.notices("web")) == (["expired"] * 5, [])
    assert not [entry for entry in broker.person.call("log") if entry.get("stuck")]


def test_an_awaited_reply_passes_the_backlog_and_the_rate_limit(broker, api, web):
    broker.configure("[limits]\nbacklog = 1\nsends_per_minute = 1")
    api.show(deferred="Not now.")
    web.send("api", "fills both")
    question = api.send("web", awaited=True)
    web.reply(question, "42")
    assert api.call("wait", message_id=question)["reply"]["text"] == "42"
    assert web.refusal("reply", message_id=question, text="and more").code == "backlog_full"
