"""`ax rebind`: move a name to the conversation on its screen."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker


def run(words: list[str]) -> int:
    parser = Parser("rebind", "NAME", "ax rebind api", about="For use after /clear, /new or /resume.")
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with speaker() as client:
        result = client.rebind(options.name)
    if options.json:
        print_json(result)
    else:
        print(f"{result['name']} {'now' if result['moved'] else 'already'} stands for the conversation on its screen.")
    return DONE
