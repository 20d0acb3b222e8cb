"""The broker's side of its links to other machines. A broker with no link never loads this package.

All rules about far mail are here, and a gateway only moves packets. So they are the same on every carrier.
"""

from typing import TYPE_CHECKING

from agent_exchange._protocol import requests
from agent_exchange._protocol.links import Route

from ..context import Caller, Connection, Context, Topic
from .addressing import Addressing
from .carrying import Carrying
from .contacts import Contacts
from .explaining import Explaining
from .exporting import Exporting
from .importing import Importing
from .linking import Linking
from .mirroring import Mirroring
from .rosters import Rosters
from .streams import Streams

if TYPE_CHECKING:
    from ..services import Services


class Links:
    def __init__(self, context: Context, services: "Services") -> None:
        self._context = context
        self.contacts = contacts = Contacts(context)
        self.addressing = addressing = Addressing(context, contacts)
        self.exporting = exporting = Exporting(context, contacts, addressing)
        self.explaining = Explaining(context, contacts)
        self.mirroring = mirroring = Mirroring(context, contacts, addressing, exporting, services.delivery)
        importing = Importing(context, contacts, addressing, exporting, mirroring, services)
        self.rosters = rosters = Rosters(context, contacts, addressing, services)
        self.linking = linking = Linking(context, contacts, mirroring, services)
        self._streams = streams = Streams(context, contacts, importing)
        self.carrying = Carrying(context, contacts, streams, rosters, linking)

    def link(self, caller: Caller, request: requests.Link) -> None:
        self.linking.link(caller, request)
        if request.route in (Route.DIALLED, Route.HUB) and not request.only_check:
            self.carrying.start_gateway(request.name)
        self.rosters.refresh()

    def follow_up(self, dirty: set[Topic]) -> None:
        self.exporting.export_updates()
        while self._context.dirty_machines:
            if machine := self.contacts.machines.get(self._context.dirty_machines.pop()):
                self._streams.send_soon(machine)
        if self._context.out.agents_changed:
            self.rosters.agents_changed({topic for topic in dirty if isinstance(topic, int)})

    def tick(self) -> None:
        self.carrying.tick()
        self.rosters.refresh()
        self._streams.tick()

    def is_restless(self) -> bool:
        """Whether the next tick has work to do."""
        return self.carrying.lacks_gateway() or self.rosters.is_outdated() or self._streams.is_restless()

    def hang_up(self, connection: Connection) -> None:
        self.carrying.hang_up(connection)
