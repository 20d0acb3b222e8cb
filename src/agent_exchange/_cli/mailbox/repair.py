"""`ax repair`: a sound mailbox from whatever can be read. It does no harm to one that was sound already."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._client.speaker import persons_home

from .maintaining import add_deliver, rebuild_and_report


def run(words: list[str]) -> int:
    parser = Parser(
        "repair",
        "[options]",
        "ax repair",
        about="It also rebuilds the indexes and search.\nAgents carry on, and the old file is kept.",
    )
    add_deliver(parser)
    options = parser.read(words)
    return rebuild_and_report(persons_home(), None, options)
