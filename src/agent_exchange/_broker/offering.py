"""Offering mail to a waker. Each recipient's mail goes in order, and none goes while an attempt has no receipt.

Urgent mail is a line of its own, which goes first.
"""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.lifecycle import Event, Message
from agent_exchange._protocol.pushes import Offer
from agent_exchange._protocol.states import UNSEEN, Status

from .context import Context
from .delivery import Delivery
from .outstanding import Outstanding
from .presence import Presences
from .presenting import Presenter
from .warning import Warnings


class Offering:
    def __init__(
        self,
        context: Context,
        presences: Presences,
        delivery: Delivery,
        presenter: Presenter,
        outstanding: Outstanding,
        warnings: Warnings,
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._delivery = delivery
        self._presenter = presenter
        self._outstanding = outstanding
        self._warnings = warnings

    def offer_next(self, agent_id: int) -> None:
        if not (lease := self._presences[agent_id].lease):
            return
        agent = self._agents.get(agent_id)
        if not (message := self._next_due(agent)) or not (letter := self._presenter.letter(message, agent_id)):
            return
        offered = lifecycle.offer(message, agent.epoch, agent.conversation, self._context.now())
        if not offered or agent.conversation is None:
            return
        self._delivery.record(message, Event.OFFERED, offered)
        attempt = offered.attempt_id
        if agent.needs_briefing:  # for a harness that gives its model the letter with the wake
            letter["briefing"] = self._outstanding.briefing(agent_id)
            self._presences.update(agent_id, briefing_attempt=attempt)
        if warnings := self._warnings.for_letter(agent_id, attempt):
            letter["warnings"] = warnings
        if agent.sees_turns and (unread := self._messages.count(agent_id, UNSEEN) - 1):
            letter["unread"] = unread
        wake = Offer(push="offer", attempt=attempt, conversation=agent.conversation, epoch=agent.epoch, letter=letter)
        self._context.push(lease, wake)

    def _next_due(self, agent: Agent) -> Message | None:
        presence = self._presences[agent.id]
        message = self._messages.next_to_offer(agent.id) if self._presences.takes_offers(agent) else None
        # Nothing says when a suspended harness goes on, so upkeep looks again while mail waits for one.
        if (suspended := message is not None and self._presences.is_suspended(agent)) != presence.suspended:
            self._presences.update(agent.id, suspended=suspended)
        # An expiry is a change, and so brings this back for the next message.
        if not message or suspended or message.hold or self._delivery.expire_if_due(message):
            return None
        return message if not presence.view.deferred or (message.urgent and presence.view.steers) else None

    def lose_lease(self, agent_id: int) -> None:
        self._presences.update(agent_id, holder=None, takes_offers=False, suspended=False)
        for message in self._messages.waiting(agent_id, {Status.OFFERED}):
            self._delivery.advance(message, Event.UNCERTAIN)
