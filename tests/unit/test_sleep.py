"""Headless agents as the broker sees them: sleep, places, pools and fresh conversations."""

import itertools
import random

import pytest

from tests.rig.exchange import Broker
from tests.rig.wire import Wire

_conversations = itertools.count()


class Keeper:
    """With its harness, which is `line` while it runs."""

    def __init__(self, broker, name):
        self.broker, self.name, self.line, self.started_in = broker, name, None, []
        self.token = broker.enroll(name, headless=True).token

    def step(self):
        """Does what the broker wants of it. Returns whether that was anything."""
        asking = self.broker.connect(self.token)
        keeping = asking.call("keep", is_running=self.line is not None) or {"step": "go on"}
        asking.hang_up()
        if keeping["step"] == "run":
            self.started_in.append(keeping["conversation"])
            self.conversation = keeping["conversation"] or f"conversation-{next(_conversations)}"
            self.line = self.broker.connect(self.token).lease().show(self.conversation)
        elif self.line and keeping["step"] == "sleep":
            self.line.hang_up()
            self.line = None
            self.step()
        else:
            return False
        return True

    def read(self):
        self.line.show(self.conversation, state="busy").receipt("accepted")
        return self.line.call("get", message_id=self.line.offers.pop()["letter"]["message_id"], by_tool=True)

    def rest(self):
        self.line.milestones.append({"number": len(self.line.milestones) + 1, "ending": "completed"})
        self.line.show(self.conversation)

    def answer(self):
        letter = self.read()
        self.line.reply(letter["message_id"])
        self.rest()
        return letter["message_id"]


def settle(*keepers):
    while sum(keeper.step() for keeper in keepers):
        pass


def asleep(broker, *names):
    keepers = [Keeper(broker, name) for name in names]
    settle(*keepers)
    return keepers


def pool(broker, count, **terms):
    names = [f"shop/coder-{number + 1}" for number in range(count)]
    members = [{"address": name, "pool": "shop/coder", **terms} for name in names]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "1", "members": members})
    return asleep(broker, *names)


def ask(line, target):
    return line.send(target, expect_reply=True)


def test_it_is_tried_once_sleeps_and_wakes_in_its_conversation(broker):
    (web,) = asleep(broker, "web")
    assert (broker.info("web")["state"], broker.info("web")["ready"], web.line) == ("asleep", True, None)
    for _ in range(2):
        message = ask(broker.person, "web")
        settle(web)
        assert web.answer() == message
        broker.wait(299)
        assert not web.step()
        broker.wait(2)
        settle(web)
        assert broker.info("web")["state"] == "asleep"
    assert web.started_in == [None, None, web.conversation]  # the one that had no turn was dropped


def test_mail_that_comes_as_it_falls_asleep_waits_for_the_next_start(broker):
    (web,) = asleep(broker, "web")
    ask(broker.person, "web")
    settle(web)
    web.answer()
    broker.wait(301)
    message = ask(broker.person, "web")
    assert (web.line.offers, "being started" in broker.track(message)["reason"]) == ([], True)
    settle(web)
    assert (web.answer(), broker.events(message).count("offered")) == (message, 1)


@pytest.mark.parametrize("view", [{"state": "busy"}, {"state": "waiting"}, {"background": True}])
def test_one_that_is_at_work_is_never_put_to_sleep(broker, view):
    broker.configure("[limits]\nrunning = 1")
    web, api = asleep(broker, "web", "api")
    ask(broker.person, "web")
    settle(web)
    web.answer()
    web.line.show(web.conversation, **view)
    waiting = ask(broker.person, "api")
    broker.wait(1000)
    assert (web.step(), api.step(), "until another agent rests" in broker.track(waiting)["reason"]) == (0, 0, True)


def test_one_that_only_waits_for_an_answer_gives_up_its_place(broker):
    broker.configure("[limits]\nrunning = 1")
    lead, web = asleep(broker, "lead", "web")
    task = ask(broker.person, "lead")
    settle(lead)
    lead.read()
    question = ask(lead.line, "web")
    lead.rest()
    broker.wait(5)
    settle(lead, web)
    assert (lead.line, web.answer()) == (None, question)
    settle(web, lead)
    assert (lead.read()["in_reply_to"], broker.track(task)["request"]) == (question, "open")


def test_held_mail_starts_no_harness(broker):
    (web,) = asleep(broker, "web")
    broker.person.call("policy", name="web", policy="hold")
    ask(broker.person, "web")
    assert not web.step()


