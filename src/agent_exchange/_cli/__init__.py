"""The `ax` command. It finds the subcommand, and turns whatever goes wrong into a sentence and an exit code."""

import gc
import json
import sys

from agent_exchange._protocol.errors import AxError

from .catalog import (
    COMMANDS,
    DONE,
    FAILED,
    INTERRUPTED,
    TIMED_OUT,
    WRONG_USAGE,
    HelpWanted,
    no_such_command,
    run_command,
)
from .streams import discard_output, prepare_streams

_EXIT_CODES = {"usage": WRONG_USAGE, "bad_name": WRONG_USAGE, "timeout": TIMED_OUT}


def main() -> int:
    prepare_streams()
    command, *words = sys.argv[1:] or ["help"]
    try:
        try:
            code = _run(command, words)
        except HelpWanted as wanted:
            print(wanted.parser.format_help(), end="")
            code = DONE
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
    gc.freeze()  # or Python would search all of its objects for garbage on its way out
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
        return run_command(command, words)
    if command.startswith("_"):
        from .internal import INTERNAL_COMMANDS

        if internal := INTERNAL_COMMANDS.get(command):
            return internal(*words)
    from agent_exchange.adapter._registry import installed, refuse_bad_config

    if command in (adapters := installed()):
        from agent_exchange._launch.launcher import run_command_line

        return run_command_line(adapters, command, words)
    refuse_bad_config()
    raise no_such_command(command, [*adapters, *COMMANDS])
