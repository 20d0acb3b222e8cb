"""All that the other packages may ask about agents on other machines. With a link, `links` gives the answers."""

from typing import Any, NamedTuple

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.operations import Operation
from agent_exchange._protocol.reasons import Explanation
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import Policy, State


class Sighting(NamedTuple):
    """How a far agent is just now. While its machine is away, nothing is said of that."""

    state: State = State.OFFLINE
    troubles: Explanation = ()
    delays: Explanation = ()
    away_since: float | None = None


class FarAgents:
    """These are the answers of a broker that has no link."""

    def must_ask(self, call: Operation[Any]) -> frozenset[str]:
        """What the call has to wait for, while other machines are asked who is there."""
        return frozenset()

    def sighting(self, agent: Agent) -> Sighting:
        return Sighting()

    def find(self, address: Address, team: str) -> list[Agent]:
        """The one at this address, or each that `all` stands for."""
        text = f'no machine named "{address.machine}" is linked. The person can run `ax link {address.machine}`.'
        raise AxError("unknown_agent", text)

    def is_shared(self, agent: Agent, machine: str) -> bool:
        return False

    def listed(self, reader_team: str, *, detail: bool) -> list[tuple[Address, AgentInfo]]:
        return []

    def machines(self, *, detail: bool) -> list[LinkInfo]:
        return []

    def set_policy(self, machine: str, policy: Policy) -> str | None:
        """The machine's name as it is stored, or None if there is no such machine."""
        return None

    def needs_ticks(self) -> bool:
        return False
