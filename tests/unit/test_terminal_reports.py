"""A terminal's status 0 proves nothing: a pane has opened only when its own process says so."""

import os

import pytest

from agent_exchange._system.process import Process
from agent_exchange._terminals import NewPane, Unconfirmed, command, terminal_from

SILENT = NewPane("peer", ["ax"], await_report=lambda seconds: None)


def test_a_command_that_succeeds_has_not_opened_a_pane(monkeypatch):
    monkeypatch.setattr(command, "REPORT_SECONDS", 0.2)
    with pytest.raises(Unconfirmed, match="nothing reported"):
        command.open_by_command(["true"], {}, SILENT)


def test_a_zellij_client_that_succeeds_has_not_opened_a_tab():
    server = {"server": str(os.getpid()), "server_started": Process.of(os.getpid()).started}
    location = {"kind": "zellij", "executable": "true", "sockets": "", "session": "work", "pane": "0", **server}
    with pytest.raises(Unconfirmed, match="nothing reported"):
        terminal_from(location).open(SILENT, window=False)
