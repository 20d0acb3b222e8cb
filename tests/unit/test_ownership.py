"""No caller gains what is another's: its name, its mail, its launch or its provider's words."""

import pytest

from agent_exchange._protocol.errors import AxError
from tests.rig.exchange import Broker
from tests.rig.wire import Wire, identity

SPAWN = {"id": "ab" * 6, "origin": "", "harness": "codex", "cwd": "/project"}
LEAK = "POST https://llm.example.invalid/v1?key=q7Zk2mVw9XbT4nLp8RcY3hJd was refused"


def test_an_agent_rebinds_only_its_own_name(api, web):
    web.show(conversation="second")
    assert api.refusal("rebind", name="web").code == "person_only"
    assert web.call("rebind", name="web")["moved"]


@pytest.mark.parametrize("how", ["on hold", "withdrawn", "expired"])
def test_a_search_finds_no_word_of_mail_that_its_reader_may_not_have(broker, api, web, how):
    web.show(deferred="Not now.")
    message = api.send("web", "the heron", ttl_seconds=5)
    assert len(web.call("log", search="heron")) == 1
    if how == "on hold":
        broker.person.call("policy", name="web", policy="hold")
    elif how == "withdrawn":
        api.call("cancel", message_id=message)
    else:
        broker.wait(6)
    assert [len(one.call("log", search="heron")) for one in (web, api, broker.person)] == [0, 1, 1]


def test_nobody_takes_the_address_all(broker):
    for take in (lambda: broker.connect(alias="All"), lambda: broker.enroll("all")):
        with pytest.raises(AxError, match="whole team"):
            take()


def test_an_agent_takes_no_name_that_is_another_s(broker, api, web):
    web.call("leave")
    broker.connect(alias="ci").send("api")
    launch = {"harness": "attach", "workspace": "/", "launch": "ab" * 6, "token": "t", "process": [2, "x"], "new": True}
    assert {api.refusal("enroll", name=name, **launch).code for name in ("web", "ci")} == {"name_in_use"}
    assert api.refusal("reserve", name="ci", **SPAWN).code == "name_in_use"


def test_only_its_starter_sees_or_changes_how_a_launch_went(broker, api, web):
    api.call("reserve", name="peer", **SPAWN)
    assert web.refusal("opened", id=SPAWN["id"], phase="failed").code == "unknown_reservation"
    api.call("opened", id=SPAWN["id"], phase="failed", note=LEAK)
    assert [LEAK in str(one.call("reservations")) for one in (api, broker.person, web)] == [True, True, False]


def test_only_a_launch_s_credential_may_act_as_its_waker(broker):
    assert broker.person.refusal("lease").code == "unauthorized"


def test_only_the_person_sees_what_a_provider_said(tmp_path, broker, api, web):
    devbox = Broker(tmp_path / "devbox")
    far = devbox.launch("far")
    wire = Wire(laptop=broker, devbox=devbox)
    near, crossed = api.send("web", expect_reply=True), far.send("web@laptop", expect_reply=True)
    wire.settle()
    web.read()
    web.end_turn("failed", cause="sign_in", detail=LEAK)
    wire.wait(2)
    told = [api.call("agents", detail=True), api.call("track", message_id=near), api.call("log"), api.call("pending")]
    told += [
        api.call("send", target="web", text="again"),
        broker.connect(alias="ci").call("send", target="web", text="x"),
    ]
    told += [devbox.person.call("agents", detail=True), devbox.track(crossed), devbox.person.call("log")]
    assert [("sign in" in str(one), "q7Zk2" in str(one)) for one in told] == [(True, False)] * len(told)
    assert all(LEAK in str(one) for one in (broker.info("web"), broker.track(near), broker.alerts))
    devbox.mailbox.database.close()


def test_the_side_that_dials_shares_only_the_person_and_still_gets_its_answers(tmp_path, broker, api):
    devbox = Broker(tmp_path / "devbox")
    far = devbox.launch("far")
    broker.person.call("link", name="devbox", route="dialled", mailbox=identity(devbox))
    wire = Wire(laptop=broker, devbox=devbox)
    assert broker.person.call("links")[0]["shared"] == ["user"]
    assert far.refusal("send", target="api@laptop", text="do this").code == "unknown_agent"
    request = api.send("far@devbox", expect_reply=True)
    wire.settle()
    answer = far.reply(request)
    wire.settle()
    assert api.offered() == [answer]
    broker.person.call("link", name="devbox", share="all")
    broker.person.call("link", name="devbox", route="dialled")
    assert "shared" not in broker.person.call("links")[0]
    devbox.mailbox.database.close()
