"""The process that stands for a headless agent. It holds the person's environment, and does as the broker says.

While the agent sleeps, it is only a shell that waits for a line on its bell. A ring turns it into this program, which
runs the harness once, and then turns back. Its pid stays the same throughout.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, TYPE_CHECKING, NoReturn, cast

from agent_exchange._client import Client
from agent_exchange._launch.options import read_arguments
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Keep, Leave
from agent_exchange._protocol.results import Keeping
from agent_exchange._protocol.text import as_line
from agent_exchange._system.launch_folder import LOAN, WARNINGS, LaunchFolder, asleep_command
from agent_exchange._system.log import log_failure, log_to, open_log
from agent_exchange._system.process import Process, poll
from agent_exchange.adapter import Launch, Pipes, _registry

if TYPE_CHECKING:
    from agent_exchange._waker.waker import Waker

_RECORD_SECONDS = 10
# For a harness to save its conversation, once its input has ended.
_EXIT_SECONDS = 3
_LAST_CHARACTERS = 1500
_LEAVE = Keeping(step="leave")


def serve(path: Path, words: list[str]) -> int:
    """The bell can ring before the launcher has written the record."""
    if not poll(lambda: LaunchFolder.exists(path), _RECORD_SECONDS):
        return 1
    Keeper(LaunchFolder(path), words).serve()
    return 0


class Keeper:
    def __init__(self, folder: LaunchFolder, words: list[str]) -> None:
        self._folder, self._words = folder, words
        self._environment = dict(os.environ)
        self._harness = _registry.load(folder.record.adapter)
        self._client = Client(folder.home, folder.record.token)
        self._waker: Waker | None = None
        self._ends: SimpleQueue[Keeping] = SimpleQueue()  # the reasons to end the harness
        self._is_stopped = False

    def serve(self) -> None:
        log_to(self._folder.waker_log)
        signal.signal(signal.SIGTERM, self._stop)
        try:
            keeping = self._ask()
            if keeping["step"] == "run":
                keeping = self._run(keeping)
                keeping = self._ask() if keeping["step"] == "sleep" else keeping
        except Exception as error:
            log_failure("keeping the harness")
            keeping = Keeping(step="leave", failure=str(error))
        if keeping["step"] != "leave" and not self._is_stopped:
            self._sleep()
        self._leave(keeping.get("failure", ""))

    def _stop(self, *_: object) -> None:
        self._is_stopped = True
        self._ends.put(_LEAVE)

    def _ask(self) -> Keeping:
        """A broker that cannot answer rings again once it can."""
        os.set_blocking(0, False)
        with suppress(BlockingIOError):
            os.read(0, 1 << 16)
        os.set_blocking(0, True)
        if self._folder.read(LOAN):
            return _LEAVE
        try:
            return self._client.call(Keep(is_running=False))
        except AxError as error:
            return _LEAVE if error.code == "unauthorized" else Keeping(step="sleep")

    def _sleep(self) -> NoReturn:
        command = asleep_command(self._folder.path, self._words)
        os.chdir("/")
        os.execve(command[0], command, self._environment)

    def _run(self, keeping: Keeping) -> Keeping:
        """Returns what is to follow the harness's end."""
        launch = Launch(self._folder.path)
        child = self._start(launch, keeping)
        listener = self._listen(launch)
        for watch in (self._watch_broker, self._watch_for_loan, partial(self._watch_harness, child)):
            _on_thread(watch)
        end = self._ends.get()
        _on_thread(partial(_close, launch.pipes.input))  # some ignore a signal for as long as it is open
        if end["step"] == "sleep" or self._folder.read(LOAN):
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_SECONDS)
        launch.end_backend()
        with suppress(ProcessLookupError, PermissionError):  # what is left of its group
            os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):  # a large process seems to have gone before it has
            child.wait(_EXIT_SECONDS)
        if self._waker:
            self._waker.soon(self._waker.stop)
        listener.join(_EXIT_SECONDS)
        poll(lambda: self._waker or not launch.bridge_alive(), _EXIT_SECONDS)
        if "failure" in end:
            output = launch.backend_output().strip()[-_LAST_CHARACTERS:]
            return Keeping(step="leave", failure=f"{end['failure']} {output}".strip() or "It ended with no output.")
        return end  # not any later one: the harness's own exit may be reported at any time from now

    def _start(self, launch: Launch, keeping: Keeping) -> "subprocess.Popen[bytes]":
        self._folder.empty()
        os.chdir(launch.workspace)
        os.environ["PWD"] = launch.workspace
        if "branch" in keeping:
            from agent_exchange._work import switch_to

            switch_to(launch.workspace, keeping["branch"], keeping["thread"], keeping.get("base"))
        plan = self._harness.plan(launch, read_arguments(self._harness, self._words), keeping["conversation"])
        self._folder.write(WARNINGS, plan.warnings)
        os.environ.update(plan.environment)
        with open(open_log(self._folder.backend_log), "wb") as log:
            child = subprocess.Popen(
                [plan.executable or launch.executable, *plan.arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                process_group=0,
            )
        launch.adopt_backend(child.pid)
        launch.pipes = Pipes(cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout))
        return child

    def _listen(self, launch: Launch) -> threading.Thread:
        if self._harness.wakes_from_bridge:
            return _on_thread(partial(self._harness.hold, launch))
        from agent_exchange._waker.waker import Waker

        self._waker = Waker(self._folder, self._harness, launch=launch)
        return _on_thread(self._waker.run)

    def _watch_harness(self, child: "subprocess.Popen[bytes]") -> None:
        """A status below zero is a signal, which may be the one that `Launch.give_up` sends."""
        status = child.wait()
        self._ends.put(Keeping(step="leave", failure=f"It exited with the status {status}." if status > 0 else ""))

    def _watch_broker(self) -> None:
        """The harness works on while there is no broker."""
        while True:
            try:
                with self._client.twin() as client:
                    self._ends.put(client.wait_for(Keep(is_running=True), None) or _LEAVE)
                return
            except AxError:
                time.sleep(1)

    def _watch_for_loan(self) -> None:
        """Not by the bell, as a ring that comes at the very end is for the shell."""
        while not self._folder.read(LOAN):
            time.sleep(0.2)
        self._ends.put(_LEAVE)

    def _leave(self, failure: str) -> None:
        from agent_exchange._team.stopping import end_offspring

        loan = self._folder.read(LOAN)
        end_offspring([self._folder.path.name], {})
        with suppress(AxError):
            self._client.call(Leave(failure=as_line(failure)))
        self._folder.clear_up()
        if loan:
            self._take_back(Process(*loan["borrower"]), loan["branch"])

    def _take_back(self, borrower: Process, branch: str | None) -> None:
        """Once the person has left the terminal. `ax stop` ends this process first."""
        from agent_exchange._launch.headless import launch_headless
        from agent_exchange._launch.tickets import Ticket

        record = self._folder.record
        ticket = Ticket(record.harness, record.name, record.workspace, self._words, branch=branch)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        while borrower.seems_alive():
            time.sleep(0.5)
        os.chdir(ticket.cwd)
        launch_headless(_registry.installed(), ticket, self._environment)


def _close(pipe: IO[bytes]) -> None:
    """This blocks while a write waits for a harness that has stopped reading."""
    with suppress(OSError):
        pipe.close()


def _on_thread(work: Callable[[], object]) -> threading.Thread:
    (thread := threading.Thread(target=work, daemon=True)).start()
    return thread
