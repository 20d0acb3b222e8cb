"""`ax forget`: free an offline name, and keep its history."""

from agent_exchange._client.speaker import speaker

from .catalog import DONE
from .parsing import Parser
from .text import print_json


def run(words: list[str]) -> int:
    parser = Parser("forget", "NAME", "ax forget tester", about="Its waiting mail is refused, and its history stays.")
    parser.add_argument("name", metavar="NAME")
    options = parser.read(words)
    with speaker() as client:
        result = client.forget(options.name)
    if options.json:
        print_json(result)
    else:
        print(f"The name {result['name']} is free. Waiting messages refused: {result['refused']}.")
    return DONE
