"""`ax focus`: go to the pane in which an agent was launched, or open a headless one in this terminal."""

import os
import sys
from typing import NoReturn

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import confirm
from agent_exchange._client.speaker import person
from agent_exchange._launch.launcher import launch_agent
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Sessions
from agent_exchange._protocol.results import SavedSession
from agent_exchange._system.launch_folder import LOAN, LaunchFolder, ring
from agent_exchange._system.process import Process, poll
from agent_exchange._team.changes import folder_of, is_at_work
from agent_exchange._terminals import KNOWN_TERMINALS, Unconfirmed, remote_control_advice, terminal_from
from agent_exchange.adapter import _registry

from .resume import ticket_for

_LEAVING_SECONDS = 20


def run(words: list[str]) -> int:
    parser = Parser(
        "focus",
        "NAME",
        "ax focus api",
        about="From outside tmux, it attaches.\nIn an older zellij, it goes to the tab that has the agent's name.\n"
        "A headless agent opens in this terminal, and is headless again once you exit it.",
        reports=False,
    )
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with person() as client:
        session, *others = client.call(Sessions([options.name]))
        folder, name = folder_of(client, session), session["address"]
    if others:
        raise UsageError(f"{options.name} stands for a pool. Name one of its members, such as {name}.")
    if folder and folder.record.is_headless:
        _borrow(session, folder)
    if not folder and not session["is_attached"]:
        raise AxError("offline", f"{name} is offline. `ax resume {name}` reopens it.")
    if not folder or not folder.record.terminal:
        fact = f"AX does not know the pane of {name}, which was not launched in {KNOWN_TERMINALS}."
        advice = remote_control_advice(folder.record.desktop_env or {}) if folder else ""
        raise AxError("no_terminal", f"{fact} {advice}".strip())
    try:
        if advice := terminal_from(folder.record.terminal).focus(os.environ, name):
            print(advice)
    except Unconfirmed as silence:
        raise AxError("terminal_failed", f"{silence}.") from None
    return DONE


def _borrow(session: SavedSession, folder: LaunchFolder) -> NoReturn:
    """Its keeper stays, with the environment that it holds, and takes it back when this process ends."""
    adapters, name = _registry.installed(), session["address"]
    if not (harness := _registry.load(_registry.find(adapters, session["harness"]))).has_terminal:
        raise AxError("no_terminal", f"AX runs {harness.title} only headless. `ax log --agent {name}` shows its mail.")
    if not sys.stdin.isatty():
        raise AxError("no_terminal", f"{name} is headless, so it would open here. Run this in a terminal.")
    ticket = ticket_for(adapters, session | {"is_headless": False})
    if is_at_work(session) and not confirm(f"{name} is at work. End its turn?"):
        raise AxError("declined", f"{name} goes on. `ax log --agent {name}` shows its mail.")
    folder.write(LOAN, {"borrower": Process.of(os.getpid()), "branch": ticket.branch})
    ring(folder.path)
    if not poll(lambda: not folder.path.exists(), _LEAVING_SECONDS):
        raise AxError("not_ready", f"{name}'s harness has not ended. Run `ax stop {name}`, and launch it here.")
    os.chdir(ticket.cwd)
    os.environ["PWD"] = ticket.cwd
    launch_agent(adapters, ticket, keeper=folder.record.process)
