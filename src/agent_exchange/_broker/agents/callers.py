"""Who is calling, and whether they may make the call. An agent speaks only from its own conversation."""

import hashlib
from typing import Any

from agent_exchange._mailbox.rows import PERSON_ID, Agent, Launch
from agent_exchange._protocol.addresses import SCRIPT_LABEL, USER, Address, Kind, check_name
from agent_exchange._protocol.errors import AxError, person_only
from agent_exchange._protocol.operations import Hello, Operation, Who
from agent_exchange._protocol.reasons import word_reasons
from agent_exchange._system.release import VERSION

from ..core import NAMELESS, Broker, Caller, Connection
from . import presence

_STALE = "this credential is not that of a running launch. Start the agent again with `ax`, or unset AX_LAUNCH."
_OTHER_VERSION = (
    f"the broker runs AX {VERSION}, and this process another version. Use the `ax` of {VERSION}, and restart a program "
    "or an agent that was running before the upgrade. To go back to an older AX, uninstall this one first."
)


def authenticate(broker: Broker, connection: Connection, hello: Hello) -> Caller:
    launch = broker.agents.launch_with(hashed(hello.token)) if hello.token else None
    if launch and launch.version != VERSION:
        raise AxError("other_version", word_reasons(presence.other_version(broker.agents[launch.agent])))
    if hello.version != VERSION:
        raise AxError("other_version", _OTHER_VERSION)
    if launch:
        presence.connect(broker, launch.agent, connection)
        agent = broker.agents[launch.agent]
        return Caller(connection, agent.id, agent.kind, agent.team, launch.id)
    if hello.token:
        raise AxError("unauthorized", _STALE)
    if not hello.alias or hello.alias.lower() == USER:
        return Caller(connection, PERSON_ID, Kind.PERSON, hello.team)
    script = _script_named(broker, check_name(hello.alias))
    return Caller(connection, script.id if script else NAMELESS, Kind.SCRIPT, hello.team, alias=hello.alias)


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
    if call.allowed is Who.LAUNCH:
        current_launch(broker, caller)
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
