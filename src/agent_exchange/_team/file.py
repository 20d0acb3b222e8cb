"""`ax.toml`. It is checked whole before anything starts, and each mistake is named with its line or table."""

import difflib
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from agent_exchange._launch.options import EarlierOptions
from agent_exchange._protocol.addresses import check_new_address, check_role
from agent_exchange._protocol.config import TokenCount
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.results import SavedSession, TeamApproval, Terms
from agent_exchange._system.team_file import FILE_NAME, bad_team_file, nearest_team_file, read_team_file, team_named_in
from agent_exchange._system.toml import to_toml
from agent_exchange._work.settings import WorkTable, suggest_table
from agent_exchange.adapter import _registry

_INCOMPLETE = "AX has not stored all of this agent's options. Complete `args`, and take the # signs away."
_EXAMPLE = """
# One table for each agent. Take the # signs away, and run `ax up`.
#
# [agents.lead]
# harness = "{first}"
# role = "Plans the work, and hands it out"
# cwd = "."          # from this file
# args = []          # the harness's own
# fallback = "reviewer"  # takes its requests over at a usage limit
#
# [agents.reviewer]
# harness = "{second}"
# branch = "review"  # a git worktree of its own
"""


class _Table(msgspec.Struct):
    harness: str
    role: str | None = None
    cwd: str = "."
    args: list[str] = []
    branch: str | None = None
    fallback: str | None = None
    tokens_per_day: TokenCount | None = None
    headless: bool = False
    count: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None
    fresh: bool = False


class Member(NamedTuple):
    name: str
    address: str
    harness: str
    cwd: str
    args: list[str]
    role: str | None
    branch: str | None
    headless: bool
    terms: Terms

    @property
    def table(self) -> str:
        """Its name in the file."""
        return self.terms.get("pool", self.address).rpartition("/")[2]


class TeamFile(NamedTuple):
    path: Path
    team: str
    digest: str
    members: list[Member]
    work: WorkTable | None = None


def load(given: Path | None) -> TeamFile:
    if not (found := Path(os.path.expanduser(given)) if given else nearest_team_file()):
        raise AxError("no_team_file", f"there is no {FILE_NAME} here or above. `ax init` writes one.")
    path = Path(os.path.abspath(found / FILE_NAME if found.is_dir() else found))
    saved, settings = read_team_file(path)
    _check_keys(path, "at its top", settings, ("team", "agents", "work"))
    team, tables = team_named_in(path, settings), settings.get("agents", {})
    if not isinstance(tables, dict):
        raise bad_team_file(path, "write each agent as a table, as in [agents.lead].")
    members = [member for name, table in tables.items() for member in _members(path, team, name, table)]
    names = [name.lower() for name in (*tables, *(member.name for member in members if "pool" in member.terms))]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise bad_team_file(
            path, f"[agents.{twice}] is there twice, as names ignore case, and `count` makes some. Rename one."
        )
    for member in members:
        others = [other.address.lower() for other in members if other is not member]
        if "fallback" in member.terms and member.terms["fallback"].lower() not in others:
            raise bad_team_file(path, f"in [agents.{member.table}]: fallback has to name one other agent of this file.")
    return TeamFile(path, team, hashlib.sha256(saved).hexdigest(), members, _work_table(path, settings, members))


def _work_table(path: Path, settings: Mapping[str, Any], members: list[Member]) -> WorkTable | None:
    if (table := settings.get("work")) is None:
        return None
    if not isinstance(table, dict):
        raise bad_team_file(path, "work is no table. Write it as [work], with its keys on the lines below.")
    _check_keys(path, "in [work]", table, WorkTable.__struct_fields__)
    try:
        work = msgspec.convert(table, WorkTable)
    except msgspec.ValidationError as error:
        raise bad_team_file(path, f"in [work]: {str(error).replace('`$.', '`')}") from None
    if members and not any(member.branch for member in members):
        fault = (
            f'[work] is for members that have a branch, and none has. Add one, as in branch = "ax/{members[0].table}".'
        )
        raise bad_team_file(path, fault)
    return work


