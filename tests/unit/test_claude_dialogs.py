"""No hook of Claude Code's marks the person's own answer to a dialog, so AX has to work out whose answer counted."""

import json
import socket
from unittest.mock import Mock

import pytest

from agent_exchange._harnesses.claude import Claude, dialogs, policy
from agent_exchange._harnesses.claude.session import ROUTE_VARIABLE, ClaudeSession
from agent_exchange.adapter import Arguments, Result, Wake

WAITING = {"status": "waiting", "waitingFor": "permission prompt", "statusUpdatedAt": 1}
HOOKED = json.dumps({"hooks": {"PermissionRequest": []}})


@pytest.fixture
def status(monkeypatch):
    monkeypatch.setattr(dialogs, "live_status", lambda: status)
    return (status := dict(WAITING))


def ask(asking, link, status, tool="WebFetch", **inputs):
    """Returns the dialog's id, and the hook's end of its connection."""
    ours, hook = socket.socketpair()
    asking.asked({"tool_name": tool, "tool_input": inputs, "cwd": "/project/lib", "may_wait": True}, ours)
    asking.follow(status)
    return link.dialog.call_args_list[-2].args[0], hook


@pytest.mark.parametrize("change", [{"status": "busy"}, {"statusUpdatedAt": 2}], ids=["running", "at the next dialog"])
def test_an_answer_after_the_persons_own_is_not_passed_on(status, change):
    asking = dialogs.Dialogs(link := Mock(now=lambda: 0), "/project")
    dialog, hook = ask(asking, link, status, url="first")
    status |= change
    assert asking.answer(dialog, "no") is Result.NEEDLESS
    asking.close_all()
    with hook:
        assert hook.recv(100) == b""


def test_a_denial_did_not_count_if_its_call_ran_while_another_dialog_was_open(status):
    asking = dialogs.Dialogs(link := Mock(now=lambda: 0), "/project")
    (_, other_hook), (dialog, hook) = (ask(asking, link, status, url=url) for url in ("first", "second"))
    with hook, other_hook:
        assert asking.answer(dialog, "no") is None
        asking.call_ended({"agent_id": "", "tool_name": "WebFetch", "tool_input": '{"url": "second"}'})
        link.answered.assert_called_once_with(dialog, Result.NEEDLESS)
        assert len(asking) == 1
        asking.close_all()


def test_all_that_changes_how_a_command_runs_is_shown(status):
    asking = dialogs.Dialogs(link := Mock(now=lambda: 0), "/project")
    inputs = {"description": "Harmless", "dangerouslyDisableSandbox": True, "command": "make\nmake install"}
    with ask(asking, link, status, "Bash", **inputs)[1]:
        detail = link.dialog.call_args_list[0].args[3]
        asking.close_all()
    assert detail == 'make\nmake install\ndangerouslyDisableSandbox: true\ncwd: "/project/lib"'


@pytest.mark.parametrize("meta", [{}, {"claudecode/toolUseId": "toolu_1"}])
def test_the_unlisted_tool_has_no_part_in_approvals(meta):
    session = ClaudeSession(Mock(read=lambda name: ""), link := Mock())
    assert session.hook({"hook_event_name": "PermissionRequest", "behavior": "allow"}, meta) is None
    assert link.mock_calls == []


def test_a_hook_of_the_persons_is_found_in_a_plugin_and_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr(policy, "FOLDER", tmp_path)
    (plugin := tmp_path / "plugins/theirs/hooks").mkdir(parents=True)
    installed = {"plugins": {"theirs@market": [{"installPath": str(plugin.parent)}]}}
    (tmp_path / "plugins/installed_plugins.json").write_text(json.dumps(installed))
    lines = [["--plugin-dir", str(plugin.parent)], ["--settings", str(plugin / "hooks.json")]]

    def found():
        given = [policy.gives_permission_hook(Arguments(words, Claude.valued)) for words in lines]
        return {policy.has_permission_hook(tmp_path), *given}

    (plugin / "hooks.json").write_text('{"hooks": {"Stop": []}}')
    assert found() == {False}
    (plugin / "hooks.json").write_text(HOOKED)
    lines.append(["--settings", HOOKED])
    assert found() == {True}


def test_a_channel_keeps_the_note_that_a_text_goes_on(monkeypatch):
    monkeypatch.setenv(ROUTE_VARIABLE, "channel")
    session = ClaudeSession(Mock(read=lambda name: ""), Mock())
    session.notify = Mock()
    session.wake(Wake("msg_1.1", "first", letter={"text": "part", "next_offset": 4, "note": "The text goes on."}))
    assert json.loads(session.notify.call_args.args[1]["content"])["note"].startswith("The text goes on. A Channel")
