"""The broker's side of a keeper: what it is told to do, its end, and the end of an agent that was only for a while."""

import json

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import person_only
from agent_exchange._protocol.operations import Dismiss, Keep
from agent_exchange._protocol.results import Keeping
from agent_exchange._protocol.states import UNFINISHED, Sleep
from agent_exchange._system.process import Condition, Process
from agent_exchange._system.release import VERSION

from .. import agents
from ..core import Broker, Caller, Parked, Remembered, answers, tick
from . import places

START_SECONDS = 90
# For what a killed keeper has left running to be ended.
_CLEARING_TICKS = 10
_NOBODY = "null"

# By launch, the ticks for which its harness has not been ready, and those for which its keeper has been gone.
_UNREADY = Remembered[str, int]()
_GONE = Remembered[str, int]()


@answers(Keep)
def keep(broker: Broker, caller: Caller, call: Keep) -> Keeping | Parked:
    agent, launch = broker.agents[caller.agent], agents.current_launch(broker, caller)
    if not launch.sleep or _is_dismissed(broker, agent):
        return Keeping(step="leave")
    if _UNREADY.of(broker).get(launch.id, 0) > START_SECONDS:
        problem = agents.presence_of(broker, agent.id).view.get("problem", "")
        return Keeping(step="leave", failure=f"It was not ready after {START_SECONDS} s. {problem}".strip())
    if call.is_running and launch.sleep is Sleep.ASLEEP:  # this mailbox is new, or restored
        broker.agents.save_launch(replace(launch, sleep=Sleep.AWAKE))
    if call.is_running:
        return Keeping(step="sleep") if launch.sleep is Sleep.FALLING else Parked(frozenset({agent.id}))
    if launch.sleep is Sleep.FALLING:
        places.note_asleep(broker, launch)
        _UNREADY.of(broker).discard(launch.id)
    if launch.sleep is not Sleep.AWAKE:
        return Keeping(step="sleep")
    keeping = Keeping(step="run", conversation=agent.conversation)
    if agent.branch and agent.thread and agents.terms_of(broker, agent).get("fresh"):
        keeping |= {"branch": agent.branch, "thread": agent.thread}
        if settings := agents.work_settings(broker, agent):
            keeping["base"] = settings["base"]
    return keeping


@answers(Dismiss)
def dismiss(broker: Broker, caller: Caller, call: Dismiss) -> Parked | None:
    if not (agent := broker.agents.at(Address.parse(call.name))) or not agent.ends_with:
        return None
    if not caller.kind.acts_for_person and agent.started_by != caller.agent:
        raise person_only()
    if agent.ends_with != _NOBODY:
        broker.agents.set_headless(agent.id, True, _NOBODY)
        _see_off(broker, agent)
    return None if broker.agents[agent.id].forgotten else Parked(frozenset({agent.id}))


def _is_dismissed(broker: Broker, agent: Agent) -> bool:
    if agent.ends_with in (None, _NOBODY):
        return agent.ends_with == _NOBODY
    return broker.world.condition_of(Process(*json.loads(agent.ends_with or ""))) is Condition.ENDED


def _see_off(broker: Broker, agent: Agent) -> None:
    if launch := broker.agents.launch(agent.id):
        broker.out.dirty.add(agent.id)
        places.ring_bell(broker, launch)
    else:
        agents.free_name(broker, agent.id)


@agents.launch_ended.listen
def _forget_if_dismissed(broker: Broker, agent_id: int) -> None:
    if _is_dismissed(broker, broker.agents[agent_id]):
        agents.free_name(broker, agent_id)


@agents.ending.listen
def _stop_counting(broker: Broker, launch: Launch) -> None:
    _UNREADY.of(broker).discard(launch.id)
    _GONE.of(broker).discard(launch.id)


def _watched(broker: Broker) -> list[Launch]:
    """Nobody is waiting for any other, so it is not looked at."""
    return [
        launch
        for launch in broker.agents.headless_launches()
        if launch.sleep is not Sleep.ASLEEP or not launch.is_tried or _has_mail(broker, launch.agent)
    ]


def _has_mail(broker: Broker, agent_id: int) -> bool:
    return bool(broker.messages.oldest(agent_id, UNFINISHED) or any(broker.messages.each_owed_by(agent_id)))


def needs_ticks(broker: Broker) -> bool:
    return bool(broker.agents.transient() or _watched(broker))


@tick.listen
def _supervise(broker: Broker) -> None:
    for agent in broker.agents.transient():
        if (launch := broker.agents.launch(agent.id)) and agents.has_ended(broker, launch):
            _clear_up(broker, launch)
        elif _is_dismissed(broker, agent):
            _see_off(broker, agent)
    for launch in (watched := _watched(broker)):
        if agents.has_ended(broker, launch):
            _clear_up(broker, launch)
        elif launch.sleep is not Sleep.ASLEEP and launch.version == VERSION:
            _watch_start(broker, launch)
    if watched:
        places.assign(broker)


def _clear_up(broker: Broker, launch: Launch) -> None:
    """Its harness is ended before the name is free, or the two could be at work on one request."""
    _GONE.of(broker)[launch.id] = ticks = _GONE.of(broker).get(launch.id, 0) + 1
    if launch.sleep is Sleep.ASLEEP or ticks > _CLEARING_TICKS or not broker.home.launch_folder(launch.id).exists():
        agents.end(broker, launch)
    elif ticks == 1 and launch.waker:
        broker.start_process(json.loads(launch.waker))


def _watch_start(broker: Broker, launch: Launch) -> None:
    presence = agents.presence_of(broker, launch.agent)
    if launch.sleep is Sleep.AWAKE and agents.is_ready(broker.agents[launch.agent], presence):
        _UNREADY.of(broker).discard(launch.id)
        return
    _UNREADY.of(broker)[launch.id] = ticks = _UNREADY.of(broker).get(launch.id, 0) + 1
    if not presence.connections:  # a broker that was killed may not have rung
        places.ring_bell(broker, launch)
    if ticks > START_SECONDS:
        broker.out.dirty.add(launch.agent)
