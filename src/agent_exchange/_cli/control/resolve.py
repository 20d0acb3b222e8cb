"""`ax resolve`: the person's word on a message that AX will not guess about."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker


def run(words: list[str]) -> int:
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
        result = client.resolve(options.message_id, options.action)
    if options.json:
        print_json(result)
    else:
        print(f"{result['message_id']} is {result['status']}.")
    return DONE
