"""Qwen Code confirms a wake as it queues it, and can still drop it when the conversation changes."""

from unittest.mock import MagicMock, Mock

import pytest

from agent_exchange._harnesses.qwen.session import QwenSession
from agent_exchange._harnesses.qwen.turns import Turns
from agent_exchange.adapter import Cause, Ending, Outcome, State, Wake
from tests.rig.chat import ERRORS


class FakeLink:
    def __init__(self):
        self.wakes = {"msg_1.1": Wake("msg_1.1", "old")}
        self.outcomes, self.timers, self.show, self.turn, self.state = [], [], Mock(), "", State.BUSY

    def taken(self, attempt):
        self.settle(attempt, Outcome.ACCEPTED)

    def settle(self, attempt, outcome, note=""):
        self.outcomes.append(outcome)
        wake = self.wakes.pop(attempt)
        if outcome is Outcome.ACCEPTED:
            self.wakes[attempt] = wake._replace(outcome=outcome)

    def later(self, seconds, callback):
        self.timers.append(callback)


def start_of(conversation):
    return {"hook_event_name": "SessionStart", "session_id": conversation, "timestamp": "2026-01-01T00:00:00Z"}


def receipt(status):
    return {"action": "delivery_status", "origMsgId": "msg_1-1", "status": status}


@pytest.mark.parametrize(("late", "outcome"), [([receipt("misaddressed")], Outcome.DIED), ([], Outcome.CANCELLED)])
def test_a_wake_of_the_old_conversation_is_repeated_only_if_the_inbox_dropped_it(late, outcome):
    session = QwenSession(Mock(), link := FakeLink())
    for frame in (start_of("old"), receipt("delivered"), start_of("new"), *late):
        session._arrived(MagicMock(), frame)
    for timer in link.timers:
        timer()
    assert link.outcomes == [Outcome.ACCEPTED, outcome]


def test_a_post_with_no_receipt_is_repeated_a_few_times_under_its_own_id(monkeypatch):
    posts = []
    monkeypatch.setattr(QwenSession, "_post", lambda session, wake: posts.append(wake.attempt))
    session = QwenSession(Mock(), Mock())
    for _ in range(50):
        session.find([Wake("msg_1.1", "old"), Wake("msg_2.1", "old", Outcome.ACCEPTED)])
    assert posts == ["msg_1.1"] * 5


@pytest.mark.parametrize(
    ("error", "cause"), [("policy", Cause.POLICY), ("context", Cause.CONTEXT), (400, Cause.PROVIDER)]
)
def test_a_lasting_failure_is_told_by_the_providers_words(error, cause):
    words = f"400 {ERRORS[error][1]}"
    failure = {"hook_event_name": "StopFailure", "timestamp": "", "error": "invalid_request", "error_details": words}
    Turns(link := Mock()).take(failure)
    link.turn_ended.assert_called_once_with(Ending.FAILED, cause, words)
