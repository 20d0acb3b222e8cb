"""Each command that a reason or a notice names is run as it is printed, by the real command line, and helps."""

import ast
import re
import shlex
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest

import agent_exchange
from agent_exchange._broker import mail
from agent_exchange._cli import main
from agent_exchange._cli.catalog import COMMANDS, HelpWanted, run_command
from agent_exchange._client import Client
from agent_exchange._protocol.messages import Event
from agent_exchange._protocol.reasons import Why
from agent_exchange.adapter import _registry
from tests.rig.exchange import Broker
from tests.rig.wire import Wire


@pytest.fixture
def follow(broker, capsys, monkeypatch):
    """Runs the command in `advice` that starts with `start`, as the person. Returns what it prints."""

    def run(advice, start, on=broker, **placeholders):
        (command,) = {one for one in re.findall(r"`(ax [^`]+)`", advice) if re.match(f"ax {start}", one)}
        words = [placeholders.get(word, word) for word in shlex.split(command)]
        monkeypatch.setenv("AX_HOME", str(on.home.root))
        monkeypatch.setattr("sys.argv", words)
        with mock.patch.object(Client, "call", lambda _, call: on.person.call(call.op, **vars(call))):
            assert main() == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def reason(broker, message):
    return broker.track(message)["reason"]


# Each puts a message for `web` into a state, and returns it.


def on_hold(broker, api, web):
    broker.person.call("policy", name="web", policy="hold")
    return api.send("web")


def detached(broker, api, web):
    web.show("second")
    return api.send("web")


def uncertain(broker, api, web):
    message = api.send("web")
    web.receipt("uncertain")
    return message


def behind_uncertain(broker, api, web):
    uncertain(broker, api, web)
    return api.send("web")


def needs_consent(broker, api, web):
    web.show(level="unguarded")
    return api.send("web")


def too_deep(broker, api, web):
    broker.configure("[limits]\nthread_depth = 1")
    return api.reply(web.reply(api.send("web")))


def held_after(event):
    def hold(broker, api, web):
        message = api.send("web")
        broker.exchange.run(lambda: mail.advance(broker.core, broker.mailbox.messages.get(message), event))
        return message

    return hold


def wake_cancelled(broker, api, web):
    message = api.send("web")
    web.receipt("cancelled")
    return message


def can_retry(broker, api, web):
    message = api.send("web")
    web.receipt("accepted")
    return message


def expired(broker, api, web):
    web.show(tools=False)
    message = api.send("web", ttl_seconds=1)
    broker.wait(2)
    web.show()
    return message


GETS_IT_OFFERED = {
    Why.ON_HOLD: (on_hold, "policy"),
    Why.DETACHED: (detached, "rebind"),
    Why.UNCERTAIN: (uncertain, "resolve .* retry"),
    Why.BEHIND_UNCERTAIN: (behind_uncertain, "resolve .* abandon"),
    Why.NEEDS_CONSENT: (needs_consent, "allow"),
    Why.TOO_DEEP: (too_deep, "resolve"),
    Why.RESTORED: (held_after(Event.RESTORED), "resolve .* retry"),
    Why.MOVED: (held_after(Event.MOVED), "resolve"),
    Why.WAKE_CANCELLED: (wake_cancelled, "resolve"),
    Why.CAN_RETRY: (can_retry, "resolve"),
    Why.EXPIRED: (expired, "resolve"),
}
ENDS_IT = {Why.UNCERTAIN: "resolve .* abandon", Why.RESTORED: "resolve .* abandon", Why.MOVED: "cancel"}
FOLLOWED_BELOW = {
    *(Why.REFUSING, Why.CAN_FORWARD, Why.NEVER_LEFT, Why.MACHINE_ON_HOLD, Why.MACHINE_REFUSED),
    *(Why.NOT_COLLECTED, Why.NEVER_CONFIRMED, Why.NOT_SHARED),
}
FOLLOWED_BY_PROCESSES = {
    Why.OFFLINE,
    Why.IN_INBOX,
    Why.OTHER_VERSION,
    *(Why.OFFLINE_MEMBER, Why.OFFLINE_HEADLESS, Why.HARNESS_FAILED, Why.SETUP_FAILED),
}  # in test_advice, test_console, test_headless, test_upgrading and test_work


def test_no_reason_that_names_a_command_is_left_out():
    naming = {why for why in Why if "`ax " in why.value}
    assert naming == GETS_IT_OFFERED.keys() | FOLLOWED_BELOW | FOLLOWED_BY_PROCESSES


