"""Properties of what reads frames, command lines, searches and long texts."""

import json
import tempfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_exchange._bridge.paging import part_of
from agent_exchange._harnesses.codex.flags import override
from agent_exchange._protocol.operations import Operation
from agent_exchange._protocol.text import visible
from agent_exchange._protocol.wire import for_model
from agent_exchange.adapter import Arguments
from tests.rig.exchange import Broker

REQUESTS = Operation.__subclasses__()
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=()))
plausible = st.sampled_from(
    ["web", "user", "hold", "retry", "accepted", "abcdef12", 1, 2**63, [2, "x"], {}, ["queued"]]
)
values = plausible | st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
frames = st.sampled_from(REQUESTS).flatmap(
    lambda kind: st.fixed_dictionaries({"op": st.just(kind.op)}, optional=dict.fromkeys(kind.__annotations__, values))
)
words = st.lists(
    st.sampled_from(["-m", "--model", "--model=x", "-mx", "-r", "--", "-", "-x", ""]) | st.text(max_size=5)
)


@pytest.fixture(scope="module")
def exchange():
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(folder)
        broker.stop = lambda: None
        yield broker, broker.launch("web")


@given(st.lists(frames.map(lambda frame: json.dumps(frame).encode()) | st.binary(), max_size=20), st.booleans())
def test_a_malformed_frame_gets_at_most_one_answer_and_breaks_nothing(exchange, lines, as_agent):
    broker, _ = exchange
    line = broker.enroll(f"a{len(broker.lines)}") if as_agent else broker.connect()
    for data in lines:
        line.answers.clear()
        broker.exchange.receive(line.connection, data)
        broker.commit()
        assert len(line.answers) == 1 or b'"op": "receive"' in data
        assert not [answer for answer in line.answers if answer.get("error") in ("internal", "storage")]


@given(st.text(min_size=1) | st.text('"*^:()-+{} ANDORNEAT', min_size=1))
def test_any_typed_text_is_a_valid_search(exchange, text):
    broker, _ = exchange
    assert isinstance(broker.person.call("log", search=text), list)
    assert isinstance(broker.person.call("log", search=text, agent="web", statuses=["queued"]), list)


@given(words)
def test_a_command_line_is_passed_on_as_it_was_typed(words):
    arguments = Arguments(words, ["-m", "--model"], ["-r"])
    assert arguments.without("--absent").words == words
    assert sorted(arguments.only("-m", "-r") + arguments.without("-m", "-r").words) == sorted(words)


@given(words, st.sampled_from([["-name", "api"], ["--name=api"], ["-n", "api"], ["-n=api"], ["-name=api"]]))
def test_the_name_is_taken_and_nothing_else(words, naming):
    flags = ["-name", "--name", "-n"]
    name, rest = Arguments(["--model", "-name", *naming, *words], ["--model", *flags]).take(*flags)
    assert (name, rest.words) == ("api", ["--model", "-name", *words])


@given(st.recursive(st.text() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_a_codex_override_is_the_toml_of_its_value(value):
    assert tomllib.loads(override("key", value)[1]) == {"key": value}


@given(st.text(min_size=1, max_size=60), st.integers(1, 60), st.integers(250, 900))
def test_the_parts_of_a_long_text_fit_and_add_up(piece, times, limit):
    letter, parts = {"message_id": "msg_1", "text": piece * times}, [{"next_offset": 0, "text": ""}]
    while "next_offset" in parts[-1]:
        offset = parts[-1]["next_offset"]
        parts.append(part_of(letter | {"text": letter["text"][offset:]}, offset, limit))
        assert parts[-1]["text"]
        assert len(for_model(parts[-1]).encode()) <= limit
    assert "".join(part["text"] for part in parts) == letter["text"]


@given(st.text(st.characters(exclude_categories=(), max_codepoint=0x200)))
def test_shown_text_holds_no_control_but_tab_and_newline(text):
    assert not [mark for mark in visible(text) if mark not in "\t\n" and (mark < " " or "\x7f" <= mark <= "\x9f")]
