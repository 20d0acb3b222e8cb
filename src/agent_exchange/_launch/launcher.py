"""`ax HARNESS`: enroll the name, ask the adapter for a plan, and become the harness."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from agent_exchange._client import Client
from agent_exchange._protocol.addresses import check_new_address, check_role
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Enroll, Leave, Sessions
from agent_exchange._protocol.results import SavedSession
from agent_exchange._protocol.text import as_line, visible
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.log import open_log
from agent_exchange._system.process import start_detached
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import desktop_env, locate_pane
from agent_exchange.adapter import Arguments, Harness, Intent, Launch, _registry
from agent_exchange.adapter._launch import MOVED

from . import tty
from .attending import start_attendant
from .enrolling import enroll, new_record
from .inheritance import inherited_env
from .landmarks import earlier_paths, note_folder
from .options import FORGET_FLAG, EarlierOptions, read_arguments, to_store
from .tickets import Ticket
from .versions import check_version, find_executable

NAME_FLAGS = ("-name", "--name", "-n")
OWN_FLAGS = (*NAME_FLAGS, "--role", "--branch")


def passes_through(harness: Harness, arguments: Arguments) -> bool:
    return bool(arguments.find(*harness.passthrough)) or arguments.subcommand in harness.passthrough


def run_command_line(adapters: dict[str, str], harness_name: str, words: Sequence[str]) -> NoReturn:
    harness = _registry.load(adapters[harness_name])
    arguments = read_arguments(harness, words, *OWN_FLAGS)
    if passes_through(harness, arguments):
        # Further on, --name and -n may be a subcommand's own.
        ours = NAME_FLAGS if words[0].partition("=")[0] in NAME_FLAGS else ("-name",)
        executable, (name, arguments) = find_executable(harness), arguments.take(*ours)
        if name is not None:
            cause = arguments.find(*harness.passthrough) or arguments.subcommand
            _warn(
                f"with `{cause}`, {harness.title} runs without AX: it is not {name}, and has no mail. "
                f"For an agent, run `{shlex.join(['ax', harness_name, '-name', name])}`."
            )
        _become(executable, arguments.words)
    name, arguments = arguments.take(*NAME_FLAGS)
    if name is None:
        raise UsageError(f"give the agent a name, as in `ax {harness_name} -name api`.")
    role, arguments = arguments.take("--role")
    branch, arguments = arguments.take("--branch")
    new, forgets, arguments = (
        arguments.find("--new"),
        arguments.find(FORGET_FLAG),
        arguments.without("--new", FORGET_FLAG),
    )
    intent, session = harness.check(arguments), _saved_session(name, harness_name)
    if session and session["has_conversation"] and not (new or forgets):
        arguments = _keep_restrictions(EarlierOptions(harness, session), arguments)
    if branch is not None:
        _enter_worktree(branch, intent, session)
    launch_agent(adapters, Ticket(harness_name, name, ".", arguments.words, role, branch), new=bool(new))


def _saved_session(name: str, harness_name: str) -> SavedSession | None:
    with Client(Home.locate()) as client:
        sessions = [one for one in client.call(Sessions()) if one["harness"] == harness_name]
    address = str(check_new_address(name)).lower()
    return next((one for one in sessions if one["address"].lower() == address), None)


def _keep_restrictions(earlier: EarlierOptions, typed: Arguments) -> Arguments:
    arguments = earlier.added_to(typed)
    if kept := earlier.restrictions_beyond(typed):
        _warn(f"it keeps its earlier options {shlex.join(kept)}. To drop them, launch it with {FORGET_FLAG}.")
    return arguments


def launch_agent(
    adapters: dict[str, str], ticket: Ticket, *, new: bool = False, reservation: str | None = None
) -> NoReturn:
    """The working folder is the ticket's already."""
    harness = _registry.load(adapters[ticket.harness])
    arguments = read_arguments(harness, ticket.args)
    check_new_address(ticket.name)
    role, intent = ticket.role and check_role(ticket.role), harness.check(arguments)
    executable = find_executable(harness)
    if ticket.branch is not None:
        _refuse_other_folder(intent)
    if not os.path.isdir(workspace := os.path.realpath(intent.workspace)):
        raise UsageError(f"{intent.workspace} is not a directory.")
    home = Home.locate()
    check_version(home, harness, executable)
    record = new_record(ticket.name, ticket.harness, adapters[ticket.harness], workspace)._replace(
        executable=executable,
        wrapped=_is_script(executable),
        tty=tty.describe(),
        terminal=locate_pane(os.environ),
        desktop_env=desktop_env(os.environ),
        inherited_env=inherited_env(adapters),
        harnesses=list(adapters),
    )
    options = to_store(harness, arguments)
    earlier = earlier_paths(home, workspace)
    asked = partial(
        Enroll,
        new=new,
        resumes=intent.resumes,
        reservation=reservation,
        role=role,
        branch=ticket.branch,
        options=options,
        earlier_paths=tuple(earlier),
        resumes_elsewhere=harness.resumes_elsewhere,
        needs_same_path=harness.needs_same_path,
    )
    folder, answer, lock = enroll(home, harness, record, asked)
    note_folder(home, workspace, earlier)
    _warn(answer.get("held", ""))
    os.environ.update({LAUNCH_VARIABLE: str(folder.path), "AX_HOME": str(home.root)})
    try:
        if answer.get("moved"):
            folder.write(MOVED, True)
        plan = harness.plan(Launch(folder.path), arguments, answer["conversation"] if intent.resumes else None)
        _warn(*plan.warnings)
        if not harness.wakes_from_bridge:
            _start_waker(folder, lock)
        if reservation:
            start_attendant(folder, reservation)
        os.environ.update(plan.environment)
        _become(plan.executable or executable, plan.arguments)
    except BaseException as error:
        folder.clear_up()
        with suppress(AxError), Client(home, record.token) as client:
            client.call(Leave(failure=as_line(str(error))))
        raise


def _warn(*warnings: str) -> None:
    for warning in filter(None, warnings):
        print(f"ax: {visible(warning)}", file=sys.stderr, flush=True)


def _enter_worktree(branch: str, intent: Intent, session: SavedSession | None) -> None:
    from .worktrees import worktree_for

    _refuse_other_folder(intent)
    os.chdir(folder := worktree_for(os.getcwd(), branch, session))
    os.environ["PWD"] = folder


def _refuse_other_folder(intent: Intent) -> None:
    if intent.workspace != ".":
        raise UsageError(
            "--branch chooses the folder. Go to the project, and leave the harness's own folder option out."
        )


def _is_script(executable: str) -> bool:
    with open(executable, "rb") as file:
        return file.read(2) == b"#!"


def _start_waker(folder: LaunchFolder, lock: int) -> None:
    with open(open_log(folder.waker_log), "wb") as log:
        start_detached(ax_command("_waker", str(folder.path), "--locked"), os.environ, output=log.fileno(), keep=[lock])


def _become(executable: str, arguments: Sequence[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(executable, [executable, *arguments])
    except OSError as error:
        raise AxError("harness_failed", f"cannot run {executable}: {error.strerror}.") from error
