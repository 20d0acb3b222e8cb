"""Who is there just now. This is held in memory: wakers say it all again to a new broker."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_exchange._protocol.addresses import ATTACH_LABEL as ATTACHED
from agent_exchange._protocol.addresses import SCRIPT_LABEL as SCRIPT
from agent_exchange._protocol.phases import Phase
from agent_exchange._protocol.requests import View
from agent_exchange._protocol.results import AgentInfo
from agent_exchange._protocol.states import Policy, State

from .context import Context, Peer
from .rows import NOTICES_ID, Agent, Launch

# Longer than any terminal is given to open a pane.
OPENING_SECONDS = 60
_STARTING = "{name} is starting; mail waits. Its terminal may show a dialog."


@dataclass
class Presence:
    lease: Peer | None = None
    view: View = field(default_factory=View)
    takes_offers: bool = False  # from a report until the next declined wake
    connections: int = 0
    verified: bool = False  # the launch's start time has been checked once
    rested_at: float = 0  # when it last stopped working
    dialog_announced: bool = False
    missed_ticks: int = 0  # since it last had a waker


class Standing(NamedTuple):
    state: State
    ready: bool
    obstacle: str = ""  # why new mail would not move, and the remedy


class Presences:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_agent: defaultdict[int, Presence] = defaultdict(Presence)

    def __getitem__(self, agent_id: int) -> Presence:
        return self._by_agent[agent_id]

    def forget(self, agent_id: int) -> None:
        self._by_agent.pop(agent_id, None)

    def is_live(self, launch: Launch) -> bool:
        presence = self[launch.agent]
        if presence.lease:
            return True
        presence.verified = launch.process.seems_alive() if presence.verified else launch.process.alive()
        return presence.verified

    def can_wake(self, agent: Agent) -> bool:
        presence = self[agent.id]
        return (
            presence.takes_offers
            and not presence.view.deferred
            and agent.policy is not Policy.HOLD
            and self._is_ready(agent)
        )

    def _is_ready(self, agent: Agent) -> bool:
        presence = self[agent.id]
        view = presence.view
        bound = view.conversation is not None and view.conversation == agent.conversation
        return presence.lease is not None and bound and view.tools and not view.problem

    def standing(self, agent: Agent) -> Standing:
        standing = self._standing(agent)
        if agent.policy is Policy.ACCEPT:
            return standing
        verb = "on hold" if agent.policy is Policy.HOLD else "refused"
        return standing._replace(obstacle=f"{agent.name}'s mail is {verb} until `ax policy {agent.name} accept`.")

    def _standing(self, agent: Agent) -> Standing:
        name = agent.name
        if agent.id <= NOTICES_ID:
            return Standing(State.IDLE, ready=True)
        presence = self[agent.id]
        view = presence.view
        launch = None if self._is_ready(agent) else self._context.store.agents.launch(agent.id)
        if self._is_ready(agent):
            at_dialog = view.state is State.WAITING
            return Standing(view.state, True, f"{name} waits for the person to answer a dialog." if at_dialog else "")
        if not launch and self._is_opening(agent):
            return Standing(State.STARTING, False, _STARTING.format(name=name))
        if not launch or not self.is_live(launch):
            return Standing(State.OFFLINE, False, f"{name} is offline; mail waits for {_relaunch(agent)}.")
        if agent.pulls:
            return Standing(State.IDLE, ready=True)
        if is_detached(agent, launch):
            remedy = f"mail waits for `ax rebind {name}`, or a return to its own"
            return Standing(State.DETACHED, False, f"{name} shows another conversation; {remedy}.")
        state = State.STARTING if launch.showing is None else view.state
        if presence.lease and view.problem:
            return Standing(state, False, f"{name} cannot be woken: {view.problem}")
        if not presence.lease and launch.showing is not None:
            remedy = launch.remedy or "AX is restarting it."
            return Standing(state, False, f"{name}'s waker is not connected. {remedy}")
        return Standing(State.STARTING, False, _STARTING.format(name=name))

    def _is_opening(self, agent: Agent) -> bool:
        reservation = self._context.store.reservations.of(agent.id)
        if not reservation or reservation.phase not in (Phase.RESERVED, Phase.PANE_CREATED):
            return False
        return self._context.now() - reservation.reserved_at <= OPENING_SECONDS

    def describe(self, agent: Agent, *, detail: bool) -> AgentInfo:
        state, ready, obstacle = self.standing(agent)
        info = AgentInfo(name=agent.name, harness=agent.harness, state=state, ready=ready, workspace=agent.workspace)
        if obstacle and (detail or state is not State.OFFLINE):
            info["note"] = obstacle
        if detail:
            info["backlog"] = self._context.store.messages.backlog(agent.id)
            info["policy"] = agent.policy
            if state is not State.OFFLINE and (mode := self[agent.id].view.permission_mode):
                info["permission_mode"] = mode
        return info


def is_detached(agent: Agent, launch: Launch) -> bool:
    return None not in (agent.conversation, launch.showing) and launch.showing != agent.conversation


def _relaunch(agent: Agent) -> str:
    if agent.harness == SCRIPT:
        return "`ax wait` or `ax log`"
    return "it to attach" if agent.harness == ATTACHED else f"`ax {agent.harness} -name {agent.name}`"
