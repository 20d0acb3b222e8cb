"""`ax approve` and `ax deny`: answering an agent's permission dialog from anywhere."""

import re
import sys
from argparse import Namespace

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import confirm, print_result
from agent_exchange._client import Client
from agent_exchange._client.speaker import person
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Agents, AnswerDialog, Sessions
from agent_exchange._protocol.results import Answered
from agent_exchange._protocol.sessions import Dialog
from agent_exchange._protocol.text import visible

_ABOUT = "With a name, it shows the dialog and asks first. `ax agents --json` has each dialog's id."


def approve(words: list[str]) -> int:
    parser = Parser("approve", "NAME|DIALOG [--json]", "ax approve api", "ax approve dlg_4f1c…", about=_ABOUT)
    parser.add_argument("name", metavar="NAME", help="an agent, or the id of its dialog")
    return _answer(parser.read(words), None)


def deny(words: list[str]) -> int:
    parser = Parser("deny", "NAME|DIALOG REASON [--json]", 'ax deny api "use the staging database"', about=_ABOUT)
    parser.add_argument("name", metavar="NAME", help="an agent, or the id of its dialog")
    parser.add_argument("text", metavar="REASON", nargs="+", help="the agent reads it, and goes on")
    options = parser.read_with_text(words)
    return _answer(options, " ".join(options.text))


def _answer(options: Namespace, denial: str | None) -> int:
    with person() as client:
        is_id = re.fullmatch(r"dlg_[0-9a-f]{12}", options.name)
        dialog = options.name if is_id else _agreed_dialog(client, options.name, denial)
        answered = client.call(AnswerDialog(dialog, denial))
    return print_result(options, answered, word_answer(answered))


def _agreed_dialog(client: Client, name: str, denial: str | None) -> str:
    """A name alone could mean a dialog that has opened since the person looked."""
    members = [session["address"] for session in client.call(Sessions([name]))]  # a pool has several
    with person(in_team=False) as whole_names:
        agents = whole_names.call(Agents(detail=True))["agents"]
    if not (asking := next((one for one in agents if one["name"] in members and "dialog" in one), None)):
        raise AxError("no_dialog", f"AX knows of no open dialog of {name}'s. `ax focus {name}` goes to its terminal.")
    print(word_dialog(asking["name"], dialog := asking["dialog"]), file=sys.stderr)
    if not dialog["answerable"]:
        raise AxError("unsupported", f"AX cannot answer this dialog. Go to its terminal with `ax focus {name}`.")
    if not sys.stdin.isatty():
        command = f"ax approve {dialog['id']}" if denial is None else f"ax deny {dialog['id']} REASON"
        raise AxError("not_approved", f"nothing was answered, as there is no terminal to ask. Run `{command}`.")
    if not confirm("Approve this, once?" if denial is None else "Deny this?"):
        raise AxError("declined", "nothing was answered.")
    return dialog["id"]


def word_dialog(name: str, dialog: Dialog) -> str:
    """Each line of the detail is marked, so that none can pass for AX's own."""
    tool = " ".join(dialog["tool"].split())
    heading = f"{name} asks to use {tool}:" if tool else f"{name} shows a dialog."
    return visible("\n".join([heading, *(f"  │ {line}" for line in dialog["detail"].split("\n") if dialog["detail"])]))


def word_answer(answered: Answered) -> str:
    return f"You have {'approved' if answered['approved'] else 'denied'} what {answered['name']} asked for."
