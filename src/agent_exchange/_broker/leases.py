"""The broker's side of a waker. Only the newest lease may report or bring a receipt, and a repeat changes nothing."""

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch
from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.lifecycle import RECEIPT_EVENTS, Event, Message
from agent_exchange._protocol.pushes import Bound, Detached
from agent_exchange._protocol.reasons import News, Notice
from agent_exchange._protocol.results import Grant, OpenWake, Rebound
from agent_exchange._protocol.sessions import Command
from agent_exchange._protocol.states import IN_FLIGHT, OPEN, Outcome, State

from .access import Access
from .context import Caller, Context, Need
from .delivery import Delivery
from .moving import Moving
from .offering import Offering
from .orders import Orders
from .presence import Presences, is_detached
from .shared_files import SharedFiles
from .turns import Turns

# A waker of AX 0.1 sends a receipt for each, and hangs up on itself once 32 are unanswered.
_MOST_WAKES_FOR_OLD_WAKER = 24


class Leases:
    def __init__(
        self,
        context: Context,
        presences: Presences,
        access: Access,
        delivery: Delivery,
        offering: Offering,
        orders: Orders,
        turns: Turns,
        moving: Moving,
        files: SharedFiles,
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._messages = context.mailbox.messages
        self._presences = presences
        self._access = access
        self._delivery = delivery
        self._offering = offering
        self._orders = orders
        self._turns = turns
        self._moving = moving
        self._files = files

    def grant(self, caller: Caller, request: requests.Lease) -> Grant:
        agent = self._agents.get(self._access.current_launch(caller).agent)
        agent = self._agents.update(agent.id, epoch=agent.epoch + 1)
        commands = None if request.commands is None else frozenset(request.commands)
        self._presences.update(agent.id, holder=caller.connection, commands=commands, takes_offers=False, revival=None)
        # Until this waker says so itself.
        self._presences.update(agent.id, view=replace(self._presences[agent.id].view, takes_warnings=False))
        self._context.agent_changed(agent.id)
        unsettled = [message for message in self._messages.waiting(agent.id, IN_FLIGHT) if not message.wake_cancelled]
        if commands is None:
            newest = unsettled[-_MOST_WAKES_FOR_OLD_WAKER:]
            unsettled = [message for message in unsettled if message.status in OPEN or message in newest]
        wakes = list(map(_open_wake, unsettled))
        return Grant(epoch=agent.epoch, conversation=agent.conversation, unsettled=wakes, takes_edits=True)

    def _holder(self, caller: Caller, epoch: int) -> Agent:
        agent = self._agents.get(caller.agent)
        if self._presences[agent.id].lease is not caller.connection or epoch != agent.epoch:
            raise AxError("stale_lease", f"lease {epoch} of {agent.address} has been replaced.")
        return agent

    def report(self, caller: Caller, request: requests.Report) -> None:
        agent, launch = self._holder(caller, request.epoch), self._access.current_launch(caller)
        before, view = self._presences[agent.id].view, request.view
        if request.process and request.process != launch.process:
            pid, started = request.process
            launch = self._agents.save_launch(replace(launch, pid=pid, process_started=started))
        if view.conversation is not None and view.conversation != launch.showing:
            self._follow_screen(agent, self._agents.save_launch(replace(launch, showing=view.conversation)))
        if view.problem and view.problem != before.problem:
            self._context.alert(Need.PROBLEM, agent.id, f"{agent.address} cannot be woken: {view.problem}")
        if view.state is State.WAITING and before.state is not State.WAITING:
            self._context.alert(Need.WAITING, agent.id, f"{agent.address} waits for you to answer a dialog.")
        if (view.state, view.conversation) != (before.state, before.conversation):
            self._presences.update(agent.id, state_since=self._context.now())
        if view.folder not in ("", agent.folder) and view.conversation == self._agents.get(agent.id).conversation:
            self._agents.update(agent.id, working_folder=view.folder)
        self._presences.update(agent.id, view=view, takes_offers=True, missed_ticks=0)
        if request.sees_turns and not agent.sees_turns:
            self._agents.update(agent.id, sees_turns=True)
        self._files.checkouts.locate(agent.id)
        self._turns.take(agent.id, request.milestones)
        self._context.agent_changed(agent.id)

    def _follow_screen(self, agent: Agent, launch: Launch) -> None:
        if self._context.config.agents.follow or not is_detached(agent, launch):
            self._bind(agent, launch)
            return
        name, presence = agent.address, self._presences[agent.id]
        text = f"{name} shows another conversation, so its mail waits. Run `ax rebind {name}` to move it."
        self._context.alert(Need.DETACHED, agent.id, text)
        if presence.lease and presence.commands is None:
            self._context.push(presence.lease, Detached(push="detached", text=text))
        else:
            self._orders.give(agent.id, Command.TELL, lambda result: None, text)  # the alert has said it too

    def _bind(self, agent: Agent, launch: Launch) -> None:
        # An empty id is a conversation that does not exist yet. The first one to appear takes the name.
        if agent.conversation not in (None, launch.showing):
            self._agents.update(agent.id, needs_briefing=True)
        self._moving.move(agent, launch.workspace)
        agent = self._agents.update(agent.id, conversation=launch.showing or None)
        if lease := self._presences[agent.id].lease:
            self._context.push(lease, Bound(push="bound", conversation=agent.conversation))
        self._context.agent_changed(agent.id)

    def rebind(self, caller: Caller, request: requests.Rebind) -> Rebound:
        agent = self._access.directory.find_enrolled(caller, request.name)
        launch = self._agents.launch(agent.id)
        if not launch or not self._presences.is_live(launch):
            fresh = f"ax {agent.harness} -name {agent.address} --new"
            raise AxError("offline", f"{agent.address} is offline. For a fresh conversation, run `{fresh}`.")
        if moved := is_detached(agent, launch):
            self._bind(agent, launch)
        return Rebound(name=agent.address.seen_from(caller.team), moved=moved)

    def receipt(self, caller: Caller, request: requests.Receipt) -> None:
        agent = self._holder(caller, request.epoch)
        message_id, _, number = request.attempt.partition(".")
        message, attempt = self._messages.get(message_id), int(number)
        if not message or not 0 < attempt <= message.attempt:
            return  # retention may have taken it
        if request.outcome is Outcome.DELIVERED and agent.id in (message.recipient, message.forwarded_from):
            message = self._stop_if_withdrawn(message, attempt, agent)
        if message.recipient != agent.id:
            return
        if request.outcome in (Outcome.DECLINED, Outcome.DIED):
            # Until the next report, or the same wake would fail in a loop.
            self._presences.update(agent.id, takes_offers=False)
        if request.outcome is Outcome.DELIVERED and request.attempt == self._presences[agent.id].briefing_attempt:
            self._agents.update(agent.id, needs_briefing=False)
        if request.outcome is Outcome.DELIVERED:
            self._files.warnings.letter_delivered(agent.id, request.attempt)
        for event in RECEIPT_EVENTS[request.outcome]:
            if self._messages.has_event(message, attempt, event):
                continue  # a waker repeats its receipts after each reconnection
            if attempt == message.attempt and (moved := self._delivery.advance(message, event)):
                message = moved
            elif event is not Event.UNCERTAIN:
                message = self._delivery.record_late(message, event, attempt)

    def _stop_if_withdrawn(self, message: Message, attempt: int, reader: Agent) -> Message:
        """Its text was on the way when it was cancelled or forwarded."""
        is_withdrawn = message.recipient != reader.id or self._messages.has_event(message, attempt, Event.CANCELLED)
        if not is_withdrawn or self._messages.has_event(message, attempt, Event.FETCHED):
            return message
        self._delivery.post_notice(reader.id, Notice(News.STOP, message.id, self._context.name_of(message.sender)))
        return self._delivery.record_late(message, Event.FETCHED, attempt)

    def done(self, caller: Caller, request: requests.Done) -> None:
        self._holder(caller, request.epoch)
        self._orders.finish(caller.connection, request.id, request.result)

    def edited(self, caller: Caller, request: requests.Edited) -> None:
        agent = self._holder(caller, request.epoch)
        self._files.collisions.record(agent.id, self._access.current_launch(caller).id, request.paths)

    def warned(self, caller: Caller, request: requests.Warned) -> None:
        self._files.warnings.settle(self._holder(caller, request.epoch).id, request)

    def hang_up(self, caller: Caller) -> None:
        presence = self._presences[caller.agent]
        if caller.connection in presence.connections:
            self._presences.update(caller.agent, connections=presence.connections - {caller.connection})
            self._context.agent_changed(caller.agent)
        if presence.holder is caller.connection:
            self._offering.lose_lease(caller.agent)
            self._orders.fail_unanswered()


def _open_wake(message: Message) -> OpenWake:
    conversation = message.conversation or ""
    return OpenWake(attempt=message.attempt_id, conversation=conversation, epoch=message.epoch, status=message.status)
