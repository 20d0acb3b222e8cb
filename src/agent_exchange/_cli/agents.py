"""`ax agents`: list every name. Looking moves no mail."""

from agent_exchange._client.speaker import speaker

from .catalog import DONE
from .parsing import Parser
from .text import print_json


def run(words: list[str]) -> int:
    options = Parser("agents", "[--json]", "ax agents", "ax agents --json | jq -r '.[].name'").read(words)
    with speaker() as client:
        agents = client.agents(detail=True)["agents"]
    if options.json:
        print_json(agents)
    elif not agents:
        from agent_exchange.adapter._registry import fill_in_names

        print(fill_in_names("No agents yet. Start one with `ax {first} -name api`, or see `ax help`."))
    else:
        from .display import agents_table, console

        console().print(agents_table(agents))
    return DONE
