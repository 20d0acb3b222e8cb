"""`ax agents`: every name, by team, with those that need the person first. Looking moves no mail."""

from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.states import State

from .catalog import DONE
from .parsing import Parser
from .text import print_json


def run(words: list[str]) -> int:
    parser = Parser("agents", "[options]", "ax agents --team shop --state idle", "ax agents --json | jq -r '.[].name'")
    parser.add_argument("--team", help='only this team; "" for those in none')
    states = [state.value for state in State]
    parser.add_argument(
        "--state", action="append", choices=states, metavar="STATE", help=f"{', '.join(states)}; may repeat"
    )
    options = parser.read(words)
    with speaker() as client:
        listing = client.agents(detail=True)
    agents = [
        agent
        for agent in listing["agents"]
        if (options.team is None or options.team.lower() == agent.get("team", "").lower())
        and agent["state"] in (options.state or states)
        and (options.json or not agent.get("unused"))
    ]
    if options.json:
        print_json(agents)
        return DONE
    if agents:
        from .display import console
        from .roster import agents_table

        screen = console()
        screen.print(agents_table(agents, screen.width))
    elif options.team is not None or options.state:
        print("No agents match.")
    else:
        from agent_exchange.adapter._registry import fill_in_names

        print(fill_in_names("No agents yet. Start one with `ax {first} -name api`, or see `ax help`."))
    if links := listing.get("links"):
        from agent_exchange._protocol.text import visible

        from .links import describe

        print("", *(visible(describe(link)) for link in links), sep="\n")
    return DONE
