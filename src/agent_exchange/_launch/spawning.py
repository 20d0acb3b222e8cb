"""Opening a peer: the caller's side, which reserves the name and splits the pane, and the new pane's side."""

import json
import os
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple, NoReturn

from agent_exchange._client import Client
from agent_exchange._protocol.addresses import check_name
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.results import Spawned
from agent_exchange._system.home import Home, write_private
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import ax_command
from agent_exchange._system.settings import config_in_force
from agent_exchange._terminals import PaneLocation, Unconfirmed, locate_pane, terminal_from
from agent_exchange.adapter import _registry

from .inheritance import inherit, inherited_env
from .launcher import launch_agent, passes_through, read_arguments
from .versions import find_executable

_MAX_ARGUMENT_BYTES = 65_536


class Ticket(NamedTuple):
    """What a new pane is to launch. It goes by file, as a terminal's command line could expand or cut it."""

    harness: str
    name: str
    cwd: str
    args: list[str]
    inherited_env: dict[str, str | None]


def spawn(
    home: Home,
    caller: LaunchFolder | None,
    harness: str,
    name: str,
    cwd: str,
    args: Sequence[str] = (),
    conversation: str | None = None,
) -> Spawned:
    """This takes on the caller's settings, so it is for a process that does nothing else."""
    adapters = _registry.installed()
    if caller and caller.record.inherited_env is not None:
        location, variables = caller.record.terminal, caller.record.inherited_env
    else:  # nothing launched an attached client, so it is where this process is
        location, variables = locate_pane(os.environ), inherited_env(adapters)
    inherit(variables)
    cwd = _check_request(adapters, harness, check_name(name), cwd, args)
    if not location:
        raise AxError(
            "no_terminal",
            "this session did not start in tmux or iTerm2, so AX cannot open a pane. "
            f"The person can run `ax {harness} -name {name}` in another terminal.",
        )
    reservation = os.urandom(8).hex()
    with Client(home, caller.record.token if caller else None) as client:
        client.conversation = conversation
        spawned = client.reserve(reservation, json.dumps(location, sort_keys=True), harness, name, cwd, args)
        if spawned.pop("created"):
            return _open_pane(client, reservation, Ticket(harness, name, cwd, list(args), variables), location)
    return spawned


def _check_request(adapters: dict[str, str], harness_name: str, name: str, cwd: str, args: Sequence[str]) -> str:
    """A mistake that shows here costs no name and no budget. Returns the real directory."""
    harness = _registry.load(_registry.find(adapters, harness_name))
    if "\0" in cwd or not os.path.isabs(cwd) or not os.path.isdir(cwd):
        raise UsageError(f"cwd must be the absolute path of a directory that exists, and {cwd[:200]!r} is not.")
    if any("\0" in word for word in args) or len(json.dumps(args)) > _MAX_ARGUMENT_BYTES:
        raise UsageError(
            f"args may hold no NUL, and at most {_MAX_ARGUMENT_BYTES:,} bytes. Send the task as a message."
        )
    arguments = read_arguments(harness, args)
    if passes_through(harness, arguments):
        raise UsageError(f"with those arguments {harness.title} starts no session, so {name} could take no mail.")
    with chdir(cwd):
        harness.check(arguments)
        find_executable(harness)
    return os.path.realpath(cwd)


def _open_pane(client: Client, reservation: str, ticket: Ticket, location: PaneLocation) -> Spawned:
    path, window = client.home.ticket(reservation), config_in_force(client.home).spawn.window
    try:
        write_private(path, json.dumps(ticket._asdict()))
        pane, remark = terminal_from(location).open(ax_command("_pane", str(path)), window=window)
    except Unconfirmed as silence:
        return client.opened(reservation, Phase.UNCERTAIN, note=f"{silence}.")
    except (AxError, OSError) as error:
        path.unlink(missing_ok=True)
        return client.opened(reservation, Phase.FAILED, note=str(error))
    return client.opened(reservation, Phase.PANE_CREATED, pane=pane, note=remark)


def start_in_pane(path: Path) -> NoReturn:
    home = Home.at(path.parent.parent)
    try:
        ticket = Ticket(**json.loads(path.read_bytes()))
        path.unlink()
        inherit(ticket.inherited_env | {"AX_HOME": str(home.root), "PWD": ticket.cwd})
        os.chdir(ticket.cwd)
        launch_agent(_registry.installed(), ticket.harness, ticket.name, ticket.args, reservation=path.name)
    except (AxError, OSError) as error:
        # The pane is about to close, so the status is the only place where anyone will read this.
        with Client(home) as client:
            client.opened(path.name, Phase.FAILED, note=str(error))
        raise
