"""`ax links`: each linked machine, whether it is connected, and how much mail waits for it."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import speaker
from agent_exchange._protocol.links import HUB, LinkInfo, Route
from agent_exchange._protocol.states import Policy
from agent_exchange._protocol.text import visible


def run(words: list[str]) -> int:
    options = Parser("links", "[--json]", "ax links").read(words)
    with speaker(in_team=False) as client:
        links = client.links()
    if options.json:
        print_json(links)
    else:
        print(visible("\n".join(map(describe, links))) or "No machine is linked. See `ax link --help`.")
    return DONE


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
