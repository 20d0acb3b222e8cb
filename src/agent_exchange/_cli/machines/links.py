"""`ax links` and `ax unlink`: the links that there are. Unlike `ax link`, they load no gateway."""

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client.speaker import person, speaker
from agent_exchange._protocol.links import HUB, LinkInfo, Route
from agent_exchange._protocol.operations import FindRoute, Links, Unlink
from agent_exchange._protocol.states import Policy
from agent_exchange._system.process import poll

_REJOIN_SECONDS = 10


def links(words: list[str]) -> int:
    options = Parser("links", "[--json]", "ax links").read(words)
    with speaker(in_team=False) as client:
        found = client.call(Links())
    lines = [*map(describe, found)] or ["No machine is linked. See `ax link --help`."]
    return print_result(options, found, *lines)


def describe(link: LinkInfo) -> str:
    facts = ["connected" if link["connected"] else "away"]
    if link["machine"] == HUB:
        facts.append("no other machine has joined yet")
    if link["route"] == Route.MEMBER:
        facts.append("through the hub")
    if link["waiting"]:
        facts.append(f"messages waiting: {link['waiting']:,}")
    facts.append(f"we share {', '.join(link['shared']) or 'nobody'}" if "shared" in link else "we share all")
    if link["policy"] != Policy.ACCEPT:
        facts.append("its mail is on hold" if link["policy"] == Policy.HOLD else "its mail is refused")
    return "\n  ".join([f"{link['machine']}: {'; '.join(facts)}.", *troubles(link)])


def troubles(link: LinkInfo) -> list[str]:
    reason, refused = link.get("reason", ""), link.get("refused", "")
    return list(filter(None, (reason, "" if refused in reason else refused)))


def unlink(words: list[str]) -> int:
    parser = Parser("unlink", "MACHINE | --hub", "ax unlink devbox", about="The history of its mail stays.")
    parser.add_argument("machine", metavar="MACHINE", nargs="?")
    parser.add_argument("--hub", action="store_true", help="leave the hub, and forget all of its machines")
    options = parser.read(words)
    if bool(options.machine) == options.hub:
        parser.error("give either MACHINE or --hub")
    name = HUB if options.hub else options.machine.removeprefix("@")
    with person(in_team=False) as client:
        facts, was_on_hub = client.call(FindRoute(name)), client.call(FindRoute(HUB))["is_up"]
        result = client.call(Unlink(name))
        if facts["route"] == Route.HUB:
            client.home.hub_file.unlink(missing_ok=True)
        elif was_on_hub:  # so that the next command reaches that machine there
            poll(lambda: client.call(FindRoute(HUB))["is_up"], _REJOIN_SECONDS)
    lines = ["This machine has left the hub." if facts["route"] == Route.HUB else f"{name} is unlinked."]
    if result["failed"]:
        lines.append(f"Messages that were still under way, and have now ended: {result['failed']:,}.")
    if facts["route"] == Route.DIALLED:
        lines.append(f"It keeps its own end until `ax unlink {facts['dialling']['own_name']}` is run there.")
    elif facts["route"] == Route.MEMBER:
        lines.append(f"The hub may bring it back. To keep its mail out, run `ax policy @{name} refuse` then.")
    return print_result(options, result, *lines)
