"""Why mail for a far agent is not moving. While its machine is away, nothing is said of how that agent is."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import crossing
from agent_exchange._protocol.lifecycle import Message
from agent_exchange._protocol.reasons import Explanation, Reason, Why
from agent_exchange._protocol.states import State

from ..context import Context
from .contacts import Contacts


class Explaining:
    def __init__(self, context: Context, contacts: Contacts) -> None:
        self._agents = context.mailbox.agents
        self._contacts = contacts

    def state(self, agent: Agent) -> State:
        return member.state if (member := self._contacts.member(agent)) else State.OFFLINE

    def troubles(self, agent: Agent) -> Explanation:
        if (machine := self._contacts.machine_of(agent)) and (absence := self._contacts.absence(machine)):
            return (absence,)
        return crossing.as_reasons(member.troubles, agent.machine) if (member := self._contacts.member(agent)) else ()

    def delays(self, agent: Agent) -> Explanation:
        return crossing.as_reasons(member.delays, agent.machine) if (member := self._contacts.member(agent)) else ()

    def whereabouts(self, queued: Message) -> Explanation:
        """Only a mirror that has had no update still has a time to live."""
        recipient = self._agents.get(queued.recipient)
        if queued.expires_at is not None:
            return (Reason(Why.IN_TRANSIT, recipient.machine),)
        return Reason(Why.ARRIVED, recipient.machine), *self.delays(recipient)

    def rejection(self, mirror: Message) -> Explanation:
        return crossing.rejection_of(mirror)