def with_work(team: TeamFile, earlier: TeamApproval | None) -> TeamFile:
    """With `[work]` in its members' terms. While the file is as it was approved, so is the default base."""
    approved = (
        earlier["members"] if earlier and (earlier["file"], earlier["digest"]) == (str(team.path), team.digest) else []
    )
    bases = {terms["address"]: terms["work"]["base"] for terms in approved if "work" in terms}
    members = []
    for member in team.members:
        if team.work and member.branch:
            try:
                work = team.work.settings_for(team.path.parent, member.cwd, bases.get(member.address, ""))
            except AxError as error:
                raise bad_team_file(team.path, f"in [work]: {error.message}") from None
            if work["base"] == member.branch:
                raise bad_team_file(team.path, f"in [agents.{member.table}]: its branch is the base. Name another.")
            member = member._replace(terms=member.terms | {"work": work})
        members.append(member)
    return team._replace(members=members)


def _members(path: Path, team: str, name: str, table: object) -> list[Member]:
    where = f"in [agents.{name[:60]}]"
    if not isinstance(table, dict):
        raise bad_team_file(path, f"{name[:60]!r} in [agents] is no table. Write each agent as in [agents.lead].")
    _check_keys(path, where, table, _Table.__struct_fields__)
    try:
        wanted = msgspec.convert(table, _Table)
        address = check_new_address(f"{team}/{name}")
        check_new_address(f"{address}-{wanted.count}" if wanted.count else str(address))
        role = wanted.role and check_role(wanted.role)
    except (msgspec.ValidationError, AxError) as error:
        raise bad_team_file(path, f"{where}: {str(error).replace('`$.', '`')}") from None
    if "\0" in wanted.cwd:
        raise bad_team_file(path, f"{where}: cwd holds a NUL character.")
    if wanted.fresh and not wanted.headless:
        raise bad_team_file(path, f"{where}: AX cannot open a new conversation in a terminal. Add headless = true.")
    cwd = os.path.realpath(path.parent / os.path.expanduser(wanted.cwd))
    # As a shell would, for the paths among them.
    args = [os.path.expanduser(word) if re.match(r"~(/|$)", word) else word for word in wanted.args]
    terms = Terms(address=str(address))
    if wanted.tokens_per_day:
        terms["tokens_per_day"] = wanted.tokens_per_day
    if fallback := wanted.fallback:
        terms["fallback"] = fallback if "/" in fallback else f"{team}/{fallback}"
    if wanted.fresh:
        terms["fresh"] = True
    member = Member(name, str(address), wanted.harness, cwd, args, role, wanted.branch or None, wanted.headless, terms)
    return [_numbered(member, number + 1) for number in range(wanted.count)] if wanted.count else [member]


def _numbered(pool: Member, number: int) -> Member:
    address, branch = f"{pool.address}-{number}", pool.branch and f"{pool.branch}-{number}"
    terms = pool.terms | {"address": address, "pool": pool.address}
    return pool._replace(name=f"{pool.name}-{number}", address=address, branch=branch, terms=terms)


def _check_keys(path: Path, where: str, table: Mapping[str, Any], known: Iterable[str]) -> None:
    for key in table:
        if key not in known:
            nearest = difflib.get_close_matches(key, known, 1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"The keys there are: {', '.join(known)}."
            raise bad_team_file(path, f"there is no key {key[:60]!r} {where}. {hint}")


def compose(folder: Path, team: str, sessions: list[SavedSession]) -> tuple[str, list[str]]:
    """A file that describes these agents, or an example if there are none, and the names whose options it lacks."""
    adapters, parts, incomplete = _registry.installed(), [f"team = {to_toml(team)}\n"], []
    for session in sessions:
        name, cwd = session["address"].rpartition("/")[2], os.path.relpath(session["workspace"], folder)
        earlier = EarlierOptions(_registry.load(_registry.find(adapters, session["harness"])), session)
        settings = {
            "harness": session["harness"],
            "role": session["role"],
            "cwd": "" if cwd == "." else cwd,
            "branch": session["branch"],
            "headless": session["is_headless"],
            "args": earlier.outline(),
        }
        lines = [f"[agents.{name}]", *(f"{key} = {to_toml(value)}" for key, value in settings.items() if value)]
        if earlier.withheld or not earlier.is_known:
            incomplete.append(name)
            lines = [f"# {line}" for line in (_INCOMPLETE, *lines)]
        parts.append("\n".join([*lines, ""]))
    example = "" if sessions else _registry.fill_in_names(_EXAMPLE)
    return "\n".join(parts) + example + suggest_table(folder), incomplete
