"""Reservations: one launch for each spawned name, within the budget of its root session."""

import json

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Reservation
from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import Address, Kind, check_name
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.phases import LAUNCH_BUDGET, MAX_DEPTH, MAY_FOLLOW, Phase
from agent_exchange._protocol.results import Spawned

from .access import Access
from .context import Caller, Context
from .launches import Launches, resume_command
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
    def __init__(self, context: Context, presences: Presences, access: Access, launches: Launches) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._reservations = context.mailbox.reservations
        self._presences = presences
        self._access = access
        self._launches = launches

    def reserve(self, caller: Caller, request: requests.Reserve) -> Spawned:
        parent = None if caller.kind.acts_for_person else self._access.current_launch(caller)
        root, depth = (parent.root, parent.depth + 1) if parent else (request.origin, 1)
        wanted = json.dumps([request.harness, request.cwd, request.args])
        address = Address(check_name(request.name))
        agent = self._agents.at(address) or self._agents.add(address, Kind.HARNESS, request.harness)
        earlier = self._reservations.of(agent.id)
        if earlier and (earlier.root, earlier.request) == (root, wanted):
            return {**self._describe(earlier), "created": earlier.id == request.id}
        self._check_free(agent, reserved=earlier is not None)
        self._check_limits(root, depth, inside=parent is not None)
        self._agents.update(agent.id, kind=Kind.HARNESS, harness=request.harness, workspace=request.cwd)
        reservation = Reservation(agent.id, request.id, root, depth, wanted, Phase.RESERVED, self._context.now())
        self._reservations.save(reservation)
        self._reservations.spend(root)
        self._context.agent_changed(agent.id)
        return {**self._describe(reservation), "created": True}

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
        if request.phase in MAY_FOLLOW[reservation.phase]:
            reservation = replace(reservation, phase=request.phase, remark=request.note)
        elif request.pane and reservation.phase is Phase.STARTED:
            reservation = replace(reservation, remark=request.note)
        reservation = self._reservations.save(replace(reservation, pane=request.pane or reservation.pane))
        self._context.agent_changed(reservation.agent)
        return self._describe(reservation)

    def status(self, caller: Caller, request: requests.Reservations) -> list[Spawned]:
        if request.name is None:
            return [self._describe(reservation) for reservation in self._reservations.all()]
        agent = self._access.find(request.name)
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
        advice = advice.format(name=agent.address, resume=resume_command(agent))
        if note := (advice if phase is Phase.EXITED else f"{reservation.remark} {advice}".strip()):
            spawned["note"] = note
        return spawned
