"""The commands that AX runs itself. Running sessions have them recorded, so their names and arguments stay."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from agent_exchange._protocol.errors import AxError
from agent_exchange._system.home import Home


def _broker(home: str) -> int:
    from agent_exchange._broker.daemon import serve

    return serve(Home.at(home))


def _bridge(folder: str) -> int:
    from agent_exchange._bridge.server import Bridge
    from agent_exchange.adapter import Launch

    return Bridge(Launch(Path(folder))).serve()


def _waker(folder: str, *flags: str) -> int:
    from agent_exchange._waker.detached import serve

    return serve(Path(folder), has_lock="--locked" in flags)


def _claude_start(folder: str) -> int:
    from agent_exchange._harnesses.claude.start_hook import run
    from agent_exchange.adapter import Launch

    return run(Launch(Path(folder)))


def _spawn(folder: str) -> int:
    """The `spawn_agent` tool: its arguments on standard input, and its result on standard output."""
    from agent_exchange._launch.spawning import spawn
    from agent_exchange.adapter import Launch

    try:
        caller = Launch(Path(folder))
        print(json.dumps(spawn(caller._home, caller, **{"cwd": caller.workspace} | json.load(sys.stdin))))
    except AxError as error:
        print(json.dumps(error.as_json()))
    return 0


def _pane(ticket: str) -> int:
    from agent_exchange._launch.spawning import start_in_pane

    start_in_pane(Path(ticket))


def _notify(home: str, alert: str) -> int:
    from .alerting import deliver

    return deliver(Home.at(home), json.loads(alert))


def _complete(*words: str) -> int:
    from .completion import complete

    return complete(list(words))


COMMANDS: dict[str, Callable[..., int]] = {
    command.__name__: command
    for command in (_broker, _bridge, _waker, _claude_start, _spawn, _pane, _notify, _complete)
}
