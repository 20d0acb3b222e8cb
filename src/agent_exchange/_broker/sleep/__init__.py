"""Agents that work on demand: those that sleep until mail comes, and those that share the requests to a pool."""

from ..core import Broker
from . import fresh, places, pools
from .keepers import needs_ticks

__all__ = ["follow_up", "needs_ticks"]


def follow_up(broker: Broker, changed: set[int]) -> None:
    """Before any mail is offered to these agents. A member's own threads come before new work from its pool."""
    members = [agent for agent in map(broker.agents.__getitem__, changed) if agent.team and not agent.machine]
    for member in members:
        fresh.sort_mail(broker, member)
    for team in {member.team for member in members}:
        pools.hand_out(broker, team)
    if any(launch.agent in changed for launch in broker.agents.headless_launches()):
        places.assign(broker)
