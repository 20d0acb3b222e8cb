"""What a waker may conclude from its name's journal."""

from agent_exchange._protocol.states import Outcome
from agent_exchange._waker import journal
from agent_exchange._waker.journal import Entry, Journal


def written(path):
    first = Journal(path)
    first.begin(5, set())
    first.record("msg_a.1", Entry(Outcome.PENDING, "codex"))
    first.record("msg_a.1", Entry(Outcome.ACCEPTED, "codex", "a note"))
    return path


def test_a_successor_knows_what_was_sent_and_what_certainly_was_not(tmp_path):
    successor = Journal(written(tmp_path / "journal"))
    assert successor.entries == {"msg_a.1": Entry(Outcome.ACCEPTED, "codex", "a note")}
    asked = [("msg_a.1", 5), ("msg_b.1", 5), ("msg_b.1", 4)]
    assert [successor.proves_unsent(*attempt) for attempt in asked] == [False, True, False]


def test_after_a_reboot_a_missing_entry_proves_nothing(tmp_path, monkeypatch):
    path = written(tmp_path / "journal")
    path.write_bytes(path.read_bytes()[:-9])
    monkeypatch.setattr(journal, "boot_id", lambda: "another boot")
    successor = Journal(path)
    successor.begin(6, {"msg_a.1", "msg_b.1"})
    assert successor.entries["msg_a.1"].outcome is Outcome.PENDING
    assert not successor.proves_unsent("msg_b.1", 5)


def test_it_stays_small(tmp_path):
    book = Journal(path := tmp_path / "journal")
    for number in range(5000):
        book.record(f"msg_{number}.1", Entry(Outcome.PENDING, "codex"))
        book.drop(f"msg_{number}.1")
    assert len(path.read_text().splitlines()) < 1100
