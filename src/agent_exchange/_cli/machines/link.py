"""`ax link`: join this machine to another, or to a hub. Nothing is stored until the way there has worked."""

import os
import re
import shlex
import socket
import sys
from argparse import Namespace
from pathlib import Path

from agent_exchange._cli.catalog import DONE
from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client import Client, new_key
from agent_exchange._client.speaker import person
from agent_exchange._gateway.claims import ClaimFile
from agent_exchange._gateway.dialler import hub_library
from agent_exchange._gateway.dialling import first_call, remembered_environment
from agent_exchange._gateway.direct import accept
from agent_exchange._gateway.hub_file import read_hub_file
from agent_exchange._gateway.session import quoted
from agent_exchange._protocol.addresses import check_name
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.links import HUB, Dialling, LinkInfo, Route
from agent_exchange._protocol.operations import FindRoute, Link, Links
from agent_exchange._system.home import write_private
from agent_exchange._system.process import poll

from .links import describe

_CONNECT_SECONDS = 30


def run(words: list[str]) -> int:
    options = _read_options(words)
    with person(in_team=not options.accept) as client:
        if options.accept is not None:
            accept(client, check_name(options.accept), options.share)
            return DONE
        links = _link_hub(client, options) if options.machine is None else _link_machine(client, options)
    return print_result(options, links, *map(describe, links))


def _read_options(words: list[str]) -> Namespace:
    parser = Parser(
        "link",
        "MACHINE [--via COMMAND] [--as NAME] [--share ADDRESSES]\n       ax link --hub FILE --share ADDRESSES",
        "ax link devbox",
        "ax link box --via 'docker exec -i box ax' --share api,shop/all",
        "ax link --hub laptop.toml --share all",
        about="Its agents are then NAME@MACHINE.\nRun it again to change a link, or to try it again at once.",
    )
    parser.add_argument("machine", metavar="MACHINE", nargs="?", help="what this machine calls the other")
    parser.add_argument("--via", metavar="COMMAND", help="runs `ax` over there (default: ssh MACHINE ax)")
    parser.add_argument("--as", dest="own_name", metavar="NAME", help="what it calls us (default: this host's name)")
    parser.add_argument("--share", metavar="ADDRESSES", help='whom it may write to: a,b,team/all, or all, or ""')
    parser.add_argument(
        "--hub", metavar="FILE", nargs="?", const="", help="from `ax hub add`; needed only the first time"
    )
    parser.add_argument("--accept", metavar="NAME", help="be the far end for NAME, as in a restricted ssh key")
    options = parser.read(words)
    if sum(one is not None for one in (options.machine, options.hub, options.accept)) != 1:
        parser.error("give either MACHINE or --hub FILE")
    if options.machine is None and (options.via or options.own_name):
        parser.error("--via and --as are for a direct link. A hub's file names this machine")
    return options


def _link_machine(client: Client, options: Namespace) -> list[LinkInfo]:
    machine = _machine_name(options.machine)
    known = client.call(FindRoute(machine))
    if known["route"] in (Route.ACCEPTED, Route.MEMBER) and not options.via and not options.own_name:
        client.call(Link(machine, share=options.share))
        return _link_to(client, machine)
    if known["route"] in (Route.DIALLED, Route.ACCEPTED):  # sharing less must work while that machine is away
        client.call(Link(machine, share=options.share))
    dialling, greeting, noise = first_call(
        client, machine, _dialling(machine, options, known["dialling"]), options.share
    )
    client.call(Link(machine, Route.DIALLED, mailbox=greeting.mailbox, dialling=dialling, share=options.share))
    if noise:
        advice = "AX passes over that, but a script should print only on a terminal, as it also breaks scp."
        print(f"ax: a login script on {machine} prints {quoted(noise)}. {advice}", file=sys.stderr)
    print(f"Linked. {machine} knows this machine as {greeting.you}.", file=sys.stderr)
    poll(lambda: all(link["connected"] for link in _link_to(client, machine)), _CONNECT_SECONDS)
    return _link_to(client, machine)


def _link_to(client: Client, machine: str) -> list[LinkInfo]:
    return [link for link in client.call(Links()) if link["machine"].lower() == machine.lower()]


def _machine_name(typed: str) -> str:
    try:
        return check_name(typed.removeprefix("@"))
    except AxError as error:
        via = shlex.quote(shlex.join(["ssh", typed, "ax"]))
        raise UsageError(f"{error.message} For that host, run `ax link devbox --via {via}`.") from None


def _dialling(machine: str, options: Namespace, earlier: Dialling) -> Dialling:
    try:
        command = earlier.get("command", ["ssh", machine, "ax"]) if options.via is None else shlex.split(options.via)
    except ValueError as error:
        raise UsageError(f"cannot split the command of --via: {error}.") from None
    if not command:
        raise UsageError("--via needs a command, such as 'ssh devbox ax'.")
    host = socket.gethostname().partition(".")[0]
    own_name = options.own_name or earlier.get("own_name") or re.sub(r"^(?![A-Za-z])", "host-", host)[:48]
    try:
        check_name(own_name)
    except AxError as error:
        raise UsageError(f"{error.message} Say what {machine} should call this machine with --as NAME.") from None
    cwd = earlier["cwd"] if "cwd" in earlier and options.via is None else os.getcwd()
    return Dialling(command=command, cwd=cwd, env=remembered_environment(), own_name=own_name, stamp=new_key())


def _link_hub(client: Client, options: Namespace) -> list[LinkInfo]:
    is_linked = client.call(FindRoute(HUB))["route"] is not None
    if not is_linked and not options.hub:
        raise UsageError("give --hub the file that `ax hub add` wrote for this machine.")
    if not is_linked and options.share is None:
        raise UsageError('say whom the hub\'s machines may write to: --share a,b,team/all, or all, or "" for nobody.')
    hub = read_hub_file(Path(options.hub) if options.hub else client.home.hub_file)
    client.call(Link(HUB, None if is_linked else Route.HUB, share=options.share, only_check=not is_linked))
    with hub_library():
        from agent_exchange._gateway.hub_joining import outbid
    claim_file = ClaimFile(client.home, HUB)
    claim_file.write(outbid(hub, claim_file.read()))
    write_private(client.home.hub_file, hub.as_toml(), durable=True)
    client.call(Link(HUB, Route.HUB, dialling=Dialling(own_name=hub.machine, stamp=new_key()), share=options.share))
    copied = " AX has its own copy of the file, so you can delete yours." if options.hub else ""
    print(f"Linked to the hub as {hub.machine}.{copied}", file=sys.stderr)
    poll(lambda: client.call(FindRoute(HUB))["is_up"], _CONNECT_SECONDS)
    return [link for link in client.call(Links()) if link["route"] in (Route.HUB, Route.MEMBER)]