def test_a_harness_that_never_gets_ready_is_given_up(broker):
    line = broker.enroll("web", headless=True)
    assert line.call("keep", is_running=False)["step"] == "run"
    line.lease().show(None, problem="it has not answered.")
    assert "has not answered" not in broker.track(ask(broker.person, "web"))["reason"]  # which may be no fault yet
    broker.wait(91, ticks=91)
    assert "not ready after 90 s. it has not answered." in line.call("keep", is_running=True)["failure"]


def test_only_the_person_is_shown_the_last_output_of_a_harness(broker, api):
    (web,) = asleep(broker, "web")
    message = ask(api, "web")
    broker.connect(web.token).call("leave", failure="bad key sk-123")
    assert "sk-123" in broker.track(message)["reason"]
    told = api.call("track", message_id=message)["reason"]
    assert ("harness has failed" in told, "sk-123" in told + str(broker.notices("api"))) == (True, False)


def test_a_long_silence_is_told_as_that_and_not_as_a_failure(broker, api, web):
    message = ask(api, "web")
    web.read()
    web.milestones.append({"number": 1, "ending": "failed", "cause": "silence", "retrying": True})
    web.show(state="busy")
    told = " ".join([broker.track(message)["reason"], *broker.notices("api"), broker.alerts[-1]["text"]])
    assert (told.count("may be slow"), "failed" in told, "error" in told) == (3, False, False), told


def test_a_pool_gives_each_request_to_the_first_free_member(broker):
    one, two = pool(broker, 2)
    first, second, third = (ask(broker.person, "shop/coder") for _ in range(3))
    settle(one, two)
    assert "first member of shop/coder that is free" in broker.track(third)["reason"]
    assert (one.read()["message_id"], two.answer(), two.answer()) == (first, second, third)
    assert len(broker.person.call("send", target="shop/all", text="each of you")["messages"]) == 2


def test_what_a_member_has_not_been_woken_for_goes_to_another(broker):
    one, two = pool(broker, 2)
    message = ask(broker.person, "shop/coder")
    broker.connect(one.token).call("leave")
    settle(two)
    assert two.answer() == message


def test_a_fresh_member_has_a_conversation_for_each_thread(broker):
    (coder,) = pool(broker, 1, fresh=True)
    tasks, conversations = [ask(broker.person, "shop/coder") for _ in range(2)], []
    for task in tasks:
        settle(coder)
        assert coder.answer() == task
        conversations.append(coder.conversation)
    later = broker.person.call("reply", message_id=tasks[0], text="one more thing", expect_reply=True)["message_id"]
    settle(coder)
    assert (coder.answer(), coder.conversation, len(set(conversations))) == (later, conversations[0], 2)


def test_far_mail_wakes_a_shared_pool_and_its_answer_ends_the_request(broker, api, tmp_path):
    devbox = Broker(tmp_path / "devbox")
    (coder,), wire = pool(devbox, 1), Wire(laptop=broker, devbox=devbox)
    devbox.person.call("link", name="laptop", share="shop/coder")
    broker.person.call("link", name="devbox", share="user")
    wire.settle()
    message = ask(api, "shop/coder@devbox")
    wire.settle()
    settle(coder)
    coder.answer()
    wire.settle()
    assert (broker.track(message)["request"], api.read()["in_reply_to"]) == ("answered", message)
    api.reply(api.offered()[-1], "and one more thing")
    wire.settle()
    assert coder.read()["text"] == "and one more thing"
    devbox.mailbox.database.close()


@pytest.mark.parametrize("seed", range(4))
def test_a_pool_hands_out_each_request_once_and_in_order_through_crashes(broker, seed):
    broker.configure("[limits]\nrunning = 2\nsleep_seconds = 3")
    choices, members = random.Random(seed), pool(broker, 3, fresh=seed % 2 == 1)
    sent, read = [], []
    for step in range(400):
        member, chance = choices.choice(members), choices.random()
        if chance < 0.15 and step < 150:
            sent.append(ask(broker.person, "shop/coder"))
        elif chance < 0.18 and not any(one.line and one.line.offers for one in members):
            broker.restart()
            for one in (one for one in members if one.line):
                one.line = one.line.reconnect().show(one.conversation)
        elif chance < 0.3:
            broker.wait(2)
        elif member.line and member.line.offers:
            read.append(member.answer())
        else:
            member.step()
        assert sum(one.line is not None for one in members) <= 2
        is_handed_out = ["forwarded" in broker.events(message) for message in sent[-6:]]
        assert is_handed_out == sorted(is_handed_out, reverse=True)
    assert sorted(read) == sorted(sent)
