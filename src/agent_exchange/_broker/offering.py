"""Offering mail to a waker. Each recipient's mail goes in order, and none goes while an attempt has no receipt."""

from agent_exchange._protocol import lifecycle
from agent_exchange._protocol.lifecycle import Event
from agent_exchange._protocol.pushes import Offer
from agent_exchange._protocol.states import UNFINISHED, State, Status

from .context import Context, Need
from .delivery import Delivery
from .presence import Presences
from .presenting import Presenter


class Offering:
    def __init__(self, context: Context, presences: Presences, delivery: Delivery, presenter: Presenter) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._delivery = delivery
        self._presenter = presenter

    def offer_next(self, agent_id: int) -> None:
        if not (lease := self._presences[agent_id].lease):
            return
        self._announce_dialog(agent_id)
        agent = self._agents.get(agent_id)
        message = self._messages.next_to_offer(agent_id) if self._presences.can_wake(agent) else None
        # An expiry is a change, and so brings this method back for the next message.
        if not message or message.hold or self._delivery.expire_if_due(message):
            return
        letter = self._presenter.letter(message, agent_id)
        offered = lifecycle.offer(message, agent.epoch, agent.conversation, self._context.now())
        if letter and offered and agent.conversation is not None:
            self._delivery.record(message, Event.OFFERED, offered)
            wake = Offer(
                push="offer",
                attempt=offered.attempt_id,
                conversation=agent.conversation,
                epoch=agent.epoch,
                letter=letter,
            )
            self._context.push(lease, wake)

    def lose_lease(self, agent_id: int) -> None:
        self._presences.update(agent_id, holder=None, takes_offers=False)
        for message in self._messages.waiting(agent_id, {Status.OFFERED}):
            self._delivery.advance(message, Event.UNCERTAIN)

    def _announce_dialog(self, agent_id: int) -> None:
        presence = self._presences[agent_id]
        at_dialog = presence.view.state is State.WAITING
        if presence.dialog_announced and not at_dialog:
            self._presences.update(agent_id, dialog_announced=False)
        elif at_dialog and not presence.dialog_announced and self._messages.oldest(agent_id, UNFINISHED):
            self._presences.update(agent_id, dialog_announced=True)
            text = f"{self._context.name_of(agent_id)} has mail, and waits for you to answer a dialog."
            self._context.alert(Need.WAITING, agent_id, text)
