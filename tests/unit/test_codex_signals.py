"""What Codex's adapter makes of requests and totals that the scripted model cannot bring about."""

import shlex
from unittest.mock import Mock

import pytest

from agent_exchange._harnesses.codex.dialogs import Dialogs
from agent_exchange._harnesses.codex.tokens import Spending

COMMAND, CHANGE = "item/commandExecution/requestApproval", "item/fileChange/requestApproval"
SCRIPT = "echo 'a' \"$HOME\"\nrm b"


@pytest.mark.parametrize(
    ("method", "asked", "detail", "answerable"),
    [
        (COMMAND, {"command": shlex.join(["/bin/zsh", "-lc", SCRIPT]), "cwd": "/work"}, SCRIPT, True),
        (COMMAND, {"command": "./bash -lc ls", "cwd": "/etc"}, "./bash -lc ls\nfolder: /etc", True),
        (COMMAND, {"command": "ls", "additionalPermissions": {"network": 1}}, 'ls\npermissions: {"network": 1}', True),
        (COMMAND, {"command": "python", "kind": "writeStdin"}, "python", False),
        (COMMAND, {"networkApprovalContext": {"host": "a.test"}}, 'network: {"host": "a.test"}', False),
        (CHANGE, {"itemId": "seen"}, "update /a -> /b\n+x", True),
        (CHANGE, {"itemId": "seen", "grantRoot": "/"}, "update /a -> /b\n+x\nroot: /", False),
        (CHANGE, {"itemId": "from before the connection"}, "", False),
    ],
)
def test_a_dialog_can_be_answered_only_if_all_that_a_yes_grants_is_shown(method, asked, detail, answerable):
    dialogs = Dialogs(link := Mock(), Mock(), "thread", "/work")
    change = {"path": "/a", "kind": {"type": "update", "move_path": "/b"}, "diff": "+x\n"}
    dialogs.notified("item/started", {"item": {"type": "fileChange", "id": "seen", "changes": [change]}})
    dialogs.asked({"id": 7, "method": method, "params": {"threadId": "thread", **asked}})
    assert link.dialog.call_args_list[0].args[3:] == (detail, answerable)


def test_only_what_is_new_in_a_threads_total_is_counted():
    spending = Spending(link := Mock())

    def report(last, total):
        usage = {"last": last, "total": total}
        usage = {name: {"inputTokens": n, "cachedInputTokens": 0, "outputTokens": 0} for name, n in usage.items()}
        spending.notified("thread/tokenUsage/updated", {"threadId": "resumed", "tokenUsage": usage})

    report(50, 900)  # a failed request repeats the figures from before the resume
    spending.notified("item/started", {"threadId": "resumed", "item": {"type": "agentMessage"}})
    report(10, 910)
    report(10, 910)
    report(20, 960)  # after a gap in the connection
    report(0, 0)  # the context is full
    report(7, 7)
    assert [call.args[0]["input"] for call in link.spent.call_args_list] == [10, 50, 7]
