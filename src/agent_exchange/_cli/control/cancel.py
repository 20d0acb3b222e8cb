"""`ax cancel`: withdraw a message. A recipient that has read it is told to stop."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker


def run(words: list[str]) -> int:
    parser = Parser("cancel", "ID [--json]", "ax cancel msg_19b5…", about="An agent can cancel only its own mail.")
    parser.add_argument("message_id", metavar="ID")
    options = parser.read(words)
    with speaker() as client:
        result = client.cancel(options.message_id)
    if options.json:
        print_json(result)
    else:
        print(f"{options.message_id} is {result['status']}. {result.get('note', '')}".rstrip())
    return DONE
