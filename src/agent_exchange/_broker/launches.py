"""The start and end of a launch. A name has at most one, and keeps its conversation from one to the next."""

import json
import os
import shlex
import shutil

from msgspec.structs import replace

from agent_exchange._mailbox.rows import Agent, Launch, Reservation
from agent_exchange._protocol import requests
from agent_exchange._protocol.addresses import ATTACH_LABEL, Address, Kind, check_new_address, check_role
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.phases import MAY_FOLLOW, OWN_ROOT, Phase
from agent_exchange._protocol.results import Enrolled
from agent_exchange._system.launch_folder import LaunchFolder
from agent_exchange._system.release import ax_command

from .access import Access, hashed
from .context import Caller, Context
from .moving import Moving, leads_to
from .offering import Offering
from .presence import Presences
from .shared_files import SharedFiles
from .turns import Turns


class Launches:
    def __init__(
        self,
        context: Context,
        presences: Presences,
        access: Access,
        offering: Offering,
        turns: Turns,
        moving: Moving,
        files: SharedFiles,
    ) -> None:
        self._context = context
        self._agents = context.mailbox.agents
        self._reservations = context.mailbox.reservations
        self._presences = presences
        self._access = access
        self._offering = offering
        self._turns = turns
        self._moving = moving
        self._files = files

    def enroll(self, caller: Caller | None, request: requests.Enroll) -> Enrolled:
        address, kind = check_new_address(request.name), _kind_of(request)
        agent = self._agents.at(address) or self._agents.add(address, kind, request.harness)
        earlier = self._agents.launch(agent.id)
        if earlier and earlier.id == request.launch:
            if request.new and earlier.showing is None:
                agent = self._agents.update(agent.id, conversation=None)
            return Enrolled(name=str(agent.address), conversation=agent.conversation, role=agent.role)
        self.check_offline(agent, "Choose another name, or end that session first.")
        agent = self._moving.follow_rename(agent, request)
        conversation = None if request.new else agent.conversation
        if conversation is not None:
            _check_same_conversation(agent, request)
        if not request.reservation:  # what an earlier launch left in `ax spawn-status` is no longer true
            self._drop_failed_reservation(agent.id)
        self._vacate(agent.id)
        self._turns.cut_short(agent.id)
        # The launcher ends what an earlier launch left running: it has to wait for that, and the broker must not.
        enrolled = Enrolled(name=str(agent.address), conversation=conversation, earlier=earlier.id if earlier else None)
        if conversation is not None:
            enrolled["earlier_options"] = json.loads(agent.options)
            if not os.path.isdir(agent.folder) or leads_to(agent.folder, request.workspace):
                enrolled["moved"] = request.resumes and agent.folder != request.workspace
        elif held := self._moving.move(agent, request.workspace):
            enrolled["held"] = held
        agent = self._take_over(agent, request, is_fresh=conversation is None)
        root, depth = self._redeem(agent, request.reservation) if request.reservation else (OWN_ROOT, 0)
        launch = Launch(
            agent=agent.id,
            id=request.launch,
            token_hash=hashed(request.token),
            pid=request.process[0],
            process_started=request.process[1],
            workspace=request.workspace,
            waker=json.dumps(request.waker) if request.waker else None,
            remedy=request.remedy,
            started_at=self._context.now(),
            root=request.launch if root == OWN_ROOT else root,
            depth=depth,
        )
        self._agents.save_launch(launch)
        return enrolled | {"conversation": agent.conversation, "role": agent.role}

    def _take_over(self, agent: Agent, request: requests.Enroll, *, is_fresh: bool) -> Agent:
        kind = _kind_of(request)
        if kind.is_attached:  # a program is the same one wherever it is started
            self._agents.update(agent.id, conversation=ATTACH_LABEL, workspace=request.workspace)
        elif is_fresh:
            self._agents.update(agent.id, conversation=None, branch="")
        # A bare relaunch by hand leaves the earlier options for `ax resume`.
        if request.options is not None and (is_fresh or request.reservation or any(request.options.values())):
            self._agents.update(agent.id, options=json.dumps(request.options))
        if request.role is not None:
            self._agents.update(agent.id, role=check_role(request.role))
        if request.branch is not None:
            self._agents.update(agent.id, branch=request.branch)
        has_forgotten = is_fresh and agent.conversation is not None and self._turns.has_open_requests(agent.id)
        return self._agents.update(
            agent.id,
            kind=kind,
            harness=request.harness,
            sees_turns=agent.sees_turns and agent.harness == request.harness,
            needs_briefing=agent.needs_briefing or has_forgotten,
            failure=None,
            retry_at=None,
            retry_pause=0,
        )

    def adopt(self, folder: LaunchFolder) -> None:
        """Take back a running launch that the mailbox does not know, because that is new, restored or repaired."""
        record = folder.record
        if self._agents.launch_with(hashed(record.token)):
            return
        known = self._agents.at(Address.parse(record.name))
        # A record of AX 0.1 does not name its waker.
        waker = record.waker or (ax_command("_waker", str(folder.path)) if folder.waker_log.exists() else None)
        request = requests.Enroll(
            name=record.name,
            harness=record.harness,
            workspace=record.workspace,
            launch=folder.path.name,
            token=record.token,
            process=folder.harness_process(),
            new=known is not None and known.harness != record.harness,
            pulls=record.pulls,
            waker=waker,
            remedy=record.remedy,
        )
        self.enroll(None, request)

    def _redeem(self, agent: Agent, reservation_id: str) -> tuple[str, int]:
        reservation = self._reservations.of(agent.id)
        if not reservation or reservation.id != reservation_id or Phase.STARTED not in MAY_FOLLOW[reservation.phase]:
            raise AxError("unknown_reservation", f"this pane's reservation of {agent.address} no longer stands.")
        remark = "" if reservation.phase is Phase.UNCERTAIN else reservation.remark
        self._reservations.save(replace(reservation, phase=Phase.STARTED, remark=remark))
        return reservation.root, reservation.depth

    def _drop_failed_reservation(self, agent_id: int) -> None:
        if (reservation := self._reservations.of(agent_id)) and reservation.phase is Phase.FAILED:
            self._reservations.delete(agent_id)

    def leave(self, caller: Caller, request: requests.Leave) -> None:
        launch = self._access.current_launch(caller)
        if request.failure:
            now, earlier = self._context.now(), self._reservations.of(launch.agent)
            reservation = earlier or Reservation(launch.agent, launch.id, OWN_ROOT, 0, "", Phase.FAILED, now)
            self._reservations.save(replace(reservation, phase=Phase.FAILED, remark=request.failure))
        self.end(launch)

    def end(self, launch: Launch) -> None:
        self._agents.delete_launch(launch.agent)
        self._agents.update(launch.agent, offline_since=self._context.now())
        self._vacate(launch.agent)
        self._turns.exited(launch.agent)
        folder = self._context.home.launch_folder(launch.id)
        self._context.out.actions.append(lambda: shutil.rmtree(folder, ignore_errors=True))

    def _vacate(self, agent_id: int) -> None:
        if (reservation := self._reservations.of(agent_id)) and reservation.phase is Phase.STARTED:
            self._reservations.save(replace(reservation, phase=Phase.EXITED, remark=""))
        self._offering.lose_lease(agent_id)
        self._files.forget(agent_id)
        self._presences.forget(agent_id)
        self._context.agent_changed(agent_id)

    def check_offline(self, agent: Agent, remedy: str) -> None:
        launch = self._agents.launch(agent.id)
        if launch and not self._presences.has_ended(launch):
            where = f"{agent.harness}, pid {launch.pid}, in {launch.workspace}"
            raise AxError("name_in_use", f'"{agent.address}" is already running ({where}). {remedy}')


