"""The broker's side of a waker: its lease, its reports, the commands that it is given, and its restart when it is gone.

Only the newest lease may speak, and a repeat changes nothing.
"""

import itertools
import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.operations import Done, Lease, Rebind, Report
from agent_exchange._protocol.pushes import Bound, Order
from agent_exchange._protocol.reasons import Reason, Why, word_reasons
from agent_exchange._protocol.results import Grant, OpenWake, Rebound
from agent_exchange._protocol.sessions import COMMAND_SECONDS, Command, Level, Milestone, Result
from agent_exchange._protocol.states import IN_FLIGHT, Sleep, State
from agent_exchange._system.home import try_lock
from agent_exchange._system.log import log
from agent_exchange._system.release import VERSION

from ..core import Broker, Caller, Connection, Need, Remembered, Signal, answers, clock_set_back, hung_up, tick
from . import folders, launches, presence
from .callers import current_launch
from .directory import find_enrolled
from .presence import is_detached, presence_of

# More than a waker takes, and less than a client waits for its answer.
_ORDER_SECONDS = COMMAND_SECONDS + 1
# A waker that outlived the last broker gets this long to bring its receipts.
_GRACE_TICKS = 5
# When a missing waker is started again: at once, then less and less often.
_REVIVAL_TICKS = (1, 2, 4, 8, 16, 32)
_LAST_REVIVAL_TICKS = 64

reported = Signal[Broker, int, Sequence[Milestone]]()  # with the milestones that are new
level_changed = Signal[Broker, Agent, bool]()  # and whether this launch had reported one before
rebound = Signal[Broker, int]()  # its name has gone from one conversation to another


@answers(Lease)
def grant(broker: Broker, caller: Caller, call: Lease) -> Grant:
    agent = broker.agents.next_epoch(caller.agent)
    presence.grant_lease(broker, agent.id, caller.connection, call.commands)
    broker.agent_changed(agent.id)
    unsettled = [
        OpenWake(attempt=one.attempt_id, conversation=sent.conversation or "", epoch=sent.epoch, status=sent.status)
        for one in broker.messages.waiting(agent.id, IN_FLIGHT)
        if not (sent := one.delivery).wake_cancelled
    ]
    return Grant(epoch=agent.epoch, conversation=agent.conversation, unsettled=unsettled)


def holder(broker: Broker, caller: Caller, epoch: int) -> Agent:
    agent = broker.agents[caller.agent]
    if presence_of(broker, agent.id).lease is not caller.connection or epoch != agent.epoch:
        raise AxError("stale_lease", f"lease {epoch} of {agent.address} has been replaced.")
    return agent


@answers(Report)
def report(broker: Broker, caller: Caller, call: Report) -> None:
    agent, earlier = holder(broker, caller, call.epoch), current_launch(broker, caller)
    before, view, conversation = presence_of(broker, agent.id), call.view, call.view.get("conversation")
    # A waker repeats its latest milestones in each report, and each counts once.
    new = [one for one in call.milestones if one.get("number", 0) > earlier.milestone]
    pid, started = call.process or earlier.process
    showing = earlier.showing if conversation is None else conversation
    launch = replace(earlier, pid=pid, process_started=started, showing=showing)
    launch = replace(launch, milestone=new[-1]["number"]) if new else launch
    if launch != earlier:
        broker.agents.save_launch(launch)
    if showing != earlier.showing:
        _follow_screen(broker, agent, launch, view.get("continues"))
    if (problem := view.get("problem")) and problem != before.view.get("problem"):
        broker.alert(Need.PROBLEM, agent.id, f"{agent.address} cannot be woken: {problem}")
    dialog = view.get("dialog")
    has_news = dialog and dialog["detail"] and dialog != before.view.get("dialog")
    if view.get("state") is State.WAITING and (before.state is not State.WAITING or has_news):
        broker.alert(Need.WAITING, agent.id, f"{agent.address} waits for you to answer a dialog.", dialog=dialog)
    agent = broker.agents[agent.id]
    if (folder := view.get("folder")) and folder != agent.folder and conversation == agent.conversation:
        broker.agents.place(agent.id, agent.workspace, folder)
    level = view.get("level") or agent.level or Level.ORDINARY
    if conversation is not None and not is_detached(agent, launch) and level is not agent.level:
        level_changed(broker, broker.agents.set_level(agent.id, level), agent.level is not None)
    if launch.sleep is Sleep.FALLING and "last_words" in before.view:  # a waker forgets them as its harness ends
        view = view | {"last_words": before.view["last_words"]}
    presence.take_view(broker, agent.id, view)
    reported(broker, agent.id, new)
    broker.agent_changed(agent.id)


def _follow_screen(broker: Broker, agent: Agent, launch: Launch, continues: str | None) -> None:
    if broker.config.agents.follow or not is_detached(agent, launch) or continues == agent.conversation:
        _bind(broker, agent, launch)
        return
    text = f"{agent.address} shows another conversation, so its mail waits. Run `ax rebind {agent.address}` to move it."
    broker.alert(Need.DETACHED, agent.id, text)
    order(broker, agent.id, Command.TELL, lambda result: None, text)  # the alert has said it too


def _bind(broker: Broker, agent: Agent, launch: Launch) -> None:
    # An empty id is a conversation that does not exist yet. The first one to appear takes the name.
    if agent.conversation not in (None, launch.showing):
        broker.agents.set_needs_briefing(agent.id, True)
        rebound(broker, agent.id)
    folders.move(broker, agent, launch.workspace)
    agent = broker.agents.bind(agent.id, launch.showing or None)
    if lease := presence_of(broker, agent.id).lease:
        broker.push(lease, Bound(push="bound", conversation=agent.conversation))
    broker.agent_changed(agent.id)


