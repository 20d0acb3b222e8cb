"""Names: who holds one, and who may speak under it."""

import difflib
import hashlib
import json
import shlex
import shutil

from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import ATTACH_LABEL as ATTACHED
from agent_exchange._protocol.addresses import NOTICES, USER, check_name
from agent_exchange._protocol.addresses import SCRIPT_LABEL as SCRIPT
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.phases import MAY_FOLLOW, Phase
from agent_exchange._protocol.rules import Event
from agent_exchange._protocol.states import UNSEEN, Policy, Status

from .context import Context, Frame, Peer
from .delivery import Delivery
from .presence import Presences, is_detached
from .rows import Agent, Launch

_STALE = "this credential is not that of a running launch. Start the agent again with `ax`, or unset AX_LAUNCH."


class Roster:
    def __init__(self, context: Context, presences: Presences, delivery: Delivery) -> None:
        self._context = context
        self._agents = context.store.agents
        self._reservations = context.store.reservations
        self._presences = presences
        self._delivery = delivery

    def find(self, target: str) -> Agent:
        name = target.removeprefix("@")
        if name.lower() == NOTICES:
            raise AxError("reserved_name", '"ax" only sends delivery notices, and takes no mail.')
        if agent := self._agents.named(name):
            return agent
        names = {agent.name.lower(): agent.name for agent in self._agents.enrolled()} | {USER: USER}
        nearest = difflib.get_close_matches(name.lower(), names)
        if nearest:
            hint = "Did you mean " + " or ".join(f'"{names[near]}"' for near in nearest) + "?"
        else:
            hint = (
                "The nearest names: " + ", ".join(names[n] for n in difflib.get_close_matches(name, names, 5, 0)) + "."
            )
        raise AxError("unknown_agent", f"no agent is named {json.dumps(name)}. {hint} See `ax agents`.")

    def find_enrolled(self, target: str) -> Agent:
        return self.find(check_name(target.removeprefix("@")))

    def authenticate(self, peer: Peer, hello: requests.Hello) -> str:
        if hello.token:
            if not (launch := self._agents.launch_with(_hashed(hello.token))):
                raise AxError("unauthorized", _STALE)
            peer.agent, peer.launch = launch.agent, launch.id
            self._presences[peer.agent].connections += 1
        elif hello.alias and hello.alias.lower() != USER:
            script = self._agents.named(check_name(hello.alias)) or self._agents.add(hello.alias, SCRIPT)
            if script.harness != SCRIPT:
                raise AxError("name_in_use", f'"{script.name}" is an agent, and nobody else can speak as it.')
            peer.agent = script.id
        peer.greeted = True
        return self._agents.get(peer.agent).name

    def current_launch(self, peer: Peer) -> Launch:
        launch = self._agents.launch(peer.agent)
        if not launch or launch.id != peer.launch:
            raise AxError("unauthorized", _STALE)
        return launch

    def check_speaker(self, peer: Peer, conversation: str | None) -> None:
        """Only the bound conversation reads and writes under a name."""
        agent = self._agents.get(peer.agent)
        if agent.forgotten:
            raise AxError("unauthorized", f'the name "{agent.name}" has been forgotten.')
        if not peer.launch:
            return
        launch = self.current_launch(peer)
        elsewhere = agent.conversation not in (None, conversation) if conversation else is_detached(agent, launch)
        if elsewhere:
            raise AxError(
                "detached",
                f'the name "{agent.name}" belongs to another conversation. '
                f"The person can move it here with `ax rebind {agent.name}`.",
            )

    def enroll(self, peer: Peer, request: requests.Enroll) -> Frame:
        agent = self._agents.named(check_name(request.name)) or self._agents.add(request.name, request.harness)
        earlier = self._agents.launch(agent.id)
        if earlier and earlier.id == request.launch:
            if request.new and earlier.showing is None:
                agent.conversation = None
                self._agents.save(agent)
            return {"name": agent.name, "conversation": agent.conversation}
        self.check_offline(agent, "Choose another name, or end that session first.")
        if request.new:
            agent.conversation = None
        elif agent.conversation is not None:
            _check_same_conversation(agent, request)
        agent.harness, agent.pulls = request.harness, request.pulls
        if agent.conversation is None or agent.harness == ATTACHED:
            agent.workspace = request.workspace
        if agent.harness == ATTACHED:
            agent.conversation = ATTACHED
        self._agents.save(agent)
        self._vacate(agent.id)
        root, depth = self._redeem(agent, request.reservation) if request.reservation else (request.launch, 0)
        launch = Launch(
            agent=agent.id,
            id=request.launch,
            token_hash=_hashed(request.token),
            pid=request.process[0],
            process_started=request.process[1],
            workspace=request.workspace,
            waker=json.dumps(request.waker) if request.waker else None,
            remedy=request.remedy,
            started_at=self._context.now(),
            root=root,
            depth=depth,
        )
        self._agents.save_launch(launch)
        # The launcher ends what an earlier launch left running: it has to wait for that, and the broker must not.
        return {"name": agent.name, "conversation": agent.conversation, "earlier": earlier and earlier.id}

    def _redeem(self, agent: Agent, reservation_id: str) -> tuple[str, int]:
        reservation = self._reservations.of(agent.id)
        if not reservation or reservation.id != reservation_id or Phase.STARTED not in MAY_FOLLOW[reservation.phase]:
            raise AxError("unknown_reservation", f"this pane's reservation of {agent.name} no longer stands.")
        if reservation.phase is Phase.UNCERTAIN:
            reservation.note = ""
        reservation.phase = Phase.STARTED
        self._reservations.save(reservation)
        return reservation.root, reservation.depth

    def leave(self, peer: Peer, request: requests.Leave) -> None:
        self.end_launch(self.current_launch(peer))

    def end_launch(self, launch: Launch) -> None:
        self._agents.delete_launch(launch.agent)
        self._vacate(launch.agent)
        folder = self._context.home.launch_folder(launch.id)
        self._context.out.actions.append(lambda: shutil.rmtree(folder, ignore_errors=True))

    def _vacate(self, agent_id: int) -> None:
        if (reservation := self._reservations.of(agent_id)) and reservation.phase is Phase.STARTED:
            reservation.phase = Phase.EXITED
            self._reservations.save(reservation)
        self._delivery.lose_lease(agent_id)
        self._presences.forget(agent_id)
        self._context.agent_changed(agent_id)

    def check_offline(self, agent: Agent, remedy: str) -> None:
        launch = self._agents.launch(agent.id)
        if launch and launch.process.alive():
            where = f"{agent.harness}, pid {launch.pid}, in {launch.workspace}"
            raise AxError("name_in_use", f'"{agent.name}" is already running ({where}). {remedy}')

    def list_agents(self, peer: Peer, request: requests.Agents) -> Frame:
        agents = [self._presences.describe(agent, detail=request.detail) for agent in self._agents.enrolled()]
        return {"you": self._agents.get(peer.agent).name, "agents": agents}

    def set_policy(self, peer: Peer, request: requests.SetPolicy) -> Frame:
        agent = self.find_enrolled(request.name)
        agent.policy = request.policy
        self._agents.save(agent)
        refused = (
            self._context.store.messages.waiting(agent.id, {Status.QUEUED}) if agent.policy is Policy.REFUSE else []
        )
        for message in refused:
            self._delivery.advance(message, Event.REFUSED)
        self._context.agent_changed(agent.id)
        return {"name": agent.name, "policy": agent.policy}

    def forget(self, peer: Peer, request: requests.Forget) -> Frame:
        agent = self.find_enrolled(request.name)
        self.check_offline(agent, "End that session first.")
        agent.forgotten = True
        self._reservations.delete(agent.id)
        self._agents.save(agent)
        unfinished = self._context.store.messages.waiting(agent.id, UNSEEN | {Status.FETCHED})
        for message in unfinished:
            self._delivery.advance(message, Event.REFUSED if message.status in UNSEEN else Event.ABANDONED)
        self._context.agent_changed(agent.id)
        return {"name": agent.name, "refused": sum(message.status is Status.REFUSED for message in unfinished)}


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _check_same_conversation(agent: Agent, request: requests.Enroll) -> None:
    if agent.harness != request.harness:
        code, fact = "other_harness", f"is a conversation of {agent.harness}"
    elif request.resumes and agent.workspace != request.workspace:
        code, fact = "other_workspace", f"has its conversation in {agent.workspace}"
    else:
        return
    raise AxError(
        code,
        f'"{agent.name}" {fact}.\n'
        f"  To resume it:         {resume_command(agent)}\n"
        f"  To start afresh here: ax {request.harness} -name {agent.name} --new",
    )


def resume_command(agent: Agent) -> str:
    return f"cd {shlex.quote(agent.workspace)} && ax {agent.harness} -name {agent.name}"
