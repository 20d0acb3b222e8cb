"""One connection of a carrier, for as long as it lasts. Any failure ends all of it, and the next one starts afresh.

That is safe because the brokers repeat what the other has not confirmed.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from agent_exchange._client import Connection
from agent_exchange._client.dial import dial
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import SILENCE_SECONDS, Arrival
from agent_exchange._protocol.operations import Carry, Collect, Relay
from agent_exchange._protocol.text import visible
from agent_exchange._protocol.wire import MAX_PACKET_BYTES
from agent_exchange._system.home import Home
from agent_exchange._system.log import log_failure

_LOOK_SECONDS = 2
_BYTES_A_SECOND = 8 << 20
_BURST_SECONDS = 4
_MOST_IN_A_FRAME = 100
_LEAST_BYTES = 4096  # what a small packet counts as, which also limits their number


class LinkError(AxError):
    """Why a link is down, as a sentence with its remedy."""

    def __init__(self, message: str, *, is_lasting: bool = False) -> None:
        super().__init__("link_failed", message)
        self.is_lasting = is_lasting  # trying again soon would not help, and could lock an account


def quoted(words: str) -> str:
    """Another program's words, as data in a sentence of AX's."""
    return json.dumps(visible(" ".join(words.split()))[:400], ensure_ascii=False)


class Carrier(Protocol):
    members: list[str]  # the machines that it knows of, if it serves many

    def send(self, machine: str, packet: str) -> None: ...

    def receive(self) -> list[Arrival]:
        """Returns at each sign of life. What it returned the last time has been committed."""

    def close(self) -> None: ...


class Allowance:
    """How fast one machine may send."""

    def __init__(self) -> None:
        self._paid_until = 0.0

    def overdraft(self) -> float:
        """The seconds until it may send again."""
        return max(self._paid_until - time.monotonic() - _BURST_SECONDS, 0)

    def spend(self, size: int) -> None:
        self._paid_until = max(self._paid_until, time.monotonic()) + max(size, _LEAST_BYTES) / _BYTES_A_SECOND


class Session:
    def __init__(self, home: Home, link: str, carrier: Carrier) -> None:
        self._home = home
        self._link = link
        self._carrier = carrier
        self._failures = SimpleQueue[AxError]()
        self._heard()

    def run(self) -> AxError:
        """Returns why it ended."""
        with ExitStack() as stack:
            stack.callback(self._carrier.close)
            try:
                outward, inward = self._connect(stack), self._connect(stack)
                outward.call(Carry(self._link, list(self._carrier.members)))
            except (AxError, OSError) as error:
                return _as_failure(error)
            for work, connection in ((self._send_all, outward), (self._receive_all, inward)):
                threading.Thread(target=self._until_it_fails, args=(work, connection), daemon=True).start()
            return self._watch()

    def _connect(self, stack: ExitStack) -> Connection:
        connection = dial(self._home)
        stack.callback(connection.shut_down)  # closing is left to its thread, which may still be in a call
        return connection

    def _until_it_fails(self, work: Callable[[Connection], None], connection: Connection) -> None:
        try:
            with connection:
                work(connection)
        except Exception as error:
            self._failures.put(_as_failure(error))

    def _send_all(self, broker: Connection) -> None:
        while True:
            for machine, packet in broker.call(Collect(self._link), seconds=None):
                self._carrier.send(machine, packet)

    def _receive_all(self, broker: Connection) -> None:
        relayed_at = 0.0
        while True:
            packets = self._carrier.receive()
            self._heard()
            if packets or time.monotonic() - relayed_at > 1:
                for batch in _in_frames(packets):
                    broker.call(Relay(self._link, tuple(batch)))
                relayed_at = time.monotonic()

    def _heard(self) -> None:
        self._heard_at = time.monotonic(), time.time()

    def _watch(self) -> AxError:
        """By both clocks, as one may stand still while the machine sleeps, and the other may be set back."""
        while max(time.monotonic() - self._heard_at[0], time.time() - self._heard_at[1]) < SILENCE_SECONDS:
            with suppress(Empty):
                return self._failures.get(timeout=_LOOK_SECONDS)
        return LinkError(f"Nothing was heard for {SILENCE_SECONDS} s, so AX is connecting again.")


def _in_frames(packets: list[Arrival]) -> Iterator[list[Arrival]]:
    """Together where they fit, so that a withdrawal which waited behind its mail comes before any wake."""
    batch, size = list[Arrival](), 0
    for arrival in packets:
        more = len(arrival.packet.encode())
        if batch and (size + more > MAX_PACKET_BYTES or len(batch) == _MOST_IN_A_FRAME):
            yield batch
            batch, size = [], 0
        batch.append(arrival)
        size += more
    yield batch


def _as_failure(error: Exception) -> AxError:
    if isinstance(error, AxError):
        return error
    if isinstance(error, OSError):  # a carrier raises only LinkError
        return AxError("broker_unavailable", "The broker here has restarted, so AX is connecting again.")
    log_failure("carrying packets")
    return AxError("internal", "The gateway has failed. See its log, links/gateway.log in the state folder.")
