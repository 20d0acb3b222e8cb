"""`ax forward`: hand a request to another agent. It keeps its id and its sender, who gets the reply."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.text import visible


def run(words: list[str]) -> int:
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
        sent = client.forward(options.message_id, options.target)
    if options.json:
        print_json(sent)
    else:
        print(visible(f"{sent['message_id']} now goes to {options.target}. {sent.get('note', '')}".rstrip()))
    return DONE
