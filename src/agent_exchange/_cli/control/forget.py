"""`ax forget`: free offline names, and keep their history. If one is unknown or running, none is forgotten."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import person
from agent_exchange._protocol.errors import AxError


def run(words: list[str]) -> int:
    parser = Parser(
        "forget", "NAME ...", "ax forget tester", about="Its waiting mail is refused, and its history stays."
    )
    parser.add_argument("names", metavar="NAME", nargs="+")
    options = parser.read(words)
    with person() as client:
        sessions = {session["address"]: session for session in client.sessions(options.names)}
        if running := next((address for address, session in sessions.items() if session["launch"]), None):
            remedy = "End its program" if sessions[running]["is_attached"] else f"Run `ax stop {running}`"
            raise AxError("name_in_use", f'"{running}" is already running. {remedy} first.')
        results = [client.forget(address) for address in sessions]
    if options.json:
        print_json(results if len(options.names) > 1 else results[0])
    else:
        for result in results:
            print(f"The name {result['name']} is free. Waiting messages refused: {result['refused']}.")
    return DONE
