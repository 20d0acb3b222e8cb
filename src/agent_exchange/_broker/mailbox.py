"""What can be done with stored mail: fetch, acknowledge, track, await, search and resolve it."""

from typing import cast

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import Letter, LogEntry, Progress, Timeline
from agent_exchange._protocol.rules import Event
from agent_exchange._protocol.states import FAILED, FINISHED, UNSEEN, Policy, Status

from .context import Context, Frame, Parked, Peer
from .delivery import Delivery
from .reading import Reading
from .roster import Roster
from .rows import Hold, Message
from .store.history import Filter

_THREAD_MESSAGES = 20
_THREAD_CHARACTERS = 32_000
_LOG_CHARACTERS = 4_000_000


class Mailbox:
    def __init__(self, context: Context, roster: Roster, delivery: Delivery, reading: Reading) -> None:
        self._context = context
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._roster = roster
        self._delivery = delivery
        self._reading = reading

    def own_message(self, peer: Peer, message_id: str) -> Message:
        message = self._messages.get(message_id)
        # One error for both cases, so that an id's existence does not leak.
        if not message or peer.agent not in (message.sender, message.recipient):
            raise AxError("unknown_message", f"you have sent or received no message with the id {message_id!r}.")
        return message

    def _visible_message(self, peer: Peer, message_id: str) -> Message:
        """The person may look at any message."""
        if peer.launch:
            return self.own_message(peer, message_id)
        if not (message := self._messages.get(message_id)):
            raise AxError("unknown_message", f"no message has the id {message_id!r}. See `ax log`.")
        return message

    def _is_withheld(self, message: Message) -> bool:
        """Whether its recipient may not have the text."""
        if message.status is not Status.QUEUED:
            return message.status in FAILED
        return message.hold is Hold.DEPTH or self._agents.get(message.recipient).policy is Policy.HOLD

    def get(self, peer: Peer, request: requests.Get) -> Letter | Frame | Parked:
        if request.message_id is None:
            return self._pull(peer, request)
        message = self.own_message(peer, request.message_id)
        if message.recipient == peer.agent:
            self._delivery.expire_if_due(message)
            if self._is_withheld(message):
                return {"message_id": message.id, "status": message.status, "note": "Do not act on this message."}
        return self._hand_over(peer, message, request)

    def _pull(self, peer: Peer, request: requests.Get) -> Letter | Frame | Parked:
        on_hold = self._agents.get(peer.agent).policy is Policy.HOLD
        unseen = UNSEEN - {Status.QUEUED} if on_hold else UNSEEN
        message = self._messages.fetched_with(peer.agent, request.key) or self._messages.oldest(peer.agent, unseen)
        while message and self._delivery.expire_if_due(message):
            message = self._messages.oldest(peer.agent, unseen)
        if message and not (message.hold and request.block):
            letter = self._hand_over(peer, message, request)
            letter["remaining"] = self._messages.count(peer.agent, unseen)
            return letter
        if request.block:
            return Parked(peer.agent)
        if not (message := self._messages.oldest(peer.agent, {Status.FETCHED})):
            return {"remaining": 0}
        letter = self._hand_over(peer, message, request)
        letter["remaining"] = self._messages.count(peer.agent, {Status.FETCHED}) - 1
        return letter

    def _hand_over(self, peer: Peer, message: Message, request: requests.Get) -> Letter:
        letter = self._reading.letter(message)
        if message.recipient == peer.agent:
            if message.status in UNSEEN:
                message.fetch_key = request.key
                self._delivery.advance(message, Event.FETCHED, by_id=request.message_id is not None)
            elif message.fetch_key != request.key:
                letter["already_fetched"] = True
        if request.thread:
            letter["thread"] = self._earlier_in_thread(peer, message)
        return letter

    def _earlier_in_thread(self, peer: Peer, message: Message) -> list[Letter]:
        letters: list[Letter] = []
        room = _THREAD_CHARACTERS
        for earlier in self._messages.thread_tail(message.thread, _THREAD_MESSAGES, message.seq):
            if room > 0 and (earlier.sender == peer.agent or earlier.status in (Status.FETCHED, Status.ACKNOWLEDGED)):
                letters.append(self._reading.letter(earlier))
                room -= len(letters[-1]["text"])
        return letters[::-1]

    def ack(self, peer: Peer, request: requests.Ack) -> Frame:
        message = self.own_message(peer, request.message_id)
        if message.recipient != peer.agent:
            raise AxError("not_recipient", "you sent that message. Only its recipient can acknowledge it.")
        if not self._is_withheld(message):
            self._delivery.advance(message, Event.ACKNOWLEDGED, by_id=True)
        return {"status": message.status}

    def track(self, peer: Peer, request: requests.Track) -> Timeline:
        return self._reading.timeline(self._visible_message(peer, request.message_id))

    def wait(self, peer: Peer, request: requests.Wait) -> Progress | Parked:
        message = self._visible_message(peer, request.message_id)
        reply = self._messages.first_reply(message)
        if not reply and message.status not in FINISHED and message.steps <= request.seen:
            if message.sender == peer.agent and not message.awaited:
                message.awaited = True
                self._delivery.save(message)
            return Parked(message.id)
        progress = cast(Progress, self._reading.timeline(message))
        if reply:
            if reply.recipient == peer.agent and self._delivery.advance(reply, Event.FETCHED):
                self._delivery.advance(reply, Event.ACKNOWLEDGED)
            progress["reply"] = self._reading.letter(reply)
        return progress

    def log(self, peer: Peer, request: requests.Log) -> list[LogEntry]:
        store = self._context.store
        while request.search and store.search.index_some(1000):
            pass
        wanted = Filter(
            limit=request.limit,
            message_id=request.message_id,
            agents=self._ever_named(request.agent) if request.agent else None,
            reader=peer.agent if peer.launch else None,
            thread=request.thread and self._visible_message(peer, request.thread).thread,
            statuses=request.statuses,
            since=request.since,
            until=request.until,
            search=(request.search and request.search.strip()) or None,
            before=self._visible_message(peer, request.before).seq if request.before else None,
        )
        entries: list[LogEntry] = []
        room = _LOG_CHARACTERS
        for message in store.history.find(wanted):
            if room > 0:
                entries.append(self._reading.log_entry(message))
                if peer.launch and message.recipient == peer.agent and self._is_withheld(message):
                    entries[-1]["text"] = ""
                room -= len(entries[-1]["text"])
        return entries[::-1]

    def _ever_named(self, name: str) -> list[int]:
        """History outlives a forgotten name."""
        return [agent.id for agent in self._agents.ever_named(name.removeprefix("@")) or [self._roster.find(name)]]

    def resolve(self, peer: Peer, request: requests.Resolve) -> Frame:
        message = self._visible_message(peer, request.message_id)
        if request.action == "abandon":
            moved = self._delivery.advance(message, Event.ABANDONED)
        elif self._agents.get(message.recipient).forgotten:
            raise AxError("unknown_agent", f"{message.id} was for a name that has been forgotten.")
        elif message.hold is Hold.DEPTH:
            moved = self._let_thread_go_on(message)
        else:
            moved = self._retry(message)
        if not moved:
            raise AxError("finished", f"{message.id} is {message.status}, so there is nothing to resolve.")
        return {"message_id": message.id, "status": Status.QUEUED if request.action == "retry" else message.status}

    def _retry(self, message: Message) -> bool:
        if message.expires_at is not None:
            message.expires_at = self._context.now() + self._context.config.limits.ttl_seconds
        message.hold, message.stalled = None, False
        return self._delivery.advance(message, Event.RETRIED)

    def _let_thread_go_on(self, message: Message) -> bool:
        held = self._messages.held_in(message.thread)
        for waiting in held:
            self._retry(waiting)
        (newest,) = self._messages.thread_tail(message.thread, 1)
        newest.depth = len(held)
        self._delivery.save(newest)
        return True
