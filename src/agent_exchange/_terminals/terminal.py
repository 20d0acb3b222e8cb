"""What AX asks of a terminal."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import clean_environment

# How to find one pane again. Each terminal has its own keys.
PaneLocation = dict[str, str]


class Opened(NamedTuple):
    pane: str
    remark: str = ""  # for the caller, if it did not open as asked


class Unconfirmed(Exception):
    """The terminal did not say whether it had done what it was asked."""


class Terminal(Protocol):
    def __init__(self, location: PaneLocation) -> None: ...

    @staticmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None: ...

    def open(self, argv: Sequence[str], *, window: bool) -> Opened:
        """Run `argv` beside the located pane, without taking the focus. AxError means that nothing was opened."""

    def announce(self, text: str) -> bool:
        """Show the person a line. False if this terminal has no way, or nobody is looking."""


def run_client(argv: Sequence[str], seconds: float) -> subprocess.CompletedProcess[str]:
    """With a clean environment: a terminal may hand its client's on to the new pane."""
    try:
        done = subprocess.run(
            argv,
            env=clean_environment(),
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Unconfirmed(f"{argv[0]} did not answer in {seconds:g} s") from None
    except OSError as error:
        raise AxError("no_terminal", f"cannot run {argv[0]}: {error.strerror}.") from error
    if done.returncode < 0:
        raise Unconfirmed(f"{argv[0]} was ended by signal {-done.returncode}")
    return done
