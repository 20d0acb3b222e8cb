"""Opening a peer: the caller's side, which reserves the name and splits the pane, and the new pane's side."""

import json
import os
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, NoReturn, cast

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.names import check_name
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.results import Spawned
from agent_exchange._system.home import Home, write_private
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import Note, Unconfirmed, terminal_from
from agent_exchange.adapter import Launch, _registry

from .launcher import launch_agent, passes_through, read_arguments
from .surroundings import note_surroundings
from .versions import find_executable

_MAX_ARGUMENT_BYTES = 65_536


def spawn(
    home: Home,
    caller: Launch | None,
    harness: str,
    name: str,
    cwd: str,
    args: Sequence[str] = (),
    conversation: str | None = None,
) -> Spawned:
    """This takes on the caller's settings, so it is for a process that does nothing else."""
    adapters = _registry.installed()
    # Nothing launched an attached client, so it is where this process is.
    around = caller._record if caller and "terminal" in caller._record else note_surroundings(adapters)
    _take_on(around["carried"])
    cwd = _check_request(adapters, harness, check_name(name), cwd, args)
    if not (terminal := around["terminal"]):
        raise AxError(
            "no_terminal",
            "this session did not start in tmux or iTerm2, so AX cannot open a pane. "
            f"The person can run `ax {harness} -name {name}` in another terminal.",
        )
    window = home.read_config().spawn.window
    reservation = os.urandom(8).hex()
    request = {"harness": harness, "name": name, "cwd": cwd, "args": list(args)}
    with Client(home, caller._record["token"] if caller else None) as client:
        origin = json.dumps(terminal, sort_keys=True)
        answer = client.call("reserve", id=reservation, origin=origin, conversation=conversation, **request)
        if answer.pop("created"):
            outcome = _open_pane(home.ticket(reservation), request | {"carried": around["carried"]}, terminal, window)
            answer = client.call("opened", id=reservation, **outcome)
    return cast(Spawned, answer)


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


def _open_pane(ticket: Path, contents: dict[str, Any], terminal: Note, window: bool) -> dict[str, str]:
    """Only the ticket's path crosses the terminal's command line, where text could be expanded or cut."""
    try:
        write_private(ticket, json.dumps(contents))
        pane, note = terminal_from(terminal).open(ax_command("_pane", str(ticket)), window=window)
    except Unconfirmed as silence:
        return {"phase": Phase.UNCERTAIN, "note": f"{silence}."}
    except (AxError, OSError) as error:
        ticket.unlink(missing_ok=True)
        return {"phase": Phase.FAILED, "note": str(error)[:2000]}
    return {"phase": Phase.PANE_CREATED, "pane": pane, "note": note}


def start_in_pane(ticket: Path) -> NoReturn:
    home = Home.at(ticket.parent.parent)
    try:
        contents = json.loads(ticket.read_bytes())
        ticket.unlink()
        _take_on(contents["carried"] | {"AX_HOME": str(home.root), "PWD": contents["cwd"]})
        os.chdir(contents["cwd"])
        launch_agent(
            _registry.installed(), contents["harness"], contents["name"], contents["args"], reservation=ticket.name
        )
    except (AxError, OSError) as error:
        # The pane is about to close, so the status is the only place where anyone will read this.
        with Client(home) as client:
            client.call("opened", id=ticket.name, phase=Phase.FAILED, note=str(error)[:2000])
        raise


def _take_on(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
