"""Following mail: its timeline, its reply, and the history. A waiter hears of every change, the end included."""

from typing import cast

from agent_exchange._mailbox.history import Filter
from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Event, Message, Request
from agent_exchange._protocol.reasons import Reason, Why
from agent_exchange._protocol.results import Failure, LogEntry, Progress, Timeline
from agent_exchange._protocol.states import FAILED, Status

from .access import Access
from .context import SEARCH_INDEX, Caller, Context, Parked
from .delivery import Delivery
from .diagnosis import Diagnosis
from .presenting import Presenter
from .wording import word_reasons

_LOG_CHARACTERS = 4_000_000
_PAGE_CHARACTERS = 500_000  # for a client that pages on
# These do not pass by themselves within moments, so a waiter should not find out only at its time-out.
_TO_TELL_AT_ONCE = {
    Why.AT_DIALOG,
    Why.AWAITS,
    Why.AWAY,
    Why.MACHINE_ON_HOLD,
    Why.CANNOT_WAKE,
    Why.DETACHED,
    Why.MOVED,
    Why.NOT_ATTACHED,
    Why.OFFLINE,
    Why.ON_HOLD,
    Why.RESTORED,
    Why.SUSPENDED,
    Why.TOO_DEEP,
    Why.TURN_FAILED,
    Why.WAKER_UNSTARTABLE,
}


class Tracking:
    def __init__(
        self, context: Context, access: Access, delivery: Delivery, diagnosis: Diagnosis, presenter: Presenter
    ) -> None:
        self._mailbox = context.mailbox
        self._access = access
        self._delivery = delivery
        self._diagnosis = diagnosis
        self._presenter = presenter

    def track(self, caller: Caller, request: requests.Track) -> Timeline:
        return self._presenter.timeline(self._access.visible_message(caller, request.message_id))

    def wait(self, caller: Caller, request: requests.Wait) -> Progress | Parked:
        message = self._access.visible_message(caller, request.message_id)
        answers = self._mailbox.messages.answers_to(message)
        if message.sender == caller.agent and not message.awaited and not answers and message.status not in FAILED:
            message = self._delivery.begin_waiting(message)
        progress = cast(Progress, self._presenter.timeline(message))
        # A withdrawn answer gives way to a later one.
        if answer := next((one for one in answers if one.status not in FAILED), answers[-1] if answers else None):
            self._add_answer(progress, answer, caller)
        elif failure := self._failure(message):
            progress["failure"] = failure
        if "reply" in progress or "failure" in progress:
            return progress
        if answers or message.stalled or any(one.why in _TO_TELL_AT_ONCE for one in self._diagnosis.explain(message)):
            progress["note"] = progress["reason"]
        if message.steps > request.seen or request.reason not in (None, progress.get("reason", "")):
            return progress
        return Parked(frozenset({message.id, message.recipient, message.sender}))

    def _add_answer(self, progress: Progress, answer: Message, caller: Caller) -> None:
        if letter := self._presenter.letter(answer, answer.recipient):
            progress["reply"] = letter
            if answer.recipient == caller.agent and (fetched := self._delivery.advance(answer, Event.FETCHED)):
                self._delivery.acknowledge(fetched)
            return
        status = "held" if answer.status is Status.QUEUED else answer.status
        withheld = word_reasons(Reason(Why.REPLY_WITHHELD, message_id=answer.id, detail=status))
        progress["reason"] = f"{withheld} {self._presenter.reason(answer)}"
        if answer.status in FAILED:
            text = f"{answer.in_reply_to} was answered, but {progress['reason']}"
            progress["failure"] = Failure(error=answer.status, message=text)

    def _failure(self, message: Message) -> Failure | None:
        if message.status in FAILED:
            text = f"{message.id} is {message.status}: {self._presenter.reason(message)}"
            return Failure(error=message.status, message=text)
        if message.request is Request.FAILED and (message.reminded or message.setback is not Event.UNANSWERED):
            return Failure(error="no_reply", message=f"no reply to {message.id}: {self._presenter.reason(message)}")
        if message.status is Status.ACKNOWLEDGED and not message.is_open:
            return Failure(error="no_reply", message=f"{message.id} was acknowledged with no reply.")
        return None

    def log(self, caller: Caller, request: requests.Log) -> list[LogEntry] | Parked:
        if search := (request.search or "").strip():
            self._mailbox.search.index_slice()
            if self._mailbox.search.is_behind():
                return Parked(frozenset({SEARCH_INDEX}))
        wanted = Filter(
            limit=request.limit,
            message_id=request.message_id,
            agents=[agent.id for agent in self._access.directory.ever_named(caller, request.agent)]
            if request.agent
            else None,
            reader=None if caller.kind.acts_for_person else caller.agent,
            thread=request.thread and self._thread_of(caller, request.thread),
            team=self._members_of(request.team) if request.team else None,
            statuses=request.statuses,
            since=request.since,
            until=request.until,
            search=search or None,
            before=self._access.visible_message(caller, request.before).seq
            if isinstance(request.before, str)
            else request.before,
            after=request.after,
        )
        entries: list[LogEntry] = []
        room = _LOG_CHARACTERS if request.after is None else _PAGE_CHARACTERS
        for message in self._mailbox.history.find(wanted):
            if room > 0:
                entries.append(self._presenter.log_entry(message, caller, request.characters))
                room -= len(entries[-1]["text"])
        return entries[::-1] if request.after is None else entries

    def _thread_of(self, caller: Caller, message_id: str) -> str:
        """A thread keeps the id of its first message after retention has removed that."""
        reader = None if caller.kind.acts_for_person else caller.agent
        if self._mailbox.history.find(Filter(1, thread=message_id, reader=reader)):
            return message_id
        return self._access.visible_message(caller, message_id).thread

    def _members_of(self, team: str) -> list[int]:
        if not (members := self._mailbox.agents.ever_in(team)):
            raise AxError("unknown_agent", f"no agent has ever been in a team {team!r}. See `ax agents`.")
        return [member.id for member in members]
