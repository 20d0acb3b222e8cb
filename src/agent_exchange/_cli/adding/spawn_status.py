"""`ax spawn-status`: how far each spawned agent has got."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.operations import Reservations
from agent_exchange._protocol.results import Spawned
from agent_exchange._protocol.text import visible


def run(words: list[str]) -> int:
    parser = Parser("spawn-status", "[NAME] [--json]", "ax spawn-status reviewer", about="With no name: all of them.")
    parser.add_argument("name", metavar="NAME", nargs="?")
    options = parser.read(words)
    with speaker() as client:
        reservations = client.call(Reservations(options.name))
    lines = [*map(describe, reservations)] or ["No agent has been spawned."]
    return print_result(options, reservations[0] if options.name else reservations, *lines)


def describe(spawned: Spawned) -> str:
    facts = [spawned["phase"], "ready" if spawned["ready"] else "not ready"]
    facts += [f"pane {spawned['pane']}"] if "pane" in spawned else []
    line = f"{spawned['name']}: {', '.join(facts)}, launches left: {spawned['launches_left']}"
    return visible(f"{line}\n  {spawned['note']}" if "note" in spawned else line)
