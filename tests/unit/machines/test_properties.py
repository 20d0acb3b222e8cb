"""Whatever a carrier does to packets, and whatever is in them."""

import json
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_exchange._broker.links import rosters
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.messages import Event, Hold, Standing
from agent_exchange._protocol.reasons import News, Why
from agent_exchange._protocol.states import State, Status
from tests.rig.exchange import Broker
from tests.rig.wire import Wire, identity

ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=8), inner, max_size=4),
    max_leaves=8,
)
IDS = st.sampled_from(["INBOUND", "OUTBOUND", "LOCAL", "msg_" + "a" * 16, "msg_" + "b" * 16])
NAMES = st.sampled_from(["lead", "reviewer", "user", "ax", "all", "shop/api"])
COUNTS = st.sampled_from([0, 1, 10**9])


def words(kind):
    return st.sampled_from([one.name.lower() for one in kind])


def body(kind, needs, **takes):
    return st.fixed_dictionaries({"kind": st.just(kind), **needs}, optional=takes)


REMARKS = st.fixed_dictionaries({"why": words(Why)}, optional={"name": NAMES, "detail": st.text(max_size=9)})
BODIES = st.one_of(
    body(
        "mail",
        {"id": IDS, "sender": NAMES, "target": NAMES, "text": st.text(max_size=5), "ttl": COUNTS},
        round=COUNTS,
        in_reply_to=IDS,
        expects_reply=st.booleans(),
        awaited=st.booleans(),
        chain=COUNTS,
        also_to_ours=st.lists(NAMES),
        file=st.sampled_from(["", "aGk=", "/w=="]),
    ),
    body(
        "update",
        {"id": IDS, "recipient": NAMES, "status": words(Status)},
        steps=st.lists(words(Event), max_size=3),
        hold=words(Hold),
        request=words(Standing),
        setback=words(Event),
        stalled=st.booleans(),
        wake_cancelled=st.booleans(),
        news=words(News),
        explanation=st.lists(REMARKS, max_size=2),
    ),
    body("rejection", {"id": IDS, "remark": REMARKS}),
    body("withdrawal", {"id": IDS}, only_if_queued=st.booleans()),
    body("waiting", {"id": IDS, "waits": st.booleans()}),
    body("inquiry", {"id": IDS}, round=COUNTS),
    body("part", {"index": st.integers(0, 2), "text": st.sampled_from(['{"kind":', '"gap"}'])}, is_last=st.booleans()),
    body("gap", {}),
)
MEMBERS = st.fixed_dictionaries(
    {"address": NAMES, "harness": st.just("codex")},
    optional={"state": words(State), "troubles": st.lists(REMARKS, max_size=2), "waits_for": st.lists(IDS, max_size=2)},
)


@st.composite
def damaged(draw, whole):
    """With one field of any value."""
    fields = draw(whole)
    return fields | {draw(st.sampled_from(sorted(fields))): draw(ANY_JSON)}


@contextmanager
def two_machines():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        brokers = {name: Broker(Path(folder, name), 1.8e9 + skew) for name, skew in (("laptop", 0), ("devbox", 3600))}
        for broker in brokers.values():
            broker.configure("[limits]\nsends_per_minute = 0")
            stack.callback(lambda broker=broker: broker.mailbox.database.close())
        yield brokers


@given(st.text() | st.binary().map(lambda data: data.decode("latin-1")) | (ANY_JSON | damaged(BODIES)).map(json.dumps))
@settings(max_examples=500)
def test_the_decoder_gives_a_typed_value_or_a_short_plain_refusal(text):
    for decode in (envelopes.decode_packet, envelopes.decode_body):
        try:
            value = decode(text)
        except AxError as error:
            assert error.message.isprintable() and len(error.message) < 300
        else:
            assert isinstance(value, msgspec.Struct) and decode(envelopes.encode(value)) == value


