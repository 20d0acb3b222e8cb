"""The broker as a process: one for each state folder, for as long as it is of use and its mailbox is in place."""

import asyncio
import json
import os
import resource
import signal
import sqlite3
import time
from contextlib import suppress
from functools import partial

from agent_exchange._mailbox import Mailbox, files
from agent_exchange._protocol.addresses import NOTICES
from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.log import log, log_to
from agent_exchange._system.process import Condition, poll
from agent_exchange._system.release import VERSION
from agent_exchange._system.settings import config_in_force, read_config

from . import agents, sleep
from .background import Background
from .core import Alert, Broker, Need
from .exchange import Exchange
from .server import Server
from .upkeep import TICK_SECONDS, Upkeep

_JUMP_SECONDS = 5
_OPEN_FILES = 4096
# For the mailbox, the log, locks, and the pipes of a process that is being started.
_OWN_FILES = 32


def serve(home: Home) -> int:
    """Whoever started the broker reads its output until it closes: silence for success, else the error as JSON."""
    os.umask(0o077)
    # The last broker may be on its way out.
    if not poll(lambda: try_lock(home.broker_lock) is not None, 2):
        return 0
    try:
        asyncio.run(Daemon(home, _raise_file_limit() - _OWN_FILES).run())
    except AxError as error:
        print(json.dumps(error.as_json()))
        return 1
    return 0


def _raise_file_limit() -> int:
    """macOS starts a process with 256."""
    soft, hard = (_OPEN_FILES if limit < 0 else limit for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
    wanted = max(soft, min(hard, _OPEN_FILES))
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        return wanted
    return soft


class Daemon:
    def __init__(self, home: Home, capacity: int) -> None:
        files.refuse_unrepaired(home.mailbox)
        self._home = home
        self._stopped = asyncio.Event()
        self._clock_offset = time.time() - time.monotonic()
        self._background = Background(home)
        self._upgrade_lock: int | None = None
        mailbox = Mailbox(home.mailbox, self._announce_upgrade)
        self._broker = Broker(home, mailbox, config_in_force(home), self._now, self._background)
        self._database = self._broker.mailbox.database
        self._exchange = Exchange(self._broker, self._stopped.set, capacity)
        self._upkeep = Upkeep(self._exchange)
        self._server = Server(self._exchange, capacity, self._follow_clock)
        self._config_stamp: object = "unread"
        self._rescued = False
        self._reload_config()
        self._find_running_launches()

    def _announce_upgrade(self) -> None:
        """It can take longer than a client would wait. One of them may be looking at the lock just now."""
        self._upgrade_lock = poll(lambda: try_lock(self._home.upgrade_lock), 2)

    def _now(self) -> float:
        """Wall time, but a jump in it shows only once the deadlines have been moved along."""
        return time.monotonic() + self._clock_offset

    def _find_running_launches(self) -> None:
        """Before the loop starts, as it may run `ps`."""
        for path in self._home.launches.glob("*"):
            with suppress(AxError, OSError, ValueError):  # it is ending, or was never whole
                folder = LaunchFolder(path)
                if self._background.look_at(folder.harness_process()) is not Condition.ENDED:
                    self._exchange.run(partial(agents.adopt, self._broker, folder))
        self._exchange.commit()

    async def run(self) -> None:
        self._server.listen(self._home.socket, self._reload_config)
        self._socket_inode = self._home.socket.stat().st_ino
        if self._upgrade_lock:
            os.close(self._upgrade_lock)
        log_to(self._home.log)
        log(f"AX {VERSION} started, pid {os.getpid()}")
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._stopped.set)
        self._tick()
        await self._stopped.wait()
        self._server.closing = True
        self._server.commit()
        if self._owns_socket():
            self._home.socket.unlink()
        if displacement := self._database.placement.check():
            self._rescue(displacement)
            os._exit(0)  # see `files.rescue`
        self._database.close()

    def _tick(self) -> None:
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        self._reload_config()
        if not self._owns_socket():
            self._stopped.set()
        elif displacement := self._database.placement.check():
            self._rescue(displacement)
        elif not self._rests():
            self._upkeep.tick()
            self._upkeep.attempt("looking for running agents", self._stop_if_unused)
            self._do_chores(until=time.monotonic() + TICK_SECONDS * 0.9)

    def _rests(self) -> bool:
        if self._server.streams:
            self._server.last_needed = time.monotonic()
        self._follow_clock()
        return bool(self._server.streams) and time.monotonic() < self._server.rests_until

    def _follow_clock(self) -> None:
        """Also before each call, which may be the first thing to happen after a sleep."""
        self._clock_offset += (jump := time.time() - self._now())
        if abs(jump) > _JUMP_SECONDS:
            self._upkeep.clock_jumped(jump)
            self._server.rests_until = 0

    def _do_chores(self, until: float) -> None:
        if self._stopped.is_set():
            return
        more = self._upkeep.chores()
        self._server.commit()
        if more and time.monotonic() < until:
            asyncio.get_running_loop().call_later(0.005, self._do_chores, until)
        else:
            self._database.checkpoint()
            with suppress(sqlite3.Error):  # the next tick meets the same error, and reports it
                self._server.rests_until = 0 if more else time.monotonic() + self._upkeep.rest_seconds()

    def _stop_if_unused(self) -> None:
        """A sleeping agent needs no broker until it gets mail, and whoever sends that starts one."""
        launches = len(self._broker.agents.launched_ids()) - len(self._broker.agents.headless_launches())
        if launches or sleep.needs_ticks(self._broker):
            self._server.last_needed = time.monotonic()
        unused_for = time.monotonic() - self._server.last_needed
        if unused_for > self._broker.config.broker.idle_seconds and not self._server.streams:
            self._stopped.set()

    def _rescue(self, displacement: files.Displacement) -> None:
        """Until this succeeds the broker stays, and refuses all mail: its open file may be the only copy."""
        if self._rescued:
            return
        self._server.commit()
        try:
            files.rescue(self._database.connection, self._home.mailbox, displacement)
        except (sqlite3.Error, OSError) as error:
            self._exchange.complaints.add("saving a rescue copy of the mailbox", error)
            return
        self._rescued = True
        log(text := files.displaced_error(self._home.mailbox, displacement).message)
        if self._broker.config.notify.enabled:
            self._background.alert(Alert(Need.PROBLEM, NOTICES, text))
        asyncio.get_running_loop().call_later(0.2, self._stopped.set)  # time for that alert's process to start

    def _owns_socket(self) -> bool:
        """False once the state folder has been removed, or a cleaner has taken the socket."""
        try:
            return self._home.socket.stat().st_ino == self._socket_inode
        except OSError:
            return False

    def _reload_config(self) -> None:
        stamp = None
        with suppress(OSError):
            found = os.stat(self._home.config)
            stamp = found.st_mtime_ns, found.st_size, found.st_mode
        if stamp == self._config_stamp:
            return
        self._config_stamp = stamp
        try:
            self._broker.config, self._exchange.config_error = read_config(self._home, keep_copy=True), None
        except AxError as error:
            self._exchange.config_error = error
