"""What the person has laid down for an agent, in its team's file or for all: its budget, its pool and its stand-in."""

import json
from collections.abc import Mapping
from functools import lru_cache

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import Address, Kind
from agent_exchange._protocol.results import Terms
from agent_exchange._protocol.work import WorkSettings

from ..core import Broker

DAY = 86_400


def approved_members(broker: Broker, team: str) -> Mapping[str, Terms]:
    """By address, in lower case."""
    return _members_in(approved.members) if team and (approved := broker.agents.team(team)) else {}


@lru_cache(maxsize=64)
def _members_in(stored: str) -> Mapping[str, Terms]:
    return {terms["address"].lower(): terms for terms in json.loads(stored)}


def spent_budget(broker: Broker, agent: Agent) -> int | None:
    """Its `tokens_per_day`, if it has used that many in the last 24 hours."""
    terms = approved_members(broker, agent.team).get(str(agent.address).lower()) if agent.team else None
    if not (budget := (terms and terms.get("tokens_per_day")) or broker.config.limits.tokens_per_day):
        return None
    used = broker.tokens.of_agent(agent.id, broker.now() - DAY)
    return budget if used and used["input"] + used["output"] >= budget else None


def fallbacks_in(broker: Broker, team: str) -> list[tuple[Agent, Agent]]:
    """Each member that has a fallback, with it. An agent cannot become one by starting another under its name."""
    pairs = (
        (broker.agents.at(Address.parse(member)), broker.agents.at(Address.parse(terms["fallback"])))
        for member, terms in approved_members(broker, team).items()
        if terms.get("fallback")
    )
    return [(member, fallback) for member, fallback in pairs if member and fallback and not fallback.started_by]


def terms_of(broker: Broker, agent: Agent) -> Terms:
    name = str(agent.address)
    return approved_members(broker, agent.team).get(name.lower()) or Terms(address=name)


def work_settings(broker: Broker, agent: Agent) -> WorkSettings | None:
    """An agent cannot get them by starting another under a member's name."""
    return terms_of(broker, agent).get("work") if agent.branch and not agent.started_by else None


def pools_in(broker: Broker, team: str) -> set[str]:
    """Their addresses."""
    return {terms["pool"] for terms in approved_members(broker, team).values() if "pool" in terms}


def members_of(broker: Broker, pool: Agent) -> list[Agent]:
    """In the order of their numbers. An agent cannot become one by starting another under its name."""
    if pool.kind is not Kind.POOL:
        return []
    listed = approved_members(broker, pool.team).values()
    named = (one["address"] for one in listed if one.get("pool", "").lower() == str(pool.address).lower())
    return [one for name in named if (one := broker.agents.at(Address.parse(name))) and not one.started_by]
