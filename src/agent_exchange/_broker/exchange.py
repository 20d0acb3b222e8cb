"""The broker without its sockets: frames in, one commit for many of them, frames out."""

import os
import sqlite3
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, Union

import msgspec

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.wire import WIRE_VERSION
from agent_exchange._system.log import log, log_failure
from agent_exchange._system.release import RANK, VERSION

from .context import Context, Frame, Outbox, Parked, Peer
from .delivery import Delivery
from .leases import Leases
from .mailbox import Mailbox
from .presence import Presences
from .reading import Reading
from .reserving import Reserving
from .roster import Roster
from .sending import Sending
from .upkeep import Upkeep


class Caller(Enum):
    """Who may make a request."""

    ANYONE = auto()  # even before a hello
    GREETED = auto()
    SPEAKER = auto()  # the person, or an agent from its bound conversation
    PERSON = auto()


class Route(NamedTuple):
    caller: Caller
    answer: Callable[[Peer, Any], object]


class Exchange:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.config_error: AxError | None = None
        self._database = context.store.database
        self._presences = presences = Presences(context)
        reading = Reading(context, presences)
        self._delivery = delivery = Delivery(context, presences, reading)
        self._roster = roster = Roster(context, presences, delivery)
        self._leases = leases = Leases(context, presences, roster, delivery, reading)
        mailbox = Mailbox(context, roster, delivery, reading)
        sending = Sending(context, roster, mailbox, delivery, reading)
        reserving = Reserving(context, presences, roster)
        self.upkeep = Upkeep(context, presences, roster, delivery)
        self._routes: dict[type[requests.Request], Route] = {
            requests.Hello: Route(Caller.ANYONE, self._hello),
            requests.About: Route(Caller.ANYONE, self._about),
            requests.Stop: Route(Caller.ANYONE, self._stop),
            requests.Agents: Route(Caller.GREETED, roster.list_agents),
            requests.Leave: Route(Caller.GREETED, roster.leave),
            requests.Rebind: Route(Caller.GREETED, leases.rebind),
            requests.Lease: Route(Caller.GREETED, leases.grant),
            requests.Report: Route(Caller.GREETED, leases.report),
            requests.Receipt: Route(Caller.GREETED, leases.receipt),
            requests.Watch: Route(Caller.GREETED, self._watch),
            requests.Opened: Route(Caller.GREETED, reserving.opened),
            requests.Reservations: Route(Caller.GREETED, reserving.status),
            requests.Reserve: Route(Caller.SPEAKER, reserving.reserve),
            requests.Send: Route(Caller.SPEAKER, sending.send),
            requests.Reply: Route(Caller.SPEAKER, sending.reply),
            requests.Get: Route(Caller.SPEAKER, mailbox.get),
            requests.Ack: Route(Caller.SPEAKER, mailbox.ack),
            requests.Track: Route(Caller.SPEAKER, mailbox.track),
            requests.Wait: Route(Caller.SPEAKER, mailbox.wait),
            requests.Log: Route(Caller.SPEAKER, mailbox.log),
            requests.Enroll: Route(Caller.PERSON, roster.enroll),
            requests.SetPolicy: Route(Caller.PERSON, roster.set_policy),
            requests.Resolve: Route(Caller.PERSON, mailbox.resolve),
            requests.Forget: Route(Caller.PERSON, roster.forget),
        }
        self._decoder = msgspec.json.Decoder(Union[tuple(self._routes)])  # noqa: UP007
        self._batch = Outbox()
        self._parked: dict[Peer, tuple[str | int, requests.Request]] = {}
        self._watchers: set[Peer] = set()

    def receive(self, peer: Peer, line: bytes) -> None:
        try:
            request = self._decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            cause = str(error).replace("`$.", "`")[:300]
            self._batch.frames.append((peer, AxError("bad_request", f"the request is malformed: {cause}").as_json()))
        else:
            self._parked.pop(peer, None)
            self.run(lambda: self._answer(peer, request), peer)

    def hang_up(self, peer: Peer) -> None:
        self._parked.pop(peer, None)
        self._watchers.discard(peer)
        self.run(lambda: self._leases.release(peer))

    def holds_lease(self, peer: Peer) -> bool:
        return self._presences[peer.agent].lease is peer

    def run(self, work: Callable[[], object], peer: Peer | None = None) -> None:
        """Do `work` and all that follows from it, or none of it. `peer` hears of a failure."""
        self.context.out = Outbox()
        parked = self._parked.copy()
        try:
            with self._database.all_or_nothing():
                work()
                self._follow_up()
        except AxError as error:
            failure = error
        except sqlite3.Error as error:
            failure = self._fail_batch(error)
        except Exception:
            log_failure("handling a request")
            failure = AxError("internal", f"AX failed, and stored nothing. See {self.context.home.log}.")
        else:
            self._batch.absorb(self.context.out)
            return
        self._parked = parked
        if peer:
            self._batch.frames.append((peer, failure.as_json()))

    def _answer(self, peer: Peer, request: requests.Request) -> None:
        route = self._routes[type(request)]
        if route.caller is not Caller.ANYONE and not peer.greeted:
            raise AxError("bad_request", "a connection starts with a hello.")
        if route.caller is Caller.SPEAKER:
            self._roster.check_speaker(peer, request.conversation)
        if route.caller is Caller.PERSON and peer.launch:
            raise AxError("person_only", "only the person may do that. Run it in a terminal of your own.")
        result = route.answer(peer, request)
        if isinstance(result, Parked):
            self._parked[peer] = result.topic, request
        else:
            self.context.send(peer, {"ok": result})

    def _follow_up(self) -> None:
        """Waiting callers come first, so that a reply which one of them claims wakes nobody."""
        out = self.context.out
        while out.stirred:
            for peer, (topic, request) in list(self._parked.items()):
                if topic in out.changed_messages or topic in out.stirred:
                    del self._parked[peer]
                    try:
                        self._answer(peer, request)
                    except AxError as error:
                        self.context.send(peer, error.as_json())
            stirred, out.stirred = out.stirred, set()
            for agent_id in stirred:
                self._delivery.offer_next(agent_id)

    def commit(self) -> list[tuple[Peer, Frame | None]]:
        """Make the batch durable, and only then give out its frames."""
        try:
            self._database.commit()
        except sqlite3.Error as error:
            self._fail_batch(error)
        batch, self._batch = self._batch, Outbox()
        for action in batch.actions:
            try:
                action()
            except Exception:
                log_failure("acting on a commit")
        if self._watchers and (batch.changed_messages or batch.changed_agents):
            news = {"push": "changed", "messages": sorted(batch.changed_messages), "agents": bool(batch.changed_agents)}
            batch.frames += [(watcher, news) for watcher in self._watchers]
        return batch.frames

    def _fail_batch(self, error: sqlite3.Error) -> AxError:
        """Take back every answer that counted on this commit."""
        failure = self._database.failure(error)
        log(failure.message)
        self._database.rollback()
        frames: list[tuple[Peer, Frame | None]] = []
        for peer, frame in self._batch.frames:
            if frame is None or self.holds_lease(peer):
                frames.append((peer, None))  # a waker says everything again on its next connection
            elif "push" not in frame:
                frames.append((peer, failure.as_json()))
        self._batch = Outbox(frames)
        return failure

    def _hello(self, peer: Peer, request: requests.Hello) -> Frame:
        if peer.greeted:
            raise AxError("bad_request", "a connection has one hello.")
        if request.wire > WIRE_VERSION:
            raise AxError("old_broker", f"the broker (AX {VERSION}) is older than this client. Run `ax broker stop`.")
        # Agents carry on under the last good config. The person, who can mend it, is told.
        if self.config_error and not request.token:
            raise self.config_error
        you = self._roster.authenticate(peer, request)
        return {"you": you, "rank": RANK, "message_bytes": self.context.config.limits.message_bytes}

    def _about(self, peer: Peer, request: requests.About) -> Frame:
        return {"pid": os.getpid(), "version": VERSION, "rank": RANK, "wire": WIRE_VERSION}

    def _stop(self, peer: Peer, request: requests.Stop) -> Frame:
        self.context.effects.stop()
        return {"pid": os.getpid()}

    def _watch(self, peer: Peer, request: requests.Watch) -> None:
        self._watchers.add(peer)
