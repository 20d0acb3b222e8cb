"""The folder of a name, and of its conversation. A name can move to another project, and a folder can be renamed."""

import os
import shlex
from functools import partial

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Enroll
from agent_exchange._protocol.states import UNSEEN
from agent_exchange._system.checkout import Checkout, checkout_of, is_same_project

from ..core import Broker, Need, Signal

moved = Signal[Broker, int]()  # to another project, so the mail that was meant for the old one has to stay back


def move(broker: Broker, agent: Agent, workspace: str) -> str:
    """Returns what the person is told, if any mail is held."""
    if workspace in (agent.workspace, agent.folder):
        return ""
    broker.agents.place(agent.id, workspace)
    if not agent.workspace or broker.world.look_into(agent.workspace, partial(is_same_project, workspace), False):
        return ""
    broker.agents.change_project(agent.id, broker.now())
    moved(broker, agent.id)
    if not (waiting := broker.messages.waiting(agent.id, UNSEEN)):
        return ""
    text = (
        f"{agent.address} was in {agent.workspace}, so its earlier mail is held (messages: {len(waiting)}). "
        f"`ax log --agent {agent.address} --state queued` shows it, and `ax resolve ID retry` delivers one here."
    )
    broker.alert(Need.HELD, agent.id, text, waiting[0].id)
    return text


def follow_rename(broker: Broker, agent: Agent, call: Enroll) -> Agent:
    """A folder that was renamed is still the same project, so the name's mail comes along."""
    old = agent.workspace
    if old == call.workspace or not (
        _leads_to(broker, old, call.workspace) or (old in call.earlier_paths and _is_gone(broker, old))
    ):
        return agent
    is_fresh = call.new or agent.conversation is None
    if not is_fresh and not (call.resumes_elsewhere and call.harness == agent.harness):
        return agent
    # The conversation counts as being in its old folder until the harness reports the new one.
    return broker.agents.place(agent.id, call.workspace, "" if is_fresh else agent.folder)


def takes_conversation_along(broker: Broker, agent: Agent, call: Enroll) -> bool:
    is_elsewhere = call.resumes and agent.folder != call.workspace
    return is_elsewhere and (_is_gone(broker, agent.folder) or _leads_to(broker, agent.folder, call.workspace))


def check_same_conversation(broker: Broker, agent: Agent, call: Enroll) -> None:
    folders = (agent.workspace, agent.folder)
    is_linked = call.workspace not in folders and any(_leads_to(broker, folder, call.workspace) for folder in folders)
    is_here = call.workspace in folders or (is_linked and not call.needs_same_path)
    is_gone = not is_here and (is_linked or all(_is_gone(broker, folder) for folder in folders))
    if agent.harness != call.harness:
        code, fact = "other_harness", f"is a conversation of {agent.harness}"
    elif call.resumes and not is_here:
        code, fact = "other_workspace", f"has its conversation in {agent.workspace}"
        fact += ", which is gone" if is_gone else ""
    else:
        return
    # The person's shell may be elsewhere: a pane was opened for it, or an option chose the folder.
    to_folder = f"cd {shlex.quote(call.workspace)} && "
    if agent.kind.is_attached:
        fact, resume = "belongs to a program that AX did not launch", "To go on with it, start that program again."
    elif is_gone and call.needs_same_path:
        fact += f". {agent.harness} finds a conversation only at its own path, and not through a link"
        command = f"cd {shlex.quote(agent.workspace)} && ax {agent.harness} -name {agent.address}"
        resume = f"To resume it, move the folder back and run: {command}"
    elif is_gone:
        link = _link_command(broker, agent.workspace, call.workspace)
        resume = f"To resume it here:    {link} && {to_folder}{resume_command(broker, agent)}"
    else:
        resume = f"To resume it:         {resume_command(broker, agent)}"
    fresh = f"To start afresh here: {to_folder}ax {call.harness} -name {agent.address} --new"
    raise AxError(code, f'"{agent.address}" {fact}.\n  {resume}\n  {fresh}')


def resume_command(broker: Broker, agent: Agent) -> str:
    """If its folder is gone, this leads to the advice for that."""
    folder = next((one for one in (agent.workspace, agent.folder) if not _is_gone(broker, one)), None)
    return (f"cd {shlex.quote(folder)} && " if folder else "") + f"ax {agent.harness} -name {agent.address}"


def _link_command(broker: Broker, old: str, new: str) -> str:
    link = shlex.join(["ln", "-sfn" if broker.world.look_into(old, os.path.islink, False) else "-s", new, old])
    return f"mkdir -p {shlex.quote(above)} && {link}" if _is_gone(broker, above := os.path.dirname(old)) else link


def _is_gone(broker: Broker, folder: str) -> bool:
    return not broker.world.look_into(folder, os.path.isdir, True)


def _leads_to(broker: Broker, path: str, folder: str) -> bool:
    return bool(path) and broker.world.look_into(path, os.path.realpath, path) == folder


def checkout_at(broker: Broker, folder: str) -> Checkout | None:
    return broker.world.look_into(folder, checkout_of, None) if folder else None
