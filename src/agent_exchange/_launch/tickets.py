"""How a new pane learns what to launch. Nothing but a path crosses a terminal's command line, which could expand it.

A spawned peer reads a file. Variables that may hold a secret go through a socket, and touch neither the disk nor a
command line: those of `pass_env` for a peer, and the whole environment for the person's own launch.
"""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from agent_exchange._system.home import Home, private_folder, socket_path, write_private
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import NewPane, PaneLocation, locate_pane

from .providers import Providers

_SPEAKING_SECONDS = 15
# These describe the pane, so they stay its own.
_OF_THE_PANE = """COLORFGBG COLORTERM COLUMNS ITERM_PROFILE ITERM_SESSION_ID LC_TERMINAL LC_TERMINAL_VERSION LINES STY
    TERM TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID TMUX TMUX_PANE
    ALACRITTY_SOCKET ALACRITTY_WINDOW_ID GNOME_TERMINAL_SCREEN KITTY_LISTEN_ON KITTY_PID KITTY_PUBLIC_KEY
    KITTY_WINDOW_ID WEZTERM_PANE WEZTERM_UNIX_SOCKET WINDOWID ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME""".split()


class Ticket(NamedTuple):
    harness: str
    name: str
    cwd: str
    args: list[str]
    role: str | None = None
    branch: str | None = None
    headless: bool = False
    new: bool = False  # it does not resume the name's conversation
    environment: Mapping[str, str | None] = {}  # None unsets a variable
    providers: Providers | None = None  # of the caller of a spawn


def write_ticket(home: Home, reservation: str, ticket: Ticket) -> list[str]:
    """Returns the command for the pane."""
    return ax_command("_pane", str(write_private(home.ticket(reservation), json.dumps(ticket._asdict()))))


@contextmanager
def hand_over(home: Home, reservation: str, ticket: Ticket) -> Iterator[list[str]]:
    """Gives the command for the pane, which gets the ticket with this process's environment, once."""
    path = home.ticket(reservation)
    contents = json.dumps(ticket._replace(environment=dict(os.environ))._asdict()).encode()

    def serve() -> None:
        with suppress(OSError), listener, listener.accept()[0] as pane:
            pane.sendall(contents)

    with _listening(path) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield ax_command("_pane", str(path), "--own")


@contextmanager
def awaiting_pane(home: Home, reservation: str) -> Iterator[Callable[[object, float], Any]]:
    """Gives a way to tell a spawned pane what no file may hold. That returns its answer, or None if it is late."""

    def tell(message: object, seconds: float) -> Any:
        listener.settimeout(seconds)
        with suppress(OSError, ValueError), listener.accept()[0] as pane:
            pane.settimeout(seconds)
            pane.sendall(json.dumps(message).encode() + b"\n")
            return json.loads(pane.makefile("rb").read())
        return None

    with _listening(home.ticket(reservation).with_suffix(".sock")) as listener:
        yield tell


def meet_spawner(path: Path, answer: Callable[[Any], object]) -> None:
    """The pane's side of `awaiting_pane`. If its spawner has stopped waiting, the pane goes on without it."""
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as spawner:
        spawner.connect(str(socket_path(path.with_suffix(".sock"))))
        spawner.sendall(json.dumps(answer(json.loads(spawner.makefile("rb").readline()))).encode())


@contextmanager
def expecting_report(home: Home, reservation: str, name: str, command: list[str]) -> Iterator[NewPane]:
    """Gives what a terminal is to open. One that cannot confirm a pane waits for the pane's own report."""

    def await_report(seconds: float) -> PaneLocation | None:
        listener.settimeout(seconds)
        with suppress(OSError, ValueError), listener.accept()[0] as pane:
            pane.settimeout(_SPEAKING_SECONDS)
            return dict(json.loads(pane.makefile("rb").read()))
        return None

    with _listening(home.ticket(reservation).with_suffix(".report")) as listener:
        yield NewPane(name, command, await_report)


def report_to_opener(path: Path) -> None:
    """The pane's side of `expecting_report`. An opener that has its terminal's word has stopped listening."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as opener:
        opener.connect(str(socket_path(path.with_suffix(".report"))))
        opener.sendall(json.dumps(locate_pane(os.environ) or {}).encode())


@contextmanager
def _listening(path: Path) -> Iterator[socket.socket]:
    private_folder(path.parent)
    try:
        with socket.create_server(str(socket_path(path)), family=socket.AF_UNIX) as listener:
            socket_path(path).chmod(0o600)
            yield listener
    finally:
        socket_path(path).unlink(missing_ok=True)


def take_ticket(path: Path, *, own: bool) -> Ticket:
    if not own:
        ticket = Ticket(**json.loads(path.read_bytes()))
        path.unlink()
        return ticket
    with socket.socket(socket.AF_UNIX) as starter:
        starter.connect(str(socket_path(path)))
        ticket = Ticket(**json.loads(starter.makefile("rb").read()))
    changes = dict.fromkeys(os.environ) | dict(ticket.environment)
    return ticket._replace(environment={name: value for name, value in changes.items() if name not in _OF_THE_PANE})
