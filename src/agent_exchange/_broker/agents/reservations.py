"""Reservations: one launch for each spawned name, within the budget of its root session."""

import json

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Reservation
from agent_exchange._protocol.addresses import Address, Kind, check_new_address
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.operations import Opened, Reservations, Reserve
from agent_exchange._protocol.phases import LAUNCH_BUDGET, MAX_DEPTH, MAY_FOLLOW, OWN_ROOT, Phase
from agent_exchange._protocol.results import Spawned
from agent_exchange._protocol.states import State

from ..core import Broker, Caller, answers
from .callers import current_launch, hashed
from .directory import find
from .folders import move, resume_command
from .launches import check_offline
from .presence import OPENING_SECONDS, availability, is_ready, is_running, presence_of

_ADVICE = {
    Phase.UNCERTAIN: (
        "The terminal did not confirm the pane, and AX will not retry. "
        "Look at the terminal and at `ax spawn-status {name}`. Do not try another name."
    ),
    Phase.FAILED: "To try again, the person can run `ax forget {name}`.",
    Phase.EXITED: "It has exited. To resume it: {resume}",
}
_NEVER_READY = "It exited before it had a conversation. To see why, run: {resume}"


@answers(Reserve)
def reserve(broker: Broker, caller: Caller, call: Reserve) -> Spawned:
    if call.own:
        return _reserve_own(broker, caller, call)
    parent = None if caller.kind.acts_for_person else current_launch(broker, caller)
    root, depth = (parent.root, parent.depth + 1) if parent else (call.origin, 1)
    address = check_new_address(call.name)
    if parent and not address.team:  # or its caller would not find it among its team-mates
        address = check_new_address(str(address._replace(team=caller.team)))
    agent = broker.agents.at(address) or broker.agents.add(address, Kind.HARNESS, call.harness)
    earlier = broker.agents.reservation(agent.id)
    if earlier and earlier.root == root and earlier.request == _digest(call):
        return {**_describe(broker, earlier), "created": earlier.id == call.id}
    _check_free(broker, agent, reserved=earlier is not None and earlier.root != OWN_ROOT)
    _check_limits(broker, root, depth, inside=parent is not None)
    broker.agents.spend(root)
    broker.agents.set_starter(agent.id, parent.agent if parent else None)
    return _create(broker, agent, call, root, depth)


def _digest(call: Reserve) -> str:
    """An argument may hold a secret."""
    return hashed(json.dumps([call.harness, call.cwd, call.args]))


def _reserve_own(broker: Broker, caller: Caller, call: Reserve) -> Spawned:
    if not caller.kind.acts_for_person:
        raise person_only()
    address = check_new_address(call.name)
    agent = broker.agents.at(address) or _bring_into_team(broker, address, call)
    agent = agent or broker.agents.add(address, Kind.HARNESS, call.harness)
    earlier = broker.agents.reservation(agent.id)
    # Another `ax up` may be at work on it.
    if earlier and (earlier.id == call.id or availability(broker, agent).state is not State.OFFLINE):
        return {**_describe(broker, earlier), "created": earlier.id == call.id}
    check_offline(broker, agent, "It needs no resuming.")
    if agent.conversation is None:
        broker.agents.set_starter(agent.id, None)
    return _create(broker, agent, call, OWN_ROOT, 0)


def _bring_into_team(broker: Broker, address: Address, call: Reserve) -> Agent | None:
    """The agent from which `ax init` wrote this member keeps its conversation and its mail."""
    plain = broker.agents.at(Address(address.name))
    if not plain or plain.harness != call.harness or call.cwd not in (plain.workspace, plain.folder):
        return None
    check_offline(broker, plain, f"To bring it into the team, run `ax stop {plain.name}` and `ax up`.")
    return broker.agents.join_team(plain.id, address.team)


def _create(broker: Broker, agent: Agent, call: Reserve, root: str, depth: int) -> Spawned:
    if agent.conversation is None:
        move(broker, agent, call.cwd)
        broker.agents.run_by(agent.id, Kind.HARNESS, call.harness)
    reservation = Reservation(agent.id, call.id, root, depth, _digest(call), Phase.RESERVED, broker.now())
    broker.agent_changed(agent.id)
    return {**_describe(broker, broker.agents.save_reservation(reservation)), "created": True}


