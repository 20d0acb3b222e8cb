"""Reservations: one launch for each spawned name, within the budget of its root session."""

import hashlib
import json

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Reservation
from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import Address, Kind, check_new_address
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.phases import LAUNCH_BUDGET, MAX_DEPTH, MAY_FOLLOW, OWN_ROOT, Phase
from agent_exchange._protocol.results import Spawned
from agent_exchange._protocol.states import State

from .access import Access
from .context import Caller, Context
from .launches import Launches, resume_command
from .moving import Moving
from .presence import OPENING_SECONDS, Presences

_ADVICE = {
    Phase.UNCERTAIN: (
        "The terminal did not confirm the pane, and AX will not retry. "
        "Look at the terminal and at `ax spawn-status {name}`. Do not try another name."
    ),
    Phase.FAILED: "To try again, the person can run `ax forget {name}`.",
    Phase.EXITED: "It has exited. To resume it: {resume}",
}
_NEVER_READY = "It exited before it had a conversation. To see why, run: {resume}"


class Reserving:
    def __init__(
        self, context: Context, presences: Presences, access: Access, launches: Launches, moving: Moving
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._reservations = context.mailbox.reservations
        self._presences = presences
        self._access = access
        self._launches = launches
        self._moving = moving

    def reserve(self, caller: Caller, request: requests.Reserve) -> Spawned:
        wanted = json.dumps([request.harness, request.cwd, request.args])
        digest = hashlib.sha256(wanted.encode()).hexdigest()  # an argument may hold a secret
        if request.own:
            return self._reserve_own(caller, request, digest)
        parent = None if caller.kind.acts_for_person else self._access.current_launch(caller)
        root, depth = (parent.root, parent.depth + 1) if parent else (request.origin, 1)
        address = check_new_address(request.name)
        if parent and not address.team:  # or its caller would not find it among its team-mates
            address = check_new_address(str(address._replace(team=caller.team)))
        agent = self._agents.at(address) or self._agents.add(address, Kind.HARNESS, request.harness)
        earlier = self._reservations.of(agent.id)
        if earlier and earlier.root == root and earlier.request in (digest, wanted):
            return {**self._describe(earlier), "created": earlier.id == request.id}
        self._check_free(agent, reserved=earlier is not None and earlier.root != OWN_ROOT)
        self._check_limits(root, depth, inside=parent is not None)
        self._reservations.spend(root)
        return self._create(agent, request, root, depth, digest)

    def _reserve_own(self, caller: Caller, request: requests.Reserve, digest: str) -> Spawned:
        if not caller.kind.acts_for_person:
            raise person_only()
        address = check_new_address(request.name)
        agent = self._agents.at(address) or self._bring_into_team(address, request)
        agent = agent or self._agents.add(address, Kind.HARNESS, request.harness)
        earlier = self._reservations.of(agent.id)
        # Another `ax up` may be at work on it.
        if earlier and (earlier.id == request.id or self._presences.availability(agent).state is not State.OFFLINE):
            return {**self._describe(earlier), "created": earlier.id == request.id}
        self._launches.check_offline(agent, "It needs no resuming.")
        return self._create(agent, request, OWN_ROOT, 0, digest)

    def _bring_into_team(self, address: Address, request: requests.Reserve) -> Agent | None:
        """The agent from which `ax init` wrote this member keeps its conversation and its mail."""
        plain = self._agents.at(Address(address.name))
        if not plain or plain.harness != request.harness or request.cwd not in (plain.workspace, plain.folder):
            return None
        self._launches.check_offline(plain, f"To bring it into the team, run `ax stop {plain.name}` and `ax up`.")
        return self._agents.update(plain.id, team=address.team)

    def _create(self, agent: Agent, request: requests.Reserve, root: str, depth: int, digest: str) -> Spawned:
        if agent.conversation is None:
            self._moving.move(agent, request.cwd)
            self._agents.update(agent.id, kind=Kind.HARNESS, harness=request.harness)
        reservation = Reservation(agent.id, request.id, root, depth, digest, Phase.RESERVED, self._context.now())
        self._context.agent_changed(agent.id)
        return {**self._describe(self._reservations.save(reservation)), "created": True}

    def _check_free(self, agent: Agent, *, reserved: bool) -> None:
        self._launches.check_offline(agent, "Send it a message, or choose another name.")
        forget = f"`ax forget {agent.address}` frees the name."
        if agent.conversation is not None:
            resume = f"The person can resume it with `{resume_command(agent)}`."
            raise AxError("name_in_use", f'"{agent.address}" already has a conversation. {resume} {forget}')
        if reserved:
            status = f"See `ax spawn-status {agent.address}`."
            raise AxError("name_reserved", f'"{agent.address}" is reserved by a different request. {status} {forget}')

    def _check_limits(self, root: str, depth: int, *, inside: bool) -> None:
        if depth > MAX_DEPTH:
            raise AxError(
                "spawn_depth", f"you are {MAX_DEPTH} launches below the person's own session, which is the limit."
            )
        if self._reservations.spent(root) >= LAUNCH_BUDGET:
            spender = "this session and its peers have" if inside else "this pane has"
            remedy = "It resets when the person launches the first session again." if inside else "Use another pane."
            raise AxError("spawn_budget", f"{spender} used the budget of {LAUNCH_BUDGET} launches. {remedy}")

    def opened(self, caller: Caller, request: requests.Opened) -> Spawned:
        if not (reservation := self._reservations.get(request.id)):
            raise AxError("unknown_reservation", "that name has been forgotten since it was reserved.")
        is_last_output = request.phase is reservation.phase is Phase.EXITED
        if request.phase in MAY_FOLLOW[reservation.phase] or is_last_output:
            reservation = replace(reservation, phase=request.phase, remark=request.note)
        elif request.pane and reservation.phase is Phase.STARTED:
            reservation = replace(reservation, remark=request.note)
        reservation = self._reservations.save(replace(reservation, pane=request.pane or reservation.pane))
        self._context.agent_changed(reservation.agent)
        return self._describe(reservation)

    def status(self, caller: Caller, request: requests.Reservations) -> list[Spawned]:
        if request.name is None:
            return [self._describe(reservation) for reservation in self._reservations.all()]
        agent = self._access.directory.find(caller, request.name)
        if not (reservation := self._reservations.of(agent.id)):
            raise AxError("unknown_reservation", f"{agent.address} was not spawned. See `ax agents`.")
        return [self._describe(reservation)]

    def _describe(self, reservation: Reservation) -> Spawned:
        agent = self._agents.get(reservation.agent)
        launch = self._agents.launch(agent.id)
        phase = reservation.phase
        if phase is Phase.RESERVED and self._context.now() - reservation.reserved_at > OPENING_SECONDS:
            phase = Phase.UNCERTAIN  # whoever was opening the pane has died
        elif phase is Phase.STARTED and not (launch and self._presences.is_live(launch)):
            phase = Phase.EXITED
        spawned = Spawned(
            name=str(agent.address),
            phase=phase,
            ready=phase is Phase.STARTED and self._presences.availability(agent).ready,
            launches_left=LAUNCH_BUDGET - self._reservations.spent(reservation.root),
        )
        if reservation.pane:
            spawned["pane"] = reservation.pane
        advice = _NEVER_READY if phase is Phase.EXITED and agent.conversation is None else _ADVICE.get(phase, "")
        if phase is Phase.FAILED and reservation.root == OWN_ROOT:
            advice = ""  # nothing stands in the way of another try
        remark = reservation.remark if phase is reservation.phase or phase is not Phase.EXITED else ""
        if note := f"{remark} {advice.format(name=agent.address, resume=resume_command(agent))}".strip():
            spawned["note"] = note
        return spawned
