"""`ax unlink`: end a link. The sender of each message that was still under way is told."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import person
from agent_exchange._protocol.links import HUB, Route


def run(words: list[str]) -> int:
    parser = Parser("unlink", "MACHINE | --hub", "ax unlink devbox", about="The history of its mail stays.")
    parser.add_argument("machine", metavar="MACHINE", nargs="?")
    parser.add_argument("--hub", action="store_true", help="leave the hub, and forget all of its machines")
    options = parser.read(words)
    if bool(options.machine) == options.hub:
        parser.error("give either MACHINE or --hub")
    name = HUB if options.hub else options.machine.removeprefix("@")
    with person(in_team=False) as client:
        facts = client.route(name)
        result = client.unlink(name)
        if facts["route"] == Route.HUB:
            client.home.hub_file.unlink(missing_ok=True)
    if options.json:
        print_json(result)
        return DONE
    print("This machine has left the hub." if facts["route"] == Route.HUB else f"{name} is unlinked.")
    if result["failed"]:
        print(f"Messages that were still under way, and have now ended: {result['failed']:,}.")
    if facts["route"] == Route.DIALLED:
        print(f"It keeps its own end until `ax unlink {facts['dialling']['own_name']}` is run there.")
    elif facts["route"] == Route.MEMBER:
        print(f"The hub may bring it back. To keep its mail out, run `ax policy @{name} refuse` then.")
    return DONE
