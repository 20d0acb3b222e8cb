"""The person's say over links: making and ending them, what they share, and what happens to a machine's mail."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING

from agent_exchange._mailbox.machines import Machine
from agent_exchange._protocol import crossing, lifecycle, requests
from agent_exchange._protocol.addresses import EVERYONE, Address, check_name
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.lifecycle import Event, Hold, Message
from agent_exchange._protocol.links import HUB, LinkInfo, Route, Unlinked
from agent_exchange._protocol.results import PolicySet
from agent_exchange._protocol.states import Policy, Status

from ..context import Caller, Context
from ..wording import word_reasons
from .contacts import Contacts
from .mirroring import Mirroring

if TYPE_CHECKING:
    from ..services import Services


class Linking:
    def __init__(self, context: Context, contacts: Contacts, mirroring: Mirroring, services: "Services") -> None:
        self._context = context
        self._contacts = contacts
        self._machines = contacts.machines
        self._mirroring = mirroring
        self._delivery = services.delivery
        self._directory = services.access.directory

    def link(self, caller: Caller, request: requests.Link) -> None:
        name = HUB if request.name == HUB else check_name(request.name)
        known, changes = self._machines.get(name), dict[str, object]()
        if not known and not request.route:
            raise AxError("unknown_machine", f"{name} is not linked. See `ax links`.")
        if request.mailbox:
            self._check_identity(name, known, request.mailbox)
            changes["mailbox"] = request.mailbox
        if request.share is not None:
            if known and known.route is Route.MEMBER and not request.route:
                raise UsageError(
                    f"{name} is on the hub, which shares the same with all. Use `ax link --hub --share ADDRESSES`."
                )
            changes["shared"] = self._shared(caller, request.share)
        if request.only_check:
            return
        machine = known or self._machines.add(Machine(name, Route(request.route or "")))
        if request.route:
            if machine.route is Route.MEMBER:
                self._contacts.lose(machine)
            changes |= {"route": Route(request.route), "dialling": json.dumps(request.dialling or {})}
        if changes:
            self._machines.update(name, **changes)
        if request.route:
            self._contacts.drop(name)
            self._contacts.update_gateway(name, trouble="", missed_ticks=0)
        self._context.out.agents_changed = True

    def _check_identity(self, name: str, known: Machine | None, mailbox: str) -> None:
        if mailbox == self._machines.identity():
            text = "that leads back to this machine's own mailbox, or to a copy of it. Link to another machine."
            raise AxError("self_link", text)
        if known and known.mailbox not in (None, mailbox):
            raise AxError(
                "other_mailbox",
                f"the name {name} now leads to another mailbox than before. If that machine was set up afresh, "
                f"run `ax unlink {name}`, and link again. If it is a different machine, give it another name.",
            )
        if twin := self._known_as(mailbox, besides=name):
            raise AxError("linked_already", f"that machine is linked as {twin}. Use that name, or `ax unlink {twin}`.")

    def _known_as(self, mailbox: str, besides: str) -> str | None:
        """Two names for one mailbox would mix up the numbers of its envelopes."""
        names = (machine.name for machine in self._machines.all() if machine.mailbox == mailbox)
        return next((name for name in names if name.lower() != besides.lower()), None)

    def _shared(self, caller: Caller, typed: str) -> str | None:
        """A name that nobody has yet is kept as it is, as its agent may be launched later."""
        addresses = []
        for part in filter(None, (part.strip() for part in typed.split(","))):
            if (address := Address.parse(part)).machine:
                raise UsageError(
                    f"{address} is on another machine, and nothing is relayed. Share only agents of this one."
                )
            if address.name.lower() == EVERYONE and not address.team:
                return None
            with suppress(AxError):
                address = self._directory.find(caller, part).address
            addresses.append(str(address))
        return json.dumps(addresses)

    def unlink(self, caller: Caller, request: requests.Unlink) -> Unlinked:
        if not (machine := self._machines.get(request.name)):
            raise AxError("unknown_machine", f"{request.name} is not linked. See `ax links`.")
        gone = self._contacts.machines_of(HUB) if machine.route is Route.HUB else [machine]
        if machine.route is not Route.MEMBER:
            self._contacts.drop(machine.name)
        failed = sum(map(self.forget, gone))
        self._machines.delete(machine.name)
        return Unlinked(machines=[one.name for one in gone], failed=failed)

    def forget(self, machine: Machine) -> int:
        """Mail that it has sent is still delivered, unless it is on hold. Returns how much for it has failed."""
        failed = self._mirroring.end_all(machine)
        for message in self._machines.unfinished_from(machine.name):
            if message.hold is Hold.MACHINE:
                self._delivery.advance(message, Event.REFUSED)
            elif message.is_open:
                self._delivery.stop_waiting(message)
        self._contacts.announce(machine)
        self._contacts.forget(machine.name)
        self._machines.delete(machine.name)
        return failed

    def set_policy(self, name: str, policy: Policy) -> PolicySet | None:
        """None if no machine has that name."""
        if not self._machines.get(name):
            return None
        machine = self._machines.update(name, policy=policy)
        for message in self._machines.unfinished_from(name):
            if message.status is not Status.QUEUED:
                continue
            if policy is Policy.REFUSE:
                self._delivery.advance(message, Event.REFUSED)
            elif policy is Policy.HOLD and message.hold is not Hold.GATHER:
                self._delivery.save(crossing.held(message, Hold.MACHINE))
            elif policy is Policy.ACCEPT and message.hold is Hold.MACHINE:
                self._delivery.save(lifecycle.without_hold(message))
        self._context.out.agents_changed = True
        return PolicySet(name=f"@{machine.name}", policy=policy)

    def policy_on(self, message: Message) -> Policy:
        machine = self._contacts.machine_of(self._context.mailbox.agents.get(message.sender))
        return machine.policy if machine else Policy.ACCEPT

    def hold_if_due(self, message: Message) -> Message:
        return crossing.held(message, Hold.MACHINE) if self.policy_on(message) is Policy.HOLD else message

    def check_member(self, machine: Machine, mailbox: str) -> None:
        """Its own side takes nothing from the hub under the name of a direct link."""
        direct = (one for one in self._machines.dialled_or_accepted() if one.mailbox == mailbox)
        if machine.route is Route.MEMBER and (twin := next(direct, None)):
            text = f"it is the machine that is linked as {twin.name}. Use that name, or end that link on both sides."
            raise AxError("linked_already", text)

    def describe(self, *, detail: bool = True) -> list[LinkInfo]:
        """The hub has a line of its own only until it knows another machine."""
        machines = self._machines.all()
        if any(machine.route is Route.MEMBER for machine in machines):
            machines = [machine for machine in machines if machine.route is not Route.HUB]
        return [self._describe(machine, detail=detail) for machine in machines]

    def _describe(self, machine: Machine, *, detail: bool) -> LinkInfo:
        if machine.route is Route.HUB:
            reason = "" if self._contacts.is_up(HUB) else self._contacts.trouble(machine)
        else:
            reason = word_reasons(self._contacts.absence(machine))
        info = LinkInfo(machine=machine.name, connected=not reason, waiting=self._machines.count_mail(machine.name))
        if reason:
            info["reason"] = reason
        if detail:
            cannot_dial = machine.route is not Route.ACCEPTED and not self._contacts.is_up(
                self._contacts.link_of(machine)
            )
            info |= {"route": machine.route, "cannot_dial": cannot_dial, "policy": machine.policy}
            if (shared := self._machines[self._contacts.link_of(machine)].shared) is not None:
                info["shared"] = json.loads(shared)
            if refused := self._contacts[machine.name].refused:
                info["refused"] = refused
        return info
