"""`ax agents`: every name, by team, with those that need the person first. Looking moves no mail."""

import sys
from argparse import Namespace

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client import Client
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.operations import Agents
from agent_exchange._protocol.results import Listing
from agent_exchange._protocol.states import State


def run(words: list[str]) -> int:
    parser = Parser(
        "agents",
        "[NAME ...] [options]",
        "ax agents --team shop --state idle",
        "ax agents --json | jq -r '.[].name'",
        "ax agents api --state idle --watch --json | grep -q name     # waits until api is idle",
    )
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these, as the list shows them")
    parser.add_argument("--team", help='only this team; "" for those in none')
    states = [state.value for state in State]
    parser.add_argument(
        "--state", action="append", choices=states, metavar="STATE", help=f"{', '.join(states)}; may repeat"
    )
    parser.add_argument("--watch", action="store_true", help="print the list again each time that it changes")
    options = parser.read(words)
    if "" in options.names:
        parser.error("a name is empty")
    with speaker() as client:
        if options.watch:
            _watch(client, options)
        else:
            _show(_look(client, options), options)
    return DONE


def _look(client: Client, options: Namespace) -> Listing:
    listing, names = client.call(Agents(detail=True)), {name.removeprefix("@").lower() for name in options.names}
    listing["agents"] = [
        agent
        for agent in listing["agents"]
        if (not names or names & {agent["name"].lower(), f"{agent.get('team')}/{agent['name']}".lower()})
        and (options.team is None or options.team.lower() == agent.get("team", "").lower())
        and agent["state"] in (options.state or [agent["state"]])
        and (options.json or not agent.get("unused"))
    ]
    return listing


def _show(listing: Listing, options: Namespace) -> None:
    if options.json:
        print_json(listing["agents"])
        return
    if listing["agents"]:
        from agent_exchange._cli.display import console, print_unpadded

        from .roster import agents_table

        print_unpadded(agents_table(listing["agents"], console().width))
    elif options.team is not None or options.state or options.names:
        print("No agents match.")
    else:
        from agent_exchange.adapter._registry import fill_in_names

        print(fill_in_names("No agents yet. Start one with `ax {first} -name api`, or see `ax help`."))
    if links := listing.get("links"):
        from agent_exchange._cli.machines.links import describe
        from agent_exchange._protocol.text import visible

        print("", *(visible(describe(link)) for link in links), sep="\n")


def _watch(client: Client, options: Namespace) -> None:
    """Returns once nobody reads any more, so that a pipeline ends with its last command."""
    import threading
    import time

    from agent_exchange._cli.streams import wait_for_reader_to_leave
    from agent_exchange._client.history import follow_changes

    changed, shown = threading.Event(), object()
    follow_changes(client.twin(), changed.set)
    (lookout := threading.Thread(target=wait_for_reader_to_leave, args=[changed.set], daemon=True)).start()
    while changed.wait():
        changed.clear()
        listing = _look(client, options)
        if (news := listing["agents"] if options.json else listing) != shown:
            if sys.stdout.isatty() and not options.json:
                print("\x1b[H\x1b[2J", end="")
            _show(listing, options)
            sys.stdout.flush()
            shown = news
        time.sleep(0.02)  # a burst of changes then costs one look
        if not lookout.is_alive():
            return
