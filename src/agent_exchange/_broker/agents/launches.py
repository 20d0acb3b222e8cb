"""The start and end of a launch. A name has at most one, and keeps its conversation from one to the next."""

import json
import shutil

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch, Reservation
from agent_exchange._protocol.addresses import ATTACH_LABEL, Address, Kind, check_new_address, check_role
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Enroll, Leave
from agent_exchange._protocol.phases import MAY_FOLLOW, OWN_ROOT, Phase
from agent_exchange._protocol.results import Enrolled
from agent_exchange._protocol.states import Sleep
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.process import Process
from agent_exchange._system.release import VERSION

from ..core import Broker, Caller, Need, Signal, answers
from . import folders, presence
from .callers import current_launch, hashed
from .terms import members_of

launched = Signal[Broker, int]()
ending = Signal[Broker, Launch]()  # it is about to end, or to be replaced
vacated = Signal[Broker, int]()  # its launch has ended, or a new one is taking its place
launch_ended = Signal[Broker, int]()


@answers(Enroll)
def enroll(broker: Broker, caller: Caller, call: Enroll) -> Enrolled:
    known = broker.agents.at(check_new_address(call.name))
    if call.reservation or caller.launch == call.launch:  # who starts it has been settled
        return _enroll(broker, call, VERSION)
    starter = None if caller.kind.acts_for_person else caller.agent
    if starter and known and known.started_by != starter:
        raise AxError(
            "name_in_use", f'"{known.address}" is taken, and only the person can start it. Choose another name.'
        )
    enrolled = _enroll(broker, call, VERSION)
    if (agent := broker.agents.at(Address.parse(enrolled["name"]))) and (
        starter or agent.conversation in (None, ATTACH_LABEL)
    ):
        broker.agents.set_starter(agent.id, starter)
    return enrolled


def _enroll(broker: Broker, call: Enroll, version: str) -> Enrolled:
    address = check_new_address(call.name)
    agent = broker.agents.at(address) or broker.agents.add(address, _kind_of(call), call.harness)
    earlier = broker.agents.launch(agent.id)
    if earlier and earlier.id == call.launch:
        if call.new and earlier.showing is None:
            agent = broker.agents.bind(agent.id, None)
        return Enrolled(name=str(agent.address), conversation=agent.conversation, role=agent.role)
    check_offline(broker, agent, "Choose another name, or end that session first.")
    if members := members_of(broker, agent):
        raise AxError("name_in_use", f'"{agent.address}" stands for a pool. Launch a member, as {members[0].address}.')
    if earlier:
        ending(broker, earlier)
    agent = folders.follow_rename(broker, broker.agents[agent.id], call)
    conversation = None if call.new else agent.conversation
    if conversation is not None:
        folders.check_same_conversation(broker, agent, call)
    reservation = broker.agents.reservation(agent.id)
    if reservation and reservation.phase is Phase.FAILED and not call.reservation:
        broker.agents.delete_reservation(agent.id)  # what it says in `ax spawn-status` is no longer true
    _vacate(broker, agent.id)
    # The launcher ends what an earlier launch left running: it has to wait for that, and the broker must not.
    enrolled = Enrolled(name=str(agent.address), conversation=conversation, earlier=earlier.id if earlier else None)
    if conversation is not None:
        enrolled["earlier_options"] = json.loads(agent.options)
        enrolled["moved"] = folders.takes_conversation_along(broker, agent, call)
    elif held := folders.move(broker, agent, call.workspace):
        enrolled["held"] = held
    agent = _take_over(broker, agent, call, is_fresh=conversation is None)
    root, depth = _redeem(broker, agent, call.reservation) if call.reservation else (OWN_ROOT, 0)
    launch = Launch(
        agent=agent.id,
        id=call.launch,
        token_hash=hashed(call.token),
        pid=call.process[0],
        process_started=call.process[1],
        workspace=call.workspace,
        waker=json.dumps(call.waker) if call.waker else None,
        remedy=call.remedy,
        started_at=broker.now(),
        root=call.launch if root == OWN_ROOT else root,
        depth=depth,
        version=version,
        sleep=Sleep.ASLEEP if call.headless else None,
    )
    broker.agents.save_launch(launch)
    ends_with = (call.ends_with or _owner_of(broker, agent, root)) if call.headless else None
    broker.agents.set_headless(agent.id, call.headless, json.dumps(ends_with) if ends_with else None)
    launched(broker, agent.id)
    return enrolled | {"conversation": agent.conversation, "role": agent.role}


def _owner_of(broker: Broker, agent: Agent, root: str) -> Process | None:
    """Of a spawned agent: its root session. Where that is a pane of the person's, it is the agent that spawned it."""
    if root == OWN_ROOT or not agent.started_by:
        return None
    owner = next((one for one in broker.agents.harness_launches() if one.id == root), None)
    owner = owner or broker.agents.launch(agent.started_by)
    return owner.process if owner else None


