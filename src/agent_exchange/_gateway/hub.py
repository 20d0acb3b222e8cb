"""A hub as a carrier. Parcels go through its stream, and so wait for a machine that is away.

Rosters go past the stream. Each machine publishes its own when it changes, and a short digest of it as a heartbeat. The
hub passes those only to the machines that follow it. One that hears an unknown digest asks for the roster.
"""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import JetStreamContext

from agent_exchange._protocol.envelopes import is_name
from agent_exchange._protocol.links import EVERY_MACHINE, HEARTBEAT_SECONDS, SILENCE_SECONDS, Arrival, Word

from . import hub_subjects as subjects
from .claims import GIVEN_UP, ClaimFile, claim_in
from .hub_file import HubFile
from .hub_joining import API_SECONDS, Joining, consumer_names, stream_info
from .hub_pieces import Pieces, cut, digest
from .hub_subjects import EVERYONE, STREAM
from .session import Allowance, LinkError

T = TypeVar("T")

# Neither is empty. Any machine can have the server send one of its own answers under another's name, and some are.
_WHO, _GONE = b"?", b"gone"
_PULL_SECONDS = 5
_MOST_AT_ONCE = 32
_LOOK_SECONDS = 2
_ANSWER_SECONDS = 1.5
_MOST_UNREAD_BYTES = 16 << 20


