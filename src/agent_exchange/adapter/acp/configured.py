"""The harnesses that the person names under `[harnesses]` in `config.toml`. AX knows nothing of one but its command."""

import os

from agent_exchange._protocol.errors import AxError

from . import AcpHarness


def harness(name: str, program: str, *words: str) -> AcpHarness:
    class Configured(AcpHarness):
        title = name
        command = os.path.expanduser(program)
        acp_arguments = words
        install = oldest = tested = ""
        asks_before_spawn = False

    return Configured()


def name_is_taken(name: str) -> AcpHarness:
    raise AxError("bad_config", f"AX has a harness named {name}. Give [harnesses.{name}] in config.toml another name.")
