"""Between the broker's offers and one harness's session: each wake is journaled, sent once, and accounted for."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar, Unpack

from agent_exchange._protocol.states import OPEN, Outcome
from agent_exchange._system.log import log, log_failure, trim
from agent_exchange.adapter import BridgeSession, Harness, Launch, Missing, Unavailable, Wake
from agent_exchange.adapter._session import View
from agent_exchange.adapter.rpc import Refused

from .journal import Entry, Journal
from .lease import Frame, Lease
from .loop import Backoff, Callback, Loop

T = TypeVar("T")

_EXIT_CHECK_SECONDS = 1
_TRIM_SECONDS = 60
# The message of a wake with one of these outcomes may still be read through it.
_STILL_OUT = (Outcome.PENDING, Outcome.UNCERTAIN, Outcome.ACCEPTED)


class Waker:
    """The `Link` of its session."""

    def __init__(self, launch: Launch, harness: Harness) -> None:
        self.bound: str | None = None
        self.wakes: dict[str, Wake] = {}
        self._launch = launch
        self._harness = harness
        self._harness_name: str = launch._record["harness"]
        self._process = launch._process()
        self._loop = Loop()
        self._lease = Lease(launch._home, launch._record["token"], self._loop, self._on_push)
        self._view = View()
        self._reported: View | None = None
        self._trouble = ""  # with the connection
        self._lacking = ""  # a native call that has gone
        self._connected = self._running = False
        self._generation = 0
        self._session_timers: set[Callback] = set()
        self._to_recall: set[str] = set()
        self._reconnections = Backoff(0.02, 1)
        self._retries = Backoff(0.25, 300)
        self.session = harness.session(launch, self)

    def run(self) -> None:
        """Returns after `stop`, or once the harness has ended. The caller holds the name's lock."""
        self._journal = Journal(self._launch._home.journal(self._launch.name))
        self._running = True
        self._lease.start()
        if not isinstance(self.session, BridgeSession):  # a bridge sees its input close
            self._check_for_exit()
            self._trim_backend_log()
        while self._running:
            self._guarded(self._loop.next())
            self._guarded(self._recall)
            self._report()
        self._guarded(self.session.close)

    def stop(self) -> None:
        self._running = False

    def _check_for_exit(self) -> None:
        if self._process.seems_alive():
            self._loop.later(_EXIT_CHECK_SECONDS, self._check_for_exit)
        else:
            self.stop()

    def _trim_backend_log(self) -> None:
        trim(self._launch._backend_log)
        self._loop.later(_TRIM_SECONDS, self._trim_backend_log)

    # What the session may ask for.

    def show(self, **changes: Unpack[View]) -> None:
        self._view.update(changes)

    def settle(self, attempt: str, outcome: Outcome, note: str = "") -> None:
        known = self._journal.entries.get(attempt)
        entry = Entry(outcome, self._harness_name, note or (known.note if known else ""))
        if entry == known:
            return
        with suppress(OSError):  # the entry that was written before the wake still prevents a second one
            self._journal.record(attempt, entry)
        if outcome in _STILL_OUT and attempt in self.wakes:
            self.wakes[attempt] = self.wakes[attempt]._replace(outcome=outcome, note=entry.note)
        else:
            self.wakes.pop(attempt, None)
        self._send_receipt(attempt, outcome)

    def later(self, seconds: float, callback: Callback) -> None:
        self._session_timers.add(callback)
        self._loop.later(seconds, callback)

    def soon(self, callback: Callback) -> None:
        self._loop.post(callback)

    def listen(self, receive: Callable[[], T], handle: Callable[[T], object]) -> None:
        generation = self._generation

        def unless_disconnected(work: Callable[..., object], value: object) -> None:
            if generation == self._generation:
                work(value)

        def pump() -> None:
            try:
                while generation == self._generation:
                    self._loop.post(partial(unless_disconnected, handle, receive()))
            except Exception as error:
                self._loop.post(partial(unless_disconnected, _throw, error))

        threading.Thread(target=pump, daemon=True).start()

    # The harness's side.

    def _guarded(self, work: Callback) -> None:
        """No failure ends the waker: it starts afresh with the harness, and says what is wrong meanwhile."""
        try:
            work()
        except Missing as missing:
            self._lack(missing)
        except Unavailable as error:
            self._disconnect(str(error))
        except OSError:
            self._disconnect("")
        except Refused as error:
            self._disconnect(f"{self._harness.title} refused {error}")
        except Exception:
            log_failure("talking to the harness")
            self._disconnect(f"AX did not understand {self._harness.title}. See {self._launch.folder}/waker.log.")

    def _lack(self, call: Missing) -> None:
        harness = self._harness
        self._lacking = f"this {harness.title} lacks the call {call}. Upgrade AX, or use version {harness.tested}."

    def _connect(self) -> None:
        self.session.connect()
        self._connected, self._trouble = True, ""
        self._process = self._launch._unwrap(self._harness.command)
        self._to_recall = set(self.wakes)
        self._loop.later(1, self._reconnections.reset)

    def _disconnect(self, trouble: str) -> None:
        if trouble and trouble != self._trouble:
            log(trouble)
        self._connected, self._trouble = False, trouble
        self._generation += 1
        for callback in (*self._session_timers, self._reconnections.reset):
            self._loop.cancel(callback)
        self._session_timers.clear()
        with suppress(Exception):
            self.session.disconnect()
        self._loop.later(self._reconnections.next(), self._reconnect)

    def _reconnect(self) -> None:
        if self._process.seems_alive():
            self._connect()

    def _recall(self) -> None:
        while self._connected and self._to_recall:
            if wake := self.wakes.get(self._to_recall.pop()):
                self.settle(wake.attempt, self.session.recall(wake))

    def _wake(self, offer: Frame) -> None:
        wake = Wake(offer["attempt"], offer["conversation"])
        if not self._can_wake(wake):
            self.settle(wake.attempt, Outcome.DECLINED)
            return
        try:
            self._journal.record(wake.attempt, Entry(Outcome.PENDING, self._harness_name))
        except OSError as error:
            log(f"cannot write the journal, so no wake is sent: {error}")
            self.settle(wake.attempt, Outcome.DECLINED)
            return
        self.wakes[wake.attempt] = wake
        outcome = Outcome.UNCERTAIN
        try:
            outcome = self.session.wake(wake._replace(letter=offer["letter"]))
        except (Missing, Refused):
            outcome = Outcome.DECLINED
            raise
        finally:
            if outcome is not Outcome.PENDING:
                self.settle(wake.attempt, outcome)

    def _can_wake(self, wake: Wake) -> bool:
        """Things may have changed since the report that the broker went by."""
        view = self._current_view()
        hindered = view.get("problem") or view.get("deferred") or not view.get("tools")
        return not hindered and view.get("conversation") == wake.conversation and self._process.seems_alive()

    # The broker's side.

    def _on_push(self, frame: Frame) -> None:
        match frame["push"]:
            case "offer":
                self._wake(frame)
            case "released":
                self.wakes.pop(frame["attempt"], None)
                self._journal.drop(frame["attempt"])
                if frame["by_id"] and isinstance(self.session, BridgeSession):
                    self.session.named_by_model(frame["attempt"])
            case "granted":
                self._resume(frame["epoch"], frame["unsettled"])
                self._bind(frame["conversation"])
                if not self._generation and not self._connected:  # not before: a session needs to know the binding
                    self._connect()
            case "bound":
                self._bind(frame["conversation"])
            case "detached" if self._connected:
                self.session.tell(frame["text"])

    def _bind(self, conversation: str | None) -> None:
        changed, self.bound = conversation != self.bound, conversation
        if changed and self._connected:
            self.session.bound_changed()

    def _resume(self, epoch: int, unsettled: list[Frame]) -> None:
        """Account for every wake that the broker has out, before any report lets it offer another."""
        self._journal.begin(epoch, {wake["attempt"] for wake in unsettled})
        with suppress(OSError):
            self._journal.save()
        followed, self.wakes, self._reported = self.wakes, {}, None
        for open_wake in unsettled:
            attempt = open_wake["attempt"]
            outcome, harness, note = self._last_known(open_wake)
            self._send_receipt(attempt, outcome)
            if outcome not in _STILL_OUT:
                continue
            if harness != self._harness_name:  # after --new: nothing here can ask the harness that had it
                self.settle(attempt, Outcome.CANCELLED if outcome is Outcome.ACCEPTED else Outcome.UNCERTAIN)
                continue
            self.wakes[attempt] = Wake(attempt, open_wake["conversation"], outcome, note)
            if attempt not in followed:
                self._to_recall.add(attempt)

    def _last_known(self, wake: Frame) -> Entry:
        entry = self._journal.entries.get(wake["attempt"])
        if wake["status"] not in OPEN and (not entry or entry.outcome in _STILL_OUT):
            return (entry or Entry(Outcome.ACCEPTED, self._harness_name))._replace(outcome=Outcome.ACCEPTED)
        unsent = self._journal.proves_unsent(wake["attempt"], wake["epoch"])
        return entry or Entry(Outcome.DECLINED if unsent else Outcome.PENDING, self._harness_name)

    def _send_receipt(self, attempt: str, outcome: Outcome) -> None:
        if outcome is Outcome.PENDING:
            return
        self._lease.send("receipt", attempt=attempt, outcome=outcome)
        if outcome in (Outcome.DECLINED, Outcome.DIED):
            # The broker now waits for a report. Pause, or a wake that keeps failing would do so in a tight loop.
            self._loop.later(self._retries.next(), self._ask_for_offers)
        elif outcome is not Outcome.UNCERTAIN:
            self._retries.reset()

    def _ask_for_offers(self) -> None:
        self._reported = None

    def _current_view(self) -> View:
        view = self._view.copy()
        view["tools"] = self._connected and view.get("tools", False)
        view["problem"] = (self._lacking or self._trouble or view.get("problem", ""))[:1000]
        return view

    def _report(self) -> None:
        if self._running and (view := self._current_view()) != self._reported:
            self._reported = view
            self._lease.send("report", view=view, process=self._process)


def _throw(error: Exception) -> None:
    raise error