class HubCarrier:
    """nats-py needs an event loop, which runs on a thread of its own. All state here belongs to that thread."""

    def __init__(self, hub: HubFile, claim_file: ClaimFile) -> None:
        self._me = hub.machine.lower()
        self._joining = Joining(hub)
        self._claim_file, self._claim = claim_file, claim_file.read()
        self._mark = f"{self._claim} {os.urandom(8).hex()}".encode()  # a copy of the state folder has the same claim
        self._connection: Client | None = None
        self._roster = b""
        self._followed: set[str] = set()
        self._subscriptions: dict[str, Subscription] = {}
        self._others: dict[str, tuple[bytes, float]] = {}  # who is there: its digest, and when it was last heard
        self._awaited = defaultdict[str, asyncio.Event](asyncio.Event)
        self._allowances = defaultdict[str, Allowance](Allowance)
        self._pieces = Pieces()
        self._news: dict[str, bytes] = {}
        self._words: list[Arrival] = []
        self._pulled: list[Msg] = []
        self._given: list[Msg] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._arrival, self._room = asyncio.Event(), asyncio.Event()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, daemon=True).start()
        try:
            self._call(self._join())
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
        self._call(self._send(machine, packet))

    def receive(self) -> list[Arrival]:
        return self._call(self._receive())

    def close(self) -> None:
        with suppress(LinkError):
            self._call(asyncio.wait_for(self._leave(), 1))
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _join(self) -> None:
        self._connection = connection = await self._joining.connect()
        self._jetstream = connection.jetstream(timeout=API_SECONDS)
        self._most_bytes = await self._joining.open_stream(connection)
        await self._take_name(connection)
        await connection.subscribe(subjects.live(self._me, "*"), cb=self._hear, pending_bytes_limit=_MOST_UNREAD_BYTES)
        await connection.subscribe(self._absence_of("*"), cb=self._hear_of_absence)
        await self._joining.take_place(connection, self._claim)
        self.members = [name for name in await consumer_names(connection) if name != self._me]
        self._subscription: JetStreamContext.PullSubscription = await self._jetstream.pull_subscribe_bind(
            self._me, STREAM, inbox_prefix=f"{subjects.inbox(self._me)}.".encode()
        )
        self._joined_at = await self._time_on_hub()
        self._start(self._beat())
        self._start(self._pull())

    async def _take_name(self, connection: Client) -> None:
        if await self._joining.recorded_claim(connection) > self._claim:
            raise self._joining.name_taken()
        running = await self._joining.running_claim(connection, self._claim)
        if running == self._claim == self._claim_file.read():  # or it would get in whenever its original sleeps
            self._claim_file.write(GIVEN_UP)
        if running >= self._claim:
            raise self._joining.name_taken()

    async def _leave(self) -> None:
        if self._connection:
            with suppress(Exception):  # it is the end either way
                if self._roster and not isinstance(self._failure, LinkError):  # a namesake may be there now
                    await self._tell(EVERYONE, _GONE)
            await self._connection.close()

    async def _tell(self, to: str, payload: bytes, reply: str = "") -> None:
        assert self._connection
        for piece in cut(payload, self._most_bytes):
            await self._connection.publish(subjects.live(to, self._me), piece, reply)

    async def _send(self, machine: str, packet: str) -> None:
        if packet in (Word.FOLLOW, Word.UNFOLLOW):
            await self._follow(machine, is_wanted=packet == Word.FOLLOW)
        elif machine == EVERY_MACHINE:
            self._roster = packet.encode()
            await self._tell(EVERYONE, self._roster)
        else:
            for piece in cut(packet.encode(), self._most_bytes):
                await self._jetstream.publish(subjects.mail(machine, self._me), piece)

    async def _receive(self) -> list[Arrival]:
        for message in self._given:
            await message.ack()
        await self._arrival.wait()
        self._arrival.clear()
        if self._failure:
            raise self._failure
        arrivals = [Arrival(sender, roster.decode(errors="replace")) for sender, roster in self._news.items()]
        arrivals += self._words
        self._given, self._news, self._words, self._pulled = self._pulled, {}, [], []
        self._room.set()
        for message in self._given:
            sender, packet = self._unwrap(message, subjects.mail(self._me, ""))
            if packet:
                waited = max(self._joined_at - message.metadata.timestamp.timestamp(), 0)
                arrivals.append(Arrival(sender, packet.decode(errors="replace"), waited))
        return arrivals

    async def _time_on_hub(self) -> float:
        """By the clock that stamps its mail, so that the age of what has waited there needs no other."""
        assert self._connection
        await self._jetstream.publish(subjects.mail(self._me, self._me), b"")
        return datetime.fromisoformat((await stream_info(self._connection))["state"]["last_ts"]).timestamp()

    def _unwrap(self, message: Msg, prefix: str) -> tuple[str, bytes]:
        """Its sender and its packet, or an empty one. A machine that sends too fast has to repeat it."""
        sender = message.subject.removeprefix(prefix)
        if not message.data or not is_name(sender) or sender == self._me or self._allowances[sender].overdraft():
            return sender, b""
        self._allowances[sender].spend(len(message.data))
        return sender, self._pieces.join(message.subject, message.data)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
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

    async def _follow(self, machine: str, *, is_wanted: bool) -> None:
        assert self._connection
        self._followed = self._followed | {machine} if is_wanted else self._followed - {machine}
        wanted = {"*"} if EVERY_MACHINE in self._followed else self._followed
        for name in wanted - self._subscriptions.keys():
            self._subscriptions[name] = await self._connection.subscribe(
                subjects.live(EVERYONE, name), cb=self._hear, pending_bytes_limit=_MOST_UNREAD_BYTES
            )
        for name in self._subscriptions.keys() - wanted:
            await self._subscriptions.pop(name).unsubscribe()
        if is_wanted:
            self._start(self._ask_after(machine))

    async def _ask_after(self, machine: str) -> None:
        """The hub answers at once for a machine that is not connected, so only a silent one takes time."""
        assert self._connection
        names = [machine] if machine else [one for one in await consumer_names(self._connection) if one != self._me]
        answers = {name: self._awaited[name] for name in names}
        for name in names:
            await self._tell(name, _WHO, reply=self._absence_of(name))
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                for answer in answers.values():
                    await answer.wait()
        for name in (name for name, answer in answers.items() if not answer.is_set()):
            self._learn(name, b"")
        joined = set(names) - set(self.members)
        self.members += joined
        self._words += [*(Arrival(name, Word.JOINED) for name in joined), Arrival(machine, Word.ASKED)]
        self._arrival.set()

    def _absence_of(self, machine: str) -> str:
        return f"{subjects.inbox(self._me)}.absent.{machine}"

    async def _hear_of_absence(self, message: Msg) -> None:
        if (machine := message.subject.removeprefix(self._absence_of(""))) in self._awaited:
            self._learn(machine, b"")

    async def _hear(self, message: Msg) -> None:
        if message.subject == subjects.live(self._me, self._me):
            await self._hear_own_name(message)
        to = EVERYONE if message.subject.startswith(subjects.live(EVERYONE, "")) else self._me
        sender, packet = self._unwrap(message, subjects.live(to, ""))
        if not packet:
            return
        if packet == _WHO:
            if self._roster:
                await self._tell(sender, self._roster)
        elif packet == _GONE or packet.startswith(b"{"):
            self._learn(sender, b"" if packet == _GONE else packet)
        elif sender in self._others and self._others[sender][0] == packet:
            self._others[sender] = packet, time.monotonic()
        else:
            await self._tell(sender, _WHO)

    async def _hear_own_name(self, message: Msg) -> None:
        """From a namesake, or the echo of this machine's heartbeat, which shows that the hub is alive."""
        if not claim_in(message.data.decode(errors="replace")):
            return
        if message.data > self._mark:
            self._fail(LinkError("Another machine has connected to the hub under this one's name."))
        if message.reply:
            await message.respond(self._mark)
        self._arrival.set()

    def _learn(self, machine: str, roster: bytes) -> None:
        """It has none if it is away."""
        self._others.pop(machine, None)
        if roster:
            self._others[machine] = digest(roster), time.monotonic()
        self._news[machine] = roster
        self._arrival.set()
        if answer := self._awaited.pop(machine, None):
            answer.set()

    async def _beat(self) -> None:
        while True:
            await self._tell(self._me, self._mark)
            for _ in range(HEARTBEAT_SECONDS // _LOOK_SECONDS):
                await asyncio.sleep(_LOOK_SECONDS)
                for machine, (_, heard_at) in list(self._others.items()):
                    if time.monotonic() - heard_at > SILENCE_SECONDS:
                        self._learn(machine, b"")
            await self._tell(EVERYONE, digest(self._roster))
