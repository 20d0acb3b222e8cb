"""The person's say over links: making and ending them, what they share, and what happens to a machine's mail."""

import json
from contextlib import suppress

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol.addresses import EVERYONE, USER, Address, check_name
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.links import HUB, LinkInfo, Route, Unlinked
from agent_exchange._protocol.messages import Event, Hold
from agent_exchange._protocol.operations import Link, Unlink
from agent_exchange._protocol.reasons import word_reasons
from agent_exchange._protocol.states import Policy, Status

from .. import agents, mail, requests
from ..core import Broker, Caller, answers
from . import contacts, incoming, outgoing, rosters
from .addressing import shared_with


@answers(Link)
def link(broker: Broker, caller: Caller, call: Link) -> None:
    name = HUB if call.name == HUB else check_name(call.name)
    if not (machine := broker.machines.get(name)) and not call.route:
        raise _not_linked(name)
    if call.route is Route.MEMBER:
        raise UsageError("only a hub says which machines are on it. Use `ax link --hub`.")
    if call.route and (call.route is Route.HUB) != (name == HUB):
        raise AxError("bad_request", "the hub has a route of its own, which no machine can take.")
    if call.mailbox:
        _check_identity(broker, name, machine, call.mailbox)
    if call.share is not None and machine and machine.route is Route.MEMBER and not call.route:
        raise UsageError(
            f"{name} is on the hub, which shares the same with all. Use `ax link --hub --share ADDRESSES`."
        )
    # The side that dials has a shell on the other already. What it offers in return, it has to say.
    is_first_dial = call.route is Route.DIALLED and (not machine or machine.route is Route.MEMBER)
    share = USER if call.share is None and is_first_dial else call.share
    shared = _shared(broker, caller, share or "")
    if call.only_check:
        return
    if call.route:
        if machine and machine.route is Route.MEMBER:
            contacts.lose(broker, machine)
        machine = machine or broker.machines.add(Machine(name, call.route))
        broker.machines.set_route(name, call.route, json.dumps(call.dialling or {}))
        contacts.drop(broker, name, trouble="")
    if call.mailbox:
        broker.machines.identify(name, call.mailbox)
    if share is not None:
        broker.machines.share(name, shared)
    if call.route in (Route.DIALLED, Route.HUB):
        contacts.start_gateway(broker, call.name)
    broker.out.agents_changed = True
    rosters.refresh(broker)


def _not_linked(name: str) -> AxError:
    return AxError("unknown_machine", f"{name} is not linked. See `ax links`.")


def _check_identity(broker: Broker, name: str, known: Machine | None, mailbox: str) -> None:
    if mailbox == broker.machines.identity():
        text = "that leads back to this machine's own mailbox, or to a copy of it. Link to another machine."
        raise AxError("self_link", text)
    if known and known.mailbox not in (None, mailbox):
        raise AxError(
            "other_mailbox",
            f"the name {name} now leads to another mailbox than before. If that machine was set up afresh, "
            f"run `ax unlink {name}`, and link again. If it is a different machine, give it another name.",
        )
    # Two names for one mailbox would mix up the numbers of its envelopes.
    for twin in (one.name for one in broker.machines.all() if one.mailbox == mailbox):
        if twin.lower() != name.lower():
            raise AxError("linked_already", f"that machine is linked as {twin}. Use that name, or `ax unlink {twin}`.")


def _shared(broker: Broker, caller: Caller, typed: str) -> str | None:
    """A name that nobody has yet is kept as it is, as its agent may be launched later."""
    addresses = []
    for part in filter(None, (part.strip() for part in typed.split(","))):
        if (address := Address.parse(part)).machine:
            raise UsageError(f"{address} is on another machine, and nothing is relayed. Share only agents of this one.")
        if address.name.lower() == EVERYONE and not address.team:
            return None
        with suppress(AxError):
            address = agents.find(broker, caller, part).address
        addresses.append(str(address))
    return json.dumps(addresses)


@answers(Unlink)
def unlink(broker: Broker, caller: Caller, call: Unlink) -> Unlinked:
    if not (machine := broker.machines.get(call.name)):
        raise _not_linked(call.name)
    gone = contacts.machines_of(broker, HUB) if machine.route is Route.HUB else [machine]
    if machine.route is not Route.MEMBER:
        contacts.drop(broker, machine.name)
    failed = sum(forget(broker, one) for one in gone)
    broker.machines.delete(machine.name)
    if machine.route in (Route.DIALLED, Route.ACCEPTED) and contacts.is_up(broker, HUB):
        contacts.drop(broker, HUB)  # it may be on the hub too, which names its machines to each new connection
    return Unlinked(machines=[one.name for one in gone], failed=failed)


def forget(broker: Broker, machine: Machine) -> int:
    """Mail that it has sent is still delivered, unless it is on hold. Returns how much for it has failed."""
    failed = outgoing.end_all(broker, machine)
    for message in broker.messages.unfinished_with(machine.name, "sender"):
        if message.delivery.hold is Hold.MACHINE:
            mail.advance(broker, message, Event.REFUSED)
        elif message.is_open:
            requests.stop_waiting(broker, message)
    contacts.forget(broker, machine)
    for agent in broker.agents.enrolled(machine.name):  # they stay in the history
        broker.agents.forget(agent.id)
    broker.machines.delete(machine.name)
    return failed


def set_policy(broker: Broker, name: str, policy: Policy) -> str | None:
    if not broker.machines.get(name):
        return None
    machine = broker.machines.set_policy(name, policy)
    for message in broker.messages.unfinished_with(name, "sender"):
        if message.status is Status.QUEUED:
            incoming.apply_policy(broker, machine, message)
    broker.out.agents_changed = True
    return machine.name


def describe(broker: Broker, *, detail: bool) -> list[LinkInfo]:
    """The hub has a line of its own only until it knows another machine."""
    machines = broker.machines.all()
    if any(machine.route is Route.MEMBER for machine in machines):
        machines = [machine for machine in machines if machine.route is not Route.HUB]
    return [_describe(broker, machine, detail=detail) for machine in machines]


def _describe(broker: Broker, machine: Machine, *, detail: bool) -> LinkInfo:
    is_up = contacts.is_up(broker, contacts.link_of(machine))
    if machine.route is Route.HUB:
        reason = "" if is_up else contacts.trouble(broker, machine)
    else:
        reason = "" if contacts.live_roster(broker, machine) else word_reasons(contacts.absence(broker, machine))
    info = LinkInfo(machine=machine.name, connected=not reason, waiting=broker.machines.count_mail(machine.name))
    if reason:
        info["reason"] = reason
    if detail:
        cannot_dial = machine.route is not Route.ACCEPTED and not is_up
        info |= {"route": machine.route, "cannot_dial": cannot_dial, "policy": machine.policy}
        if (shared := shared_with(broker, machine)) is not None:
            info["shared"] = shared
        if refused := contacts.contact(broker, machine).refused:
            info["refused"] = refused
    return info
