"""`ax spawn`: open a peer. Arguments that are not AX's own go to the harness as they are."""

import os

from agent_exchange._cli.catalog import DONE, FAILED
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_json
from agent_exchange._client.speaker import enclosing_launch
from agent_exchange._launch.launcher import HEADLESS_FLAG, NAME_FLAGS, OWN_FLAGS
from agent_exchange._launch.options import read_arguments
from agent_exchange._launch.spawning import spawn
from agent_exchange._launch.tickets import Ticket
from agent_exchange._protocol.phases import Phase
from agent_exchange._system.home import Home
from agent_exchange._terminals import KNOWN_TERMINALS
from agent_exchange.adapter import _registry

from .spawn_status import describe

_CWD_FLAGS = ("-cwd", "--cwd")


def run(words: list[str]) -> int:
    parser = Parser(
        "spawn",
        "HARNESS -name NAME [-cwd DIR] [--role TEXT] [--branch BRANCH] [--headless] [--detached] "
        "[--json] [the harness's own arguments]",
        _registry.fill_in_names("ax spawn {second} -name reviewer"),
        _registry.fill_in_names("ax spawn {first} -name api -cwd ../api --model MODEL"),
        about=f"A pane needs {KNOWN_TERMINALS}.\n"
        "Elsewhere, use --headless, or --detached for tmux, or set `command` under [spawn] in the config.\n"
        "Send the task as mail, which waits while the agent starts.",
    )
    parser.add_argument("harness", metavar="HARNESS")
    leading = 2 if words[:1] == ["--json"] else 1
    options = parser.read(words[:leading])
    harness = _registry.load(_registry.find(_registry.installed(), options.harness))
    name, rest = read_arguments(harness, words[leading:], *OWN_FLAGS, *_CWD_FLAGS).take(*NAME_FLAGS)
    cwd, rest = rest.take(*_CWD_FLAGS)
    role, rest = rest.take("--role")
    branch, rest = rest.take("--branch")
    if name is None:
        parser.error("give the agent a name with -name")
    home = Home.locate()
    caller = enclosing_launch(home)
    args = rest.without("--json", "--detached", HEADLESS_FLAG).words
    ticket = Ticket(
        options.harness, name, os.path.abspath(cwd or "."), args, role, branch, bool(rest.find(HEADLESS_FLAG))
    )
    result = spawn(home, caller, ticket, detached=bool(rest.find("--detached")))
    if options.json or rest.find("--json"):
        print_json(result)
    else:
        print(describe(result))
    return FAILED if result["phase"] in (Phase.FAILED, Phase.UNCERTAIN, Phase.EXITED) else DONE
