"""`ax hub`: write a hub's configuration, and manage its machines. AX itself never starts a server."""

import socket
from argparse import Namespace
from pathlib import Path

from agent_exchange._cli.parsing import Parser
from agent_exchange._cli.text import print_result
from agent_exchange._client.speaker import persons_home
from agent_exchange._gateway.hub_folder import HubFolder, Server
from agent_exchange._protocol.addresses import check_name


def run(words: list[str]) -> int:
    parser = Parser(
        "hub",
        "init [HOST[:PORT] ...] | add MACHINE | remove MACHINE  [options]",
        "ax hub init hub.example.org",
        "ax hub init one.example.org two.example.org three.example.org",
        "ax hub add laptop",
        about="A hub is a NATS server, or three or more.\nGive `init` the addresses that the machines will use.",
    )
    parser.add_argument("action", choices=["init", "add", "remove"])
    parser.add_argument("names", metavar="NAME", nargs="*", help="for init, the default is this host's name")
    parser.add_argument(
        "--dir", type=Path, metavar="FOLDER", help="the hub's folder (default: hub in the state folder)"
    )
    parser.add_argument(
        "--existing", action="store_true", help="for init: the servers run already, so write only users"
    )
    options = parser.read(words)
    if options.action != "init" and (len(options.names) != 1 or options.existing):
        parser.error(f"{options.action} takes one MACHINE")
    home = persons_home()
    folder = HubFolder((options.dir or home.root / "hub").absolute())
    result, lines = {"init": _init, "add": _add, "remove": _remove}[options.action](folder, options)
    return print_result(options, {"folder": str(folder.path), **result}, *lines)


_Report = tuple[dict[str, object], list[str]]


def _init(folder: HubFolder, options: Namespace) -> _Report:
    folder.create([Server.parse(one) for one in options.names or [socket.gethostname()]], is_existing=options.existing)
    starts = folder.start_commands()
    lines = [f"The hub's configuration is in {folder.path}. Only you can read it."]
    if options.existing:
        lines.append(f"Have the servers include {folder.users}, and give an account with JetStream `users: $AX_USERS`.")
    else:
        lines.append("Copy that folder to each server, and start them:" if starts[1:] else "Start its server:")
        lines += [f"  {command}" + (f"    # on {host}" if starts[1:] else "") for host, command in starts]
    lines.append(f"Then add each machine with `ax hub add MACHINE{' --dir FOLDER' if options.dir else ''}`.")
    return {"start": [command for _, command in starts]}, lines


def _add(folder: HubFolder, options: Namespace) -> _Report:
    file = folder.add(machine := check_name(options.names[0]))
    waiting, advice = _reload(folder)
    lines = [
        f"{machine}'s credentials are in {file}.",
        f"Copy that file to it, and run there: ax link --hub {file.name} --share ADDRESSES",
    ]
    return {"file": str(file), "to_reload": waiting}, lines + advice


def _remove(folder: HubFolder, options: Namespace) -> _Report:
    folder.remove(machine := options.names[0])
    waiting, advice = _reload(folder)
    lines = [f"{machine} is removed. Mail for it stays with its senders, and goes on if it is added again."]
    return {"to_reload": waiting}, lines + advice


def _reload(folder: HubFolder) -> tuple[list[str], list[str]]:
    if not (hosts := folder.reload()):
        return [], ["The hub's servers have taken the change."]
    where = ", ".join(dict.fromkeys(hosts))
    return hosts, [
        f"If the hub runs on {where} already, put {folder.users} there, and run `nats-server --signal reload`."
    ]
