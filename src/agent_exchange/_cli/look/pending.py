"""`ax pending`: the requests that await a reply."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.history import read_pending
from agent_exchange._client.speaker import speaker


def run(words: list[str]) -> int:
    parser = Parser("pending", "[NAME] [--json]", "ax pending", "ax pending reviewer", about="Oldest first.")
    parser.add_argument("name", metavar="NAME", nargs="?", help="only those from or to this name")
    options = parser.read(words)
    with speaker() as client:
        requests = read_pending(client, options.name)
    if options.json:
        print_json(requests)
    elif not requests:
        print("No request awaits a reply.")
    else:
        from agent_exchange._cli.display import print_unpadded, request_view

        for request in requests:
            print_unpadded(request_view(request))
    return DONE
