"""A terminal's status 0 proves nothing: a pane has opened only when its own process says so."""

import json
import os

import pytest

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import Process
from agent_exchange._terminals import NewPane, Unconfirmed, command, terminal_from

SILENT = NewPane("peer", ["ax"], await_report=lambda seconds: None)


def test_a_command_that_succeeds_has_not_opened_a_pane(monkeypatch):
    monkeypatch.setattr(command, "REPORT_SECONDS", 0.2)
    with pytest.raises(Unconfirmed, match="nothing reported"):
        command.open_by_command(["true"], {}, SILENT)


def zellij(executable, pane="0"):
    server = {"server": str(os.getpid()), "server_started": Process.of(os.getpid()).started}
    location = {"kind": "zellij", "executable": str(executable), "sockets": "", "session": "work", "pane": pane}
    return terminal_from(location | server)


def test_a_zellij_client_that_succeeds_has_not_opened_a_tab():
    with pytest.raises(Unconfirmed, match="nothing reported"):
        zellij("true").open(SILENT, window=False)


def test_a_zellij_that_can_choose_panes_splits_the_callers_and_leaves_the_focus(tmp_path):
    """Against a stand-in. Pane 0 has a tab to itself, three share the next, and 4 is only a plugin's number."""
    panes = [{"id": number, "is_plugin": number == 4, "tab_id": int(0 < number < 4)} for number in range(5)]
    (client := tmp_path / "zellij").write_text(f"""#!/bin/sh
        case "$*" in
        *--help) echo --no-focus;;
        *list-panes*) echo '{json.dumps(panes)}';;
        *list-clients) printf 'CLIENT_ID\\n1\\n';;
        *) shift 2; echo "$ZELLIJ_PANE_ID $*" >> "$0.asked";;
        esac""")
    client.chmod(0o700)
    peer = SILENT._replace(await_report=lambda seconds: {"pane": "9"})
    assert zellij(client).open(peer, window=False) == ({"pane": "9"}, "")
    assert "as the config asks" in zellij(client).open(peer, window=True).remark
    assert "no room" in zellij(client, "2").open(peer, window=False).remark
    with pytest.raises(AxError, match="is gone"):
        zellij(client, "4").open(peer, window=False)
    zellij(client, "2").focus({}, "peer")
    assert [line.partition(" --layout")[0] for line in client.with_suffix(".asked").read_text().splitlines()] == [
        "0 new-pane --no-focus --direction=right --close-on-exit --name=peer -- ax",
        *[" new-tab --no-focus --name=peer"] * 2,
        " focus-pane-id terminal_2",
    ]
