"""The dialogs that agents show, and the person's answers. An answer names the very dialog that the person saw."""

from agent_exchange._protocol.addresses import Kind
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import AnswerDialog
from agent_exchange._protocol.results import Answered
from agent_exchange._protocol.sessions import Command, Dialog, Result

from ..core import Broker, Caller, Deferred, answers
from .presence import presence_of
from .wakers import order

_CLOSED = "that dialog is no longer open, so your answer was not used. `ax status` shows those that are."


def dialog_of(broker: Broker, agent_id: int) -> Dialog | None:
    presence = presence_of(broker, agent_id)
    return presence.view.get("dialog") if presence.lease else None


@answers(AnswerDialog)
def answer(broker: Broker, caller: Caller, call: AnswerDialog) -> Deferred:
    if caller.kind is not Kind.PERSON:
        raise AxError("person_only", "only the person can answer a dialog, under no other name.")
    if call.denial is not None and not call.denial.strip():
        raise AxError("bad_text", "a denial needs a reason, which the agent reads. Nothing was answered.")
    for agent_id in broker.agents.launched_ids():
        if (dialog := dialog_of(broker, agent_id)) and dialog["id"] == call.dialog:
            _pass_on(broker, caller, call, agent_id, dialog)
            return Deferred()
    raise AxError("dialog_closed", _CLOSED)


def _pass_on(broker: Broker, caller: Caller, call: AnswerDialog, agent_id: int, dialog: Dialog) -> None:
    name = broker.name_of(agent_id, caller.team)
    at_its_terminal = f"Go to its terminal with `ax focus {name}`."
    if not dialog["answerable"]:
        raise AxError("unsupported", f"AX cannot answer this dialog of {name}'s. {at_its_terminal}")

    def finish(result: Result) -> None:
        if result is Result.DONE:
            broker.answer(caller.connection, Answered(name=name, dialog=call.dialog, approved=call.denial is None))
        elif result is Result.NEEDLESS:
            broker.refuse(caller.connection, AxError("dialog_closed", _CLOSED))
        else:
            text = f"{name}'s harness did not confirm your answer. {at_its_terminal}"
            broker.refuse(caller.connection, AxError("unconfirmed", text))

    command = Command.APPROVE if call.denial is None else Command.DENY
    order(broker, agent_id, command, finish, call.denial or "", call.dialog)
