"""On a hub, a machine hears only of those that it has mail for, or that someone has just asked about."""

import pytest

from tests.rig.wire import Switchboard


@pytest.fixture
def hub(machine, laptop, devbox, lead, reviewer):
    return Switchboard(quiet=True, laptop=laptop, devbox=devbox, ci=machine("ci"))


def answer(hub, line, op, **fields):
    assert line.call(op, **fields) is None
    hub.settle()
    return line.answers.pop()


def test_a_listing_waits_for_the_answers_and_is_then_forgotten(hub, laptop):
    assert hub.followed["laptop"] == set()
    hub.leave("ci")
    listing = answer(hub, laptop.person, "agents")["ok"]
    assert [(one["name"], one["ready"]) for one in listing["agents"]] == [("lead", True), ("reviewer@devbox", True)]
    assert [(one["machine"], one["connected"]) for one in listing["links"]] == [("ci", False), ("devbox", True)]
    hub.wait(40)
    assert hub.followed == {"laptop": set(), "devbox": set(), "ci": set()}


def test_a_machine_is_followed_for_as_long_as_mail_for_it_is_unfinished(hub, laptop, lead, reviewer):
    asked = answer(hub, lead, "send", target="reviewer@devbox", text="x", expect_reply=True)["ok"]
    assert "note" not in asked
    hub.wait(100)
    assert (hub.followed["laptop"], hub.followed["ci"]) == ({"devbox"}, set())
    hub.leave("devbox")
    assert "devbox is away" in laptop.track(asked["message_id"])["reason"]
    hub.join("devbox")
    reviewer.reply(asked["message_id"])
    hub.wait(100)
    assert hub.followed["laptop"] == set()


def test_a_wrong_name_is_refused_though_its_machine_was_not_followed(hub, lead):
    assert "Did you mean" in answer(hub, lead, "send", target="reviewer@devbx", text="x")["message"]
    hub.wait(40)
    assert "shares no agent" in answer(hub, lead, "send", target="nobody@devbox", text="x")["message"]


def test_a_machine_that_has_not_been_asked_is_not_called_away(hub, lead, reviewer):
    message = answer(hub, lead, "send", target="reviewer@devbox", text="x")["ok"]["message_id"]
    reviewer.read()
    hub.wait(100)
    assert "note" not in reviewer.call("reply", message_id=message, text="y")


def test_a_gateway_that_is_stuck_holds_a_listing_up_only_briefly(hub, laptop):
    answer(hub, laptop.person, "links")
    hub.wait(40)
    laptop.person.call("links")
    laptop.wait(4)
    assert [link["connected"] for link in laptop.person.answers.pop()["ok"]] == [False, False]
