"""Mail is no way around a restriction."""

import os

import pytest

from agent_exchange._protocol.links import Route
from tests.rig.exchange import Broker
from tests.rig.wire import Wire


@pytest.fixture
def low(broker):
    return broker.launch("low").show(level="confined")


@pytest.fixture
def high(broker):
    return broker.launch("high").show(level="unguarded")


def allow(broker, sender="low", recipient="high", **fields):
    return broker.person.call("allow", sender=sender, recipient=recipient, **fields)


def is_held(broker, message):
    return broker.person.call("log", message_id=message)[0].get("needs_consent", False)


LEVELS = ["confined", "ordinary", "unguarded"]


@pytest.mark.parametrize("recipient", LEVELS)
@pytest.mark.parametrize("sender", LEVELS)
def test_only_mail_towards_a_higher_level_is_held(broker, api, web, sender, recipient):
    api.show(level=sender), web.show(level=recipient)
    message = api.send("web")
    goes_up = LEVELS.index(recipient) > LEVELS.index(sender)
    assert (is_held(broker, message), web.offered()) == (goes_up, [] if goes_up else [message])


def test_held_mail_reaches_its_recipient_by_no_route_until_the_person_allows_it(broker, low, high):
    sent = low.call("send", target="high", text="delete the heron", expect_reply=True)
    message = sent["message_id"]
    assert "`ax allow low high`" in sent["note"]
    assert [(alert["event"], "ax allow low high" in alert["text"]) for alert in broker.alerts] == [("held", True)]
    seen = [high.call("get"), high.call("get", message_id=message), high.call("outstanding"), high.call("pending")]
    assert "heron" not in str([*seen, high.call("log"), high.offers])
    assert (high.call("log", search="heron"), high.refusal("reply", message_id=message, text="ok").code) == ([], "held")
    assert {one.refusal("allow", sender="low", recipient="high").code for one in (low, high)} == {"person_only"}
    assert allow(broker)["released"] == 1
    assert high.read()["text"] == "delete the heron"


def test_a_follow_up_is_held_too_and_other_mail_does_not_wait(broker, low, high):
    follow_up = low.reply(low.send("high"))
    assert (is_held(broker, follow_up), [broker.person.send("high")]) == (True, high.offered())


def test_consent_lasts_for_that_pair_until_it_is_revoked(broker, low, high, api):
    allow(broker)
    broker.restart()
    low, api = low.reconnect().show(level="confined"), api.reconnect().show()
    assert (is_held(broker, low.send("high")), is_held(broker, api.send("high"))) == (False, True)
    allow(broker, revoke=True)
    assert [entry.get("needs_consent") for entry in broker.person.call("log", agent="low")] == [True]


@pytest.mark.parametrize("moves", ["sender", "recipient"])
def test_consent_ends_when_the_levels_move_further_apart(broker, api, web, moves):
    levels = {"sender": ("ordinary", "unguarded"), "recipient": ("confined", "ordinary")}[moves]
    api.show(level=levels[0]), web.show(level=levels[1])
    allow(broker, "api", "web")
    api.show(level="confined"), web.show(level="unguarded")
    api.show(level=levels[0]), web.show(level=levels[1])
    assert is_held(broker, api.send("web"))


def test_the_person_can_release_one_message_alone(broker, low, high):
    first, second = low.send("high"), low.send("high")
    broker.person.call("resolve", message_id=first, action="retry")
    assert (high.offered(), is_held(broker, second)) == ([first], True)


def test_mail_that_waited_is_judged_by_the_level_at_which_its_recipient_comes_back(broker, api, web):
    web.call("leave")
    message = api.send("web", expect_reply=True)
    web = broker.enroll("web").lease().show(level="unguarded")
    assert (web.offered(), "ax allow api web" in broker.notices("api")[0]) == ([], True)
    assert web.show(level="ordinary").offered() == [message]


def test_a_sender_gains_nothing_from_a_level_that_it_has_later(broker, low, high):
    message = low.send("high")
    low.show(level="unguarded"), high.show(level="ordinary")
    assert is_held(broker, message)


def test_a_launch_that_has_yet_to_report_its_mode_is_not_trusted_with_any(broker, web):
    early = broker.enroll("early")
    message = early.send("web")
    assert web.offered() == []
    early.lease().show(level="ordinary")
    assert web.offered() == [message]


def test_a_thread_that_the_higher_agent_began_passes(broker, low, high):
    answer = low.reply(high.send("low"))
    assert not any(is_held(broker, one) for one in (answer, low.reply(answer)))


def test_the_person_scripts_and_attached_clients_pass_both_ways(broker, low, high):
    program = broker.enroll("program", harness="attach", pulls=True)
    sent = [one.send("high") for one in (broker.person, broker.connect(alias="ci"), program)]
    sent += [low.send(target) for target in ("user", "ci", "program")]
    assert not any(is_held(broker, message) for message in sent)


