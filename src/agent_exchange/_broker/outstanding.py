"""Who waits for whom: for a model that asks or has forgotten, and for the person. Looking moves no mail."""

from agent_exchange._protocol import requests, results
from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.results import Awaited, Briefing, OpenRequest, Owed
from agent_exchange._protocol.states import IN_FLIGHT, UNSEEN, Policy

from .access import Access
from .context import Caller, Context
from .presenting import Presenter, timestamp
from .warning import Warnings

# Each way. A model pays for every one.
_MOST_FOR_A_MODEL = 30


class Outstanding:
    def __init__(self, context: Context, access: Access, presenter: Presenter, warnings: Warnings) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._presenter = presenter
        self._warnings = warnings

    def own(self, caller: Caller, request: requests.Outstanding) -> results.Outstanding:
        return self._both_ways(caller.agent)

    def briefing(self, agent_id: int) -> Briefing:
        open_now = self._both_ways(agent_id)
        briefing = Briefing(
            you=self._name_for(agent_id, agent_id), awaiting=open_now["awaiting"], owed=open_now["owed"]
        )
        return {**briefing, "role": role} if (role := self._agents.get(agent_id).role) else briefing

    def news_for(self, agent_id: int) -> dict[str, object]:
        """What is added to each result that a model gets."""
        agent, news = self._agents.get(agent_id), dict[str, object]()
        if unread := self._messages.count(agent_id, IN_FLIGHT if agent.policy is Policy.HOLD else UNSEEN):
            news["unread"] = unread
        if agent.needs_briefing:
            news["briefing"] = self.briefing(agent_id)
            self._agents.update(agent_id, needs_briefing=False)
        if warnings := self._warnings.for_result(agent_id):
            news["warnings"] = warnings
        return news

    def pending(self, caller: Caller, request: requests.Pending) -> list[OpenRequest]:
        ends = [self._access.directory.find(caller, request.name).id] if request.name else []
        ends += [] if caller.kind.acts_for_person else [caller.agent]
        return [
            {
                **self._awaited(message, message.sender if caller.kind.acts_for_person else caller.agent),
                "sender": self._context.name_of(message.sender, caller.team),
                "target": self._context.name_of(message.recipient, caller.team),
                "sent_at": timestamp(message.sent_at),
            }
            for message in self._messages.open_requests()
            if all(end in (message.sender, message.recipient) for end in ends)
        ]

    def _both_ways(self, agent_id: int) -> results.Outstanding:
        awaiting = self._messages.awaited_by(agent_id)[:_MOST_FOR_A_MODEL]
        owed = [message for message in self._messages.owed_by(agent_id) if self._presenter.may_release(message)]
        return results.Outstanding(
            awaiting=[self._awaited(message, agent_id) for message in awaiting],
            owed=[self._owed(message) for message in owed[:_MOST_FOR_A_MODEL]],
        )

    def _awaited(self, message: Message, reader: int) -> Awaited:
        target, preview = self._name_for(message.recipient, reader), self._presenter.preview(message, reader)
        awaited = Awaited(message_id=message.id, target=target, status=message.status, preview=preview)
        return {**awaited, "reason": reason} if (reason := self._presenter.reason(message)) else awaited

    def _owed(self, message: Message) -> Owed:
        preview = self._presenter.preview(message, message.recipient)
        return Owed(message_id=message.id, sender=self._name_for(message.sender, message.recipient), preview=preview)

    def _name_for(self, agent_id: int, reader: int) -> str:
        return self._context.name_of(agent_id, self._agents.get(reader).team)
