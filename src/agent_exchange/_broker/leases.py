"""The broker's side of a waker: its lease, its reports and its receipts, and the binding that they concern."""

from agent_exchange._protocol import requests
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.rules import RECEIPT_EVENTS, Event
from agent_exchange._protocol.states import IN_FLIGHT, Outcome, State

from .context import Context, Frame, Peer
from .delivery import Delivery
from .presence import Presence, Presences, is_detached
from .reading import Reading
from .roster import Roster
from .rows import Agent, Launch


class Leases:
    def __init__(
        self, context: Context, presences: Presences, roster: Roster, delivery: Delivery, reading: Reading
    ) -> None:
        self._context = context
        self._agents = context.store.agents
        self._messages = context.store.messages
        self._presences = presences
        self._roster = roster
        self._delivery = delivery
        self._reading = reading

    def grant(self, peer: Peer, request: requests.Lease) -> Frame:
        agent = self._agents.get(self._roster.current_launch(peer).agent)
        agent.epoch += 1
        self._agents.save(agent)
        unsettled = [
            {**self._reading.wake(message), "status": message.status}
            for message in self._messages.waiting(agent.id, IN_FLIGHT)
            if not message.cancelled
        ]
        presence = self._presences[agent.id]
        presence.lease, presence.takes_offers = peer, False
        self._context.agent_changed(agent.id)
        return {"epoch": agent.epoch, "conversation": agent.conversation, "unsettled": unsettled}

    def _holder(self, peer: Peer, epoch: int) -> tuple[Agent, Presence]:
        agent, presence = self._agents.get(peer.agent), self._presences[peer.agent]
        if presence.lease is not peer or epoch != agent.epoch:
            raise AxError("stale_lease", f"lease {epoch} of {agent.name} has been replaced.")
        return agent, presence

    def report(self, peer: Peer, request: requests.Report) -> None:
        agent, presence = self._holder(peer, request.epoch)
        launch = self._roster.current_launch(peer)
        view = request.view
        if request.process and request.process != launch.process:
            launch.pid, launch.process_started = request.process
            self._agents.save_launch(launch)
        if view.conversation is not None and view.conversation != launch.showing:
            launch.showing = view.conversation
            self._agents.save_launch(launch)
            self._follow_screen(peer, agent, launch)
        if view.problem and view.problem != presence.view.problem:
            self._context.alert("problem", agent.id, f"{agent.name} cannot be woken: {view.problem}")
        if view.state is State.IDLE and presence.view.state is not State.IDLE:
            presence.rested_at = self._context.now()
        presence.view, presence.takes_offers, presence.missed_ticks = view, True, 0
        self._context.agent_changed(agent.id)

    def _follow_screen(self, peer: Peer, agent: Agent, launch: Launch) -> None:
        if self._context.config.agents.follow or not is_detached(agent, launch):
            self._bind(agent, launch)
        else:
            text = (
                f"{agent.name} shows another conversation, so its mail waits. Run `ax rebind {agent.name}` to move it."
            )
            self._context.alert("detached", agent.id, text)
            self._context.send(peer, {"push": "detached", "text": text})

    def _bind(self, agent: Agent, launch: Launch) -> None:
        # An empty id is a conversation that does not exist yet. The first one to appear takes the name.
        agent.conversation, agent.workspace = launch.showing or None, launch.workspace
        self._agents.save(agent)
        if lease := self._presences[agent.id].lease:
            self._context.send(lease, {"push": "bound", "conversation": agent.conversation})
        self._context.agent_changed(agent.id)

    def rebind(self, peer: Peer, request: requests.Rebind) -> Frame:
        agent = self._roster.find_enrolled(request.name)
        launch = self._agents.launch(agent.id)
        if not launch or not self._presences.is_live(launch):
            fresh = f"ax {agent.harness} -name {agent.name} --new"
            raise AxError("offline", f"{agent.name} is offline. For a fresh conversation, run `{fresh}`.")
        if moved := is_detached(agent, launch):
            self._bind(agent, launch)
        return {"name": agent.name, "moved": moved}

    def receipt(self, peer: Peer, request: requests.Receipt) -> None:
        agent, presence = self._holder(peer, request.epoch)
        message_id, _, number = request.attempt.partition(".")
        message, attempt = self._messages.get(message_id), int(number)
        if not message or message.recipient != agent.id or not 0 < attempt <= message.attempt:
            return  # retention may have taken it
        if request.outcome in (Outcome.DECLINED, Outcome.DIED):
            presence.takes_offers = False  # until the next report, or the same wake would fail in a loop
        for event in RECEIPT_EVENTS[request.outcome]:
            if self._messages.has_event(message, attempt, event):
                continue  # a waker repeats its receipts after each reconnection
            moved = attempt == message.attempt and self._delivery.advance(message, event)
            if not moved and event is not Event.UNCERTAIN:
                self._delivery.record(message, event, attempt)

    def release(self, peer: Peer) -> None:
        if not peer.launch:
            return
        presence = self._presences[peer.agent]
        launch = self._agents.launch(peer.agent)
        if launch and launch.id == peer.launch:
            presence.connections -= 1
            self._context.agent_changed(peer.agent)
        if presence.lease is peer:
            self._delivery.lose_lease(peer.agent)
