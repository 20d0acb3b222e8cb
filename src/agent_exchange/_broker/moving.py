"""A name moves to another folder. If that is another project, the mail that was meant for the old one stays back."""

import os

from agent_exchange._mailbox.rows import Agent
from agent_exchange._protocol import requests
from agent_exchange._protocol.lifecycle import Event
from agent_exchange._protocol.reasons import News
from agent_exchange._protocol.states import UNSEEN
from agent_exchange._system.checkout import is_same_project

from .context import Context, Need
from .delivery import Delivery


class Moving:
    def __init__(self, context: Context, delivery: Delivery) -> None:
        self._context = context
        self._messages = context.mailbox.messages
        self._delivery = delivery

    def follow_rename(self, agent: Agent, request: requests.Enroll) -> Agent:
        """A folder that was renamed is still the same project, so the name's mail comes along."""
        if agent.workspace == request.workspace or not is_renamed(agent.workspace, request):
            return agent
        is_fresh = request.new or agent.conversation is None
        if not is_fresh and not (request.resumes_elsewhere and request.harness == agent.harness):
            return agent
        # The conversation counts as being in its old folder until the harness reports the new one.
        folder = "" if is_fresh else agent.folder
        return self._context.mailbox.agents.update(agent.id, workspace=request.workspace, working_folder=folder)

    def move(self, agent: Agent, workspace: str) -> str:
        """Returns what the person is told, if any mail is held."""
        if workspace in (agent.workspace, agent.folder):
            return ""
        self._context.mailbox.agents.update(agent.id, workspace=workspace, working_folder="")
        if not agent.workspace or is_same_project(agent.workspace, workspace):
            return ""
        self._context.mailbox.agents.update(agent.id, moved_at=self._context.now())
        for message in self._messages.awaited_by(agent.id):
            self._delivery.stop_waiting(message)
        for message in self._messages.in_hand(agent.id):
            if message.is_read:  # or the new conversation would be reminded of it
                self._delivery.advance(self._delivery.set_back(message, Event.MOVED) or message, Event.FINISHED)
        waiting = self._messages.waiting(agent.id, UNSEEN)
        for message in waiting:
            if (held := self._delivery.advance(message, Event.MOVED)) and held.is_open and not held.awaited:
                self._delivery.notify_sender(held, News.DELAYED)
        if not waiting:
            return ""
        text = (
            f"{agent.address} was in {agent.workspace}, so its earlier mail is held (messages: {len(waiting)}). "
            f"`ax log --agent {agent.address} --state queued` shows it, and `ax resolve ID retry` delivers one here."
        )
        self._context.alert(Need.HELD, agent.id, text, waiting[0].id)
        return text


def is_renamed(old: str, request: requests.Enroll) -> bool:
    """Whether the launch's folder is the one that was at `old`, where there is now a link to it or nothing."""
    return leads_to(old, request.workspace) or (old in request.earlier_paths and not os.path.isdir(old))


def leads_to(path: str, folder: str) -> bool:
    return bool(path) and os.path.realpath(path) == folder
