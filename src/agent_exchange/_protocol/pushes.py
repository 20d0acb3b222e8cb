"""What the broker sends unasked."""

from typing import Literal, TypedDict

from .results import Letter
from .sessions import Command


class Offer(TypedDict):
    """To a waker: wake this conversation for this message."""

    push: Literal["offer"]
    attempt: str
    conversation: str
    epoch: int
    letter: Letter
    is_plain: bool  # its text is all AX's own words, ids and addresses, so it may go where a peer's may not


class Released(TypedDict):
    """To a waker: this wake needs no more following."""

    push: Literal["released"]
    attempt: str
    by_id: bool  # the model named the message itself


class Bound(TypedDict):
    """To a waker: the name now stands for this conversation."""

    push: Literal["bound"]
    conversation: str | None


class Order(TypedDict):
    """To a waker: carry this command out, and answer with `done`."""

    push: Literal["command"]
    id: int
    command: Command
    text: str
    dialog: str  # the one to answer


class Warn(TypedDict):
    """To a waker: add these to the running turn, and answer with `warned`."""

    push: Literal["warn"]
    warnings: list[tuple[int, str]]  # the id and the text of each


class Check(TypedDict):
    """To a waker, which has the member's environment: start its checker."""

    push: Literal["check"]


class Changed(TypedDict):
    """To a watcher, after each commit."""

    push: Literal["changed"]
    messages: list[str]
    agents: bool


Push = Offer | Released | Bound | Order | Warn | Check | Changed
