"""`ax HARNESS`: enroll the name, ask the adapter for a plan, and become the harness."""

import os
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from agent_exchange._client import Client
from agent_exchange._protocol.addresses import check_new_address
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._protocol.operations import Leave, Sessions
from agent_exchange._protocol.results import SavedSession
from agent_exchange._protocol.text import as_line
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.log import open_log
from agent_exchange._system.process import Process, start_detached
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import locate_pane
from agent_exchange.adapter import Arguments, Harness, Intent, Launch, _registry
from agent_exchange.adapter._launch import MOVED

from . import tty
from .attending import start_attendant
from .options import FORGET_FLAG, EarlierOptions, read_arguments
from .preparing import Preparation, adapter_for, check_arguments, refuse_other_folder, warn
from .tickets import Ticket
from .versions import find_executable

HEADLESS_FLAG = "--headless"
_START_SECONDS = 120
NAME_FLAGS = ("-name", "--name", "-n")
OWN_FLAGS = (*NAME_FLAGS, "--role", "--branch")


def passes_through(harness: Harness, arguments: Arguments) -> bool:
    return bool(arguments.find(*harness.passthrough)) or arguments.subcommand in harness.passthrough


def run_command_line(adapters: dict[str, str], harness_name: str, words: Sequence[str]) -> int:
    """Returns only after a headless launch."""
    harness = _registry.load(adapters[harness_name])
    arguments = read_arguments(harness, words, *OWN_FLAGS)
    is_headless = bool(arguments.find(HEADLESS_FLAG))
    if passes_through(harness, arguments) and is_headless:
        raise UsageError(f"with those arguments {harness.title} starts no session, so it could take no mail.")
    if passes_through(harness, arguments):
        # Further on, --name and -n may be a subcommand's own.
        ours = NAME_FLAGS if words[0].partition("=")[0] in NAME_FLAGS else ("-name",)
        executable, (name, arguments) = find_executable(harness), arguments.take(*ours)
        if name is not None:
            cause = arguments.find(*harness.passthrough) or arguments.subcommand
            warn(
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
        arguments.without("--new", FORGET_FLAG, HEADLESS_FLAG),
    )
    harness = _registry.load(adapter_for(adapters, harness_name, headless=is_headless))
    intent, session = check_arguments(harness, arguments), _saved_session(name, harness_name)
    if session and session["has_conversation"] and not (new or forgets):
        arguments = _keep_restrictions(EarlierOptions(harness, session), arguments)
    if branch is not None:
        _enter_worktree(branch, intent, session)
    ticket = Ticket(harness_name, name, ".", arguments.words, role, branch, is_headless, bool(new))
    return _launch_headless(adapters, ticket) if is_headless else launch_agent(adapters, ticket)


def _launch_headless(adapters: dict[str, str], ticket: Ticket) -> int:
    from .headless import await_start, launch_headless

    folder = launch_headless(adapters, ticket, os.environ)
    with Client(folder.home) as client:
        has_started = await_start(client, name := folder.record.name, _START_SECONDS)
    if not has_started:
        raise AxError("timeout", f"{name} has not started yet, and its mail waits. See `ax agents`.")
    print(f"{name} is headless, and wakes when mail comes. `ax stop {name}` ends it.")
    return 0


def _saved_session(name: str, harness_name: str) -> SavedSession | None:
    with Client(Home.locate()) as client:
        sessions = [one for one in client.call(Sessions()) if one["harness"] == harness_name]
    address = str(check_new_address(name)).lower()
    return next((one for one in sessions if one["address"].lower() == address), None)


def _keep_restrictions(earlier: EarlierOptions, typed: Arguments) -> Arguments:
    arguments = earlier.added_to(typed)
    if kept := earlier.restrictions_beyond(typed):
        warn(f"it keeps its earlier options {shlex.join(kept)}. To drop them, launch it with {FORGET_FLAG}.")
    return arguments


def launch_agent(
    adapters: dict[str, str],
    ticket: Ticket,
    *,
    reservation: str | None = None,
    keeper: Process | None = None,
) -> NoReturn:
    """In this terminal. The working folder is the ticket's already."""
    prepared = Preparation(adapters, ticket)
    home, harness, arguments, executable = (
        prepared.home,
        prepared.harness,
        prepared.arguments,
        prepared.record.executable,
    )
    record = prepared.record._replace(
        wrapped=_is_script(executable), tty=tty.describe(), terminal=locate_pane(os.environ), keeper=keeper
    )
    folder, answer, lock = prepared.enroll(record, reservation=reservation)
    os.environ.update({LAUNCH_VARIABLE: str(folder.path), "AX_HOME": str(home.root)})
    try:
        if answer.get("moved"):
            folder.write(MOVED, True)
        plan = harness.plan(Launch(folder.path), arguments, answer["conversation"] if prepared.intent.resumes else None)
        warn(*plan.warnings)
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


def _enter_worktree(branch: str, intent: Intent, session: SavedSession | None) -> None:
    from .worktrees import worktree_for

    refuse_other_folder(intent)
    os.chdir(folder := worktree_for(os.getcwd(), branch, session))
    os.environ["PWD"] = folder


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
