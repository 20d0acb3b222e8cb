"""`ax stop`: end harnesses, with their conversations saved and their backends gone. Their mail then waits."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import person
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Sessions

from .running import stop_and_report


def run(words: list[str]) -> int:
    parser = Parser("stop", "NAME ...|--all [options]", "ax stop api web", about="`ax resume` brings them back.")
    parser.add_argument("names", metavar="NAME", nargs="*")
    parser.add_argument("--all", action="store_true", help="every agent that AX has launched")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask about agents that are at work")
    options = parser.read(words)
    if bool(options.names) == options.all:
        parser.error("give some names, or --all")
    with person(in_team=not options.all) as client:
        sessions = client.call(Sessions(options.names))
        if options.all:
            sessions = [one for one in sessions if one["launch"] and not one["is_attached"]]
        elif attached := next((one for one in sessions if one["launch"] and one["is_attached"]), None):
            raise AxError("not_launched", f"AX did not launch {attached['address']}. End its own program instead.")
        return stop_and_report(client, sessions, options)
