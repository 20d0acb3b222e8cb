"""`ax version`: needs no broker and no state folder."""

from agent_exchange._system.release import VERSION

from .catalog import DONE
from .parsing import Parser
from .text import print_json


def run(words: list[str]) -> int:
    if Parser("version", "[--json]", "ax --version").read(words).json:
        print_json({"version": VERSION})
    else:
        print(f"ax {VERSION}")
    return DONE
