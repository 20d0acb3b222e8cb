"""Who is calling, and whether they may make the call.

A process that descends from a harness is that harness's agent, whatever it says. An agent speaks only from its own
conversation.
"""

import hashlib
from contextlib import suppress
from typing import Any

from agent_exchange._mailbox.rows import PERSON_ID, Agent, Launch
from agent_exchange._protocol.addresses import SCRIPT_LABEL, USER, Address, Kind, check_name, check_new_address
from agent_exchange._protocol.errors import AxError, UsageError, person_only
from agent_exchange._protocol.operations import Hello, Operation, Who
from agent_exchange._protocol.reasons import word_reasons
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.process import Condition
from agent_exchange._system.release import VERSION

from ..core import NAMELESS, Broker, Caller, Connection
from . import presence

_STALE = "this credential is not that of a running launch. Start the agent again with `ax`."
_OTHER_VERSION = (
    f"the broker runs AX {VERSION}, and this process another version. Use the `ax` of {VERSION}, and restart a program "
    "or an agent that was running before the upgrade. To go back to an older AX, uninstall this one first."
)


def authenticate(broker: Broker, connection: Connection, hello: Hello) -> Caller:
    shown = broker.agents.launch_with(hashed(hello.token)) if hello.token else None
    above = _launch_above(broker, connection)
    if (launch := shown or above) and launch.version != VERSION:
        raise AxError("other_version", word_reasons(presence.other_version(broker.agents[launch.agent])))
    if hello.version != VERSION:
        raise AxError("other_version", _OTHER_VERSION)
    if hello.token and not shown:
        raise AxError("unauthorized", _STALE)
    if shown and above and above.agent not in (shown.agent, broker.agents[shown.agent].started_by):
        raise AxError(
            "unauthorized", f"this is {broker.name_of(above.agent)}'s shell, and that is another's credential."
        )
    if launch and hello.alias:
        raise UsageError("an agent's shell speaks as that agent, and cannot take another name.")
    if launch:
        if shown:
            presence.connect(broker, launch.agent, connection)
        agent = broker.agents[launch.agent]
        return Caller(connection, agent.id, agent.kind, agent.team, launch.id)
    if not hello.alias or hello.alias.lower() == USER:
        return Caller(connection, PERSON_ID, Kind.PERSON, hello.team)
    script = _script_named(broker, check_new_address(check_name(hello.alias)).name)
    return Caller(connection, script.id if script else NAMELESS, Kind.SCRIPT, hello.team, alias=hello.alias)


def _launch_above(broker: Broker, connection: Connection) -> Launch | None:
    """The nearest whose harness, or whose harness's backend, is among the caller's ancestors."""
    roots = {}
    for launch in broker.agents.harness_launches() if connection.lineage else ():
        roots[launch.pid] = launch.process, launch
        with suppress(AxError):  # its folder is yet to be made, or has just gone
            if launch.waker and (backend := LaunchFolder(broker.home.launch_folder(launch.id)).backend()):
                roots[backend.pid] = backend, launch
    above = (roots[pid] for pid in connection.lineage if pid in roots)
    return next((launch for root, launch in above if broker.world.condition_of(root) is not Condition.ENDED), None)


def _script_named(broker: Broker, alias: str) -> Agent | None:
    script = broker.agents.at(Address(alias))
    if script and script.kind is not Kind.SCRIPT:
        raise AxError("name_in_use", f'"{script.name}" is an agent, and nobody else can speak as it.')
    return script


def name_script(broker: Broker, caller: Caller, *, is_sending: bool) -> Caller:
    """A script's name is made with its first message, so that a command which fails leaves none."""
    if not (script := _script_named(broker, caller.alias)) and not is_sending:
        text = f'no script named "{caller.alias}" has sent anything. Give the name that the message was sent under.'
        raise AxError("unknown_agent", text)
    return caller._replace(agent=(script or broker.agents.add(Address(caller.alias), Kind.SCRIPT, SCRIPT_LABEL)).id)


def current_launch(broker: Broker, caller: Caller) -> Launch:
    launch = broker.agents.launch(caller.agent)
    if not launch or launch.id != caller.launch:
        raise AxError("unauthorized", _STALE)
    return launch


def check_allowed(broker: Broker, caller: Caller, call: Operation[Any]) -> None:
    if call.allowed is Who.PERSON and not caller.kind.acts_for_person:
        raise person_only()
    if call.allowed is Who.LAUNCH and caller.connection not in presence.presence_of(broker, caller.agent).connections:
        raise AxError("unauthorized", _STALE)
    if call.allowed is Who.SPEAKER:
        _check_speaker(broker, caller, call.conversation)


def _check_speaker(broker: Broker, caller: Caller, conversation: str | None) -> None:
    if (agent := broker.agents[caller.agent]).forgotten:
        raise AxError("unauthorized", f'the name "{agent.address}" has been forgotten.')
    if caller.kind.acts_for_person:
        return
    launch = current_launch(broker, caller)
    if agent.conversation not in (None, conversation) if conversation else presence.is_detached(agent, launch):
        raise AxError(
            "detached",
            f'the name "{agent.address}" belongs to another conversation. '
            f"The person can move it here with `ax rebind {agent.address}`.",
        )


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
