"""The person's say over names and teams, and which names are no longer worth showing."""

import json

from agent_exchange._mailbox.rows import Agent, Team
from agent_exchange._protocol.addresses import POOL_LABEL, Address, Kind, check_role
from agent_exchange._protocol.errors import person_only
from agent_exchange._protocol.operations import Approval, Forget, Sessions, SetPolicy, SetRole
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.results import Forgotten, PolicySet, RoleSet, SavedSession, TeamApproval
from agent_exchange._protocol.states import UNFINISHED, Policy, State

from ..core import Broker, Caller, Signal, answers
from .directory import find_enrolled
from .launches import check_offline
from .presence import availability
from .terms import approved_members, members_of, pools_in

# For so long, a program that has watched a launch still sees it go offline.
_FAREWELL_SECONDS = 60

refusing = Signal[Broker, int]()
forgotten = Signal[Broker, int]()
team_approved = Signal[Broker, int]()  # for each of its members


@answers(SetRole)
def set_role(broker: Broker, caller: Caller, call: SetRole) -> RoleSet:
    agent = broker.agents.set_role(find_enrolled(broker, caller, call.name).id, check_role(call.role))
    broker.agents.set_needs_briefing(agent.id, True)
    broker.agent_changed(agent.id)
    return RoleSet(name=agent.address.seen_from(caller.team), role=agent.role)


@answers(SetPolicy)
def set_policy(broker: Broker, caller: Caller, call: SetPolicy) -> PolicySet:
    if call.name.startswith("@") and (machine := broker.far.set_policy(call.name[1:], call.policy)):
        return PolicySet(name=f"@{machine}", policy=call.policy)
    agent = broker.agents.set_policy(find_enrolled(broker, caller, call.name).id, call.policy)
    if agent.policy is Policy.REFUSE:
        refusing(broker, agent.id)
    broker.agent_changed(agent.id)
    return PolicySet(name=agent.address.seen_from(caller.team), policy=agent.policy)


@answers(Forget)
def forget(broker: Broker, caller: Caller, call: Forget) -> Forgotten:
    agent = find_enrolled(broker, caller, call.name)
    check_offline(broker, agent, "End that session first.")
    refused = broker.messages.backlog(agent.id)
    free_name(broker, agent.id)
    return Forgotten(name=agent.address.seen_from(caller.team), refused=refused)


def free_name(broker: Broker, agent_id: int) -> None:
    broker.agents.delete_reservation(agent_id)
    broker.agents.forget(agent_id)
    forgotten(broker, agent_id)
    broker.agent_changed(agent_id)


@answers(Approval)
def approval(broker: Broker, caller: Caller, call: Approval) -> TeamApproval | None:
    if given := call.approve:
        for fallback in filter(None, (one.get("fallback") for one in given["members"])):
            Address.parse(fallback)  # or a wrong one would fail each later change of a member
        broker.agents.save_team(Team(call.team, given["file"], given["digest"], json.dumps(given["members"])))
        _set_up_pools(broker, call.team)
        for member in filter(None, (broker.agents.at(Address.parse(one["address"])) for one in given["members"])):
            broker.agents.set_starter(member.id, None)
            team_approved(broker, member.id)
            broker.agent_changed(member.id)  # its budget may have
    if not (team := broker.agents.team(call.team)):
        return None
    return TeamApproval(file=team.file, digest=team.approved, members=json.loads(team.members))


def _set_up_pools(broker: Broker, team: str) -> None:
    """A member that becomes a pool keeps its mail, and so does a pool that becomes a member."""
    for address in map(Address.parse, pools := pools_in(broker, team)):
        pool = broker.agents.at(address) or broker.agents.add(address, Kind.POOL, POOL_LABEL)
        check_offline(broker, pool, f"To make a pool of it, run `ax stop {address}` first.")
        broker.agents.run_by(pool.id, Kind.POOL, POOL_LABEL)
        broker.agents.bind(pool.id, None)
        broker.agent_changed(pool.id)
    wanted = {*approved_members(broker, team), *map(str.lower, pools)}
    for agent in broker.agents.ever_in(team):
        if agent.kind is Kind.POOL and not agent.forgotten and str(agent.address).lower() not in wanted:
            free_name(broker, agent.id)


@answers(Sessions)
def sessions(broker: Broker, caller: Caller, call: Sessions) -> list[SavedSession]:
    named = [find_enrolled(broker, caller, name) for name in call.names or ()]
    if not caller.kind.acts_for_person and named:
        raise person_only()
    found = named or [
        one for one in broker.agents.enrolled() if caller.kind.acts_for_person or one.started_by == caller.agent
    ]
    # A pool's name stands for its members.
    each = (one for agent in found for one in (members_of(broker, agent) if agent.kind is Kind.POOL else [agent]))
    return [_session(broker, agent) for agent in {one.id: one for one in each}.values()]


def _session(broker: Broker, agent: Agent) -> SavedSession:
    state, ready, _ = availability(broker, agent)
    launch = broker.agents.launch(agent.id)
    return SavedSession(
        address=str(agent.address),
        harness=agent.harness,
        is_attached=agent.kind is not Kind.HARNESS,
        is_headless=agent.is_headless,
        workspace=agent.workspace,
        folder=agent.folder,
        options=json.loads(agent.options),
        role=agent.role,
        branch=agent.branch,
        has_conversation=agent.conversation is not None,
        state=state,
        ready=ready,
        launch=launch.id if launch and state is not State.OFFLINE else None,
    )


def is_unused(broker: Broker, agent: Agent) -> bool:
    if agent.conversation is not None or agent.kind is Kind.POOL:
        return False
    if availability(broker, agent).state is not State.OFFLINE:
        return False
    return not broker.messages.oldest(agent.id, UNFINISHED) and not broker.messages.awaited_by(agent.id, limit=1)


def is_leftover(broker: Broker, agent: Agent) -> bool:
    """Of a launch that failed, or of a script whose mail is all gone."""
    if not is_unused(broker, agent) or broker.messages.has_any(agent.id):
        return False
    reservation = broker.agents.reservation(agent.id)
    if agent.kind is Kind.SCRIPT or (reservation and reservation.phase is Phase.FAILED):
        return True
    is_ending = broker.agents.launch(agent.id) is not None or agent.offline_since is None
    return not is_ending and broker.now() - (agent.offline_since or 0) > _FAREWELL_SECONDS
