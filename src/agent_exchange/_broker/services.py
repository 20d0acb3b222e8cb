"""The parts of the exchange, put together, and which of them answers each request for whom."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from agent_exchange._protocol import requests

from .access import Access
from .context import Caller, Context
from .delivery import Delivery
from .diagnosis import Diagnosis
from .fetching import Fetching
from .gathering import Gathering
from .interrupting import Interrupting
from .launches import Launches
from .leases import Leases
from .listing import Listing
from .moving import Moving
from .offering import Offering
from .orders import Orders
from .outstanding import Outstanding
from .presence import Presences
from .presenting import Presenter
from .reminding import Reminding
from .reserving import Reserving
from .resolving import Resolving
from .roster import Roster
from .sending import Sending
from .shared_files import SharedFiles
from .supervision import Supervision
from .tracking import Tracking
from .turns import Turns
from .upkeep import Run, Upkeep

if TYPE_CHECKING:
    from .links import Links

R = TypeVar("R", bound=requests.Request)


class Allowed(Enum):
    ANYONE = auto()  # who has said hello
    SPEAKER = auto()  # the person, or an agent from its bound conversation
    PERSON = auto()


class Route(NamedTuple):
    allowed: Allowed
    answer: Callable[[Caller, Any], object]


class Services:
    def __init__(self, context: Context, run: Run) -> None:
        self.presences = presences = Presences(context)
        self.access = access = Access(context, presences)
        self.files = files = SharedFiles(context, presences)
        self.diagnosis = diagnosis = Diagnosis(context, presences)
        presenter = Presenter(context, diagnosis)
        self.delivery = delivery = Delivery(context, presences, diagnosis)
        self.outstanding = outstanding = Outstanding(context, access, presenter, files.warnings)
        self.offering = offering = Offering(context, presences, delivery, presenter, outstanding, files.warnings)
        self.orders = orders = Orders(context, presences)
        self.reminding = reminding = Reminding(context, presences, delivery)
        self.gathering = Gathering(context, delivery)
        moving = Moving(context, delivery)
        turns = Turns(context, presences, delivery)
        self.launches = launches = Launches(context, presences, access, offering, turns, moving, files)
        self.leases = leases = Leases(context, presences, access, delivery, offering, orders, turns, moving, files)
        roster = Roster(context, access, launches, delivery)
        self.listing = listing = Listing(context, presences, access, diagnosis, files)
        reserving = Reserving(context, presences, access, launches, moving)
        self.sending = sending = Sending(context, access, delivery, diagnosis, presenter, presences)
        fetching = Fetching(context, access, delivery, presenter)
        tracking = Tracking(context, access, delivery, diagnosis, presenter)
        self.resolving = resolving = Resolving(context, access, delivery, diagnosis)
        interrupting = Interrupting(context, presences, access, sending, orders)
        supervision = Supervision(context, presences, launches, offering)
        self.upkeep = Upkeep(context, run, presences, supervision, delivery, orders, reminding, files.collisions)

        self.routes: dict[type[requests.Request], Route] = {}
        self.route(requests.Agents, Allowed.ANYONE, listing.list_agents)
        self.route(requests.Leave, Allowed.ANYONE, launches.leave)
        self.route(requests.Rebind, Allowed.ANYONE, leases.rebind)
        self.route(requests.Lease, Allowed.ANYONE, leases.grant)
        self.route(requests.Report, Allowed.ANYONE, leases.report)
        self.route(requests.Receipt, Allowed.ANYONE, leases.receipt)
        self.route(requests.Done, Allowed.ANYONE, leases.done)
        self.route(requests.Edited, Allowed.ANYONE, leases.edited)
        self.route(requests.Warned, Allowed.ANYONE, leases.warned)
        self.route(requests.Opened, Allowed.ANYONE, reserving.opened)
        self.route(requests.Reservations, Allowed.ANYONE, reserving.status)
        self.route(requests.Reserve, Allowed.SPEAKER, reserving.reserve)
        self.route(requests.Send, Allowed.SPEAKER, sending.send)
        self.route(requests.Reply, Allowed.SPEAKER, sending.reply)
        self.route(requests.Get, Allowed.SPEAKER, fetching.get)
        self.route(requests.Ack, Allowed.SPEAKER, fetching.ack)
        self.route(requests.Track, Allowed.SPEAKER, tracking.track)
        self.route(requests.Wait, Allowed.SPEAKER, tracking.wait)
        self.route(requests.Log, Allowed.SPEAKER, tracking.log)
        self.route(requests.Outstanding, Allowed.SPEAKER, outstanding.own)
        self.route(requests.Pending, Allowed.SPEAKER, outstanding.pending)
        self.route(requests.Cancel, Allowed.SPEAKER, resolving.cancel)
        self.route(requests.Forward, Allowed.PERSON, resolving.forward)
        self.route(requests.Interrupt, Allowed.PERSON, interrupting.interrupt)
        self.route(requests.Enroll, Allowed.PERSON, launches.enroll)
        self.route(requests.Sessions, Allowed.PERSON, listing.sessions)
        self.route(requests.Approval, Allowed.PERSON, roster.approval)
        self.route(requests.SetRole, Allowed.PERSON, roster.set_role)
        self.route(requests.SetPolicy, Allowed.PERSON, roster.set_policy)
        self.route(requests.Forget, Allowed.PERSON, roster.forget)
        self.route(requests.Resolve, Allowed.PERSON, resolving.resolve)
        self._route_links(context)

    def _route_links(self, context: Context) -> None:
        def load() -> "Links":
            from .links import Links

            return Links(context, self)

        context.load_links = load
        if context.mailbox.has_links():
            context.loaded_links = load()
        self.route(requests.Links, Allowed.ANYONE, self.listing.list_links)
        self.route(requests.Link, Allowed.PERSON, lambda *call: context.links.link(*call))
        self.route(requests.Unlink, Allowed.PERSON, lambda *call: context.links.linking.unlink(*call))
        self.route(requests.Route, Allowed.PERSON, lambda *call: context.links.carrying.route(*call))
        self.route(requests.Carry, Allowed.PERSON, lambda *call: context.links.carrying.carry(*call))
        self.route(requests.Collect, Allowed.PERSON, lambda *call: context.links.carrying.collect(*call))
        self.route(requests.Relay, Allowed.PERSON, lambda *call: context.links.carrying.relay(*call))

    def route(self, request: type[R], allowed: Allowed, answer: Callable[[Caller, R], object]) -> None:
        self.routes[request] = Route(allowed, answer)
