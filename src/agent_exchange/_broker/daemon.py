"""The broker as a process: one for each state folder, for as long as it is of use."""

import asyncio
import json
import os
import resource
import signal
import sqlite3
import time
from contextlib import suppress

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.log import log, log_to
from agent_exchange._system.process import clean_environment, poll, start_detached
from agent_exchange._system.release import VERSION, ax_command
from agent_exchange._system.settings import read_config

from .context import Context, Frame
from .exchange import Exchange
from .server import Connection, Server
from .store import Store
from .upkeep import TICK_SECONDS

_JUMP_SECONDS = 5
_ALERTS_PER_TICK = 3
_OPEN_FILES = 4096


def serve(home: Home) -> int:
    """Whoever started the broker reads its output until it closes: silence for success, else the error as JSON."""
    os.umask(0o077)
    # The last broker may be on its way out.
    if not poll(lambda: try_lock(home.broker_lock) is not None, 2):
        return 0
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS starts a process with 256
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, _OPEN_FILES), hard))
    try:
        asyncio.run(Daemon(home).run())
    except AxError as error:
        print(json.dumps(error.as_json()))
        return 1
    return 0


class Daemon:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._config_stamp = self._stamp_config()
        config = read_config(home)
        self._store = Store(home.mailbox)
        self._exchange = Exchange(Context(home, self._store, config, self._now, self))
        self._server = Server(self._exchange)
        self._stopped = asyncio.Event()
        self._clock_offset = time.time() - time.monotonic()
        self._last_needed = time.monotonic()
        self._alerts_left = _ALERTS_PER_TICK

    def _now(self) -> float:
        """Wall time, but a jump in it shows only once a tick has moved the deadlines along."""
        return time.monotonic() + self._clock_offset

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        socket = self._home.socket
        socket.unlink(missing_ok=True)
        listener = await loop.create_unix_server(self._accept, socket, backlog=1024)
        socket.chmod(0o600)
        self._socket_inode = socket.stat().st_ino
        log_to(self._home.log)
        log(f"AX {VERSION} started, pid {os.getpid()}")
        loop.add_signal_handler(signal.SIGTERM, self.stop)
        self._tick()
        await self._stopped.wait()
        self._server.closing = True
        self._server.commit()
        if self._owns_socket():
            socket.unlink()
        listener.close()
        self._store.database.close()

    def _accept(self) -> Connection:
        self._last_needed = time.monotonic()
        self._reload_config()
        return Connection(self._server)

    def _tick(self) -> None:
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        self._alerts_left = _ALERTS_PER_TICK
        self._reload_config()
        if self._server.connections:
            self._last_needed = time.monotonic()
        jump = time.time() - self._now()
        self._clock_offset += jump
        if abs(jump) > _JUMP_SECONDS:
            self._exchange.run(lambda: self._exchange.upkeep.clock_jumped(jump))
        elif self._server.connections and time.monotonic() < self._server.rests_until and self._owns_socket():
            return
        self._exchange.run(self._exchange.upkeep.tick)
        self._exchange.run(self._stop_if_unused)
        self._do_chores(until=time.monotonic() + TICK_SECONDS * 0.9)

    def _do_chores(self, until: float) -> None:
        more: list[bool] = []
        self._exchange.run(lambda: more.append(self._exchange.upkeep.chores()))
        self._server.commit()
        if any(more) and time.monotonic() < until:
            asyncio.get_running_loop().call_later(0.01, self._do_chores, until)
        else:
            with suppress(sqlite3.Error):  # the next commit reports a bad disk
                self._store.database.checkpoint()
                self._server.rests_until = 0 if any(more) else time.monotonic() + self._exchange.upkeep.rest_seconds()

    def _stop_if_unused(self) -> None:
        if self._store.agents.launched_ids():
            self._last_needed = time.monotonic()
        unused = time.monotonic() - self._last_needed > self._exchange.context.config.broker.idle_seconds
        if (unused and not self._server.connections) or not self._owns_socket():
            self.stop()

    def _owns_socket(self) -> bool:
        """False once the state folder has been removed, or a cleaner has taken the socket."""
        try:
            return self._home.socket.stat().st_ino == self._socket_inode
        except OSError:
            return False

    def _stamp_config(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._home.config)
        except OSError:
            return None
        return found.st_mtime_ns, found.st_size

    def _reload_config(self) -> None:
        if (stamp := self._stamp_config()) == self._config_stamp:
            return
        self._config_stamp = stamp
        try:
            self._exchange.context.config, self._exchange.config_error = read_config(self._home), None
        except AxError as error:
            self._exchange.config_error = error

    def alert(self, alert: Frame) -> None:
        """A storm of alerts would help nobody. What they say also shows in `ax agents` and `ax inbox`."""
        self._alerts_left -= 1
        if self._alerts_left >= 0:
            start_detached(
                ax_command("_notify", str(self._home.root), json.dumps(alert)), clean_environment(), output=2
            )

    def start_waker(self, command: list[str]) -> None:
        start_detached(command, clean_environment(), output=2)

    def stop(self) -> None:
        self._stopped.set()
