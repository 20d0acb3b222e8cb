"""A request ends with the truth."""

import pytest

from tests.rig.exchange import Broker
from tests.rig.wire import Switchboard, Wire

from .steps import rest


class Pair:
    """A lead and its worker, on one machine or on two. The lead's machine shares nobody."""

    def __init__(self, near, far):
        self.near, self.far = near, far or near
        self.lead, self.worker = near.launch("lead"), self.far.launch("worker")
        self.wire = far and Wire(laptop=near, devbox=far)
        self.target = "worker@devbox" if far else "worker"
        if far:
            near.person.call("link", name="devbox", share="user")

    def wait(self, seconds=0):
        self.wire.wait(seconds) if self.wire else self.near.wait(seconds)

    def ask(self, asker=None, **manner):
        request = (asker or self.lead).send(self.target, "run the tests", **(manner or {"expect_reply": True}))
        self.wait()
        self.worker.read()
        self.wait()
        return request

    def say(self, outcome, message, text="a word", by=None):
        sent = (by or self.worker).call("reply", message_id=message, text=text, outcome=outcome)
        self.wait()
        return sent

    def stop(self, seconds=3, **view):
        """The worker ends its turn, and is left alone. Returns whether it was woken."""
        offers = len(self.worker.offers)
        self.worker.end_turn().show(**view)
        self.wait(seconds)
        return len(self.worker.offers) > offers

    def standing(self, request):
        return self.near.track(request)["request"]


@pytest.fixture(params=["one machine", "two machines"])
def pair(request, broker, tmp_path):
    far = Broker(tmp_path / "devbox") if request.param == "two machines" else None
    yield Pair(broker, far)
    if far:
        far.mailbox.database.close()


@pytest.mark.parametrize(("outcome", "standing"), [("done", "answered"), (None, "answered"), ("failed", "failed")])
def test_a_final_reply_ends_the_request_and_wakes_its_sender_once(pair, outcome, standing):
    request = pair.ask()
    pair.say(outcome, request)
    assert not pair.stop(600)
    assert (pair.standing(request), pair.lead.read().get("outcome")) == (standing, outcome)
    assert pair.near.notices("lead") == []


def test_working_wakes_nobody_and_is_the_progress(pair):
    request = pair.ask()
    pair.say("working", request, "on it"), pair.say("working", request, "half way")
    assert (pair.standing(request), pair.lead.offers) == ("open", [])
    shown = [
        pair.near.person.call("pending")[0],
        pair.lead.call("outstanding")["awaiting"][0],
        pair.near.track(request),
    ]
    assert [one["progress"] for one in shown] == ["half way"] * 3


def test_done_to_any_message_of_the_thread_ends_the_request(pair):
    for to_own_message in (False, True):
        request = pair.ask()
        if to_own_message:
            other = pair.say("working", request)["message_id"]
        else:
            other = pair.say("info", request, "use the new schema", by=pair.lead)["message_id"]
            pair.worker.read()
        pair.say("done", other, "Done")
        assert (pair.standing(request), pair.lead.read()["text"]) == ("answered", "Done")


def test_done_ends_no_request_that_is_unread_or_another_s(broker, api, web):
    first = api.send("web", expect_reply=True)
    web.read()
    web.show(deferred="Not now.")
    unread = api.call("reply", message_id=first, text="then this", expect_reply=True)["message_id"]
    persons = broker.person.send("web", joins=first, expect_reply=True)
    web.call("get", message_id=persons)
    web.reply(first)
    assert [broker.track(one)["request"] for one in (first, unread, persons)] == ["answered", "open", "open"]


def test_info_changes_nothing_and_says_what_is_still_owed(pair):
    request = pair.ask()
    assert request in pair.say("info", request)["note"]
    assert (pair.standing(request), pair.lead.read()["outcome"]) == ("open", "info")


def test_a_question_leaves_the_request_waiting_on_its_sender(pair):
    request = pair.ask(gather=True)
    question = pair.say("question", request, "which branch?")["message_id"]
    assert not pair.stop(600)
    assert (pair.standing(request), pair.lead.read()["expects_reply"]) == ("open", True)
    pair.say("info", question, "main", by=pair.lead)
    assert (pair.standing(question), pair.standing(request)) == ("answered", "open")
    pair.say("done", pair.worker.read()["message_id"])
    assert pair.standing(request) == "answered"


