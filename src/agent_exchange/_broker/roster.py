"""The person's say over names and teams. Mail that a name will never take is refused, and not left waiting."""

from agent_exchange._mailbox.rows import Team
from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import check_role
from agent_exchange._protocol.lifecycle import Event
from agent_exchange._protocol.results import Forgotten, PolicySet, RoleSet, TeamApproval
from agent_exchange._protocol.states import UNFINISHED, UNSEEN, Policy, Status

from .access import Access
from .context import Caller, Context
from .delivery import Delivery
from .launches import Launches


class Roster:
    def __init__(self, context: Context, access: Access, launches: Launches, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._access = access
        self._launches = launches
        self._delivery = delivery

    def set_role(self, caller: Caller, request: requests.SetRole) -> RoleSet:
        agent = self._access.directory.find_enrolled(caller, request.name)
        agent = self._agents.update(agent.id, role=check_role(request.role), needs_briefing=True)
        self._context.agent_changed(agent.id)
        return RoleSet(name=agent.address.seen_from(caller.team), role=agent.role)

    def approval(self, caller: Caller, request: requests.Approval) -> TeamApproval | None:
        teams = self._context.mailbox.teams
        if request.approve:
            teams.save(Team(request.team, request.approve["file"], request.approve["digest"]))
        return TeamApproval(file=team.file, digest=team.approved) if (team := teams.get(request.team)) else None

    def set_policy(self, caller: Caller, request: requests.SetPolicy) -> PolicySet:
        links = self._context.loaded_links if request.name.startswith("@") else None
        if links and (for_machine := links.linking.set_policy(request.name[1:], request.policy)):
            return for_machine
        agent = self._agents.update(
            self._access.directory.find_enrolled(caller, request.name).id, policy=request.policy
        )
        if agent.policy is Policy.REFUSE:
            for message in self._messages.waiting(agent.id, {Status.QUEUED}):
                self._delivery.advance(message, Event.REFUSED)
        self._context.agent_changed(agent.id)
        return PolicySet(name=agent.address.seen_from(caller.team), policy=agent.policy)

    def forget(self, caller: Caller, request: requests.Forget) -> Forgotten:
        agent = self._access.directory.find_enrolled(caller, request.name)
        self._launches.check_offline(agent, "End that session first.")
        self._context.mailbox.reservations.delete(agent.id)
        self._agents.update(agent.id, forgotten=True)
        unfinished = self._messages.waiting(agent.id, UNFINISHED | {Status.ACKNOWLEDGED})
        for message in unfinished:
            self._delivery.advance(message, Event.REFUSED if message.status in UNSEEN else Event.ABANDONED)
        for message in self._messages.awaited_by(agent.id):
            self._delivery.stop_waiting(message)
        self._context.agent_changed(agent.id)
        return Forgotten(
            name=agent.address.seen_from(caller.team), refused=sum(message.status in UNSEEN for message in unfinished)
        )