@pytest.mark.parametrize("why", GETS_IT_OFFERED, ids=lambda why: why.name)
def test_the_remedy_gets_the_message_offered(broker, api, web, follow, why):
    arrange, start = GETS_IT_OFFERED[why]
    message = arrange(broker, api, web)
    assert why in [one.why for one in mail.explain(broker.core, broker.mailbox.messages.get(message))]
    before = web.offered().count(message)
    follow(reason(broker, message), start)
    assert web.offered().count(message) == before + 1


@pytest.mark.parametrize("why", ENDS_IT, ids=lambda why: why.name)
def test_the_other_remedy_ends_it(broker, api, web, follow, why):
    message = GETS_IT_OFFERED[why][0](broker, api, web)
    follow(reason(broker, message), ENDS_IT[why])
    assert broker.status(message) == "abandoned"


def test_refused_mail_is_taken_again(broker, api, web, follow):
    broker.person.call("policy", name="web", policy="refuse")
    follow(api.refusal("send", target="web", text="x").message, "policy")
    assert [api.send("web")] == web.offered()


def test_a_request_that_failed_is_forwarded(broker, api, web, follow):
    other, message = broker.launch("other"), api.send("web", expect_reply=True)
    web.read()
    web.end_turn("interrupted")
    follow(reason(broker, message), "forward", NAME="other")
    assert other.offered() == [message]


def test_a_scripts_mail_is_found(broker, web, follow):
    broker.connect(alias="ci").send("web")
    assert "for the script" in follow(web.call("send", target="ci", text="for the script")["note"], "log")


def test_the_alert_for_a_loop_names_what_stops_it(broker, api, web, follow):
    broker.configure("[limits]\nthread_depth = 2")
    for sender, name, reader in [(api, "web", web), (web, "api", api)] * 2:
        sender.send(name)
        reader.read()
    alert = next(alert for alert in broker.alerts if alert["event"] == "loop")
    follow(alert["text"], "policy")
    assert "is on hold" in web.call("send", target="api", text="again")["note"]


@pytest.mark.parametrize(
    ("op", "fields", "start", "shown"),
    [
        ("send", {"target": "wbe", "text": "x"}, "agents", "web"),
        ("track", {"message_id": "msg_x"}, "log", "a task"),
        ("forward", {"message_id": "THE NOTE", "target": "user"}, "pending", "api waits for web"),
        ("reservations", {"name": "web"}, "agents", "web"),
        ("unlink", {"name": "devbox"}, "links", "No machine is linked"),
    ],
)
def test_an_error_points_to_the_list_that_helps(broker, api, web, follow, op, fields, start, shown):
    note = api.send("web")
    api.send("web", expect_reply=True)
    fields = {key: note if value == "THE NOTE" else value for key, value in fields.items()}
    assert shown in follow(broker.person.refusal(op, **fields).message, start)


def test_the_remedies_for_far_mail(broker, api, follow, tmp_path):
    devbox = Broker(tmp_path / "devbox")
    web, wire = devbox.launch("web"), Wire(laptop=broker, devbox=devbox)
    for policy in ("hold", "refuse"):
        devbox.person.call("policy", name="@laptop", policy=policy)
        message = api.send("web@devbox")
        wire.settle()
        follow(reason(devbox if policy == "hold" else broker, message), "policy", on=devbox)
        assert devbox.person.call("links")[0]["policy"] == "accept"
    web.receipt("accepted")
    unconfirmed = api.send("web@devbox", ttl_seconds=1)
    wire.cut()
    never_left, unknown = api.send("web@devbox", ttl_seconds=1), api.send("nobody@devbox")
    wire.wait(2)
    assert "devbox is away" in follow(reason(broker, unconfirmed), "links")
    follow(reason(broker, never_left), "resolve")
    wire.connect()
    assert web.offered()[-1] == never_left
    assert "web" in follow(reason(broker, unknown), "agents", on=devbox)
    devbox.mailbox.database.close()


def commands_in_the_source():
    """Each that is written in backticks, with a word in the place of each variable part."""
    for path in Path(agent_exchange.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in parts)
            if id(node) not in docstrings:
                yield from (re.sub(r"\{[^}]*\}", "X", one) for one in re.findall(r"`ax ([^`]+)`", text))


def test_every_command_that_is_named_anywhere_exists_with_its_options(capsys):
    found = set(commands_in_the_source())
    assert len(found) > 50
    for command, *words in map(str.split, found):
        if command in ("X", "COMMAND", *_registry.installed()):
            continue
        assert command in COMMANDS
        with pytest.raises(HelpWanted) if command != "help" else nullcontext() as wanted:
            run_command(command, ["--help"])
        known = wanted.value.parser.format_help() if wanted else capsys.readouterr().out
        assert [word for word in words if word.startswith("-") and word not in known] == [], (command, words)
