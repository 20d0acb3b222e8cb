"""What the end of a turn, or of a launch, means for the mail that an agent had in hand.

The sender of a request hears of a setback at once. What to do about the agent is decided once it is at rest, in
`reminding`.
"""

from msgspec.structs import replace

from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.requests import Milestone
from agent_exchange._protocol.sessions import Ending
from agent_exchange._protocol.states import Status

from .context import Context, Need
from .delivery import Delivery
from .presence import Presences
from .wording import word_failure

_LONGEST_RETRY_SECONDS = 900


class Turns:
    def __init__(self, context: Context, presences: Presences, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._delivery = delivery

    def take(self, agent_id: int, milestones: list[Milestone]) -> None:
        """A waker repeats its latest ones in each report, and each counts once."""
        launch = self._agents.launch(agent_id)
        if not launch or not (new := [one for one in milestones if one.number > launch.milestone]):
            return
        self._agents.save_launch(replace(launch, milestone=new[-1].number))
        for milestone in new:
            if milestone.compacted:
                self._agents.update(agent_id, needs_briefing=True)
                self._presences.update(agent_id, briefing_attempt="")
            if milestone.ending:
                self._presences.update(agent_id, chain=0)
            if milestone.ending is Ending.COMPLETED:
                self._completed(agent_id)
            elif milestone.ending is Ending.FAILED:
                self._failed(agent_id, milestone)
            elif milestone.ending is Ending.INTERRUPTED:
                self._interrupted(agent_id)

    def _completed(self, agent_id: int) -> None:
        if self._agents.get(agent_id).failure:
            self._agents.update(agent_id, failure=None, retry_at=None, retry_pause=0)
        for message in self._messages.in_hand(agent_id):
            if message.last_turn is Ending.FAILED:
                continue  # this turn may have been about something else
            if message.status is Status.FETCHED and not message.is_open:
                self._delivery.advance(message, Event.FINISHED)
            else:
                self._mark(message, Ending.COMPLETED)

    def _failed(self, agent_id: int, milestone: Milestone) -> None:
        agent = self._agents.get(agent_id)
        self._agents.update(agent_id, failure=milestone.cause, failure_detail=milestone.detail)
        if agent.retry_at is None:
            first = self._context.config.limits.retry_seconds
            pause = max(first, min(2 * agent.retry_pause, _LONGEST_RETRY_SECONDS))
            self._agents.update(agent_id, retry_pause=pause, retry_at=self._context.now() + pause)
        if agent.failure is not milestone.cause:
            text = f"{agent.address}'s turn failed: {word_failure(milestone.cause, milestone.detail)}."
            self._context.alert(Need.FAILED, agent_id, text)
        for message in self._at_work_on(agent_id):
            if not message.wake_cancelled:
                self._delivery.set_back(self._mark(message, Ending.FAILED), Event.TURN_FAILED)

    def _interrupted(self, agent_id: int) -> None:
        # An unread wake may still wait in the harness's queue. Its adapter says so if it was the one stopped.
        for message in self._at_work_on(agent_id):
            if message.is_read or message.reminded:
                self._delivery.set_back(self._mark(message, Ending.INTERRUPTED), Event.INTERRUPTED)

    def exited(self, agent_id: int) -> None:
        self.cut_short(agent_id)
        for message in self._messages.owed_by(agent_id):
            self._delivery.set_back(message, Event.EXITED)

    def cut_short(self, agent_id: int) -> None:
        """Its harness has gone, so it is reminded of what it was working on once it is back."""
        for message in self._at_work_on(agent_id):
            if message.is_open and message.is_read:
                self._mark(message, Ending.FAILED)

    def has_open_requests(self, agent_id: int) -> bool:
        return bool(self._messages.owed_by(agent_id) or self._messages.awaited_by(agent_id))

    def _at_work_on(self, agent_id: int) -> list[Message]:
        """What came in this turn. An older request counts too, unless the agent has passed it on and waits."""
        waits = bool(self._messages.awaited_by(agent_id))
        in_hand = self._messages.in_hand(agent_id)
        return [message for message in in_hand if message.last_turn is None or (message.is_open and not waits)]

    def _mark(self, message: Message, ending: Ending) -> Message:
        marked = lifecycle.after_turn(message, ending)
        return message if marked == message else self._delivery.save(marked)
