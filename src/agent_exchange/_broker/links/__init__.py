"""The broker's side of its links to other machines. It follows the other packages' signals, and none of them names it.

All rules about far mail are here, and a gateway only moves packets. So they are the same on every carrier.
"""

from typing import Any

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.operations import Operation
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import Policy

from ..core import Broker
from ..far import FarAgents, Sighting
from . import addressing, carrying, contacts, following, linking, rosters, streams


def open_links(broker: Broker) -> None:
    broker.far = _LinkedAgents(broker)


class _LinkedAgents(FarAgents):
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def must_ask(self, call: Operation[Any]) -> frozenset[str]:
        return addressing.must_ask(self._broker, call)

    def sighting(self, agent: Agent) -> Sighting:
        return contacts.sighting(self._broker, agent)

    def find(self, address: Address, team: str) -> list[Agent]:
        return addressing.find(self._broker, address, team)

    def is_shared(self, agent: Agent, machine: str) -> bool:
        known = self._broker.machines.get(machine)
        return known is not None and addressing.is_shared(self._broker, agent, known)

    def listed(self, reader_team: str, *, detail: bool) -> list[tuple[Address, AgentInfo]]:
        return rosters.far_agents(self._broker, reader_team, detail=detail)

    def machines(self, *, detail: bool) -> list[LinkInfo]:
        return linking.describe(self._broker, detail=detail)

    def set_policy(self, machine: str, policy: Policy) -> str | None:
        return linking.set_policy(self._broker, machine, policy)

    def needs_ticks(self) -> bool:
        needs = contacts.without_gateway, rosters.is_outdated, streams.is_restless, following.is_restless
        return any(need(self._broker) for need in needs)