@answers(Rebind)
def rebind(broker: Broker, caller: Caller, call: Rebind) -> Rebound:
    agent = find_enrolled(broker, caller, call.name)
    if agent.id != caller.agent and not caller.kind.acts_for_person:
        raise person_only()
    if not (launch := broker.agents.launch(agent.id)) or not presence.is_running(broker, agent.id):
        fresh = f"ax {agent.harness} -name {agent.address} --new"
        raise AxError("offline", f"{agent.address} is offline. For a fresh conversation, run `{fresh}`.")
    if moved := is_detached(agent, launch):
        _bind(broker, agent, launch)
    return Rebound(name=agent.address.seen_from(caller.team), moved=moved)


# Commands. Each gets exactly one result, even if the waker goes or never answers.


class _Given(NamedTuple):
    lease: Connection
    until: float
    then: Callable[[Result], object]


_GIVEN = Remembered[int, _Given]()
_order_ids = itertools.count(1)


def order(
    broker: Broker, agent_id: int, command: Command, then: Callable[[Result], object], text: str = "", dialog: str = ""
) -> None:
    if not (lease := presence_of(broker, agent_id).lease):
        then(Result.FAILED)
    elif not dialog and command not in presence_of(broker, agent_id).commands:
        then(Result.UNSUPPORTED)
    else:
        _GIVEN.of(broker)[order_id := next(_order_ids)] = _Given(lease, broker.now() + _ORDER_SECONDS, then)
        broker.push(lease, Order(push="command", id=order_id, command=command, text=text, dialog=dialog))


@answers(Done)
def finish_order(broker: Broker, caller: Caller, call: Done) -> None:
    holder(broker, caller, call.epoch)
    if (given := _GIVEN.of(broker).get(call.id)) and given.lease is caller.connection:
        _GIVEN.of(broker).discard(call.id)
        given.then(call.result)


def has_orders(broker: Broker) -> bool:
    return bool(_GIVEN.of(broker))


@tick.listen
def _fail_unanswered(broker: Broker) -> None:
    for order_id, given in list(_GIVEN.of(broker).items()):
        if not given.lease.is_open or given.until <= broker.now():
            _GIVEN.of(broker).discard(order_id)
            given.then(Result.FAILED)


@clock_set_back.listen
def _move_orders_back(broker: Broker, seconds: float) -> None:
    for order_id, given in list(_GIVEN.of(broker).items()):
        _GIVEN.of(broker)[order_id] = given._replace(until=given.until - seconds)


hung_up.listen(lambda broker, caller: _fail_unanswered(broker))


# Launches that have no waker: end one whose harness has gone, and otherwise start its waker again.


def unattended(broker: Broker) -> list[int]:
    """The agents whose end no closed connection would announce, but for those that have a keeper."""
    kept = {launch.agent for launch in broker.agents.headless_launches()}
    return [one for one in broker.agents.launched_ids() if one not in kept and not _is_attended(broker, one)]


def _is_attended(broker: Broker, agent_id: int) -> bool:
    if broker.agents[agent_id].kind.is_woken:
        return presence_of(broker, agent_id).lease is not None
    return any(connection.is_open for connection in presence_of(broker, agent_id).connections)


def supervise(broker: Broker, agent_id: int) -> None:
    if not (launch := broker.agents.launch(agent_id)):
        return
    ticks = presence.miss_tick(broker, agent_id)
    # A waker removes its launch's folder once it has ended the backend.
    needs_waker = launch.waker is not None and broker.home.launch_folder(launch.id).exists()
    if presence.has_ended(broker, launch) and (not needs_waker or ticks > _LAST_REVIVAL_TICKS):
        launches.end(broker, launch)
        return
    if ticks == _GRACE_TICKS:
        presence.lose_lease(broker, agent_id)
    # A look that starts nothing is cheap, so what was in the way is looked at again at each tick.
    last = presence_of(broker, agent_id).revival
    is_due = ticks in _REVIVAL_TICKS or ticks % _LAST_REVIVAL_TICKS == 0 or (last and last.why is Why.WAKER_UNSTARTABLE)
    if not (launch.waker and is_due and launch.version == VERSION):
        return
    if (revival := _revive(broker, launch, json.loads(launch.waker))) != last:
        presence.note_revival(broker, agent_id, revival)
        broker.agent_changed(agent_id)
        if revival.why is Why.WAKER_UNSTARTABLE:
            log(text := word_reasons(revival))
            broker.alert(Need.PROBLEM, agent_id, text)


def _revive(broker: Broker, launch: Launch, command: list[str]) -> Reason:
    name, folder = broker.name_of(launch.agent), broker.home.launch_folder(launch.id)
    if not folder.exists():
        return Reason(Why.WAKER_UNSTARTABLE, name, detail=f"{folder} is gone. Exit the agent, and launch it again.")
    try:
        lock = try_lock(broker.home.waker_lock(name))
    except (AxError, OSError) as error:
        return Reason(Why.WAKER_UNSTARTABLE, name, detail=str(error))
    if lock is None:  # a waker that is slow or stopped still holds its lock, and must have no successor
        return Reason(Why.WAKER_SILENT, name, detail=str(folder / "waker.log"))
    os.close(lock)
    broker.start_process(command)
    return Reason(Why.WAKER_RESTARTING, name, detail=f"{folder / 'waker.log'} and {broker.home.log}")
