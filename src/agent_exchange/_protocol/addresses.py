"""What an agent is called, and what kind of correspondent it is.

An address is `[TEAM/]NAME[@MACHINE]`. Each part follows the one rule for a name, so an address holds nothing that a
prompt, a shell or a path could expand. `/NAME` is the agent in no team, for a reader whose team has that name too.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from .errors import AxError, UsageError

USER = "user"
NOTICES = "ax"
EVERYONE = "all"
ROLE_CHARACTERS = 200


class Kind(StrEnum):
    """Who stands behind a name."""

    PERSON = "person"
    AX = "ax"  # the sender of notices
    SCRIPT = "script"  # a command of the person's, run with `--from`
    PULLER = "puller"  # a program or an MCP client that asks for its mail
    CHANNEL = "channel"  # an MCP client that is woken through a Channel
    HARNESS = "harness"  # launched through an adapter
    POOL = "pool"  # it stands for the first of its members that is free
    FAR = "far"  # anyone on another machine, its person included

    @property
    def is_woken(self) -> bool:
        return self in (Kind.CHANNEL, Kind.HARNESS)

    @property
    def is_attached(self) -> bool:
        """It started by itself, and not through `ax HARNESS`."""
        return self in (Kind.PULLER, Kind.CHANNEL)

    @property
    def acts_for_person(self) -> bool:
        return self in (Kind.PERSON, Kind.SCRIPT)


# What stands in the place of a harness's name for the kinds that have none.
ATTACH_LABEL = "attach"
SCRIPT_LABEL = "script"
POOL_LABEL = "pool"


class Address(NamedTuple):
    name: str
    team: str = ""
    machine: str = ""

    @classmethod
    def parse(cls, typed: str) -> "Address":
        """Takes `user` and `ax` too, as they can be written to or searched for."""
        local, at, machine = typed.removeprefix("@").partition("@")
        team, _, name = local.rpartition("/")
        for part in (name, *([team] if team else []), *([machine] if at else [])):
            _check_spelling(part)
        return cls(name, team, machine)

    def seen_from(self, team: str) -> str:
        """The shortest form that keeps working for a reader in this team."""
        return str(self._replace(team="") if self.team.lower() == team.lower() else self)

    def on(self, machine: str) -> "Address":
        """With "", as its own machine writes it."""
        return self._replace(machine=machine)

    def __str__(self) -> str:
        return (f"{self.team}/" if self.team else "") + self.name + (f"@{self.machine}" if self.machine else "")


def is_outside_teams(typed: str) -> bool:
    return typed.removeprefix("@").startswith("/")


def check_new_address(typed: str) -> Address:
    """For an address that an agent on this machine is about to take."""
    team, slash, name = typed.partition("/")
    if (name if slash else team).lower() == EVERYONE:
        raise AxError("bad_name", f'"{EVERYONE}" stands for a whole team. Choose another name.')
    return Address(check_name(name), check_name(team)) if slash else Address(check_name(typed))


def choose(typed: Address, team: str, known: Iterable[Address]) -> Address | None:
    """Which of one machine's addresses a sender in `team` means. A bare name never reaches into another team."""
    namesakes = {one.team.lower(): one for one in known if one.name.lower() == typed.name.lower()}
    if typed.team:
        return namesakes.get(typed.team.lower())
    if team or "" in namesakes:
        return namesakes.get(team.lower()) or namesakes.get("")
    if len(namesakes) > 1:
        choices = " or ".join(sorted(map(str, namesakes.values())))
        raise AxError("ambiguous_name", f'several teams have a "{typed.name}". Write {choices}.')
    return next(iter(namesakes.values()), None)


def check_role(role: str) -> str:
    """It is shown in one line, and paid for in each request of its agent's model."""
    line = " ".join(role.encode(errors="replace").decode().split())
    if len(line) > ROLE_CHARACTERS:
        raise UsageError(f"a role has at most {ROLE_CHARACTERS} characters. Put the details in a message or a file.")
    return line


def check_name(name: str) -> str:
    """For a name that someone is about to take."""
    _check_spelling(name)
    if name.lower() in (USER, NOTICES):
        raise AxError("bad_name", f'"{name}" is reserved. Choose another name.')
    return name


def _check_spelling(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,47}", name):
        raise AxError(
            "bad_name",
            f"{name[:60]!r} cannot be a name. Start with a letter, and use up to 48 letters, digits, _ and -.",
        )