def _kind_of(request: requests.Enroll) -> Kind:
    """The one place where the wire's older words for this are read."""
    if request.pulls:
        return Kind.PULLER
    return Kind.CHANNEL if request.harness == ATTACH_LABEL else Kind.HARNESS


def _check_same_conversation(agent: Agent, request: requests.Enroll) -> None:
    folders = (agent.workspace, agent.folder)
    is_linked = request.workspace not in folders and any(leads_to(folder, request.workspace) for folder in folders)
    is_here = request.workspace in folders or (is_linked and not request.needs_same_path)
    is_gone = not is_here and (is_linked or not any(map(os.path.isdir, folders)))
    if agent.harness != request.harness:
        code, fact = "other_harness", f"is a conversation of {agent.harness}"
    elif request.resumes and not is_here:
        code, fact = "other_workspace", f"has its conversation in {agent.workspace}"
        fact += ", which is gone" if is_gone else ""
    else:
        return
    # The person's shell may be elsewhere: a pane was opened for it, or an option chose the folder.
    to_folder = f"cd {shlex.quote(request.workspace)} && "
    if agent.kind.is_attached:
        fact, resume = "belongs to a program that AX did not launch", "To go on with it, start that program again."
    elif is_gone and request.needs_same_path:
        fact += f". {agent.harness} finds a conversation only at its own path, and not through a link"
        command = f"cd {shlex.quote(agent.workspace)} && ax {agent.harness} -name {agent.address}"
        resume = f"To resume it, move the folder back and run: {command}"
    elif is_gone:
        link = _link_command(agent.workspace, request.workspace)
        resume = f"To resume it here:    {link} && {to_folder}{resume_command(agent)}"
    else:
        resume = f"To resume it:         {resume_command(agent)}"
    fresh = f"To start afresh here: {to_folder}ax {request.harness} -name {agent.address} --new"
    raise AxError(code, f'"{agent.address}" {fact}.\n  {resume}\n  {fresh}')


def _link_command(old: str, new: str) -> str:
    link = shlex.join(["ln", "-sfn" if os.path.islink(old) else "-s", new, old])
    return link if os.path.isdir(above := os.path.dirname(old)) else f"mkdir -p {shlex.quote(above)} && {link}"


def resume_command(agent: Agent) -> str:
    """If its folder is gone, this leads to the advice for that."""
    folder = next(filter(os.path.isdir, (agent.workspace, agent.folder)), None)
    return (f"cd {shlex.quote(folder)} && " if folder else "") + f"ax {agent.harness} -name {agent.address}"
