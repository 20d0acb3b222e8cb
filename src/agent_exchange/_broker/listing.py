"""Agents as clients see them. A launched model gets a short list, as it pays for every line."""

import json
from typing import TYPE_CHECKING

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import requests, results
from agent_exchange._protocol.addresses import SCRIPT_LABEL, Kind
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.results import AgentInfo, SavedSession
from agent_exchange._protocol.states import UNFINISHED, UNSEEN, State
from agent_exchange._system.checkout import checkout_of

from .access import Access
from .context import Caller, Context
from .diagnosis import Diagnosis
from .presence import Presences
from .presenting import timestamp
from .shared_files import SharedFiles
from .wording import word_reasons

if TYPE_CHECKING:
    from agent_exchange._protocol.links import LinkInfo

_MOST_FOR_A_MODEL = 30
_MOST_LINKS_FOR_A_MODEL = 10
# For so long, a program that has watched a launch still sees it go offline.
_FAREWELL_SECONDS = 60


class Listing:
    def __init__(
        self, context: Context, presences: Presences, access: Access, diagnosis: Diagnosis, files: SharedFiles
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._access = access
        self._diagnosis = diagnosis
        self._files = files

    def list_agents(self, caller: Caller, request: requests.Agents) -> results.Listing:
        agents = shown = [agent for agent in self._agents.enrolled() if not self.is_leftover(agent)]
        links = self._context.loaded_links
        far = far_shown = links.rosters.far_agents(caller.team, detail=request.detail) if links else []
        is_short = request.by_tool and caller.kind is Kind.HARNESS and not request.everyone
        if is_short:
            team = caller.team.lower()
            mates = [one for one in agents if one.team.lower() == team and one.kind is not Kind.SCRIPT]
            shown = [mate for mate in mates if not self._is_unused(mate)]
            far_shown = [(at, info) for at, info in far if at.team.lower() == team and info["harness"] != SCRIPT_LABEL]
        near = {agent.id: self._describe(agent, caller.team, detail=request.detail) for agent in shown}
        self._files.add_to(near, caller.team, detail=request.detail)
        infos = [*near.values(), *(info for _, info in far_shown)]
        if is_short:
            infos = sorted(infos, key=lambda info: info["state"] is State.OFFLINE)[:_MOST_FOR_A_MODEL]
        listing = results.Listing(you=self._context.name_of(caller.agent, caller.team), agents=infos)
        if more := len(agents) + len(far) - len(infos):
            listing["more"] = more
        if links and (described := links.linking.describe(detail=request.detail)):
            pressing = sorted(described, key=lambda link: (not link["waiting"], not link["connected"]))
            listing["links"] = pressing[:_MOST_LINKS_FOR_A_MODEL] if is_short else described
        return listing

    def list_links(self, caller: Caller, request: requests.Links) -> "list[LinkInfo]":
        return links.linking.describe() if (links := self._context.loaded_links) else []

    def _state(self, agent: Agent) -> State:
        return self._presences.availability(agent).state

    def _is_unused(self, agent: Agent) -> bool:
        if agent.conversation is not None or self._state(agent) is not State.OFFLINE:
            return False
        return not self._messages.oldest(agent.id, UNFINISHED) and not self._messages.awaited_by(agent.id)

    def is_leftover(self, agent: Agent) -> bool:
        """Of a launch that failed, or of a script whose mail is all gone."""
        if not self._is_unused(agent) or self._messages.has_any(agent.id):
            return False
        reservation = self._context.mailbox.reservations.of(agent.id)
        if agent.kind is Kind.SCRIPT or (reservation and reservation.phase is Phase.FAILED):
            return True
        is_ending = self._agents.launch(agent.id) is not None or agent.offline_since is None
        return not is_ending and self._context.now() - (agent.offline_since or 0) > _FAREWELL_SECONDS

    def _describe(self, agent: Agent, reader_team: str, *, detail: bool) -> AgentInfo:
        state, ready, _ = self._presences.availability(agent)
        name = agent.address.seen_from(reader_team)
        info = AgentInfo(name=name, harness=agent.harness, state=state, ready=ready, workspace=agent.folder)
        if (detail or state is not State.OFFLINE) and (troubles := self._diagnosis.troubles(agent)):
            info["note"] = word_reasons(*troubles)
        if agent.role:
            info["role"] = agent.role
        if (checkout := checkout_of(agent.folder)) and checkout.branch:
            info["branch"] = checkout.branch
        return self._with_detail(info, agent) if detail else info

    def _with_detail(self, info: AgentInfo, agent: Agent) -> AgentInfo:
        presence, launch = self._presences[agent.id], self._agents.launch(agent.id)
        is_running = info["state"] is not State.OFFLINE
        info |= {"backlog": self._messages.backlog(agent.id), "policy": agent.policy}
        if agent.team:
            info["team"] = agent.team
        if since := (presence.state_since or (launch and launch.started_at)) if is_running else agent.offline_since:
            info["state_since"] = timestamp(since)
        if oldest := self._messages.oldest(agent.id, UNSEEN):
            info["backlog_since"] = timestamp(oldest.sent_at)
        if is_running and presence.view.permission_mode:
            info["permission_mode"] = presence.view.permission_mode
        if info["ready"] and agent.failure:
            info["failure"] = agent.failure
        if not info["backlog"] and self._is_unused(agent):
            info["unused"] = True
        return info

    def sessions(self, caller: Caller, request: requests.Sessions) -> list[SavedSession]:
        named = [self._access.directory.find_enrolled(caller, name) for name in request.names]
        return [self._session(agent) for agent in named or self._agents.enrolled()]

    def _session(self, agent: Agent) -> SavedSession:
        state, ready, _ = self._presences.availability(agent)
        launch = self._agents.launch(agent.id)
        return SavedSession(
            address=str(agent.address),
            harness=agent.harness,
            is_attached=agent.kind is not Kind.HARNESS,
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
