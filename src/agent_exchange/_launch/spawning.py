"""Opening a peer, on the caller's side and in the new pane. One reservation opens at most one pane."""

import json
import os
import termios
from contextlib import chdir, suppress
from pathlib import Path
from typing import NoReturn

from agent_exchange._client import Client
from agent_exchange._protocol.addresses import check_new_address, check_role
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Opened, Reservations, Reserve
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.results import Spawned
from agent_exchange._protocol.text import as_line
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.process import clean_environment
from agent_exchange._system.settings import config_in_force
from agent_exchange._system.working_folder import check_storable
from agent_exchange._terminals import (
    DETACHED,
    KNOWN_TERMINALS,
    Place,
    Unconfirmed,
    advice_for,
    desktop_env,
    locate_pane,
    pane_id,
)
from agent_exchange.adapter import _registry

from .headless import await_start, launch_headless
from .inheritance import inherit, inherited_env
from .launcher import launch_agent, passes_through
from .options import read_arguments
from .preparing import adapter_for, check_arguments
from .providers import Providers, provider_digests, refusal_here
from .tickets import Ticket, awaiting_pane, expecting_report, meet_spawner, report_to_opener, take_ticket, write_ticket
from .versions import find_executable
from .worktrees import worktree_for

_MAX_ARGUMENT_BYTES = 65_536
_PANE_SECONDS = 10
_START_SECONDS = 45  # some harnesses give a tool a minute
_FOR_ANY_PEER = ("AX_HOME", "SHELL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


def spawn(
    home: Home, caller: LaunchFolder | None, ticket: Ticket, *, conversation: str | None = None, detached: bool = False
) -> Spawned:
    """This takes on the caller's settings, so it is for a process that does nothing else."""
    os.environ["AX_HOME"] = str(home.root)
    adapters = _registry.installed()
    if caller and caller.record.inherited_env is not None:
        location, variables = caller.record.terminal, caller.record.inherited_env
    else:  # nothing launched an attached client, so it is where this process is
        location, variables = locate_pane(os.environ), inherited_env(adapters)
    inherit(variables)
    cwd = check_launch(adapters, ticket)
    desktop, settings = (caller and caller.record.desktop_env) or desktop_env(os.environ), config_in_force(home).spawn
    if not (location or settings.command or detached or ticket.headless):
        raise AxError(
            "no_terminal",
            f"AX cannot open a pane, as this session did not start in {KNOWN_TERMINALS}. To go on without one, ask "
            f"for `headless` (--headless for `ax spawn`). Or the person can run `ax {ticket.harness} -name "
            f"{ticket.name}` in another terminal, or use `ax spawn` with --detached. {advice_for(desktop)}",
        )
    place = DETACHED if detached else Place(location, settings.window, settings.command, desktop)
    role = ticket.role and check_role(ticket.role)
    project, cwd = cwd, cwd if ticket.branch is None else worktree_for(cwd, ticket.branch, make=False)
    reservation, origin = os.urandom(8).hex(), json.dumps(location or f"shell {os.getppid()}", sort_keys=True)
    with Client(home, caller.record.token if caller else None) as client:
        client.conversation = conversation
        spawned = client.call(Reserve(reservation, origin, ticket.harness, ticket.name, cwd, tuple(ticket.args)))
        if not spawned.pop("created"):
            return spawned
        ticket = ticket._replace(name=spawned["name"], cwd=cwd, role=role, environment=variables)
        if ticket.headless:
            return _start_headless(client, reservation, ticket, project, caller, settings.pass_env)
        return _open_pane(client, reservation, ticket, project, caller, place, settings.pass_env)


def check_launch(adapters: dict[str, str], ticket: Ticket) -> str:
    """A mistake that shows here costs no name and no budget. Returns the real directory."""
    name, cwd, args = ticket.name, ticket.cwd, ticket.args
    check_new_address(name)
    harness = _registry.load(adapter_for(adapters, ticket.harness, headless=ticket.headless))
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
        check_arguments(harness, arguments)
        find_executable(harness)
    return check_storable(os.path.realpath(cwd))


def _start_headless(
    client: Client, reservation: str, ticket: Ticket, project: str, caller: LaunchFolder | None, pass_env: list[str]
) -> Spawned:
    try:
        if ticket.branch is not None:
            worktree_for(project, ticket.branch)
        if caller:
            _drop_secrets(_providers_of(caller, pass_env), ticket)
        os.chdir(ticket.cwd)
        launch_headless(_registry.installed(), ticket, os.environ, reservation=reservation)
    except (AxError, OSError) as error:
        return client.call(Opened(reservation, Phase.FAILED, note=as_line(str(error))))
    with suppress(AxError):  # the result says how it failed
        await_start(client, ticket.name, _START_SECONDS)
    return client.call(Reservations(ticket.name))[0]


def _drop_secrets(providers: Providers, ticket: Ticket) -> None:
    """This process's environment becomes the peer's."""
    kept = {**clean_environment(), **ticket.environment, **_passed_variables(providers)}
    inherit({name: None for name in os.environ if name not in _FOR_ANY_PEER} | kept)
    harness = _registry.load(_registry.installed()[ticket.harness])
    if refusal := refusal_here(providers, harness.providers):
        raise AxError("other_provider", refusal)


def _open_pane(
    client: Client,
    reservation: str,
    ticket: Ticket,
    project: str,
    caller: LaunchFolder | None,
    place: Place,
    pass_env: list[str],
) -> Spawned:
    try:
        if ticket.branch is not None:  # only now, so that a refused launch leaves none
            worktree_for(project, ticket.branch)
        providers = _providers_of(caller, pass_env)
        with awaiting_pane(client.home, reservation) as tell:
            command = write_ticket(client.home, reservation, ticket._replace(providers=providers))
            with expecting_report(client.home, reservation, ticket.name, command) as new:
                location, remark = place.open(new)
            if refusal := tell(_passed_variables(providers), _PANE_SECONDS if providers["digests"] else 1):
                raise AxError("other_provider", refusal)
    except Unconfirmed as silence:
        return client.call(Opened(reservation, Phase.UNCERTAIN, note=as_line(f"{silence}.")))
    except (AxError, OSError) as error:
        client.home.ticket(reservation).unlink(missing_ok=True)
        return client.call(Opened(reservation, Phase.FAILED, note=as_line(str(error))))
    return client.call(Opened(reservation, Phase.PANE_CREATED, pane=pane_id(location), note=as_line(remark)))


def _providers_of(caller: LaunchFolder | None, pass_env: list[str]) -> Providers:
    """A harness may hide its own variables from this process, so those of its launch count."""
    salt = caller.path.name if caller else os.urandom(6).hex()
    digests = provider_digests(salt, pass_env)
    if caller and caller.record.provider_digests is not None:
        digests = {name: digests[name] for name in pass_env if name in digests} | caller.record.provider_digests
    return Providers(salt=salt, digests=digests, passed=pass_env)


def _passed_variables(providers: Providers) -> dict[str, str | None]:
    """One that is hidden from this process is left as the pane has it."""
    hidden = providers["digests"].keys() - os.environ.keys()
    return {name: os.environ.get(name) for name in providers["passed"] if name not in hidden}


def _check_provider(path: Path, providers: Providers) -> None:
    def take(variables: dict[str, str | None]) -> str:
        inherit(variables)
        return refusal_here(providers)

    meet_spawner(path, take)
    if refusal := refusal_here(providers):  # also if the spawner has stopped waiting
        raise AxError("other_provider", refusal)


def start_in_pane(path: Path, *, own: bool) -> NoReturn:
    home = Home.at(path.parent.parent)
    try:
        report_to_opener(path)
        ticket = take_ticket(path, own=own)
        if ticket.providers:
            _check_provider(path, ticket.providers)
        with suppress(termios.error):  # a new pane may take the focus, and keys meant for another must answer no dialog
            termios.tcflush(0, termios.TCIFLUSH)
        inherit({**ticket.environment, "AX_HOME": str(home.root), "PWD": ticket.cwd})
        os.chdir(ticket.cwd)
        launch_agent(_registry.installed(), ticket, reservation=path.name)
    except (AxError, OSError) as error:
        # The pane is about to close, so the status is the only place where anyone will read this.
        with Client(home) as client:
            client.call(Opened(path.name, Phase.FAILED, note=as_line(str(error))))
        raise
