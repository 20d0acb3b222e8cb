"""How the running team differs from its file: who is to start, to start again, or to go."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_exchange._client import Client
from agent_exchange._client.history import read_pending
from agent_exchange._launch.options import EarlierOptions, digest_of, read_arguments, without_opening
from agent_exchange._launch.spawning import check_launch
from agent_exchange._launch.tickets import Ticket
from agent_exchange._launch.worktrees import original_of, worktree_for
from agent_exchange._protocol.addresses import Address
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Approval, Forget, Forward
from agent_exchange._protocol.results import SavedSession, Terms
from agent_exchange._protocol.states import IN_TURN
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange.adapter import _registry

from .file import Member, TeamFile


def folder_of(client: Client, session: SavedSession) -> LaunchFolder | None:
    with suppress(AxError):  # it has just ended
        return LaunchFolder(client.home.launch_folder(session["launch"])) if session["launch"] else None
    return None


def is_at_work(session: SavedSession) -> bool:
    return session["state"] in IN_TURN


class Change:
    """What it takes for one member to be as the file says. Making one changes nothing."""

    def __init__(
        self, client: Client, adapters: dict[str, str], member: Member, sessions: dict[str, SavedSession], *, new: bool
    ) -> None:
        self.member, self._harness = member, _registry.load(adapters[member.harness])
        self._wanted = Ticket(
            member.harness, member.address, member.cwd, member.args, member.role or "", member.branch, member.headless
        )
        check_launch(adapters, self._wanted)
        self.session = sessions.get(member.address.lower()) or self._plain_twin(sessions)
        running = self.session and self.session["address"].lower() == member.address.lower() and self.session["launch"]
        launch = folder_of(client, self.session) if self.session and running else None
        has_moved = self._has_moved()
        self.is_new = new or has_moved
        self.differences = self._differences(launch, has_moved=has_moved)
        self.restarts = launch is not None and not launch.record.is_attached and bool(new or self.differences)
        self.starts = self.restarts or not running
        self.loss = "" if new or not self.starts else self._loss()

    def _plain_twin(self, sessions: dict[str, SavedSession]) -> SavedSession | None:
        """The agent from which `ax init` wrote this member, and which becomes it."""
        if not (plain := sessions.get(self.member.name.lower())) or plain["harness"] != self.member.harness:
            return None
        return plain if original_of(plain["workspace"], plain["branch"]) == self.member.cwd else None

    def _folder(self, *, make: bool) -> str:
        member = self.member
        if not member.branch:
            return member.cwd
        return worktree_for(member.cwd, member.branch, self.session, member.terms.get("work"), make=make)

    def _has_moved(self) -> bool:
        """Its conversation cannot go on. One whose folder is gone may only have been renamed with its project."""
        if not (session := self.session) or not (session["has_conversation"] or session["launch"]):
            return False
        if session["harness"] != self.member.harness:
            return True
        folder = self._folder(make=False)
        own = self._harness.check(read_arguments(self._harness, self.member.args)).workspace
        if os.path.realpath(os.path.join(folder, own)) in (os.path.realpath(session["workspace"]), session["folder"]):
            return False
        return os.path.isdir(session["workspace"]) or session["branch"] != (self.member.branch or "")

    def _differences(self, launch: LaunchFolder | None, *, has_moved: bool) -> list[str]:
        member, session = self.member, self.session
        if not session or not launch:
            return []
        record, role = launch.record, member.role or ""
        if record.harness != member.harness:
            return ["harness"]
        harness = _registry.load(record.adapter)
        differs = {
            "folder": has_moved,
            "branch": bool(member.branch) and session["branch"] != member.branch,
            "headless": (record.is_headless or record.keeper is not None) != member.headless,
            "args": record.options_digest != digest_of(harness, read_arguments(harness, member.args), launch.path.name),
            "role": record.role != role or session["role"] != role,
        }
        return [what for what, is_so in differs.items() if is_so]

    def _loss(self) -> str:
        """What it had at its last launch, perhaps by hand, and will not have."""
        if not (session := self.session) or not session["has_conversation"]:
            return ""
        if self.is_new:
            return f"will get a new conversation, as its own is {session['harness']}'s in {session['workspace']}"
        arguments = read_arguments(self._harness, self.member.args)
        lost = EarlierOptions(self._harness, session).restrictions_beyond(arguments)
        return f"will lose its earlier options {shlex.join(lost)}" if lost else ""

    @property
    def interrupts(self) -> bool:
        return self.restarts and self.session is not None and is_at_work(self.session)

    def describe(self) -> list[str]:
        why = f"for a change of its {', '.join(self.differences)}" if self.differences else "in a new conversation"
        restart = f"{'is at work, and ' if self.interrupts else ''}will be started again, {why}"
        return [f"{self.member.address} {line}." for line in (restart * self.restarts, self.loss) if line]

    def ticket(self) -> Ticket:
        """This makes its worktree."""
        cwd, args, session = self._folder(make=True), self.member.args, self.session
        if session and session["has_conversation"] and not self.is_new and session["workspace"] == cwd:
            EarlierOptions(self._harness, session).check_variables()
            args = without_opening(self._harness, read_arguments(self._harness, args))
            cwd = session["folder"] if Path(session["folder"]).is_dir() else cwd
        return self._wanted._replace(cwd=cwd, args=args, new=self.is_new)


class Removal(NamedTuple):
    """A member that the file no longer has."""

    session: SavedSession
    heir: str | None  # that gets its open requests. A member that becomes a pool needs none, as it keeps its name
    becomes_pool: bool

    def describe(self) -> str:
        name, branch = self.session["address"], self.session["branch"]
        start = f"{name} {'is at work, and ' if is_at_work(self.session) else ''}"
        if self.becomes_pool:
            return f"{start}will be stopped, and its name will stand for a pool."
        requests = f"go to {self.heir}" if self.heir else "end as failed"
        stays = f" Its branch {branch} stays." if branch else ""
        return (
            f"{start}will be stopped and forgotten, as the file no longer has it. Its requests will {requests}.{stays}"
        )

    def carry_out(self, client: Client) -> None:
        """Once it has stopped."""
        if self.becomes_pool:
            return
        name = self.session["address"]
        for request in read_pending(client, name):
            if self.heir and request["target"].lower() == name.lower():
                with suppress(AxError):  # its heir is the one that asked, so it fails with the rest
                    client.call(Forward(request["message_id"], self.heir))
        client.call(Forget(name))


def removals(client: Client, team: TeamFile, sessions: dict[str, SavedSession]) -> list[Removal]:
    """Only of members that this file once listed: the team may have others, from another file, a spawn or by hand."""
    listed = {member.address.lower() for member in team.members}
    pools = {member.terms.get("pool", "").lower() for member in team.members}
    earlier: dict[str, Terms] = {}
    for name in {Address.parse(address).team for address in sessions} - {""}:  # the file may have renamed its team
        if (approval := client.call(Approval(name))) and os.path.realpath(approval["file"]) == str(team.path.resolve()):
            earlier |= {terms["address"].lower(): terms for terms in approval["members"]}

    def heir_of(terms: Terms) -> str | None:
        pool, fallback = terms.get("pool", ""), terms.get("fallback", "")
        if pool and pool.lower() in listed | pools:
            return pool
        return fallback if fallback.lower() in listed & sessions.keys() else None

    gone = [(sessions[one], terms) for one, terms in earlier.items() if one in sessions and one not in listed]
    return [Removal(session, heir_of(terms), session["address"].lower() in pools) for session, terms in gone]
