"""What Grok's adapter concludes about a wake that it did not follow. A missing note is never proof of its death."""

import json
from types import SimpleNamespace

import pytest

from agent_exchange._harnesses.grok import session as grok
from agent_exchange.adapter import Outcome, Wake

THIS_LEADER, EARLIER_LEADER = "launch/2", "launch/1"
WAKE = Wake("msg_1.1", "conversation")


class FakeLink:
    bound = turn = None

    def __init__(self):
        self.wakes = {}
        self.settled, self.shown = {}, {}

    def settle(self, attempt, outcome, note=""):
        self.settled[attempt] = outcome

    def show(self, **changes):
        self.shown |= changes

    def later(self, seconds, callback):
        pass


class FakeRpc:
    def __init__(self):
        self.sessions = [{"sessionId": WAKE.conversation, "cwd": "/project"}]
        self.history = []

    def call(self, method, /, **params):
        return {
            "_x.ai/sessions/list": {"result": {"sessions": self.sessions}},
            "_x.ai/prompt_history": {"prompts": self.history},
        }[method]


@pytest.fixture
def rpc():
    return FakeRpc()


@pytest.fixture
def session(rpc, tmp_path, monkeypatch):
    monkeypatch.setattr(grok, "Leader", lambda path: SimpleNamespace(pid=2, send=None))
    monkeypatch.setattr(grok, "Rpc", lambda *_: rpc)
    launch = SimpleNamespace(
        folder=tmp_path / "launch",
        read=lambda name: {"home": str(tmp_path), "asks": [], "rule_files": [], "already_open": []},
        socket=lambda name: tmp_path / name,
        adopt_backend=lambda pid: None,
    )
    (session := grok.GrokSession(launch, FakeLink())).connect()
    return session


@pytest.mark.parametrize(
    ("known", "note", "in_history", "concluded"),
    [
        (Outcome.ACCEPTED, "", True, Outcome.ACCEPTED),
        (Outcome.ACCEPTED, "", False, Outcome.ACCEPTED),
        (Outcome.PENDING, "", True, Outcome.UNCERTAIN),
        (Outcome.UNCERTAIN, "", True, Outcome.UNCERTAIN),
        (Outcome.PENDING, "", False, Outcome.UNCERTAIN),
        (Outcome.PENDING, f"{THIS_LEADER} interjected", False, Outcome.UNCERTAIN),
        (Outcome.ACCEPTED, f"{THIS_LEADER} interjected", False, Outcome.ACCEPTED),
        (Outcome.ACCEPTED, f"{EARLIER_LEADER} interjected", False, Outcome.DIED),
        (Outcome.PENDING, THIS_LEADER, True, Outcome.ACCEPTED),
        (Outcome.PENDING, THIS_LEADER, False, Outcome.DECLINED),
        (Outcome.ACCEPTED, THIS_LEADER, True, Outcome.ACCEPTED),
        (Outcome.ACCEPTED, "ran", True, Outcome.ACCEPTED),
        (Outcome.ACCEPTED, EARLIER_LEADER, True, Outcome.DIED),
        (Outcome.PENDING, EARLIER_LEADER, True, Outcome.DIED),
    ],
)
def test_a_wake_has_died_only_if_its_note_names_a_leader_that_has_gone(
    session, rpc, known, note, in_history, concluded
):
    rpc.history = [WAKE.text("ax__")] if in_history else []
    assert session.recall(WAKE._replace(outcome=known, note=note)) is concluded


def test_another_attempt_in_the_history_is_no_sign_of_this_one(session, rpc):
    rpc.history = [WAKE._replace(attempt="msg_1.10").text("ax__")]
    assert session.recall(WAKE._replace(note=THIS_LEADER)) is Outcome.DECLINED


def test_a_session_that_the_leader_does_not_list_proves_nothing(session, rpc):
    rpc.sessions = []
    assert session.recall(WAKE._replace(note=THIS_LEADER)) is Outcome.UNCERTAIN


@pytest.mark.parametrize(("note", "settled"), [("", {}), ("ran", {}), (THIS_LEADER, {WAKE.attempt: Outcome.DIED})])
def test_an_exit_kills_only_the_wakes_that_are_known_to_be_waiting(session, note, settled):
    session.link.wakes = {WAKE.attempt: WAKE._replace(outcome=Outcome.ACCEPTED, note=note)}
    session.close()
    assert session.link.settled == settled


def show_session(session, rpc, tmp_path):
    rpc.sessions[0] |= {"resident": True, "activity": "idle"}
    (tmp_path / "active_sessions.json").write_text(json.dumps([{"session_id": WAKE.conversation, "opened_at": 1}]))
    session.connect()


@pytest.mark.parametrize(("state", "level"), [("Active", "confined"), ("Inactive", "ordinary")])
def test_a_new_waker_knows_that_the_session_is_in_plan_mode(session, rpc, tmp_path, state, level):
    (folder := tmp_path / "sessions/project" / WAKE.conversation).mkdir(parents=True)
    (folder / "plan_mode.json").write_text(json.dumps({"state": state}))
    show_session(session, rpc, tmp_path)
    assert session.link.shown["level"] == level


def test_no_wake_is_sent_once_always_approve_has_been_turned_on_unseen(session, rpc, tmp_path):
    show_session(session, rpc, tmp_path)
    rpc.sessions[0]["yolo"] = True
    assert (session.wake(WAKE), session.link.shown["level"]) == (Outcome.DECLINED, "unguarded")