def test_the_decoder_refuses_what_is_too_large_or_too_deep():
    for text in ('{"version":2,"x":"' + "x" * 900_000 + '"}', '{"version":2,"x":' + "[" * 400_000, "\ud800"):
        with suppress(AxError):
            envelopes.decode_packet(text)
            raise AssertionError(text[:30])


@given(st.lists(BODIES | damaged(BODIES), max_size=8), st.lists(MEMBERS, max_size=3))
def test_no_envelope_harms_the_broker_or_its_own_mail(bodies, members):
    with two_machines() as brokers:
        laptop, devbox = brokers.values()
        lead, reviewer = laptop.launch("lead"), devbox.launch("reviewer").end_turn()
        wire = Wire(**brokers)
        ids = {
            "LOCAL": devbox.person.send("reviewer", expect_reply=True),
            "INBOUND": lead.send("reviewer@devbox", expect_reply=True),
            "OUTBOUND": reviewer.send("lead@laptop", expect_reply=True),
        }
        wire.settle()
        text = json.dumps([bodies, {"kind": "roster", "version": 2, "mailbox": identity(laptop), "members": members}])
        for placeholder, message in ids.items():
            text = text.replace(placeholder, message)
        bodies, roster = json.loads(text)
        wire.ends["devbox"].relay(["laptop", json.dumps(roster)])
        for one in bodies:
            wire.forge("laptop", "devbox", one)
            devbox.person.call("log"), devbox.person.call("pending"), devbox.person.call("agents", detail=True)
        devbox.wait(5)
        assert devbox.status(ids["LOCAL"]) == "offered"
        devbox.wait(10**6)
        devbox.person.call("unlink", name="laptop")
        assert devbox.person.call("about")["troubles"] == []
        assert {entry["sender"] for entry in devbox.person.call("log") if "@" not in entry["sender"]} <= {
            "user",
            "reviewer",
            "ax",
        }


MISHAPS = st.tuples(
    st.sampled_from(["send", "send", "deliver", "lose", "repeat", "swap", "tick", "restart", "full disk", "reconnect"]),
    st.sampled_from(["laptop", "devbox"]),
)


@given(st.lists(MISHAPS, max_size=40))
def test_mail_arrives_once_and_in_order_whatever_the_carrier_does(mishaps):
    with two_machines() as brokers:
        wire, other = Wire(**brokers), {"laptop": "devbox", "devbox": "laptop"}
        sent, in_flight = ({name: [] for name in brokers} for _ in range(2))
        for mishap, name in mishaps:
            (flight := in_flight[name]).extend([name, packet] for _, packet in wire.ends[name].collect())
            if mishap == "send":
                sent[name].append(brokers[name].person.send(f"user@{other[name]}"))
            elif mishap in ("deliver", "repeat") and flight:
                wire.ends[other[name]].relay(flight[0] if mishap == "repeat" else flight.pop(0))
            elif mishap == "full disk" and flight:
                with brokers[other[name]].failing_commits(), suppress(AxError):
                    wire.ends[other[name]].relay(flight.pop(0))
            elif mishap in ("lose", "swap"):
                flight[:2] = flight[1:2] if mishap == "lose" else flight[:2][::-1]
            elif mishap == "tick":
                brokers[name].wait(1)
            elif mishap in ("restart", "reconnect"):
                brokers[name].restart() if mishap == "restart" else wire.ends[name].hang_up()
                wire.ends[name] = type(wire.ends[name])(brokers[name], other[name])
        for name, flight in in_flight.items():  # rosters are not repeated, as no direct link loses one
            wire.ends[other[name]].relay(*flight)
        for name in brokers:
            brokers[name].exchange.run(lambda name=name: rosters.start_over(brokers[name].core, other[name]))
            brokers[name].commit()
        wire.wait(200)
        for name, broker in brokers.items():
            arrived = [entry["message_id"] for entry in broker.person.call("log") if entry["recipient"] == "user"]
            assert arrived == sent[other[name]]
            assert broker.mailbox.database.value("SELECT count(*) FROM envelopes") == 0
