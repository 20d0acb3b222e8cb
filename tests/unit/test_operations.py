"""What holds for every operation, with frames that are made from its declaration."""

import json
import os
import random
from collections import Counter
from functools import cache
from unittest import mock

import pytest
from msgspec import inspect

from agent_exchange._broker import links  # noqa: F401 (a broker loads their handlers only once it has a link)
from agent_exchange._broker.core import HANDLERS, answers
from agent_exchange._broker.decoding import decode, fields_of
from agent_exchange._protocol.operations import Operation, Who
from agent_exchange._system.process import Process
from agent_exchange._system.release import VERSION
from tests.rig.exchange import Broker, Line

OPERATIONS = Operation.__subclasses__()
HANDLED = [one for one in OPERATIONS if one.allowed is not Who.STRANGER]  # the exchange itself answers the rest
NAMES = ["api", "web", "user", "ci", "shop/qa", "new", "devbox"]
ODD_TEXTS = ["", " ", "x", "all", "@", "a,b", "é🦊", "\0", "'\"%_{}", "-1", "/", "w" * 199]


@cache
def types_of(operation):
    return {name: inspect.type_info(hint) for name, hint in fields_of(operation).items()}


class Frames:
    """Well-typed frames. Where a field of that name has `real` values, it mostly gets one of those."""

    def __init__(self, seed, *, is_whole=False):
        self.random, self.is_whole, self.records = random.Random(seed), is_whole, []
        self.real = {
            **dict.fromkeys(
                ("name", "sender", "recipient", "agent", "names", "members", "address", "fallback", "share", "machine"),
                NAMES,
            ),
            "target": [*NAMES, "api,web", "all", "web@devbox"],
            "text": ["a task", "an answer"],
            "harness": ["codex", "attach"],
            "version": [VERSION],
            "process": [Process.of(os.getpid())],
            **dict.fromkeys(("workspace", "cwd", "folder"), ("/project", "/other")),
            "paths": ["/project/a.py"],
            "conversation": ["first"],
        }

    def make(self, operation):
        """`records` then holds it, and each record within it."""
        self.records.clear()
        fields = [(name, kind, not hasattr(operation, name)) for name, kind in types_of(operation).items()]
        (frame := self._record(fields))["op"] = operation.op
        return frame

    def _record(self, fields):
        wanted = [one for one in fields if one[2] or self.is_whole or self.random.random() < 0.3]
        self.records.append(record := {name: self._value(name, kind) for name, kind, _ in wanted})
        return record

    def _value(self, name, kind):
        choice, real = self.random.choice, self.real.get(name) if self.random.random() < 0.9 else None
        match kind:
            case inspect.Metadata():
                return self._value(name, kind.type)
            case inspect.UnionType():
                return self._value(name, kind.types[0] if self.is_whole else choice(kind.types))
            case inspect.TypedDictType():
                return self._record([(one.name, one.type, one.required) for one in kind.fields])
            case inspect.NamedTupleType():
                return [self._value(one.name, one.type) for one in kind.fields]
            case inspect.TupleType():
                return choice(real) if real else [self._value("", one) for one in kind.item_types]
            case inspect.ListType() | inspect.VarTupleType():
                return [self._value(name, kind.item_type) for _ in range(choice([self.is_whole, 1, 2]))]
            case inspect.DictType():
                return {self._value("", kind.key_type): self._value("", kind.value_type)}
        return self._scalar(
            kind, [one for one in real or () if isinstance(one, int) != isinstance(kind, inspect.StrType)]
        )

    def _scalar(self, kind, real):
        choice = self.random.choice
        match kind:
            case inspect.StrType(pattern=str()):
                digits = f"{self.random.getrandbits(128):032x}"
                return choice(real or [f"msg_{digits}.1" if "msg_" in kind.pattern else digits])
            case inspect.StrType():
                return choice(real or ODD_TEXTS[bool(kind.min_length) :])
            case inspect.IntType():
                least = kind.gt + 1 if kind.gt else kind.ge or 0
                return choice(real or [least, least + 1, kind.le or (kind.lt or 2**63) - 1])
            case inspect.FloatType():
                return choice([0.001, 60, 1.8e9, 1e300])
            case inspect.BoolType():
                return self.random.random() < 0.6
            case inspect.EnumType():
                return choice(list(kind.cls))
            case inspect.LiteralType():
                return choice(kind.values)
            case inspect.NoneType():
                return None
        raise NotImplementedError(kind)


def hear(line, frame):
    line.answers.clear()
    line.broker.exchange.receive(line.connection, json.dumps(frame).encode())
    line.broker.commit()
    return list(line.answers)


def test_each_operation_has_its_own_name_and_one_handler():
    assert len({one.op for one in OPERATIONS}) == len(OPERATIONS) > 40
    assert HANDLERS.keys() == set(HANDLED)
    assert len(set(HANDLERS.values())) == len(HANDLED)


def test_a_second_handler_is_refused():
    with pytest.raises(AssertionError):
        answers(HANDLED[0])(lambda broker, caller, call: None)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda one: one.op)
