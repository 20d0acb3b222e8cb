"""The arguments of those operations that take many. A command that makes none of them does not load this."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_exchange._protocol.results import Options
from agent_exchange._protocol.states import Status


class Enrolling(NamedTuple):
    """What a launch asks for besides its name. None leaves a thing as it is."""

    new: bool = False
    resumes: bool = False
    reservation: str | None = None
    role: str | None = None
    branch: str | None = None
    options: Options | None = None
    earlier_paths: Sequence[str] = ()
    resumes_elsewhere: bool = False
    needs_same_path: bool = False


class LogFilter(NamedTuple):
    message_id: str | None = None
    agent: str | None = None
    thread: str | None = None
    statuses: Sequence[Status] = ()
    since: float | None = None
    until: float | None = None
    search: str | None = None
    team: str | None = None
    characters: int | None = None  # of each text, if not all
