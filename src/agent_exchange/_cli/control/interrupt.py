"""`ax interrupt`: end a running turn, as Esc would. No waiting mail is lost, and the person's text comes first."""

from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import join_input, print_json, split_input
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.results import Interrupted
from agent_exchange._protocol.sessions import Result

_WORDS: dict[str, str] = {
    Result.DONE: "{name}'s turn has been ended.",
    Result.DELAYED: "{name}'s turn will end once its running command has. Esc in its terminal ends that too.",
    Result.NEEDLESS: "{name} was not at work.",
}
_FAILED = "{name}'s harness did not confirm the interrupt. Look at its terminal."


def word_interruption(interrupted: Interrupted) -> str:
    return _WORDS.get(interrupted["result"], _FAILED).format(name=interrupted["name"])


def run(words: list[str]) -> int:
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
    text = join_input(*split_input(options.text)) if options.text else None
    with speaker() as client:
        interrupted = client.interrupt(options.name, text)
    if options.json:
        print_json(interrupted)
    else:
        print(word_interruption(interrupted))
        if message_id := interrupted.get("message_id"):
            print(f"Your text goes to it as {message_id}, ahead of other mail.")
    return DONE if interrupted["result"] in _WORDS else FAILED