def test_an_unknown_field_is_refused_at_any_depth(shared_broker, operation):
    frames = Frames(1, is_whole=True)
    frame = frames.make(operation)
    assert type(decode(json.dumps(frame).encode())) is operation
    for record in frames.records:
        with mock.patch.dict(record, novelty=1):
            (answer,) = hear(shared_broker.person, frame)
        assert (answer.get("error"), "novelty" in answer.get("message", "")) == ("bad_request", True), record


@pytest.fixture(scope="module")
def shared_broker(tmp_path_factory):
    yield (broker := Broker(tmp_path_factory.mktemp("operations") / "ax"))
    broker.mailbox.database.close()


@pytest.fixture(scope="module")
def callers(shared_broker):
    """Each kind of caller's line, with the conversation that it speaks from."""
    agent, script = shared_broker.launch("web"), shared_broker.connect(alias="ci")
    script.send("web")
    (shell := Line(shared_broker, None)).connection.lineage = [os.getpid()]
    shell.call("hello", version=VERSION)
    return {
        "stranger": (Line(shared_broker, None), None),
        "person": (shared_broker.person, None),
        "script": (script, None),
        "agent": (agent, "first"),
        "agent elsewhere": (agent, "another"),
        "agent's shell": (shell, None),
    }


ADMITTED = {
    Who.ANYONE: {"person", "script", "agent", "agent elsewhere", "agent's shell"},
    Who.SPEAKER: {"person", "script", "agent", "agent's shell"},
    Who.LAUNCH: {"agent", "agent elsewhere"},
    Who.PERSON: {"person", "script"},
}


@pytest.mark.parametrize("operation", HANDLED, ids=lambda one: one.op)
def test_only_those_who_are_declared_reach_its_handler(callers, operation):
    frame = Frames(1).make(operation)
    with mock.patch.dict(HANDLERS, {operation: lambda *_: "reached"}):
        heard = {who: hear(line, frame | {"conversation": place}) for who, (line, place) in callers.items()}
    assert {who for who, (answer,) in heard.items() if answer.get("ok") == "reached"} == ADMITTED[operation.allowed]


def test_a_stranger_may_only_greet_ask_and_stop(broker):
    calls = {"about": {}, "stop": {}, "hello": {"version": VERSION}}
    assert {one.op for one in OPERATIONS if one.allowed is Who.STRANGER} == calls.keys()
    for op, fields in calls.items():
        Line(broker, None).call(op, **fields)


def play_a_round(broker, frames, taken):
    """From a broker with agents, mail, a reservation and a link, so that a frame can name what exists."""
    agents, person, choice = (
        [broker.launch(name) for name in ("api", "web", "shop/qa")],
        broker.person,
        frames.random.choice,
    )
    person.call("link", name="devbox", route="accepted", mailbox="d" * 32)
    person.call("carry", name="devbox")
    person.call("reserve", id="abcdef12", origin="pane", harness="codex", name="new", cwd="/project")
    messages = [person.send("web", awaited=True), agents[0].send("web"), agents[1].send("api", expect_reply=True)]
    frames.real |= dict.fromkeys(("message_id", "joins", "thread"), messages)
    frames.real |= {"epoch": [1], "id": ["abcdef12", 1], "reservation": ["abcdef12"], "token": [agents[0].token]}
    for operation in frames.random.sample(OPERATIONS * 2, 2 * len(OPERATIONS)):
        frames.real["attempt"] = [f"{message}.1" for message in messages]
        suited = {Who.PERSON: [person], Who.LAUNCH: agents, Who.STRANGER: [Line(broker, None)]}
        line = choice(suited.get(operation.allowed, []) * 8 + [person, *agents])
        heard = hear(line, frame := frames.make(operation))
        if operation.op == "interrupt" and not heard:  # it waits for a waker, which here never answers
            broker.wait(10)
            heard = line.answers
        assert not [one for one in heard if one.get("error") in ("internal", "storage")], frame
        assert not [one for one in heard if "is malformed" in one.get("message", "")], frame
        assert len(heard) == 1 or (not heard and broker.exchange.stays(line.connection)), frame
        taken[operation] += not any("error" in one for one in heard)
        messages += [
            one["ok"]["message_id"]
            for one in heard
            if operation.op in ("send", "reply") and "message_id" in one.get("ok", ())
        ]
    broker.wait(choice([1, 600, 10**7]))
    assert broker.exchange.complaints.current == {}


def test_any_well_typed_frame_gets_one_answer_and_breaks_nothing(tmp_path):
    taken = Counter()
    for seed in range(int(os.environ.get("AX_TEST_ROUNDS", 30))):
        play_a_round(broker := Broker(tmp_path / str(seed)), Frames(seed), taken)
        assert broker.mailbox.database.run("PRAGMA foreign_key_check").fetchall() == []
        broker.mailbox.database.close()
    # These frames never name an open dialog.
    assert [one.op for one in OPERATIONS if not taken[one]] == ["answerdialog"], "their handlers never accepted a frame"
