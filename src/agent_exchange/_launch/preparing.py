"""What comes before any launch, in a terminal or headless: its checks, its record, and taking its name."""

import os
import sys
from functools import partial

from agent_exchange._protocol.addresses import check_new_address, check_role
from agent_exchange._protocol.errors import UsageError
from agent_exchange._protocol.operations import Enroll
from agent_exchange._protocol.text import visible
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LaunchRecord
from agent_exchange._system.process import Process
from agent_exchange._terminals import desktop_env
from agent_exchange.adapter import Arguments, Harness, Intent, _registry

from .enrolling import Enrollment, enroll, new_launch_path, new_record
from .inheritance import inherited_env
from .landmarks import earlier_paths, note_folder
from .options import digest_of, read_arguments, to_store
from .tickets import Ticket
from .versions import check_version, find_executable


def adapter_for(adapters: dict[str, str], harness_name: str, *, headless: bool) -> str:
    adapter = _registry.find(adapters, harness_name)
    if headless:
        return _registry.headless(adapter)
    if not (harness := _registry.load(adapter)).has_terminal:
        raise UsageError(
            f"AX can wake {harness.title} only when it is headless. Add --headless, or use `ax run {harness_name}`. "
            "To give it AX's tools in a terminal, see `ax help attach`."
        )
    return adapter


def check_arguments(harness: Harness, arguments: Arguments) -> Intent:
    """A headless harness gets the same arguments each time that it wakes."""
    intent = harness.check(arguments)
    if not harness.has_terminal and (intent != Intent(resumes=True) or arguments.find(*harness.once_only)):
        raise UsageError(
            "a headless agent takes no option that chooses a conversation or a folder, or that holds for one start. "
            "Leave it out, and launch the agent in its folder."
        )
    return intent


def refuse_other_folder(intent: Intent) -> None:
    if intent.workspace != ".":
        raise UsageError(
            "--branch chooses the folder. Go to the project, and leave the harness's own folder option out."
        )


def warn(*warnings: str) -> None:
    for warning in filter(None, warnings):
        print(f"ax: {visible(warning)}", file=sys.stderr, flush=True)


class Preparation:
    """The working folder is the ticket's already. Nothing is started or stored before `enroll`."""

    def __init__(self, adapters: dict[str, str], ticket: Ticket) -> None:
        adapter = adapter_for(adapters, ticket.harness, headless=ticket.headless)
        self.harness = _registry.load(adapter)
        self.arguments = read_arguments(self.harness, ticket.args)
        check_new_address(ticket.name)
        self._role, self._branch = ticket.role and check_role(ticket.role), ticket.branch
        self._new = ticket.new
        self.intent = check_arguments(self.harness, self.arguments)
        executable = find_executable(self.harness)
        if ticket.branch is not None:
            refuse_other_folder(self.intent)
        if not os.path.isdir(workspace := os.path.realpath(self.intent.workspace)):
            raise UsageError(f"{self.intent.workspace} is not a directory.")
        self.home = Home.locate()
        self.path = new_launch_path(self.home)
        check_version(self.home, self.harness, executable)
        self.record = new_record(ticket.name, ticket.harness, adapter, workspace)._replace(
            executable=executable,
            desktop_env=desktop_env(os.environ),
            inherited_env=inherited_env(adapters),
            harnesses=list(adapters),
            options_digest=digest_of(self.harness, self.arguments, self.path.name),
        )

    def enroll(self, record: LaunchRecord, *, reservation: str | None, ends_with: Process | None = None) -> Enrollment:
        earlier = earlier_paths(self.home, record.workspace)
        asked = partial(
            Enroll,
            new=self._new,
            resumes=self.intent.resumes,
            reservation=reservation,
            role=self._role,
            branch=self._branch,
            options=to_store(self.harness, self.arguments),
            earlier_paths=tuple(earlier),
            resumes_elsewhere=self.harness.resumes_elsewhere,
            needs_same_path=self.harness.needs_same_path,
            ends_with=ends_with,
        )
        enrollment = enroll(self.path, self.harness, record, asked)
        note_folder(self.home, record.workspace, earlier)
        warn(enrollment.answer.get("held", ""))
        return enrollment
