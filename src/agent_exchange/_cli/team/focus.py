"""`ax focus`: go to the pane in which an agent was launched."""

import os

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import person
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Sessions
from agent_exchange._terminals import KNOWN_TERMINALS, Unconfirmed, remote_control_advice, terminal_from

from .running import folder_of


def run(words: list[str]) -> int:
    parser = Parser(
        "focus",
        "NAME",
        "ax focus api",
        about="From outside tmux, it attaches.\nIn zellij, it goes to the tab that has the agent's name.",
        reports=False,
    )
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with person() as client:
        (session,) = client.call(Sessions([options.name]))
        folder, name = folder_of(client, session), session["address"]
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
