"""Claude Code names its permission mode only in a hook, and never as it starts or as the person changes it."""

import json
from unittest.mock import Mock

import pytest

from agent_exchange._harnesses.claude import Claude, policy
from agent_exchange._harnesses.claude.inbox import Inbox
from agent_exchange._harnesses.claude.modes import level_of, starting_mode
from agent_exchange._harnesses.claude.session import ClaudeSession
from agent_exchange.adapter import Arguments, Outcome, Wake

BYPASS, PLAN = {"defaultMode": "bypassPermissions"}, {"defaultMode": "plan"}


@pytest.mark.parametrize(
    ("words", "files", "level"),
    [
        ([], {}, "ordinary"),
        (["--dangerously-skip-permissions"], {"user": PLAN}, "unguarded"),
        (["--allow-dangerously-skip-permissions"], {}, "ordinary"),
        (["--permission-mode=acceptEdits"], {"user": BYPASS}, "ordinary"),
        ([], {"user": BYPASS}, "unguarded"),
        ([], {"user": BYPASS, "project": PLAN}, "confined"),
        ([], {"project": BYPASS}, "ordinary"),
        (["--setting-sources", "project"], {"user": BYPASS}, "ordinary"),
        (["--settings", json.dumps({"permissions": PLAN})], {"user": BYPASS}, "confined"),
        (["--settings", "missing.json"], {"user": "nonsense"}, "ordinary"),
        (["--dangerously-skip-permissions"], {"managed": {"disableBypassPermissionsMode": "disable"}}, "ordinary"),
    ],
)
def test_the_level_at_the_start_comes_from_flags_and_settings(tmp_path, monkeypatch, words, files, level):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr(policy, "FOLDER", tmp_path)
    (tmp_path / ".claude").mkdir()
    paths = {"user": "settings.json", "project": ".claude/settings.json", "managed": "managed-settings.json"}
    for source, permissions in files.items():
        (tmp_path / paths[source]).write_text(json.dumps({"permissions": permissions}))
    assert level_of(starting_mode(Arguments(words, Claude.valued))) == level


@pytest.mark.parametrize(("mode", "outcome"), [("bypassPermissions", Outcome.DIED), ("plan", Outcome.DELIVERED)])
def test_a_wake_is_kept_from_a_model_whose_level_has_risen_unseen(monkeypatch, mode, outcome):
    posts = []
    monkeypatch.setattr(Inbox, "post", lambda inbox, text, **_: posts.append(text) or True)
    wake = Wake("msg_1.1", "first", letter={"message_id": "msg_1", "sender": "api", "text": "a task"})
    link = Mock(wakes={wake.attempt: wake}, now=lambda: 0)
    (session := ClaudeSession(Mock(read=lambda name: ""), link)).wake(wake)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "first", "agent_id": "", "prompt": posts[0]}
    answer = session.hook(event | {"permission_mode": mode, "prompt_id": "1"}, {})
    link.settle.assert_called_once_with(wake.attempt, outcome)
    assert ("block" in answer) == (outcome is Outcome.DIED)
