"""The `ax` command. Each subcommand is a module with a `run(words)`, imported only when it is asked for."""

import json
import sys
from importlib import import_module

from agent_exchange._protocol.errors import AxError, UsageError

from .catalog import COMMANDS, FAILED, INTERRUPTED, TIMED_OUT, WRONG_USAGE, module_of
from .streams import discard_output, prepare_streams

_EXIT_CODES = {"usage": WRONG_USAGE, "bad_name": WRONG_USAGE, "timeout": TIMED_OUT}


def main() -> int:
    prepare_streams()
    command, *words = sys.argv[1:] or ["help"]
    try:
        try:
            code = _run(command, words)
        except SystemExit as ended:  # after --help, whose output may fail like any other
            code = ended.code if isinstance(ended.code, int) else FAILED
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()
        return FAILED
    except (AxError, OSError) as error:
        return _report(
            error if isinstance(error, AxError) else _explained(error), command in COMMANDS and "--json" in words
        )
    except KeyboardInterrupt:
        return INTERRUPTED
    return code


def _report(error: AxError, as_json: bool) -> int:
    from agent_exchange._protocol.text import visible

    try:
        if as_json:
            print(json.dumps(error.as_json()))
        sys.stdout.flush()
    except OSError:
        discard_output()
    print(f"ax: {visible(error.message)}", file=sys.stderr)
    return _EXIT_CODES.get(error.code, FAILED)


def _explained(error: OSError) -> AxError:
    """For what no command expected. With no file's name, the cause is usually the working folder or the output."""
    from agent_exchange._system.working_folder import working_folder

    try:
        working_folder()
        sys.stdout.flush()
    except AxError as deleted:
        return deleted
    except OSError as failure:
        return AxError(
            "bad_output", f"cannot write the output: {failure.strerror}. The command itself may have worked."
        )
    cause = error.strerror or str(error) or type(error).__name__
    if error.filename:
        return AxError("bad_file", f"cannot use {error.filename}: {cause}.")
    return AxError("system", f"the system refused a call: {cause}. `ax doctor` may say more.")


def _run(command: str, words: list[str]) -> int:
    command = {"-h": "help", "--help": "help", "-V": "version", "--version": "version"}.get(command, command)
    if command in COMMANDS:
        return int(import_module(module_of(command)).run(words))
    if command.startswith("_"):
        from .internal import find

        if internal := find(command):
            return internal(*words)
    from agent_exchange.adapter._registry import installed, refuse_unwakeable

    if command in (adapters := installed()):
        from agent_exchange._launch.launcher import run_command_line

        run_command_line(adapters, command, words)
    refuse_unwakeable(command)
    raise no_such_command(command, [*adapters, *COMMANDS])


def no_such_command(command: str, known: list[str]) -> UsageError:
    from difflib import get_close_matches

    hint = "".join(f" Did you mean `ax {nearest}`?" for nearest in get_close_matches(command, known, 1))
    return UsageError(f"there is no command or harness {json.dumps(command)}.{hint} See `ax help`.")
