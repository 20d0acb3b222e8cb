"""What a broker, its gateways and the person's commands share about links to other machines."""

from enum import StrEnum
from typing import NamedTuple, NotRequired, TypedDict

from .states import Policy

# The name of the link to the hub. No machine can have it.
HUB = "(hub)"
HEARTBEAT_SECONDS = 8
# A link that has been silent for this long is dead.
SILENCE_SECONDS = 25


class Route(StrEnum):
    """How a machine is reached."""

    DIALLED = "dialled"  # a gateway here runs a command that leads there
    ACCEPTED = "accepted"  # it dials this machine
    MEMBER = "member"  # through the hub
    HUB = "hub"  # this is no machine, but the link to the hub itself


class Dialling(TypedDict, total=False):
    command: list[str]  # that runs `ax` over there
    cwd: str
    env: dict[str, str]
    own_name: str  # what the far side calls this machine
    claim: str  # of the machine that dials this one. A copy of it with a lower one is refused
    stamp: str  # differs with each `ax link`, so that a gateway knows when to try again at once


class LinkFacts(TypedDict):
    """For a gateway."""

    mailbox: str  # this machine's identity
    route: Route | None  # None if there is no such link
    dialling: Dialling
    is_up: bool


class LinkInfo(TypedDict):
    machine: str
    connected: bool
    waiting: int  # messages that it has not confirmed
    reason: NotRequired[str]
    # The rest is for people. A model is spared the tokens.
    route: NotRequired[Route]
    cannot_dial: NotRequired[bool]  # the trouble is with the way there, which this machine has to make
    policy: NotRequired[Policy]
    shared: NotRequired[list[str]]
    refused: NotRequired[str]  # what was last wrong with its input


class Unlinked(TypedDict):
    machines: list[str]
    failed: int  # messages whose senders have been told


class Word(StrEnum):
    """What a broker and its hub's gateway say about a machine, in the place of a packet."""

    FOLLOW = "follow"  # ask whether it is there, and bring each change from now on
    UNFOLLOW = "unfollow"
    ASKED = "asked"  # the answers to FOLLOW have been brought
    JOINED = "joined"  # it has taken a place on the hub since this machine connected
    GONE = ""


EVERY_MACHINE = ""
# A machine's name, and a packet for it.
Departure = tuple[str, str]


class Arrival(NamedTuple):
    machine: str
    packet: str
    waited: float = 0  # seconds, in the carrier