def test_a_question_that_is_no_longer_needed_is_dropped(pair):
    request = pair.ask()
    pair.say("question", request), pair.say("done", request)
    assert pair.near.person.call("pending") == pair.far.person.call("pending") == []


def test_three_promises_in_a_row_fail_the_request(pair):
    request = pair.ask()
    for _ in range(2):
        pair.say("working", request)
        assert pair.stop()
        assert "working" in pair.worker.read()["text"]
    pair.say("working", request)
    assert not pair.stop()
    (notice,) = pair.near.notices("lead")
    assert (pair.standing(request), "three times" in notice, "Ask again" in notice) == ("failed", True, False)


def test_work_in_the_background_is_not_idleness(pair):
    request = pair.ask()
    pair.say("working", request)
    assert not pair.stop(1700, background=True)
    assert (pair.far.info("worker")["state"], "background" in pair.near.track(request)["reason"]) == ("busy", True)
    for _ in range(4):  # each time that work ends, it is reminded, and none of that counts as a mere promise
        assert pair.stop()
        pair.worker.read(), pair.say("working", request)
        assert not pair.stop(background=True)
    pair.wait(1800)
    assert (pair.standing(request), "Reminder" in pair.worker.read()["text"]) == ("open", True)


def test_silent_work_in_the_background_is_asked_about_after_two_minutes_and_may_go_on(pair):
    request = pair.ask()
    assert not pair.stop(100, background=True)
    pair.wait(21)
    assert "Reminder" in pair.worker.read()["text"]
    assert not pair.stop(600, background=True)
    assert (pair.stop(), pair.standing(request)) == (True, "open")


def test_a_command_that_never_ends_keeps_no_request_open_for_ever(pair):
    request = pair.ask()
    while pair.stop(1801, background=True):
        pair.worker.read()
    assert (pair.standing(request), pair.near.events(request).count("reminded")) == ("failed", 2)


def test_an_answer_after_the_end_is_late_and_changes_nothing(pair):
    request = pair.ask()
    pair.worker.end_turn("interrupted")
    assert "late" in pair.say("done", request)["note"]
    pair.lead.read()
    assert (pair.standing(request), pair.lead.read()["late"]) == ("failed", True)


def test_a_waiter_hears_remarks_and_a_question_and_then_the_answer(pair):
    script = pair.near.connect(alias="ci")
    request = pair.ask(script, awaited=True)
    pair.say("working", request, "on it"), pair.say("info", request, "slow today")
    question = pair.say("question", request)["message_id"]
    heard = script.call("wait", message_id=request, takes_remarks=True)
    assert ([one["text"] for one in heard["remarks"]], heard["reply"]["message_id"]) == (
        ["on it", "slow today"],
        question,
    )
    assert not pair.stop(60)
    pair.say("info", question, by=script)
    assert "reply" not in script.call("wait", message_id=request)
    pair.say("done", request, "passed")
    assert script.call("wait", message_id=request)["reply"]["text"] == "passed"


# What excuses an agent.


def is_reminded(broker, line, seconds=3):
    line.end_turn()
    broker.wait(seconds)
    return "Reminder" in line.offers[-1]["letter"]["text"]


def test_a_note_to_the_person_excuses_nothing_unless_the_agent_says_that_it_waits(broker, web, request_id):
    web.read()
    web.send("user", "I have started", expect_reply=True)
    assert is_reminded(broker, web)
    web.read(), web.call("reply", message_id=request_id, text="I need the person", outcome="working")
    web.end_turn()
    broker.wait(3), broker.wait(86_400)
    assert (broker.track(request_id)["request"], broker.events(request_id).count("reminded")) == ("open", 1)


@pytest.mark.parametrize(
    ("sent", "excuses"), [("before", False), ("meanwhile", True), ("to one that has exited", False)]
)
def test_its_own_request_excuses_it_only_as_the_reason_for_waiting(broker, api, web, sent, excuses):
    helper = broker.launch("helper")
    if sent == "before":
        web.send("helper", expect_reply=True)
    elif sent == "to one that has exited":
        helper.call("leave")
    api.send("web", expect_reply=True)
    web.read()
    if sent != "before":
        web.send("helper", expect_reply=True)
    assert is_reminded(broker, web) is not excuses


