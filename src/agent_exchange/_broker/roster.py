"""Listing names, and the person's say over them. Mail that a name will never take is refused, and not left waiting."""

from agent_exchange._protocol import lifecycle, requests
from agent_exchange._protocol.lifecycle import Event
from agent_exchange._protocol.results import Forgotten, Listing, PolicySet
from agent_exchange._protocol.states import UNFINISHED, UNSEEN, Policy, Status

from .access import Access
from .context import Caller, Context
from .delivery import Delivery
from .launches import Launches
from .presenting import Presenter


class Roster:
    def __init__(
        self, context: Context, access: Access, launches: Launches, delivery: Delivery, presenter: Presenter
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._launches = launches
        self._delivery = delivery
        self._presenter = presenter

    def list_agents(self, caller: Caller, request: requests.Agents) -> Listing:
        agents = [self._presenter.agent_info(agent, detail=request.detail) for agent in self._agents.enrolled()]
        return Listing(you=self._context.name_of(caller.agent), agents=agents)

    def set_policy(self, caller: Caller, request: requests.SetPolicy) -> PolicySet:
        agent = self._agents.update(self._access.find_enrolled(request.name).id, policy=request.policy)
        if agent.policy is Policy.REFUSE:
            for message in self._messages.waiting(agent.id, {Status.QUEUED}):
                self._delivery.advance(message, Event.REFUSED)
        self._context.agent_changed(agent.id)
        return PolicySet(name=str(agent.address), policy=agent.policy)

    def forget(self, caller: Caller, request: requests.Forget) -> Forgotten:
        agent = self._access.find_enrolled(request.name)
        self._launches.check_offline(agent, "End that session first.")
        self._context.mailbox.reservations.delete(agent.id)
        self._agents.update(agent.id, forgotten=True)
        unfinished = self._messages.waiting(agent.id, UNFINISHED | {Status.ACKNOWLEDGED})
        for message in unfinished:
            self._delivery.advance(message, Event.REFUSED if message.status in UNSEEN else Event.ABANDONED)
        for message in self._messages.awaited_by(agent.id):
            self._delivery.save(lifecycle.no_longer_awaited(message, self._context.now()))
        self._context.agent_changed(agent.id)
        return Forgotten(name=str(agent.address), refused=sum(message.status in UNSEEN for message in unfinished))
