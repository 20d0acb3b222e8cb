"""A direct link: one packet a line, on the standard streams of a command. An empty line is a heartbeat.

The side that accepts speaks first, so that no login script can swallow a line. Its greeting has a mark, so that what
such a script prints can be told from it.
"""

import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from typing import TypeVar

import msgspec
from msgspec import Struct

from agent_exchange._client import Client
from agent_exchange._protocol import envelopes
from agent_exchange._protocol.bounds import MailboxId
from agent_exchange._protocol.envelopes import Count, Name
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import HEARTBEAT_SECONDS, SILENCE_SECONDS, Arrival, Dialling, Route
from agent_exchange._protocol.operations import FindRoute, Link
from agent_exchange._protocol.wire import MAX_PACKET_BYTES

from .claims import Claim
from .session import Allowance, LinkError, Session

T = TypeVar("T", bound=Struct)

_MARK = b"ax-link "
_MOST_NOISE_BYTES = 1 << 16


class Greeting(Struct):
    """From the side that accepts."""

    version: Count
    mailbox: MailboxId
    you: Name  # what it calls the other side
    claim: Claim = ""  # the highest that it has seen to that name


class Hello(Struct):
    """From the side that dials."""

    version: Count
    mailbox: MailboxId
    is_first: bool  # the person is running `ax link`. Only then may a link be made
    claim: Claim = ""


class Verdict(Struct):
    refusal: str = ""


class Closed(LinkError):
    def __init__(self) -> None:
        super().__init__("The connection was closed, so AX is connecting again.")


class Lines:
    def __init__(self, reader: FileIO, writer: FileIO) -> None:
        self.noise = b""  # what came before the greeting
        self._reader = reader
        self._writer = writer
        self._unread = bytearray()
        self._writing = threading.Lock()

    def say(self, message: Struct) -> None:
        self.write(_MARK + msgspec.json.encode(message))

    def hear(self, kind: type[T], seconds: float) -> T:
        """Raises TimeoutError."""
        deadline = time.monotonic() + seconds
        while True:
            while (line := self._next_line()) is None:
                if not self._fill(deadline - time.monotonic()):
                    raise TimeoutError
            before, mark, message = line.partition(_MARK)
            self.noise += before if mark else line + b"\n"
            if mark:
                return _decode(kind, message)
            if len(self.noise) > _MOST_NOISE_BYTES:
                raise LinkError("The command prints without end, and none of it is from AX.", is_lasting=True)

    def write(self, line: bytes) -> None:
        unwritten = memoryview(line + b"\n")
        with self._writing:
            try:
                while unwritten:
                    select.select([], [self._writer], [])  # an inherited stream may be one that does not block
                    unwritten = unwritten[self._writer.write(unwritten) or 0 :]
            except OSError:
                raise Closed from None

    def read(self) -> list[bytes]:
        """The lines that are whole, once anything has come. A long line on a slow network is a sign of life too."""
        if b"\n" not in self._unread:
            self._fill(None)
        return list(iter(self._next_line, None))

    def _next_line(self) -> bytes | None:
        end = self._unread.find(b"\n")
        if (len(self._unread) if end < 0 else end) > MAX_PACKET_BYTES:
            raise LinkError(f"The other side sent a line of over {MAX_PACKET_BYTES:,} bytes, so AX hung up.")
        if end < 0:
            return None
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def _fill(self, seconds: float | None) -> bool:
        if not select.select([self._reader], [], [], None if seconds is None else max(seconds, 0))[0]:
            return False
        with suppress(OSError):
            if data := os.read(self._reader.fileno(), 1 << 16):
                self._unread += data
                return True
        self.noise += self._unread
        raise Closed


def _decode(kind: type[T], message: bytes) -> T:
    try:
        return envelopes.decode(msgspec.json.Decoder(kind), message)
    except AxError as error:
        raise LinkError(f"The other side is not a link of AX's: {error.message}", is_lasting=True) from None


def other_version(theirs: int) -> LinkError:
    """It does not last, so that the link comes back soon after the upgrade."""
    return LinkError(f"The other side has another AX: {envelopes.other_version(theirs).message}")


class DirectCarrier:
    def __init__(self, machine: str, lines: Lines, hang_up: Callable[[], object]) -> None:
        self.members: list[str] = []
        self._machine = machine
        self._lines = lines
        self._hang_up = hang_up
        self._allowance = Allowance()
        self._closed = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        with suppress(LinkError):  # the reader meets the same end
            while not self._closed.wait(HEARTBEAT_SECONDS):
                self._lines.write(b"")

    def send(self, machine: str, packet: str) -> None:
        self._lines.write(packet.encode())

    def receive(self) -> list[Arrival]:
        if overdraft := self._allowance.overdraft():
            time.sleep(min(overdraft, HEARTBEAT_SECONDS))
        lines = [line for line in self._lines.read() if line.strip()]
        for size in map(len, lines or [b""]):
            self._allowance.spend(size)
        return [Arrival(self._machine, line.decode(errors="replace")) for line in lines]

    def close(self) -> None:
        self._closed.set()
        self._hang_up()


def accept(client: Client, machine: str, share: str | None) -> None:
    """Serves one connection on this process's standard streams. The name `machine` is never the far side's word."""
    lines = Lines(FileIO(0, closefd=False), FileIO(1, "w", closefd=False))
    known = client.call(FindRoute(machine))
    lines.say(Greeting(envelopes.VERSION, known["mailbox"], machine, known["dialling"].get("claim", "")))
    try:
        hello = lines.hear(Hello, SILENCE_SECONDS)
    except TimeoutError:
        raise LinkError("No other machine has spoken. `ax link` runs `--accept` by itself, on the far side.") from None
    try:
        if hello.version != envelopes.VERSION:
            _report(client, machine, other_version(hello.version).message)
            behind = machine if hello.version < envelopes.VERSION else "the machine that it dials"
            raise LinkError(f"{machine} speaks another link version. Upgrade AX on {behind}.")
        if not hello.is_first and client.call(FindRoute(machine))["route"] != Route.ACCEPTED:
            raise LinkError(f"its link to {machine} has been ended or made anew. Run `ax link` again, or `ax unlink`.")
        client.call(
            Link(machine, Route.ACCEPTED, mailbox=hello.mailbox, dialling=Dialling(claim=hello.claim), share=share)
        )
    except AxError as error:
        lines.say(Verdict(error.message))
        return
    lines.say(Verdict())
    if hello.is_first:  # the other side's gateway dials again, for good
        return
    client.close()
    Session(client.home, machine, DirectCarrier(machine, lines, hang_up=lambda: None)).run()


def _report(client: Client, machine: str, trouble: str) -> None:
    """The broker keeps it until the next connection. A failed call must not take down one that works."""
    if (link := client.call(FindRoute(machine)))["route"] == Route.ACCEPTED and not link["is_up"]:
        client.wait_for(FindRoute(machine, trouble), 0)
