"""Opening the person's own agents side by side, and seeing each of them through to ready, a dialog or a failure."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, suppress
from enum import StrEnum
from itertools import filterfalse
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._launch.attending import LAST_OUTPUT
from agent_exchange._launch.headless import launch_headless
from agent_exchange._launch.tickets import Ticket, expecting_report, hand_over
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Opened, Reservations, Reserve, Sessions
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.states import State
from agent_exchange._protocol.text import as_line
from agent_exchange._system.settings import config_in_force
from agent_exchange._terminals import (
    DETACHED,
    NewPane,
    PaneLocation,
    Place,
    Unconfirmed,
    desktop_env,
    locate_pane,
    pane_id,
    terminal_from,
)
from agent_exchange.adapter import _registry

# A harness that is not ready, and whose screen has been still for this long, is asking the person something.
_STILL_SECONDS = 10
_LOOK_SECONDS = 1
_POLL_SECONDS = 0.05
_LAST_OUTPUT_SECONDS = 3


class Verdict(StrEnum):
    READY = "ready"
    RUNNING = "running"  # it was, already
    WAITING = "waiting"
    FAILED = "failed"


class Report(NamedTuple):
    name: str
    verdict: Verdict
    note: str = ""


class Starter:
    """`anchors` has a pane of each team that is running, beside which its other members open."""

    def __init__(self, client: Client, anchors: dict[str, PaneLocation], *, detached: bool) -> None:
        self.panes: dict[str, PaneLocation] = {}  # by address
        self._client = client
        self._anchors = dict(anchors)
        self._detached = detached
        self._headless: set[str] = set()
        self._screens: dict[str, tuple[str, float, float]] = {}  # its text, when that changed, and when it was read

    def start(self, tickets: list[Ticket], seconds: float, say: Callable[[str], object]) -> Iterator[Report]:
        """One report for each, as soon as it is known."""
        with ExitStack() as handovers:
            awaited = []
            for ticket in tickets:
                try:
                    self._open(ticket, handovers)
                except AxError as error:
                    yield Report(ticket.name, Verdict.FAILED, error.message)
                else:
                    say(f"{ticket.name}: starting")
                    awaited.append(ticket.name)
            deadline, hint_at = time.monotonic() + seconds, time.monotonic() + _STILL_SECONDS
            while awaited:
                time.sleep(_POLL_SECONDS)
                for report in filter(None, [self._look_at(name, deadline) for name in awaited]):
                    awaited.remove(report.name)
                    yield report
                if time.monotonic() > hint_at:
                    hint_at = math.inf
                    for name in filterfalse(self._can_read_screen, set(awaited) - self._headless):
                        say(f"{name}: not ready yet. AX cannot see its screen, so look there for a dialog.")

    def _open(self, ticket: Ticket, handovers: ExitStack) -> None:
        reservation = os.urandom(8).hex()
        spawned = self._client.call(
            Reserve(reservation, "", ticket.harness, ticket.name, ticket.cwd, tuple(ticket.args), own=True)
        )
        if not spawned["created"]:
            return
        try:
            if ticket.headless:
                self._headless.add(ticket.name)
                with chdir(ticket.cwd):
                    launch_headless(_registry.installed(), ticket, os.environ, reservation=reservation)
                return
            command = handovers.enter_context(hand_over(self._client.home, reservation, ticket))
            with expecting_report(self._client.home, reservation, ticket.name, command) as new:
                location = self._open_pane(new)
        except Unconfirmed as silence:
            self._client.call(Opened(reservation, Phase.UNCERTAIN, note=as_line(f"{silence}.")))
        except (AxError, OSError) as error:
            self._client.call(Opened(reservation, Phase.FAILED, note=as_line(str(error))))
        else:
            if location:
                self.panes[ticket.name] = self._anchors[Address.parse(ticket.name).team] = location
            self._client.call(Opened(reservation, Phase.PANE_CREATED, pane=pane_id(location)))

    def _open_pane(self, new: NewPane) -> PaneLocation:
        if anchor := self._anchors.get(Address.parse(new.name).team):
            with suppress(AxError):  # that pane has gone
                return terminal_from(anchor).open(new, window=False, insist=False).location
        if self._detached:
            return DETACHED.open(new).location
        command = config_in_force(self._client.home).spawn.command
        place = Place(locate_pane(os.environ), window=True, command=command, desktop=desktop_env(os.environ))
        return place.open(new).location

    def _look_at(self, name: str, deadline: float) -> Report | None:
        (spawned,) = self._client.call(Reservations(name))
        if spawned["phase"] in (Phase.FAILED, Phase.UNCERTAIN, Phase.EXITED):
            return self._report_failure(name)
        if spawned["ready"]:
            (session,) = self._client.call(Sessions([name]))
            if session["state"] != State.WAITING or not session["ready"]:  # which may have spent its budget
                return Report(name, Verdict.READY)
        is_still = self._is_still(name)
        if not (is_still or spawned["ready"] or time.monotonic() > deadline):
            return None
        fact = "It seems to wait at a dialog." if is_still or spawned["ready"] else "It is not ready yet."
        remedy = f"Go to it with `ax focus {name}`." if name in self.panes else "Look at its terminal."
        remedy = "See `ax agents`." if name in self._headless else remedy
        screen = self._screens.get(name, ("",))[0]
        return Report(name, Verdict.WAITING, f"{fact} {remedy}\n{screen}".rstrip())

    def _can_read_screen(self, name: str) -> bool:
        return name in self.panes and terminal_from(self.panes[name]).can_read_screen

    def _is_still(self, name: str) -> bool:
        """The screen is read only to be shown to the person, and to know when to stop waiting."""
        text, changed_at, read_at = self._screens.get(name, ("", 0.0, 0.0))
        if (now := time.monotonic()) - read_at > _LOOK_SECONDS and name in self.panes:
            latest = terminal_from(self.panes[name]).last_output()
            text, changed_at = latest, changed_at if latest == text else now
            self._screens[name] = text, changed_at, now
        return bool(text) and now - changed_at > _STILL_SECONDS

    def _report_failure(self, name: str) -> Report:
        deadline = time.monotonic() + _LAST_OUTPUT_SECONDS
        while True:
            (spawned,) = self._client.call(Reservations(name))
            note = spawned.get("note", "")
            if spawned["phase"] != Phase.EXITED or LAST_OUTPUT in note or time.monotonic() > deadline:
                return Report(name, Verdict.FAILED, note)
            time.sleep(_POLL_SECONDS)
