"""`get_message(all=true)`: many letters in one result."""

from hypothesis import given
from hypothesis import strategies as st

from agent_exchange._bridge.piling import pile_up
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import for_model


def mailbox(texts):
    """Gives letters as the broker does."""
    for number, text in enumerate(texts):
        left = len(texts) - number - 1
        yield {"message_id": f"msg_{number}", "text": text, "remaining": left} | ({"unread": left} if left else {})


@given(st.lists(st.tuples(st.sampled_from('a"é🦊'), st.integers(1, 3000)), min_size=1, max_size=30))
def test_a_pile_fits_and_holds_every_letter_that_was_fetched(shapes):
    texts = [character * count for character, count in shapes]
    letters = mailbox(texts)
    pile = pile_up(next(letters), lambda: next(letters), 4000, named=False)
    *whole, last = pile["messages"]
    assert len(for_model(pile).encode()) <= 4000
    assert [letter["text"] for letter in whole] == texts[: len(whole)]
    assert last["text"] == texts[len(whole)][: last.get("next_offset")]
    assert pile.get("unread", 0) == len(list(letters)) == len(texts) - len(pile["messages"])


def test_what_was_fetched_before_an_error_is_still_given():
    def fail():
        raise AxError("unavailable", "the broker has gone.")

    pile = pile_up(next(mailbox(["one", "two"])), fail, None, named=False)
    assert pile == {"messages": [{"message_id": "msg_0", "text": "one"}], "unread": 1}


def test_news_is_kept_when_its_letter_is_not():
    read_before = {"message_id": "msg_9", "text": "old", "already_fetched": True, "warnings": ["b"], "briefing": {}}
    pile = pile_up(next(mailbox(["one", "two"])) | {"warnings": ["a"]}, lambda: read_before, None, named=False)
    assert pile == {"messages": [{"message_id": "msg_0", "text": "one"}], "warnings": ["a", "b"], "briefing": {}}
