"""`ax HARNESS`: enroll the name, ask the adapter for a plan, and become the harness."""

import os
import signal
from collections.abc import Sequence
from typing import NoReturn

from agent_exchange._protocol.addresses import check_name
from agent_exchange._protocol.errors import AxError, UsageError
from agent_exchange._system.home import Home
from agent_exchange._system.launch_folder import LAUNCH_VARIABLE, LaunchFolder
from agent_exchange._system.log import open_log
from agent_exchange._system.process import start_detached
from agent_exchange._system.release import ax_command
from agent_exchange._terminals import locate_pane
from agent_exchange.adapter import Arguments, Harness, Launch, _registry

from .enrolling import enroll, new_record
from .inheritance import inherited_env
from .versions import check_version, find_executable

NAME_FLAGS = ("-name", "--name", "-n")


def read_arguments(harness: Harness, words: Sequence[str], *our_flags: str) -> Arguments:
    return Arguments(words, {*harness.valued, *our_flags}, harness.optional)


def passes_through(harness: Harness, arguments: Arguments) -> bool:
    return bool(arguments.find(*harness.passthrough)) or arguments.subcommand in harness.passthrough


def run_command_line(adapters: dict[str, str], harness_name: str, words: Sequence[str]) -> NoReturn:
    harness = _registry.load(adapters[harness_name])
    arguments = read_arguments(harness, words, *NAME_FLAGS)
    if passes_through(harness, arguments):
        # Further on, --name and -n may be a subcommand's own.
        ours = NAME_FLAGS if words[0].partition("=")[0] in NAME_FLAGS else ("-name",)
        _become(find_executable(harness), arguments.take(*ours)[1].words)
    name, arguments = arguments.take(*NAME_FLAGS)
    if name is None:
        raise UsageError(f"give the agent a name, as in `ax {harness_name} -name api`.")
    launch_agent(adapters, harness_name, name, arguments.without("--new").words, new=bool(arguments.find("--new")))


def launch_agent(
    adapters: dict[str, str],
    harness_name: str,
    name: str,
    words: Sequence[str],
    *,
    new: bool = False,
    reservation: str | None = None,
) -> NoReturn:
    harness = _registry.load(adapters[harness_name])
    arguments = read_arguments(harness, words)
    check_name(name)
    intent = harness.check(arguments)
    if not os.path.isdir(workspace := os.path.realpath(intent.workspace)):
        raise UsageError(f"{intent.workspace} is not a directory.")
    executable = find_executable(harness)
    home = Home.locate()
    check_version(home, harness, executable)
    record = new_record(name, harness_name, adapters[harness_name], workspace)._replace(
        executable=executable,
        wrapped=_is_script(executable),
        terminal=locate_pane(os.environ),
        inherited_env=inherited_env(adapters),
        harnesses=list(adapters),
    )
    folder, conversation, lock = enroll(home, harness, record, new=new, resumes=intent.resumes, reservation=reservation)
    os.environ.update({LAUNCH_VARIABLE: str(folder.path), "AX_HOME": str(home.root)})
    try:
        plan = harness.plan(Launch(folder.path), arguments, conversation if intent.resumes else None)
        if not harness.wakes_from_bridge:
            _start_waker(folder, lock)
        os.environ.update(plan.environment)
        _become(executable, plan.arguments)
    except BaseException:
        folder.clear_up()
        raise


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