def test_a_circle_through_three_machines_is_broken(tmp_path):
    brokers = {name: Broker(tmp_path / name) for name in ("one", "two", "three")}
    lines = [broker.launch("agent") for broker in brokers.values()]
    hub = Switchboard(**brokers)
    for line, peer, machine in zip(lines, lines[1:] + lines[:1], ("two", "three", "one"), strict=True):
        last = line.send(f"agent@{machine}", expect_reply=True)
        line.end_turn()
        hub.settle()
        peer.read()
    lines[0].end_turn()
    hub.wait(3)
    assert [len(line.offers) for line in lines] == [2, 1, 1]
    assert last in lines[0].read()["text"]
    for broker in brokers.values():
        broker.mailbox.database.close()


# Gathering.


def test_different_tasks_are_one_group_even_if_one_is_answered_before_the_next_is_sent(broker, api, web):
    qa = broker.launch("qa")
    api.show(state="busy")
    web.reply(api.send("web", "the form", gather=True), "built")
    second = api.send("qa", "the tests", gather=True)
    api.end_turn()
    qa.call("reply", message_id=second, text="on it", outcome="working")
    assert api.offers == []
    qa.call("reply", message_id=second, text="no runner", outcome="failed")
    answers = [(one["re"], one["outcome"], one["text"]) for one in api.read()["answers"]]
    api.end_turn()
    assert (answers, len(api.offers)) == ([("the form", "done", "built"), ("the tests", "failed", "no runner")], 1)


@pytest.mark.parametrize("delay", ["offline", "dialog", "failed turn", "hold"])
def test_the_answers_so_far_come_when_only_delayed_requests_remain(broker, api, web, delay):
    qa = broker.launch("qa").show(deferred="Not now.")
    first, second = (api.send(target, gather=True) for target in ("web", "qa"))
    web.reply(first, "built")
    assert api.offers == []
    assert api.call("get", message_id=api.call("track", message_id=first)["reason"].split(", ")[-2])["text"] == "built"
    {
        "offline": lambda: qa.call("leave"),
        "dialog": lambda: qa.show(state="waiting", deferred="Not now."),
        "failed turn": lambda: qa.end_turn("failed"),
        "hold": lambda: broker.person.call("policy", name="qa", policy="hold"),
    }[delay]()
    (carrier,) = (
        letter
        for letter in (api.call("get"), api.call("get"), api.call("get"))
        if "answers" in letter and not letter.get("already_fetched")
    )
    assert ([one["text"] for one in carrier["answers"]], f"{second} to qa is delayed" in carrier["text"]) == (
        ["built"],
        True,
    )
    broker.person.call("policy", name="qa", policy="accept")
    (broker.launch("qa") if delay == "offline" else qa).reply(second, "tested")
    assert [one["text"] for one in api.call("get")["answers"]] == ["tested"]


# What a model reads.


def test_a_send_to_a_busy_agent_says_that_urgent_mail_reaches_it_now(pair):
    pair.worker.show(state="busy", deferred="Busy.")
    pair.wait(2)
    sent = [pair.lead.call("send", target=pair.target, text="use v2", urgent=urgent) for urgent in (False, True)]
    assert ("urgent" in sent[0]["note"], "note" in sent[1]) == (True, False)


def test_an_unknown_name_gets_the_list_of_who_is_there(broker, api, web):
    text = api.refusal("send", target="tester", text="hello").message
    assert ("The agents are: web." in text, "Did you mean" in text) == (True, False)


def test_only_ax_s_own_words_may_come_whole_in_a_wake(broker, api, web, request_id):
    web.read(), web.end_turn()
    rest(broker)
    assert [offer["is_plain"] for offer in web.offers] == [False, True]
    web.read(), web.end_turn(compacted=True)
    api.call("cancel", message_id=request_id)
    assert ("briefing" in web.offers[-1]["letter"], web.offers[-1]["is_plain"]) == (True, False)
