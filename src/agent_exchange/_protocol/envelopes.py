"""What one broker says to another, on any carrier. It is another program's input, so each field has a type and a bound.

A *packet* is one line of JSON. A `Roster` says who is there, and may be lost. A `Parcel` holds numbered *envelopes*,
which their sender repeats until the other broker says that it has committed them.

Nothing here names the machine that speaks, as only the carrier can know that. Nothing holds a time of day, as the two
clocks may differ. Machines of two versions do not talk. Stored envelopes outlive an upgrade, so a body's fields are
only ever added.
"""

import re
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from .bounds import MailboxId
from .errors import AxError
from .messages import Standing
from .states import ReplyOutcome, State, Status
from .wire import MAX_MESSAGE_BYTES, MAX_PACKET_BYTES
from .work import Work

VERSION = 2
MOST_ENVELOPES = 200
MOST_MEMBERS = 300
MOST_STEPS = 64
PART_CHARACTERS = 1 << 16
MOST_PARTS = 320  # enough for the largest text together with the largest file

_NAME = "[A-Za-z][A-Za-z0-9_-]{0,47}"
Name = Annotated[str, Meta(pattern=rf"\A{_NAME}\Z")]
LocalAddress = Annotated[str, Meta(pattern=rf"\A(?:{_NAME}/)?{_NAME}\Z")]
MessageId = Annotated[str, Meta(pattern=r"\Amsg_[0-9a-z]{16,64}\Z")]
Line = Annotated[str, Meta(max_length=300)]
Word = Line  # a member of an enum that may grow. A reader passes over one that it does not know
Number = Annotated[int, Meta(ge=0, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
Seconds = Annotated[float, Meta(ge=0, le=1e10)]

T = TypeVar("T")


class Remark(Struct, frozen=True, omit_defaults=True):
    """A `Reason` on its way."""

    why: Word
    name: LocalAddress | None = None
    message_id: MessageId | None = None
    detail: Line = ""


Remarks = Annotated[tuple[Remark, ...], Meta(max_length=8)]
Addresses = Annotated[tuple[LocalAddress, ...], Meta(max_length=MOST_MEMBERS)]


class _Body(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    pass


# From the machine that a message was sent on.


class Mail(_Body, frozen=True):
    id: MessageId
    sender: LocalAddress
    target: LocalAddress
    text: Annotated[str, Meta(max_length=MAX_MESSAGE_BYTES)]
    ttl: Seconds
    round: Count = 0  # how often it has been forwarded or sent again
    is_exact: bool = False  # its target was chosen from the roster, and needs no looking up
    in_reply_to: MessageId | None = None
    expects_reply: bool = False
    awaited: bool = False
    urgent: bool = False
    chain: Count = 0
    also_to_ours: Addresses = ()  # its other recipients, on its sender's machine
    also_to_yours: Addresses = ()
    has_own_ttl: bool = False
    outcome: ReplyOutcome | None = None
    file: bytes | None = None  # the rest of a large input, of which `text` is the start
    work: Work | None = None


class Withdrawal(_Body, frozen=True):
    id: MessageId
    only_if_queued: bool = False  # its time to live is over


class Waiting(_Body, frozen=True):
    """Its sender has begun to wait for a reply, or will take none."""

    id: MessageId
    waits: bool
    round: Count = 0


class Inquiry(_Body, frozen=True):
    id: MessageId
    round: Count = 0


# From the machine that it was sent to, which owns its status.


class Update(_Body, frozen=True):
    id: MessageId
    recipient: LocalAddress
    status: Status
    round: Count = 0
    steps: Annotated[tuple[Word, ...], Meta(max_length=MOST_STEPS)] = ()  # since the last update
    hold: Word | None = None
    request: Standing | None = None
    setback: Word | None = None
    last_turn: Word | None = None
    reminded: bool = False
    stalled: bool = False
    wake_cancelled: bool = False
    depth: Count = 0
    news: Word = ""  # a `News`, if its sender is to be told
    explanation: Remarks = ()  # for that notice


class Rejection(_Body, frozen=True):
    """The message is not stored there."""

    id: MessageId
    remark: Remark
    round: Count = 0


# From either.


class Part(_Body, frozen=True):
    """A piece of the JSON of a body that is too large for one packet."""

    index: Annotated[int, Meta(ge=0, lt=MOST_PARTS)]
    text: Annotated[str, Meta(max_length=PART_CHARACTERS)]
    is_last: bool = False


class Gap(_Body, frozen=True):
    """This mailbox has lost envelopes that it once confirmed, as after a restore."""


Body = Mail | Withdrawal | Waiting | Inquiry | Update | Rejection | Part | Gap


class Envelope(Struct, frozen=True, array_like=True):
    number: Number  # higher than that of any before it
    age: Seconds  # how long it has waited, by its sender's clock
    body: Raw  # read by itself, so that a bad one does not hold up those behind it
    is_repeat: bool = False  # it may have been sent before
    is_restored: bool = False  # it comes from a backup, and may have been withdrawn since


class Parcel(Struct, frozen=True, tag_field="kind", tag="parcel"):
    version: Count
    mailbox: MailboxId
    to: MailboxId | None  # None until its sender has heard from this machine
    imported: Number  # the last of your envelopes that it has committed
    confirmed: Number  # the last of its own that you have said you committed
    previous: Number  # the envelope that comes before these
    envelopes: Annotated[list[Envelope], Meta(max_length=MOST_ENVELOPES)] = []


class Member(Struct, frozen=True, omit_defaults=True):
    """An agent that its machine shares."""

    address: LocalAddress
    harness: Name
    workspace: Line = ""
    role: Line = ""
    branch: Line = ""
    state: State = State.OFFLINE
    ready: bool = False
    troubles: Remarks = ()  # what is in the way of all of its mail
    delays: Remarks = ()  # why its mail may be slow, if there is no trouble


class Roster(Struct, frozen=True, tag_field="kind", tag="roster"):
    version: Count
    mailbox: MailboxId
    members: Annotated[tuple[Member, ...], Meta(max_length=MOST_MEMBERS)] = ()
    is_whole: bool = True  # False if it has more members than fit


class _Versioned(Struct):
    version: Count


class _Identified(Struct):
    id: MessageId
    round: Count = 0
    kind: Line = ""


_VERSION_OF = msgspec.json.Decoder(_Versioned)
_PACKET = msgspec.json.Decoder[Parcel | Roster](Parcel | Roster)
_BODY = msgspec.json.Decoder[Body](Body)
_ID_OF = msgspec.json.Decoder(_Identified)


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None


def encode(value: Struct) -> str:
    return msgspec.json.encode(value).decode()


def decode_packet(packet: str) -> Parcel | Roster:
    if len(packet) > MAX_PACKET_BYTES:
        raise AxError("bad_packet", f"it sent a packet of over {MAX_PACKET_BYTES:,} bytes.")
    if (version := decode(_VERSION_OF, packet).version) != VERSION:
        raise other_version(version)
    return decode(_PACKET, packet)


def decode_body(body: Raw | str) -> Body:
    return decode(_BODY, body)


def mail_in(body: Raw | str) -> tuple[str, int] | None:
    """The id and round of mail whose body cannot be read as a whole, so that its sender can be told."""
    try:
        found = decode(_ID_OF, body)
    except AxError:
        return None
    return (found.id, found.round) if found.kind == "mail" else None


def decode(decoder: msgspec.json.Decoder[T], data: Raw | str | bytes) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = ascii(str(error).replace("`$.", "`"))[1:-1][:200]
        raise AxError("bad_packet", f"it sent something that AX cannot read ({cause}).") from None


def other_version(version: int) -> AxError:
    where = "on this machine" if version > VERSION else "there"
    return AxError("link_version", f"it speaks link version {version}, and this AX {VERSION}. Upgrade AX {where}.")
