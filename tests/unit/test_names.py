"""Who holds a name, and which conversation it stands for."""

import pytest

from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import AxError


@pytest.mark.parametrize("name", ["user", "AX", "1st", "a b", "a" * 49, "é", "a\n", "../a"])
def test_a_bad_name_is_refused(broker, name):
    with pytest.raises(AxError) as error:
        broker.enroll(name)
    assert error.value.code == "bad_name"


def test_a_running_name_is_held_whatever_its_case(broker, web):
    with pytest.raises(AxError, match="already running"):
        broker.enroll("WEB")


def test_a_reused_pid_does_not_hold_a_name(broker):
    broker.enroll("web", process=[2, "another start time"])
    assert broker.info("web")["state"] == "offline"
    assert broker.launch("web").call("agents")["you"] == "web"


def test_a_credential_of_an_earlier_launch_is_refused(broker, web):
    web.call("leave")
    broker.launch("web")
    assert web.refusal("send", target="user", text="from the past").code == "unauthorized"
    with pytest.raises(AxError, match="not that of a running launch"):
        broker.connect(web.token)


def test_another_harness_takes_a_name_only_with_new(broker, web):
    web.call("leave")
    with pytest.raises(AxError, match="ax grok -name web --new"):
        broker.enroll("web", harness="grok")
    message = broker.person.send("web")
    assert broker.enroll("web", harness="grok", new=True).lease().show("fresh").offered() == [message]


def test_another_conversation_can_neither_read_nor_speak(broker, web):
    message = broker.person.send("web")
    assert web.refusal("get", message_id=message, conversation="second").code == "detached"
    web.show("second")
    assert broker.info("web")["state"] == "detached"
    assert web.refusal("send", target="user", text="hello").code == "detached"
    assert web.call("get", message_id=message, conversation="first")["text"]
    web.call("rebind", name="web")
    assert web.send("user")


def test_a_script_cannot_speak_as_an_agent(broker, web):
    with pytest.raises(AxError, match="nobody else can speak as it"):
        broker.connect(alias="web")


def test_forget_frees_the_name_refuses_its_mail_and_keeps_the_history(broker, api, web):
    assert broker.person.refusal("forget", name="web").code == "name_in_use"
    web.call("leave")
    message = api.send("web", "for the old one")
    broker.person.call("forget", name="web")
    assert broker.status(message) == "refused"
    assert api.refusal("send", target="web", text="anyone?").code == "unknown_agent"
    successor = broker.launch("web", harness="grok")
    assert successor.refusal("get", message_id=message).code == "unknown_message"
    assert broker.person.call("log", agent="web")[0]["text"] == "for the old one"


@pytest.mark.parametrize(
    ("typed", "parts"),
    [("api", ("api", "", "")), ("@shop/api", ("api", "shop", "")), ("shop/api@dev-1", ("api", "shop", "dev-1"))],
)
def test_an_address_is_read_and_written(typed, parts):
    assert (Address.parse(typed), str(Address(*parts))) == (parts, typed.removeprefix("@"))


@pytest.mark.parametrize("typed", ["", "@", "/", "//api", "shop/", "a/b/c", "api@", "a@b@c", "a b", "api@$(x)"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(AxError, match="cannot be a name"):
        Address.parse(typed)
