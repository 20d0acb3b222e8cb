"""`ax version`: needs no broker and no state folder."""

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._system.release import VERSION


def run(words: list[str]) -> int:
    if Parser("version", "[--json]", "ax --version").read(words).json:
        print_json({"version": VERSION})
    else:
        print(f"ax {VERSION}")
    return DONE
