"""The commands that step in: on one message, or on an agent and its name."""

from typing import TYPE_CHECKING

from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result, read_text
from agent_exchange._client.speaker import person, speaker
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import (
    Allow,
    Cancel,
    Forget,
    Forward,
    Interrupt,
    Rebind,
    Resolve,
    Sessions,
    SetPolicy,
)
from agent_exchange._protocol.sessions import Result
from agent_exchange._protocol.states import Policy

if TYPE_CHECKING:
    from agent_exchange._protocol.results import Allowed, Interrupted

_INTERRUPTIONS: dict[str, str] = {
    Result.DONE: "{name}'s turn has been ended.",
    Result.DELAYED: "{name}'s turn will end once its running command has. Esc in its terminal ends that too.",
    Result.NEEDLESS: "{name} was not at work.",
}
_UNCONFIRMED = "{name}'s harness did not confirm the interrupt. Look at its terminal."
_EFFECTS = {Policy.ACCEPT: "is delivered", Policy.HOLD: "is stored, and waits", Policy.REFUSE: "is refused"}


def word_interruption(interrupted: "Interrupted") -> str:
    return _INTERRUPTIONS.get(interrupted["result"], _UNCONFIRMED).format(name=interrupted["name"])


def interrupt(words: list[str]) -> int:
    parser = Parser(
        "interrupt",
        "NAME [TEXT] [--json]",
        "ax interrupt api",
        'ax interrupt api "stop: the schema has changed"',
        about="It closes an open dialog.\nThe senders of the requests that the turn had are told.",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("text", metavar="TEXT", nargs="*", help="to be read first; - stands for standard input")
    options = parser.read_with_text(words)
    text, is_piped = read_text(options.text) if options.text else (None, False)
    with speaker() as client:
        interrupted = client.call(Interrupt(options.name, text, is_piped=is_piped))
    lines = [word_interruption(interrupted)]
    if message_id := interrupted.get("message_id"):
        lines.append(f"Your text goes to it as {message_id}, ahead of other mail.")
    print_result(options, interrupted, *lines)
    return DONE if interrupted["result"] in _INTERRUPTIONS else FAILED


def cancel(words: list[str]) -> int:
    parser = Parser("cancel", "ID [--json]", "ax cancel msg_19b5…", about="An agent can cancel only its own mail.")
    parser.add_argument("message_id", metavar="ID")
    options = parser.read(words)
    with speaker() as client:
        result = client.call(Cancel(options.message_id))
    said = f"{options.message_id} is {result['status']}. {result.get('note', '')}"
    return print_result(options, result, said.rstrip())


def forward(words: list[str]) -> int:
    parser = Parser(
        "forward",
        "ID NAME [--json]",
        "ax forward msg_19b5… reviewer",
        about="The reply goes to its first sender.\nIf the first recipient has read it, that one is told to stop.",
    )
    parser.add_argument("message_id", metavar="ID")
    parser.add_argument("target", metavar="NAME")
    options = parser.read(words)
    with speaker() as client:
        sent = client.call(Forward(options.message_id, options.target))
    said = f"{sent['message_id']} now goes to {options.target}. {sent.get('note', '')}"
    return print_result(options, sent, said.rstrip())


def policy(words: list[str]) -> int:
    parser = Parser(
        "policy",
        "NAME accept|hold|refuse",
        "ax policy web hold",
        "ax policy web accept",
        "ax policy @devbox refuse",
        about="`refuse` also refuses the mail that is queued. @MACHINE covers all mail from a linked machine.",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("policy", choices=[policy.value for policy in Policy])
    options = parser.read(words)
    with speaker() as client:
        result = client.call(SetPolicy(options.name, Policy(options.policy)))
    whose = f"Mail from {name[1:]}" if (name := result["name"]).startswith("@") else f"{name}'s mail"
    return print_result(options, result, f"{whose} {_EFFECTS[result['policy']]}.")


def allow(words: list[str]) -> int:
    parser = Parser(
        "allow",
        "FROM TO [--revoke]",
        "ax allow planner builder",
        about="AX holds mail that starts a thread with an agent whose permissions are wider than its sender's.\n"
        "This releases it, and is remembered until their permissions move further apart.",
    )
    parser.add_argument("sender", metavar="FROM")
    parser.add_argument("recipient", metavar="TO")
    parser.add_argument("--revoke", action="store_true", help="forget this consent")
    options = parser.read(words)
    with speaker() as client:
        result = client.call(Allow(options.sender, options.recipient, revoke=options.revoke))
    return print_result(options, result, word_consent(result))


def word_consent(consent: "Allowed") -> str:
    pair = f"{consent['sender']} to write to {consent['recipient']}"
    if consent["allowed"]:
        return f"You allow {pair}. Messages released: {consent['released']}."
    return f"AX has forgotten your consent for {pair}."


def resolve(words: list[str]) -> int:
    parser = Parser(
        "resolve",
        "ID retry|abandon",
        "ax resolve msg_19b5… retry",
        about="Look at the recipient first: if it did get the message, a retry repeats it.",
    )
    parser.add_argument("message_id", metavar="ID")
    parser.add_argument("action", choices=["retry", "abandon"])
    options = parser.read(words)
    with speaker() as client:
        result = client.call(Resolve(options.message_id, options.action))
    return print_result(options, result, f"{result['message_id']} is {result['status']}.")


def rebind(words: list[str]) -> int:
    parser = Parser("rebind", "NAME", "ax rebind api", about="For use after /clear, /new or /resume.")
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with speaker() as client:
        result = client.call(Rebind(options.name))
    since = "now" if result["moved"] else "already"
    return print_result(options, result, f"{result['name']} {since} stands for the conversation on its screen.")


def forget(words: list[str]) -> int:
    """If one name is unknown or running, none is forgotten."""
    parser = Parser(
        "forget", "NAME ...", "ax forget tester", about="Its waiting mail is refused, and its history stays."
    )
    parser.add_argument("names", metavar="NAME", nargs="+")
    options = parser.read(words)
    with person() as client:
        sessions = {session["address"]: session for session in client.call(Sessions(options.names))}
        if running := next((address for address, session in sessions.items() if session["launch"]), None):
            remedy = "End its program" if sessions[running]["is_attached"] else f"Run `ax stop {running}`"
            raise AxError("name_in_use", f'"{running}" is already running. {remedy} first.')
        results = [client.call(Forget(address)) for address in sessions]
    lines = (f"The name {one['name']} is free. Waiting messages refused: {one['refused']}." for one in results)
    return print_result(options, results if len(options.names) > 1 else results[0], *lines)
