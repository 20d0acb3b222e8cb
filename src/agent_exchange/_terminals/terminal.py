"""What AX asks of a terminal. Silence is never taken for a no, as that could open a second pane."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.process import clean_environment

# How to find one pane again. Each terminal has its own keys.
PaneLocation = dict[str, str]

REPORT_SECONDS = 20
OUTPUT_LINES = 20
_OUTPUT_CHARACTERS = 1500


class NewPane(NamedTuple):
    name: str  # of its agent
    argv: Sequence[str]
    # Waits that many seconds for `argv` to say where it runs. None if it has not, and empty in an unknown terminal.
    await_report: Callable[[float], PaneLocation | None]


class Opened(NamedTuple):
    location: PaneLocation
    remark: str = ""  # for the caller, if it did not open as asked


class Unconfirmed(Exception):
    """The terminal did not say whether it had done what it was asked."""


class Terminal(ABC):
    """One pane. The methods that are not abstract say what holds for a terminal that has no such feature."""

    can_read_screen = False

    def __init__(self, location: PaneLocation, pane: str = "") -> None:
        self.pane = pane or location["pane"]  # its id
        self._location = location

    @staticmethod
    @abstractmethod
    def detect(environment: Mapping[str, str]) -> PaneLocation | None: ...

    @abstractmethod
    def check(self) -> None:
        """Raises AxError if nothing could be opened from this pane now."""

    @abstractmethod
    def open(self, new: NewPane, *, window: bool, insist: bool = True) -> Opened:
        """Open it beside this pane, without taking the focus. AxError means that nothing was opened.

        With `insist`, this pane's first peer opens beside it however narrow that makes them.
        """

    @abstractmethod
    def focus(self, environment: Mapping[str, str], name: str) -> str:
        """Show this pane, of the agent `name`, to the person whose environment this is. Returns what they must do."""

    def way_there(self) -> str:
        """How the person can go to it later, as a sentence."""
        return "To see it, run `ax focus NAME`."

    def last_output(self) -> str:
        """For the person to read. Empty if this terminal cannot say."""
        return ""

    def keep_after_exit(self, keep: bool) -> bool:
        """Returns whether it would have stayed anyway, or cannot be made to."""
        return True

    def close(self) -> None:  # noqa: B027
        """For a pane that was kept. Any other closes by itself."""

    def announce(self, text: str) -> bool:
        """Show the person a line. False if this terminal has no way, or nobody is looking."""
        return False


@contextmanager
def before_any_change() -> Iterator[None]:
    """Silence after a mere question leaves no doubt that nothing has opened."""
    try:
        yield
    except Unconfirmed as silence:
        raise AxError("terminal_failed", f"{silence}, so nothing was done.") from None


def last_lines(screen: Sequence[str]) -> str:
    lines = [line.rstrip() for line in screen if line.strip()]
    return "\n".join(lines[-OUTPUT_LINES:])[-_OUTPUT_CHARACTERS:]


def run_client(
    argv: Sequence[str], seconds: float, more_env: Mapping[str, str] = {}, cwd: str = "/"
) -> subprocess.CompletedProcess[str]:
    """With a clean environment: a terminal may hand its client's on to the new pane."""
    try:
        done = subprocess.run(
            argv,
            env={**clean_environment(), **more_env},
            cwd=cwd,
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
