import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rig.exchange import Broker

WORDS = st.lists(st.text("abB1", min_size=1, max_size=4), min_size=1, max_size=12)


def found(broker, typed):
    return [entry["text"] for entry in broker.person.call("log", search=typed)]


@given(texts=st.lists(WORDS, max_size=12), typed=WORDS.map(lambda words: words[:3]))
def test_every_typed_word_must_begin_a_word_of_the_message(tmp_path_factory, texts, typed):
    broker = Broker(tmp_path_factory.mktemp("search") / "ax")
    sender = broker.launch("api")
    for words in texts:
        sender.send("user", " ".join(words))

    def matches(words):
        return all(any(word.lower().startswith(start.lower()) for word in words) for start in typed)

    assert found(broker, " ".join(typed)) == [" ".join(words) for words in texts if matches(words)]
    broker.mailbox.database.close()


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("request -> reply", "request -> reply"),
        ("die Straße", "stra"),
        ("re-entrant locking", "re-entr LOCK"),
        (" ".join(f"step{number}" for number in range(40)), "step"),
        ("a" + "語" * 11_000, "a"),
        ("and or not", "a " * 400 + "AND OR NOT"),
    ],
    ids=["punctuation", "other letters", "hyphen", "many completions", "huge word", "many words"],
)
def test_awkward_words_are_found(broker, api, text, typed):
    api.send("user", "unlike this")
    api.send("user", text)
    assert found(broker, typed) == [text]