def _take_over(broker: Broker, agent: Agent, call: Enroll, *, is_fresh: bool) -> Agent:
    agents, kind = broker.agents, _kind_of(call)
    if kind.is_attached:  # a program is the same one wherever it is started
        agents.bind(agent.id, ATTACH_LABEL)
        agents.place(agent.id, call.workspace)
    elif is_fresh:
        agents.bind(agent.id, None)
        agents.set_branch(agent.id, "")
    # A bare relaunch by hand leaves the earlier options for `ax resume`.
    if call.options is not None and (is_fresh or call.reservation or any(call.options.values())):
        agents.set_options(agent.id, json.dumps(call.options))
    if call.role is not None:
        agents.set_role(agent.id, check_role(call.role))
    if call.branch is not None:
        agents.set_branch(agent.id, call.branch)
    has_forgotten = is_fresh and agent.conversation is not None
    if has_forgotten and (any(broker.messages.each_owed_by(agent.id)) or broker.messages.awaited_by(agent.id, limit=1)):
        agents.set_needs_briefing(agent.id, True)
    agents.run_by(agent.id, kind, call.harness)
    agents.set_level(agent.id, None)
    return agents.recover(agent.id)


def _kind_of(call: Enroll) -> Kind:
    if call.pulls:
        return Kind.PULLER
    return Kind.CHANNEL if call.harness == ATTACH_LABEL else Kind.HARNESS


def _redeem(broker: Broker, agent: Agent, reservation_id: str) -> tuple[str, int]:
    reservation = broker.agents.reservation(agent.id)
    if not reservation or reservation.id != reservation_id or Phase.STARTED not in MAY_FOLLOW[reservation.phase]:
        raise AxError("unknown_reservation", f"this pane's reservation of {agent.address} no longer stands.")
    remark = "" if reservation.phase is Phase.UNCERTAIN else reservation.remark
    broker.agents.save_reservation(replace(reservation, phase=Phase.STARTED, remark=remark))
    return reservation.root, reservation.depth


def adopt(broker: Broker, folder: LaunchFolder) -> None:
    """Take back a running launch that the mailbox does not know, because that is new, restored or repaired."""
    record = folder.record
    if broker.agents.launch_with(hashed(record.token)):
        return
    known = broker.agents.at(Address.parse(record.name))
    call = Enroll(
        name=record.name,
        harness=record.harness,
        workspace=record.workspace,
        launch=folder.path.name,
        token=record.token,
        process=folder.harness_process(),
        new=known is not None and known.harness != record.harness,
        pulls=record.pulls,
        waker=record.waker,
        remedy=record.remedy,
        headless=record.is_headless,
    )
    _enroll(broker, call, record.version)


@answers(Leave)
def leave(broker: Broker, caller: Caller, call: Leave) -> None:
    launch = current_launch(broker, caller)
    if call.failure:
        earlier = broker.agents.reservation(launch.agent)
        reservation = earlier or Reservation(launch.agent, launch.id, OWN_ROOT, 0, "", Phase.FAILED, broker.now())
        broker.agents.save_reservation(replace(reservation, phase=Phase.FAILED, remark=call.failure))
        # Otherwise whoever has just launched it, or has it for one task, hears of that.
        if launch.is_tried and launch.sleep and not (agent := broker.agents[launch.agent]).ends_with:
            text = f"{agent.address}'s harness has failed. `ax spawn-status {agent.address}` has its last output."
            broker.alert(Need.FAILED, agent.id, text)
    end(broker, launch)


def end(broker: Broker, launch: Launch) -> None:
    ending(broker, launch)
    broker.agents.end_launch(launch.agent, broker.now())
    _vacate(broker, launch.agent)
    launch_ended(broker, launch.agent)
    broker.out.actions.append(lambda: shutil.rmtree(broker.home.launch_folder(launch.id), ignore_errors=True))


def _vacate(broker: Broker, agent_id: int) -> None:
    if (reservation := broker.agents.reservation(agent_id)) and reservation.phase is Phase.STARTED:
        broker.agents.save_reservation(replace(reservation, phase=Phase.EXITED, remark=""))
    presence.vacate(broker, agent_id)
    vacated(broker, agent_id)
    broker.agent_changed(agent_id)


def check_offline(broker: Broker, agent: Agent, remedy: str) -> None:
    launch = broker.agents.launch(agent.id)
    if launch and not presence.has_ended(broker, launch):
        where = f"{agent.harness}, pid {launch.pid}, in {launch.workspace}"
        raise AxError("name_in_use", f'"{agent.address}" is already running ({where}). {remedy}')
