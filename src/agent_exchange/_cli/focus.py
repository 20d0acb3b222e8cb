"""`ax focus`: go to the pane in which an agent was launched."""

import os

from agent_exchange._client.speaker import person
from agent_exchange._protocol.errors import AxError
from agent_exchange._terminals import Unconfirmed, terminal_from

from .catalog import DONE
from .parsing import Parser
from .running import folder_of


def run(words: list[str]) -> int:
    parser = Parser("focus", "NAME", "ax focus api", about="From outside tmux, it attaches.", reports=False)
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with person() as client:
        (session,) = client.sessions([options.name])
        folder, name = folder_of(client, session), session["address"]
    if not folder and not session["is_attached"]:
        raise AxError("offline", f"{name} is offline. `ax resume {name}` reopens it.")
    if not folder or not folder.record.terminal:
        raise AxError("no_terminal", f"{name} was not launched in tmux or iTerm2, so AX does not know its pane.")
    try:
        if advice := terminal_from(folder.record.terminal).focus(os.environ):
            print(advice)
    except Unconfirmed as silence:
        raise AxError("terminal_failed", f"{silence}.") from None
    return DONE
