"""The `ax` command. Each subcommand is a module with a `run(words)`, imported only when it is asked for."""

import json
import os
import sys
from importlib import import_module

from agent_exchange._protocol.errors import AxError, UsageError

from .catalog import COMMANDS, FAILED, INTERRUPTED, TIMED_OUT, WRONG_USAGE

_EXIT_CODES = {"usage": WRONG_USAGE, "bad_name": WRONG_USAGE, "timeout": TIMED_OUT}


def main() -> int:
    command, *words = sys.argv[1:] or ["help"]
    try:
        code = _run(command, words)
        sys.stdout.flush()
    except AxError as error:
        from agent_exchange._protocol.text import visible

        if command in COMMANDS and "--json" in words:
            print(json.dumps(error.as_json()))
        print(f"ax: {visible(error.message)}", file=sys.stderr)
        return _EXIT_CODES.get(error.code, FAILED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it flushes on the way out
        return FAILED
    except OSError as error:
        print(f"ax: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return code


def _run(command: str, words: list[str]) -> int:
    command = {"-h": "help", "--help": "help", "-V": "version", "--version": "version"}.get(command, command)
    if command in COMMANDS:
        return int(import_module(f"{__name__}.{command.replace('-', '_')}").run(words))
    if command.startswith("_"):
        from .internal import find

        if internal := find(command):
            return internal(*words)
    from agent_exchange.adapter._registry import installed

    if command in (adapters := installed()):
        from agent_exchange._launch.launcher import run_command_line

        run_command_line(adapters, command, words)
    raise no_such_command(command, [*adapters, *COMMANDS])


def no_such_command(command: str, known: list[str]) -> UsageError:
    from difflib import get_close_matches

    hint = "".join(f" Did you mean `ax {nearest}`?" for nearest in get_close_matches(command, known, 1))
    return UsageError(f"there is no command or harness {json.dumps(command)}.{hint} See `ax help`.")
