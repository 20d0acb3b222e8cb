"""The gateway of a link that this machine dials. It connects again and again, until the link is ended."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_exchange._client import Client
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.links import LinkFacts, Route
from agent_exchange._protocol.operations import About, FindRoute
from agent_exchange._protocol.text import as_line
from agent_exchange._system.home import Home, try_lock
from agent_exchange._system.log import Complaints, log_to
from agent_exchange._system.process import poll
from agent_exchange._system.release import RANK

from .claims import ClaimFile
from .dialling import connect
from .hub_file import read_hub_file
from .session import Carrier, LinkError, Session

_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30
_LASTING_PAUSE_SECONDS = 300
# A session that ends sooner counts as a failure to connect.
_STEADY_SECONDS = 1


def serve(home: Home, link: str) -> int:
    os.umask(0o077)
    if not poll(lambda: try_lock(home.gateway_lock(link)) is not None, 1):  # the broker may be looking at the lock
        return 0
    log_to(home.gateway_log)
    dialler = _Dialler(home, link)
    while home.root.exists() and dialler.is_wanted():
        dialler.try_once()
    return 0


class _Dialler:
    def __init__(self, home: Home, link: str) -> None:
        self._client = Client(home)
        self._link = link
        self._complaints = Complaints()
        self._pause = _SHORTEST_PAUSE_SECONDS
        self._facts: LinkFacts | None = None

    def is_wanted(self) -> bool:
        """After an upgrade it is not, as the new broker starts a gateway of its own."""
        try:
            facts, earlier = self._client.call(FindRoute(self._link)), self._facts
            if earlier and earlier["dialling"] != facts["dialling"]:
                self._pause = _SHORTEST_PAUSE_SECONDS
            self._facts = facts
            return facts["route"] in (Route.DIALLED, Route.HUB) and self._client.call(About())["rank"] <= RANK
        except AxError as error:
            self._complaints.add("reaching the broker", error.message)
            return False

    def try_once(self) -> None:
        assert self._facts
        try:
            carrier = self._connect(self._facts)
        except AxError as error:
            failure = error
        else:
            self._complaints.clear(f"carrying {self._link}")
            began, failure = time.monotonic(), Session(self._client.home, self._link, carrier).run()
            if time.monotonic() - began > _STEADY_SECONDS:
                self._pause = _SHORTEST_PAUSE_SECONDS
        self._rest_after(failure, self._facts["dialling"]["stamp"])

    def _connect(self, facts: LinkFacts) -> Carrier:
        claim_file = ClaimFile(self._client.home, self._link)
        if facts["route"] != Route.HUB:
            return connect(self._client, self._link, facts["dialling"], claim_file.read()).carrier()
        with hub_library():
            from .hub import HubCarrier
        return HubCarrier(read_hub_file(self._client.home.hub_file), claim_file)

    def _rest_after(self, failure: AxError, stamp: str) -> None:
        self._complaints.add(f"carrying {self._link}", failure.message)
        is_lasting = isinstance(failure, LinkError) and failure.is_lasting
        # Not all at once, when a hub comes back.
        seconds = (_LASTING_PAUSE_SECONDS if is_lasting else self._pause) * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        with suppress(AxError):  # `is_wanted` meets the same error
            trouble = as_line(failure.message[:1].upper() + failure.message[1:])
            self._client.wait_for(FindRoute(self._link, trouble, stamp), seconds)  # until it is made anew or ended


@contextmanager
def hub_library() -> Iterator[None]:
    """Around an import that needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = "In a clone of AX, run `make install EXTRAS=hub`, or install '.[hub]' with pipx or uv."
        raise AxError("no_hub_library", f"a hub needs the library {error.name}. {remedy}") from None
