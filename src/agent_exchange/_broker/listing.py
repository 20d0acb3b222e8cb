"""Agents as clients see them. A launched model gets a short list, as it pays for every line."""

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.addresses import SCRIPT_LABEL, Kind
from agent_exchange._protocol.links import LinkInfo
from agent_exchange._protocol.operations import Agents, Links
from agent_exchange._protocol.reasons import word_reasons
from agent_exchange._protocol.results import AgentInfo, Listing
from agent_exchange._protocol.states import UNSEEN, State

from . import agents, files, work
from .core import Broker, Caller, answers
from .mail import timestamp

_MOST_FOR_A_MODEL = 30
_MOST_LINKS_FOR_A_MODEL = 10


@answers(Agents)
def list_agents(broker: Broker, caller: Caller, call: Agents) -> Listing:
    near = shown = [agent for agent in broker.agents.enrolled() if not agents.is_leftover(broker, agent)]
    far = far_shown = broker.far.listed(caller.team, detail=call.detail)
    is_short = call.by_tool and caller.kind is Kind.HARNESS and not call.everyone
    if is_short:
        team = caller.team.lower()
        mates = [one for one in near if one.team.lower() == team and one.kind is not Kind.SCRIPT]
        shown = [mate for mate in mates if not agents.is_unused(broker, mate)]
        far_shown = [(at, info) for at, info in far if at.team.lower() == team and info["harness"] != SCRIPT_LABEL]
    described = {agent.id: _describe(broker, agent, caller, detail=call.detail) for agent in shown}
    checkouts = {folder: agents.checkout_at(broker, folder) for folder in {agent.folder for agent in shown}}
    for info in described.values():
        if (checkout := checkouts[info["workspace"]]) and checkout.branch:
            info["branch"] = checkout.branch
    files.add_to_listing(broker, described, caller.team, detail=call.detail)
    infos = [*described.values(), *(info for _, info in far_shown)]
    if is_short:
        infos = sorted(infos, key=lambda info: info["state"] is State.OFFLINE)[:_MOST_FOR_A_MODEL]
    listing = Listing(you=broker.name_of(caller.agent, caller.team), agents=infos)
    if more := len(near) + len(far) - len(infos):
        listing["more"] = more
    if machines := broker.far.machines(detail=call.detail):
        pressing = sorted(machines, key=lambda link: (not link["waiting"], not link["connected"]))
        listing["links"] = pressing[:_MOST_LINKS_FOR_A_MODEL] if is_short else machines
    return listing


@answers(Links)
def list_machines(broker: Broker, caller: Caller, call: Links) -> list[LinkInfo]:
    return broker.far.machines(detail=True)


def _describe(broker: Broker, agent: Agent, reader: Caller, *, detail: bool) -> AgentInfo:
    state, ready, _ = agents.availability(broker, agent)
    name = broker.name_of(agent.id, reader.team)
    info = AgentInfo(name=name, harness=agent.harness, state=state, ready=ready, workspace=agent.folder)
    if (detail or state is not State.OFFLINE) and (troubles := agents.troubles(broker, agent)):
        info["note"] = word_reasons(*troubles, for_person=reader.kind is Kind.PERSON)
    if agent.role:
        info["role"] = agent.role
    return _with_detail(broker, info, agent, reader) if detail else info


def _with_detail(broker: Broker, info: AgentInfo, agent: Agent, reader: Caller) -> AgentInfo:
    presence, launch = agents.presence_of(broker, agent.id), broker.agents.launch(agent.id)
    is_running = info["state"] is not State.OFFLINE
    info |= {"backlog": broker.messages.backlog(agent.id), "policy": agent.policy}
    if agent.is_headless:
        info["headless"] = True
    if members := agents.members_of(broker, agent):
        info["members"] = [member.address.seen_from(reader.team) for member in members]
    if agent.team:
        info["team"] = agent.team
    if since := (presence.state_since or (launch and launch.started_at)) if is_running else agent.offline_since:
        info["state_since"] = timestamp(since)
    if oldest := broker.messages.oldest(agent.id, UNSEEN):
        info["backlog_since"] = timestamp(oldest.sent_at)
    if is_running and (mode := presence.view.get("permission_mode")):
        info["permission_mode"] = mode
    if info["ready"] and agent.failure:
        info["failure"] = agent.failure
    if agent.resets_at and agent.resets_at > broker.now():
        info["resets_at"] = timestamp(agent.resets_at)
    if tokens := broker.tokens.of_agent(agent.id, broker.now() - agents.DAY):
        info["tokens"] = tokens
    if turn := broker.tokens.latest_turn(agent.id):
        info["turn_tokens"] = turn.tokens
    if reader.kind is Kind.PERSON and (dialog := agents.dialog_of(broker, agent.id)):
        info["dialog"] = dialog
    is_present = presence.lease or (launch and launch.sleep and is_running)
    if reader.kind is Kind.PERSON and is_present and (last_words := presence.view.get("last_words")):
        info["last_words"] = last_words
    if reader.kind is Kind.PERSON and (running := work.progress_of(broker, agent.id)):
        info["running"] = running
    if not info["backlog"] and agents.is_unused(broker, agent):
        info["unused"] = True
    return info