def _check_free(broker: Broker, agent: Agent, *, reserved: bool) -> None:
    check_offline(broker, agent, "Send it a message, or choose another name.")
    forget = f"`ax forget {agent.address}` frees the name."
    if agent.conversation is not None:
        resume = f"The person can resume it with `{resume_command(broker, agent)}`."
        raise AxError("name_in_use", f'"{agent.address}" already has a conversation. {resume} {forget}')
    if agent.kind is Kind.POOL:
        raise AxError("name_in_use", f'"{agent.address}" stands for a pool. Send it a message, or choose another name.')
    if agent.kind is Kind.SCRIPT:
        raise AxError("name_in_use", f'"{agent.address}" is the name of a script, whose replies go there. {forget}')
    if reserved:
        status = f"See `ax spawn-status {agent.address}`."
        raise AxError("name_reserved", f'"{agent.address}" is reserved by a different request. {status} {forget}')


def _check_limits(broker: Broker, root: str, depth: int, *, inside: bool) -> None:
    if depth > MAX_DEPTH:
        raise AxError(
            "spawn_depth", f"you are {MAX_DEPTH} launches below the person's own session, which is the limit."
        )
    if broker.agents.spent(root) >= LAUNCH_BUDGET:
        spender = "this session and its peers have" if inside else "this pane has"
        remedy = "It resets when the person launches the first session again." if inside else "Use another pane."
        raise AxError("spawn_budget", f"{spender} used the budget of {LAUNCH_BUDGET} launches. {remedy}")


@answers(Opened)
def opened(broker: Broker, caller: Caller, call: Opened) -> Spawned:
    if not (reservation := broker.agents.reservation_with(call.id)) or not _may_see(broker, caller, reservation):
        raise AxError("unknown_reservation", "that name has been forgotten since it was reserved.")
    is_last_output = call.phase is reservation.phase is Phase.EXITED
    if call.phase in MAY_FOLLOW[reservation.phase] or is_last_output:
        reservation = replace(reservation, phase=call.phase, remark=call.note)
    elif call.pane and reservation.phase is Phase.STARTED:
        reservation = replace(reservation, remark=call.note)
    broker.agent_changed(reservation.agent)
    return _describe(broker, broker.agents.save_reservation(replace(reservation, pane=call.pane or reservation.pane)))


@answers(Reservations)
def status(broker: Broker, caller: Caller, call: Reservations) -> list[Spawned]:
    if call.name is None:
        return [_describe(broker, one) for one in broker.agents.reservations() if _may_see(broker, caller, one)]
    agent = find(broker, caller, call.name)
    if not (reservation := broker.agents.reservation(agent.id)) or not _may_see(broker, caller, reservation):
        by_whom = "" if caller.kind.acts_for_person else " by you"
        raise AxError("unknown_reservation", f"{agent.address} was not spawned{by_whom}. See `ax agents`.")
    return [_describe(broker, reservation)]


def _may_see(broker: Broker, caller: Caller, reservation: Reservation) -> bool:
    """Its remark can be the last that a harness printed."""
    return caller.kind.acts_for_person or caller.agent in (
        reservation.agent,
        broker.agents[reservation.agent].started_by,
    )


def _has_started(broker: Broker, agent: Agent) -> bool:
    launch = broker.agents.launch(agent.id)
    return launch.is_tried if launch and launch.sleep else is_ready(agent, presence_of(broker, agent.id))


def _describe(broker: Broker, reservation: Reservation) -> Spawned:
    agent, phase = broker.agents[reservation.agent], reservation.phase
    if phase is Phase.RESERVED and broker.now() - reservation.reserved_at > OPENING_SECONDS:
        phase = Phase.UNCERTAIN  # whoever was opening the pane has died
    elif phase is Phase.STARTED and not is_running(broker, agent.id):
        phase = Phase.EXITED
    spawned = Spawned(
        name=str(agent.address),
        phase=phase,
        ready=phase is Phase.STARTED and _has_started(broker, agent),
        launches_left=LAUNCH_BUDGET - broker.agents.spent(reservation.root),
    )
    if reservation.pane:
        spawned["pane"] = reservation.pane
    advice = _NEVER_READY if phase is Phase.EXITED and agent.conversation is None else _ADVICE.get(phase, "")
    if phase is Phase.FAILED and reservation.root == OWN_ROOT:
        advice = ""  # nothing stands in the way of another try
    remark = reservation.remark if phase is reservation.phase or phase is not Phase.EXITED else ""
    if note := f"{remark} {advice and advice.format(name=agent.address, resume=resume_command(broker, agent))}".strip():
        spawned["note"] = note
    return spawned
