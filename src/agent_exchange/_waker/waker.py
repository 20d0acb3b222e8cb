"""Between the broker and one harness's session. No failure ends it, and none is passed over in silence.

It starts afresh with the harness after each failure, and meanwhile its report says what is wrong.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar, Unpack, cast

from agent_exchange._protocol.pushes import Offer, Order, Push
from agent_exchange._protocol.results import Grant
from agent_exchange._protocol.sessions import (
    Command,
    Ending,
    Meter,
    Milestone,
    Result,
    Shown,
    Tokens,
    View,
)
from agent_exchange._protocol.states import Outcome, State
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import Complaints, log_failure, trim
from agent_exchange.adapter import BridgeSession, Harness, Launch, Missing, Unavailable, Wake
from agent_exchange.adapter.rpc import Refused

from .checking import start_checker
from .dialogs import Dialogs
from .edits import resolved
from .interrupts import Interrupts
from .journal import Journal
from .lease import Lease
from .loop import Backoff, Callback, Loop
from .turns import Turns
from .wakes import Unrecorded, Wakes
from .warning import LentWarnings

T = TypeVar("T")

_EXIT_CHECK_SECONDS = 1
_TRIM_SECONDS = 60
_FLUSH_SECONDS = 2
# A backend's socket comes and goes as it starts. An error that lasts longer than this is shown.
_PASSING_SECONDS = 10
_MILESTONES_KEPT = 8
_AT_WORK = "{name} is at work, and only urgent mail reaches {title} during a turn."
_UNREACHABLE = "{name} is at work, and no mail reaches {title} during a turn."


class Waker:
    """The `Link` of its session."""

    def __init__(
        self,
        folder: LaunchFolder,
        harness: Harness,
        loop: Loop | None = None,
        lease: Lease | None = None,
        launch: Launch | None = None,
    ) -> None:
        self.bound: str | None = None
        self._folder = folder
        self._harness = harness
        self._process = folder.harness_process()
        self._loop = loop or Loop()
        self._lease = lease or Lease(folder.home, folder.record.token, harness.commands, self._loop)
        self._warnings = LentWarnings(self._lease)
        self._shown = Shown()
        self._reported: View | None = None
        self._milestones: deque[Milestone] = deque(maxlen=_MILESTONES_KEPT)
        self._meter: Meter | None = None
        self._dialogs = Dialogs(self._loop, self._lease.done)
        self.dialog, self.answered = self._dialogs.report, self._dialogs.answered
        self._turns = turns = Turns(self._loop, self._dialogs, self._turn_is_over, self._add_milestone)
        self.turn_started, self.turn_stopped, self.turn_ended = turns.started, turns.stopped, turns.ended
        self.turn_retrying, self.model_answered = turns.retrying, turns.model_answered
        self.said, self.work = turns.said, turns.work
        self._trouble = ""  # with the connection
        self._failing_since: float | None = None
        self._lacking = ""  # a native call that has gone
        self._complaints = Complaints()
        self._connected = self._running = False
        self._generation = 0  # of the connection
        self._session_timers: set[Callback] = set()
        self._interrupts = Interrupts(self._loop, self._interrupt_is_over)
        self._reconnections = Backoff(0.02, 1)
        self.session = harness.session(launch or Launch(folder.path), self)

    def run(self) -> None:
        """Returns after `stop`, or once the harness has ended. The caller holds the name's lock."""
        self.start()
        while self._running:
            if callback := self._loop.next():
                self.step(callback)
        self._guarded(self.session.close)
        self._lease.flush(_FLUSH_SECONDS)

    def start(self) -> None:
        record = self._folder.record
        journal = Journal(self._folder.home.journal(record.name))
        self._wakes = Wakes(journal, record.harness, self._lease, self._loop, self._report_again, self._look)
        self._running = True
        self._lease.start(self)
        if not isinstance(self.session, BridgeSession):  # a bridge sees its input close
            self._check_for_exit()
            self._trim_backend_log()

    def step(self, callback: Callback) -> None:
        self._guarded(callback)
        self._guarded(self._recall)
        self._guarded(partial(self._interrupts.pass_on, self.session, self))
        self._report()
        if self._warnings and not self._can_warn():  # after the report, or the broker would lend them again
            self._warnings.give_back()

    def stop(self) -> None:
        self._running = False

    def _check_for_exit(self) -> None:
        if self._process.seems_alive():
            self._loop.later(_EXIT_CHECK_SECONDS, self._check_for_exit)
        else:
            self.stop()

    def _trim_backend_log(self) -> None:
        trim(self._folder.backend_log)
        self._loop.later(_TRIM_SECONDS, self._trim_backend_log)

    # What the session may ask for.

    @property
    def wakes(self) -> Mapping[str, Wake]:
        return self._wakes.out

    @property
    def untaken(self) -> Sequence[Wake]:
        return [wake for wake in self._wakes.untaken if wake.conversation == self._shown.get("conversation")]

    @property
    def turn(self) -> str | None:
        return self._turns.running

    @property
    def state(self) -> State:
        is_starting = not self.session.queues_wakes and any(wake.outcome is Outcome.ACCEPTED for wake in self.untaken)
        return State.BUSY if self._turns.state is State.IDLE and is_starting else self._turns.state

    @property
    def interrupting(self) -> bool:
        return bool(self._interrupts.orders)

    def show(self, **changes: Unpack[Shown]) -> None:
        if "conversation" in changes and changes["conversation"] != self._shown.get("conversation"):
            self._forget_turn()
        self._shown.update(changes)

    def settle(self, attempt: str, outcome: Outcome, note: str = "") -> None:
        self._wakes.settle(attempt, outcome, note)

    def taken(self, attempt: str, turn: str = "") -> None:
        self._wakes.take(attempt, turn or self.turn or "")

    def found(self, attempt: str, outcome: Outcome) -> None:
        self._wakes.found(attempt, outcome)

    def _turn_is_over(self, turn: str, ending: Ending | None) -> None:
        self._wakes.turn_ended(turn, ending)
        self._interrupts.turn_ended(turn, ending)

    def _forget_turn(self) -> None:
        self._turns.forget()
        self._wakes.turn_ended("", None)

    def compacted(self) -> None:
        self._add_milestone(Milestone(compacted=True))

    def spent(self, tokens: Tokens) -> None:
        before = self._meter or Meter(id=time.time_ns() // 1000, input=0, cached=0, output=0)
        self._meter = Meter(
            id=before["id"],
            input=before["input"] + tokens["input"],
            cached=before["cached"] + tokens["cached"],
            output=before["output"] + tokens["output"],
        )

    def edited(self, paths: Iterable[str]) -> None:
        if real := resolved(paths, self._shown.get("folder") or self._folder.record.workspace):
            self._lease.edited(real)

    def take_warnings(self) -> str:
        return self._warnings.take() if self._can_warn() else ""

    def _can_warn(self) -> bool:
        is_at_work = self.state is not State.IDLE and self._shown.get("conversation") == self.bound
        return is_at_work and self._shown.get("takes_warnings", False)

    def _add_milestone(self, milestone: Milestone) -> None:
        if self._shown.get("conversation") == self.bound:
            # The wall clock, so that a successor's numbers are higher still.
            last = self._milestones[-1]["number"] if self._milestones else 0
            self._milestones.append(milestone | {"number": max(time.time_ns() // 1000, last + 1)})
            self._report_again()
            self._report()  # ahead of the receipt of a wake that opens the next turn

    def finish(self, command: Command, result: Result) -> None:
        if command is Command.INTERRUPT:
            self._interrupts.finish(result)

    def _interrupt_is_over(self, order: int, result: Result) -> None:
        self._lease.done(order, result)
        self._report_again()  # for the wakes that it took back

    def now(self) -> float:
        return self._loop.now()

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
        title = self._harness.title
        try:
            work()
        except Unrecorded:
            return  # the report names the journal's problem
        except Missing as call:
            self._lacking = f"this {title} lacks the call {call}. Upgrade AX, or use version {self._harness.tested}."
        except Unavailable as error:
            self._failing_since = None
            self._disconnect(str(error))
        except OSError as error:
            self._complaints.add(f"reaching {title}", repr(error))
            self._failing_since = self.now() if self._failing_since is None else self._failing_since
            lasts = self.now() - self._failing_since > _PASSING_SECONDS
            self._disconnect(
                f"AX cannot reach {title} ({str(error) or repr(error)}), and keeps trying." if lasts else ""
            )
        except Refused as error:
            self._disconnect(f"{title} refused {error}")
        except Exception:
            log_failure("talking to the harness")
            self._disconnect(f"AX did not understand {title}. See {self._folder.waker_log}.")

    def _connect(self) -> None:
        self.session.connect()
        self._connected, self._trouble = True, ""
        self._wakes.to_recall = set(self.wakes)
        self._loop.later(1, self._connection_holds)
        try:
            self._process = self._folder.look_behind_wrapper(self._harness.command)
        except OSError as error:  # the wrapper's own process serves nearly as well
            self._complaints.add("looking behind the harness's wrapper script", error)

    def _connection_holds(self) -> None:
        self._failing_since = None
        self._reconnections.reset()

    def _disconnect(self, trouble: str) -> None:
        if trouble:
            self._complaints.add("talking to the harness", trouble)
        self._connected, self._trouble = False, trouble
        self._generation += 1
        for callback in (*self._session_timers, self._connection_holds):
            self._loop.cancel(callback)
        self._session_timers.clear()
        self._forget_turn()
        self._interrupts.give_up()
        with suppress(Exception):  # it is undoing a connection that has failed already
            self.session.disconnect()
        self._loop.later(self._reconnections.next(), self._reconnect)

    def _reconnect(self) -> None:
        if self._process.seems_alive():
            self._connect()

    def _recall(self) -> None:
        while self._connected and self._wakes.to_recall:
            if wake := self.wakes.get(self._wakes.to_recall.pop()):
                self.settle(wake.attempt, self.session.recall(wake))
                self._wakes.follow(wake.attempt, first_look=0)

    def _look(self) -> None:
        if (overdue := self._wakes.overdue(during_turn=self.turn is not None)) and self._connected:
            self.session.find(overdue)

    def _wake(self, offer: Offer) -> None:
        wake = Wake(offer["attempt"], offer["conversation"], letter=offer["letter"], is_whole=offer["is_plain"])
        if not self._can_wake(wake):
            self.settle(wake.attempt, Outcome.DECLINED)
            return
        outcome = Outcome.UNCERTAIN
        try:
            self._wakes.begin(wake._replace(letter=None))
            outcome = self.session.wake(wake)
        except (Missing, Refused, Unrecorded):
            outcome = Outcome.DECLINED
            raise
        finally:
            if outcome is not Outcome.PENDING:
                self.settle(wake.attempt, outcome)

    def _can_wake(self, wake: Wake) -> bool:
        """Things may have changed since the report that the broker went by."""
        view = self._current_view()
        deferred = view.get("deferred") and not (wake.urgent and view.get("steers"))
        hindered = view.get("problem") or deferred or not view.get("tools")
        return not hindered and view.get("conversation") == wake.conversation and self._process.seems_alive()

    def _obey(self, order: Order) -> None:
        command = order["command"]
        if command in (Command.APPROVE, Command.DENY):
            self._dialogs.answer(order, self.session)
            return
        if command not in self._harness.commands or not self._connected:
            self._lease.done(order["id"], Result.FAILED if command in self._harness.commands else Result.UNSUPPORTED)
            return
        if command == Command.INTERRUPT:
            self._interrupts.add(order["id"])
            return
        result = Result.FAILED
        try:
            self.session.tell(order["text"])
            result = Result.DONE
        finally:
            self._lease.done(order["id"], result)

    # The broker's side.

    def granted(self, grant: Grant) -> None:
        self._interrupts.orders.clear()
        self._warnings.forget()
        self._wakes.resume(grant)
        self._report_again()
        self._bind(grant["conversation"])
        if not self._generation and not self._connected:  # not before: a session needs to know the binding
            self._connect()

    def pushed(self, push: Push) -> None:
        if push["push"] == "offer":
            self._wake(push)
        elif push["push"] == "released":
            if self._wakes.release(push["attempt"]) and self._connected:
                self.session.drop_stale()
            if push["by_id"] and isinstance(self.session, BridgeSession):
                self.session.named_by_model(push["attempt"])
        elif push["push"] == "bound":
            self._bind(push["conversation"])
        elif push["push"] == "command":
            self._obey(push)
        elif push["push"] == "check":
            start_checker(self._folder)
        elif push["push"] == "warn":
            self._warnings.hold(push["warnings"])
            if self._connected:
                self.session.warnings_arrived()

    def _bind(self, conversation: str | None) -> None:
        changed, self.bound = conversation != self.bound, conversation
        if changed and self._connected:
            self.session.bound_changed()

    def _current_view(self) -> View:
        view = cast(View, {**self._shown, "state": self.state})
        if view["state"] is not State.IDLE and not self.session.queues_wakes:
            deferral = _AT_WORK if view.get("steers", True) else _UNREACHABLE
            view["deferred"] = deferral.format(name=self._folder.record.name, title=self._harness.title)
            view["steers"] = view.get("steers", False) and self._turns.takes_input
        if dialog := self._dialogs.first:
            view["dialog"] = dialog
        if self._turns.last_words and view["state"] is State.IDLE:
            view["last_words"] = self._turns.last_words
        if self._meter:
            view["meter"] = self._meter
        view["tools"] = self._connected and view.get("tools", False)
        view["problem"] = (self._lacking or self._trouble or self._wakes.problem or view.get("problem", ""))[:1000]
        return view

    def _report_again(self) -> None:
        self._reported = None

    def _report(self) -> None:
        if self._running and (view := self._current_view()) != self._reported:
            self._reported = view
            self._lease.report(view, self._process, list(self._milestones))


def _throw(error: Exception) -> None:
    raise error
