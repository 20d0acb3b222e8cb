"""The person ends an agent's turn. Their text is on disk first, and nothing is offered until the turn has ended."""

from functools import partial
from typing import cast

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import Interrupted, Sent
from agent_exchange._protocol.sessions import Command, Result

from .access import Access
from .context import Caller, Context, Deferred
from .orders import Orders
from .presence import Presences
from .sending import Sending
from .wording import word_reasons


class Interrupting:
    def __init__(
        self, context: Context, presences: Presences, access: Access, sending: Sending, orders: Orders
    ) -> None:
        self._context = context
        self._presences = presences
        self._access = access
        self._sending = sending
        self._orders = orders

    def interrupt(self, caller: Caller, request: requests.Interrupt) -> Deferred:
        agent = self._access.directory.find_enrolled(caller, request.name)
        name, presence = str(agent.address), self._presences[agent.id]
        _, ready, obstacle = self._presences.availability(agent)
        instead = f"Nothing was sent. To reach it all the same, run `ax send {name} --urgent TEXT`."
        if not ready:
            raise AxError("not_ready", f"{word_reasons(obstacle)} {instead}")
        if Command.INTERRUPT not in (presence.commands or ()):
            raise AxError("unsupported", f"AX has no way to interrupt {name}, so do that in its terminal. {instead}")
        interrupted = Interrupted(name=name, result=Result.FAILED)
        if request.text is not None:
            mail = requests.Send(
                target=name, text=request.text, client_message_id=request.client_message_id, urgent=True
            )
            interrupted["message_id"] = cast(Sent, self._sending.send(caller, mail))["message_id"]
        self._presences.update(agent.id, being_interrupted=True)
        self._orders.give(agent.id, Command.INTERRUPT, partial(self._finish, caller, agent.id, interrupted))
        return Deferred()

    def _finish(self, caller: Caller, agent_id: int, interrupted: Interrupted, result: Result) -> None:
        self._presences.update(agent_id, being_interrupted=False)
        self._context.agent_changed(agent_id)
        self._context.answer(caller.connection, interrupted | {"result": result})
