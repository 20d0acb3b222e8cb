"""A hub as a carrier. Parcels go through its stream, and so wait for a machine that is away.

Rosters go past the stream. Each machine sends its own when it changes, and a short digest of it as a heartbeat. One
that hears a digest which it does not know asks for the roster.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar
from zlib import crc32

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext

from agent_exchange._protocol.envelopes import is_name
from agent_exchange._protocol.links import HEARTBEAT_SECONDS, SILENCE_SECONDS, Arrival

from . import hub_subjects as subjects
from .hub_file import HubFile
from .hub_joining import API_SECONDS, Joining, stream_info
from .hub_subjects import EVERYONE, STREAM
from .session import Allowance, LinkError

T = TypeVar("T")

# Neither is empty. Any machine can have the server send one of its own answers under another's name, and some are.
_WHO, _GONE = b"?", b"gone"
_PULL_SECONDS = 5
_MOST_AT_ONCE = 32
_LOOK_SECONDS = 2


logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns, of nothing, at the end of each TLS connection


class HubCarrier:
    """nats-py needs an event loop, which runs on a thread of its own. All state here belongs to that thread."""

    def __init__(self, hub: HubFile) -> None:
        self._me = hub.machine.lower()
        self._joining = Joining(hub)
        self._connection: Client | None = None
        self._roster = b""
        self._others: dict[str, tuple[bytes, float]] = {}  # who is there: its digest, and when it was last heard
        self._allowances = defaultdict[str, Allowance](Allowance)
        self._news: dict[str, bytes] = {}
        self._pulled: list[Msg] = []
        self._given: list[Msg] = []
        self._failure: BaseException | None = None
        self._arrival, self._room = asyncio.Event(), asyncio.Event()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()
        try:
            self.members = self._call(self._join())
        except BaseException:
            self.close()
            raise

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # on the way out, it cancels all that still waits
            self._loop.run_forever()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except Exception as error:
            raise self._joining.explain(error) from None

    def send(self, machine: str, packet: str) -> None:
        self._call(self._send(machine, packet.encode()))

    def receive(self) -> list[Arrival]:
        return self._call(self._receive())

    def close(self) -> None:
        with suppress(LinkError):
            self._call(asyncio.wait_for(self._leave(), 1))
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _join(self) -> list[str]:
        self._connection = connection = await self._joining.connect()
        members = await self._joining.take_place(connection)
        self._jetstream = connection.jetstream(timeout=API_SECONDS)
        for to in (self._me, EVERYONE):
            await connection.subscribe(subjects.live(to, "*"), cb=self._hear, pending_bytes_limit=16 << 20)
        inbox = f"{subjects.inbox(self._me)}.".encode()
        self._subscription: JetStreamContext.PullSubscription = await self._jetstream.pull_subscribe_bind(
            self._me, STREAM, inbox_prefix=inbox
        )
        self._tasks: list[asyncio.Task[None]] = []
        return members

    async def _leave(self) -> None:
        if self._connection:
            with suppress(Exception):  # it is the end either way
                if self._roster:
                    await self._tell(EVERYONE, _GONE)
            await self._connection.close()

    async def _tell(self, to: str, payload: bytes) -> None:
        assert self._connection
        await self._connection.publish(subjects.live(to, self._me), payload)

    async def _send(self, machine: str, packet: bytes) -> None:
        if machine:
            await self._jetstream.publish(subjects.mail(machine, self._me), packet)
            return
        is_first, self._roster = not self._roster, packet
        await self._tell(EVERYONE, packet)
        if is_first:
            await self._tell(EVERYONE, _WHO)

    async def _receive(self) -> list[Arrival]:
        if not self._tasks:  # not before, so that the check which `ax link` makes takes no mail
            self._joined_at = await self._time_on_hub()
            self._tasks = [asyncio.create_task(self._until_it_fails(work)) for work in (self._pull(), self._beat())]
        for message in self._given:
            await message.ack()
        await self._arrival.wait()
        self._arrival.clear()
        if self._failure:
            raise self._failure
        news, self._given, self._news, self._pulled = self._news, self._pulled, {}, []
        self._room.set()
        arrivals = [Arrival(sender, roster.decode(errors="replace")) for sender, roster in news.items()]
        for message in self._given:
            if sender := self._sender_of(message, subjects.mail(self._me, "")):
                waited = max(self._joined_at - message.metadata.timestamp.timestamp(), 0)
                arrivals.append(Arrival(sender, message.data.decode(errors="replace"), waited))
        return arrivals

    async def _time_on_hub(self) -> float:
        """By the clock that stamps its mail, so that the age of what has waited there needs no other."""
        assert self._connection
        await self._jetstream.publish(subjects.mail(self._me, self._me), b"")
        return datetime.fromisoformat((await stream_info(self._connection))["state"]["last_ts"]).timestamp()

    def _sender_of(self, message: Msg, prefix: str) -> str | None:
        """None for what is to be dropped. A machine that sends too fast has to repeat it later."""
        sender = message.subject.removeprefix(prefix)
        if not message.data or not is_name(sender) or sender == self._me or self._allowances[sender].overdraft():
            return None
        self._allowances[sender].spend(len(message.data))
        return sender

    async def _until_it_fails(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            self._failure = error
            self._arrival.set()

    async def _pull(self) -> None:
        while True:
            batch: list[Msg] = []
            with suppress(TimeoutError):
                batch += await self._subscription.fetch(1, _PULL_SECONDS)
                if behind := batch[0].metadata.num_pending:
                    batch += await self._subscription.fetch(min(behind, _MOST_AT_ONCE - 1), 1)
            if batch:
                self._pulled += batch
                self._arrival.set()
            while len(self._pulled) >= _MOST_AT_ONCE:
                self._room.clear()
                await self._room.wait()

    # Who is there.

    async def _hear(self, message: Msg) -> None:
        if message.subject == subjects.live(EVERYONE, self._me):  # its own echo shows that the hub is alive
            self._arrival.set()
        to = EVERYONE if message.subject.startswith(subjects.live(EVERYONE, "")) else self._me
        if not (sender := self._sender_of(message, subjects.live(to, ""))):
            return
        if message.data == _WHO:
            if self._roster:
                await self._tell(sender, self._roster)
        elif message.data == _GONE:
            self._lose(sender)
        elif message.data.startswith(b"{"):
            self._others[sender], self._news[sender] = (_digest(message.data), time.monotonic()), message.data
            self._arrival.set()
        elif sender in self._others and self._others[sender][0] == message.data:
            self._others[sender] = message.data, time.monotonic()
        else:
            await self._tell(sender, _WHO)

    def _lose(self, machine: str) -> None:
        if self._others.pop(machine, None):
            self._news[machine] = b""
            self._arrival.set()

    async def _beat(self) -> None:
        while True:
            for _ in range(HEARTBEAT_SECONDS // _LOOK_SECONDS):
                await asyncio.sleep(_LOOK_SECONDS)
                for machine, (_, heard_at) in list(self._others.items()):
                    if time.monotonic() - heard_at > SILENCE_SECONDS:
                        self._lose(machine)
            await self._tell(EVERYONE, _digest(self._roster))


def _digest(roster: bytes) -> bytes:
    return b"%08x" % crc32(roster)
