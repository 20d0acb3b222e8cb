"""Who is calling, and which mail they may name. An agent has only its own, from its own conversation."""

import hashlib

from agent_exchange._mailbox.rows import PERSON_ID, Agent, Launch
from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import SCRIPT_LABEL, USER, Address, Kind, check_name
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import Message

from .context import NAMELESS, Caller, Connection, Context
from .directory import Directory
from .presence import Presences, is_detached

_STALE = "this credential is not that of a running launch. Start the agent again with `ax`, or unset AX_LAUNCH."


class Access:
    def __init__(self, context: Context, presences: Presences) -> None:
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self.directory = Directory(context, presences)

    def authenticate(self, connection: Connection, hello: requests.Hello) -> Caller:
        if hello.token:
            if not (launch := self._agents.launch_with(hashed(hello.token))):
                raise AxError("unauthorized", _STALE)
            self._presences.update(launch.agent, connections=self._presences[launch.agent].connections | {connection})
            agent = self._agents.get(launch.agent)
            return Caller(connection, agent.id, agent.kind, agent.team, launch.id)
        if not hello.alias or hello.alias.lower() == USER:
            return Caller(connection, PERSON_ID, Kind.PERSON, hello.team)
        script = self._script_named(check_name(hello.alias))
        return Caller(connection, script.id if script else NAMELESS, Kind.SCRIPT, hello.team, alias=hello.alias)

    def _script_named(self, alias: str) -> Agent | None:
        script = self._agents.at(Address(alias))
        if script and script.kind is not Kind.SCRIPT:
            raise AxError("name_in_use", f'"{script.name}" is an agent, and nobody else can speak as it.')
        return script

    def name_script(self, caller: Caller, *, is_sending: bool) -> Caller:
        """A script's name is made with its first message, so that a command which fails leaves none."""
        if not (script := self._script_named(caller.alias)) and not is_sending:
            text = f'no script named "{caller.alias}" has sent anything. Give the name that the message was sent under.'
            raise AxError("unknown_agent", text)
        return caller._replace(agent=(script or self._agents.add(Address(caller.alias), Kind.SCRIPT, SCRIPT_LABEL)).id)

    def current_launch(self, caller: Caller) -> Launch:
        launch = self._agents.launch(caller.agent)
        if not launch or launch.id != caller.launch:
            raise AxError("unauthorized", _STALE)
        return launch

    def check_speaker(self, caller: Caller, conversation: str | None) -> None:
        agent = self._agents.get(caller.agent)
        if agent.forgotten:
            raise AxError("unauthorized", f'the name "{agent.address}" has been forgotten.')
        if caller.kind.acts_for_person:
            return
        launch = self.current_launch(caller)
        if agent.conversation not in (None, conversation) if conversation else is_detached(agent, launch):
            raise AxError(
                "detached",
                f'the name "{agent.address}" belongs to another conversation. '
                f"The person can move it here with `ax rebind {agent.address}`.",
            )

    def own_message(self, caller: Caller, message_id: str) -> Message:
        message = self._messages.get(message_id)
        if (
            message
            and caller.agent == message.forwarded_from
            and caller.agent not in (message.sender, message.recipient)
        ):
            raise AxError("forwarded", f"the person has handed {message.id} to another agent. Do not act on it.")
        # One error for both cases, so that an id's existence does not leak.
        if not message or caller.agent not in (message.sender, message.recipient):
            raise AxError("unknown_message", f"you have sent or received no message with the id {message_id!r}.")
        return message

    def visible_message(self, caller: Caller, message_id: str) -> Message:
        """The person may look at any message."""
        if not caller.kind.acts_for_person:
            return self.own_message(caller, message_id)
        if not (message := self._messages.get(message_id)):
            raise AxError("unknown_message", f"no message has the id {message_id!r}. See `ax log`.")
        return message


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