def test_a_program_that_an_agent_starts_is_no_freer_than_that_agent(broker, low, high):
    low.call("enroll", name="proxy", harness="attach", workspace="/", launch="ab" * 6, token="t", process=[2, "x"])
    assert is_held(broker, broker.connect("t").send("high"))


def test_an_agent_and_the_peer_that_it_spawned_pass(broker, low, api):
    wanted = {"id": (reservation := os.urandom(6).hex()), "origin": "", "harness": "codex", "cwd": "/project"}
    low.call("reserve", name="peer", **wanted)
    broker.enroll("peer", reservation=reservation).lease().show(level="unguarded")
    assert (is_held(broker, low.send("peer")), is_held(broker, api.send("peer"))) == (False, True)


def test_only_the_members_of_an_approved_file_pass(broker):
    members = [{"address": one} for one in ("shop/plan", "shop/build", "shop/spare")]
    broker.person.call("approval", team="shop", approve={"file": "/ax.toml", "digest": "1", "members": members})
    plan, guest = (broker.launch(f"shop/{name}").show(level="confined") for name in ("plan", "guest"))
    broker.launch("shop/build").show(level="unguarded")
    assert (is_held(broker, plan.send("build")), is_held(broker, guest.send("build"))) == (False, True)
    guest.call("reserve", name="spare", id="ab" * 6, origin="", harness="codex", cwd="/project")
    impostor = broker.enroll("shop/spare", reservation="ab" * 6).lease().show(level="confined")
    assert is_held(broker, impostor.send("build"))


@pytest.fixture
def devbox(tmp_path):
    yield (devbox := Broker(tmp_path / "devbox"))
    devbox.mailbox.database.close()


@pytest.mark.parametrize(("share", "passes"), [("all", False), ("builder", True)])
def test_a_far_agent_passes_only_to_one_that_is_shared_by_name(broker, devbox, high, share, passes):
    builder = devbox.launch("builder").show(level="unguarded")
    wire = Wire(laptop=broker, devbox=devbox)
    devbox.person.call("link", name="laptop", share=share)
    broker.person.call("link", name="devbox", share="user")
    message = high.send("builder@devbox", expect_reply=True)
    wire.settle()
    assert builder.offered() == [message] * passes
    assert ("ax allow" in str(broker.notices("high"))) is not passes
    allow(devbox, "high@laptop", "builder")
    assert builder.offered() == [message]


@pytest.mark.parametrize(("route", "passes"), [("accepted", True), ("dialled", False)])
def test_the_far_person_passes_only_from_the_machine_that_has_logged_in(broker, devbox, route, passes):
    builder = devbox.launch("builder").show(level="unguarded")
    wire = Wire(laptop=broker, devbox=devbox)
    devbox.mailbox.machines.set_route("laptop", Route(route), "{}")
    message = broker.person.send("builder@devbox")
    wire.settle()
    assert builder.offered() == [message] * passes


@pytest.mark.parametrize("release", ["allow", "retry"])
def test_a_confined_agent_s_mail_does_not_leave_the_machine_unasked(broker, devbox, low, release):
    builder = devbox.launch("builder")
    wire = Wire(laptop=broker, devbox=devbox)
    sent = low.call("send", target="builder@devbox", text="a task")
    wire.wait(60)
    assert (devbox.person.call("log"), "`ax allow low builder@devbox`" in sent["note"]) == ([], True)
    if release == "allow":
        allow(broker, "low", "builder@devbox")
    else:
        broker.person.call("resolve", message_id=sent["message_id"], action="retry")
    wire.settle()
    assert builder.offered() == [sent["message_id"]]


def test_accepting_a_machine_s_mail_again_is_no_consent(broker, devbox, api):
    builder = devbox.launch("builder").show(level="unguarded")
    wire = Wire(laptop=broker, devbox=devbox)
    devbox.person.call("policy", name="@laptop", policy="hold")
    api.send("builder@devbox")
    wire.settle()
    devbox.person.call("policy", name="@laptop", policy="accept")
    assert builder.offered() == []


@pytest.mark.parametrize("is_confirmed_first", [True, False])
def test_a_wake_that_waits_in_the_harness_gives_no_text_once_permissions_have_widened(
    broker, api, web, is_confirmed_first
):
    message = api.send("web")
    steps = [lambda: web.receipt("accepted"), lambda: web.show(state="busy", level="unguarded")]
    for step in steps if is_confirmed_first else reversed(steps):
        step()
    assert ("text" in web.call("get", message_id=message), broker.status(message)) == (False, "queued")
    broker.person.call("allow", sender="api", recipient="web")
    assert web.call("get", message_id=message)["text"] == "a task"
